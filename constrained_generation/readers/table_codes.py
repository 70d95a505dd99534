"""Tables with ids or codes but no parents. The codes imply the hierarchy, or a depth column gives it."""

from collections import Counter

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.readers.cells import split_items
from constrained_generation.readers.codes import parents_by_code
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.outline import parents_by_indent
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.table_columns import Columns, add_rows


def add_by_codes(nodes: Nodes, table: Columns, ids: list[str]) -> list[int]:
    """Add and link the nodes. Returns each row's node.

    One id may have several codes, and so several parents.
    """
    depths = table.depths()
    row_nodes = add_rows(nodes, table, ids)
    codes = table.cells_with_role("code")
    node_by_code = _index_codes(table, codes or ids, row_nodes)
    if table.options.codes:
        _link_codes(nodes, node_by_code, parents_by_code(node_by_code, table.options.codes))
        return row_nodes

    # A parent column that is wholly empty says that every node is at the top level.
    has_empty_parent_column = any(role_of(column) == "parent" for column in table.header)
    rule = "flat" if has_empty_parent_column and not codes else None
    parent_codes = parents_by_code(node_by_code, rule)
    top_code_count = len(node_by_code) - len(parent_codes)
    if depths and top_code_count > depths.count(min(depths)):  # The codes miss some parents.
        _link_by_depths(nodes, table, row_nodes, depths)
        return row_nodes

    if not parent_codes:
        warn("No column gives parents and no code implies one, so the taxonomy is flat. See --parent-column.")
    elif not codes:
        warn("The parents are taken from how the ids begin. If the ids mean nothing, give --codes flat.")
    _link_codes(nodes, node_by_code, parent_codes)
    return row_nodes


def _index_codes(table: Columns, cells: list[str], row_nodes: list[int]) -> dict[str, int]:
    node_by_code: dict[str, int] = {}
    for row, cell in enumerate(cells):
        for code in split_items(cell):
            first_node = node_by_code.setdefault(code, row_nodes[row])
            if first_node != row_nodes[row]:
                raise HidecError(f"{table.place(row)}: two nodes have the code {code!r}. Give each its own.")
    return node_by_code


def _link_by_depths(nodes: Nodes, table: Columns, row_nodes: list[int], depths: list[int]) -> None:
    parent_rows = parents_by_indent(depths, table.numbers, table.unit)
    for node, parent_row in zip(row_nodes, parent_rows, strict=True):
        if parent_row != TOP:
            nodes.link(row_nodes[parent_row], node)


def _link_codes(nodes: Nodes, node_by_code: dict[str, int], parent_codes: dict[str, str]) -> None:
    """Link each code's node to that of its parent code.

    A node with several codes may stand above another by one code, and below it by the next. So such
    nodes are linked last, shortest codes first, and a link that would close a cycle is left out.
    """
    code_counts = Counter(node_by_code.values())
    postponed = []
    for code, parent_code in parent_codes.items():
        node = node_by_code[code]
        if code_counts[node] > 1:
            postponed.append(code)
        else:
            nodes.link(node_by_code[parent_code], node)

    circular = []
    for code in sorted(postponed, key=len):
        node = node_by_code[code]
        parent = node_by_code[parent_codes[code]]
        if _is_at_or_above(nodes, node, parent):
            circular.append(f"{code} under {parent_codes[code]}")
        else:
            nodes.link(parent, node)
    if circular:
        warn(f"These links would put a node below itself, and are left out: {some(circular)}.")

    top_codes = [code for code in node_by_code if code not in parent_codes]
    displaced = [code for code in top_codes if nodes.parents[node_by_code[code]]]
    if displaced:
        warn(
            f"The nodes of the top-level codes {quoted(displaced)} have parents by other codes, and stand below those."
        )


def _is_at_or_above(nodes: Nodes, node: int, other: int) -> bool:
    """Whether `node` is `other` or one of its ancestors."""
    seen = {other}
    waiting = [other]
    while waiting and node not in seen:
        new = set(nodes.parents[waiting.pop()]) - seen
        seen |= new
        waiting += new
    return node in seen
