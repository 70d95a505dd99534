"""Tables in which a column refers to each row's parent, by id, by code or by name."""

import re
from itertools import product

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, words_of
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.readers.cells import may_be_name, means_no_parent
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.table_columns import Columns, add_rows

_BETWEEN_PARENTS = re.compile(r"\s*[|;,\n]\s*")
_PLAIN_PARENT_WORDS = {"parent", "parents", "broader", "id", "ids", "code", "uri", "name"}


def add_by_parents(nodes: Nodes, table: Columns) -> list[int]:
    """Add and link the nodes. Returns each row's node."""
    key_column, parent_column = _choose_columns(table)
    id_column = _id_column(table, key_column)
    _refuse_competing_parents(table, key_column, parent_column)
    table.use(key_column)
    row_nodes = add_rows(nodes, table, table.use(id_column))
    # Several columns that the user names are several parents.
    for column in table.with_role("parent") if table.options.parent_column else [parent_column]:
        _link(nodes, table, row_nodes, id_column, key_column, column)
    if table.levels and not holds_ids(table.levels[0]):
        _compare_with_levels(nodes, table, row_nodes, parent_column)
    return row_nodes


def _link(
    nodes: Nodes,
    table: Columns,
    row_nodes: list[int],
    id_column: str,
    key_column: str,
    parent_column: str,
) -> None:
    table.use(parent_column)
    if id_column != key_column:
        node_by_key = _index_parents(table, key_column, parent_column, row_nodes)
        _link_to_rows(nodes, table, row_nodes, node_by_key, key_column, parent_column)
    elif _is_edge_list(table, key_column, parent_column):
        _link_edges(nodes, table, row_nodes, parent_column)
    else:
        _link_to_rows(nodes, table, row_nodes, nodes.numbers, key_column, parent_column)


def _parent_columns(table: Columns) -> list[str]:
    """Those that hold ids come first."""
    return sorted(table.with_role("parent"), key=lambda column: not holds_ids(column))


def _choose_columns(table: Columns) -> tuple[str, str]:
    """(The key column, the parent column), such that the key column holds the parents of the most rows."""
    parent_columns = _parent_columns(table)
    key_columns = []
    for role in ("id", "code", "child", "name"):
        key_columns += table.with_role(role)
    if not key_columns:
        others = [column for column in table.header if column not in parent_columns]
        key_columns = [column for column in others if any(table.cells[column])]
    if not key_columns:
        raise HidecError("there is a parent column, but none with ids or names. Give --id-column.")
    return max(product(key_columns, parent_columns), key=lambda columns: _count_links(table, *columns))


def _count_links(table: Columns, key_column: str, parent_column: str) -> int:
    keys = set(table.cells[key_column]) - {""}
    return sum(map(keys.__contains__, table.cells[parent_column]))


def _refuse_competing_parents(table: Columns, key_column: str, chosen: str) -> None:
    """Two columns compete if both give most parents, they differ, and neither is plainly called the parent."""
    if table.options.parent_column or _PLAIN_PARENT_WORDS.issuperset(words_of(chosen)):
        return
    for other in _parent_columns(table):
        if table.cells[other] == table.cells[chosen]:
            continue
        if _count_links(table, key_column, other) * 2 > _count_links(table, key_column, chosen):
            both = f"{chosen},{other}"
            raise HidecError(
                f"the columns {chosen!r} and {other!r} give different parents. Give --parent-column {chosen!r} "
                f"or --parent-column {other!r}, or --parent-column {both!r} to keep both."
            )


def _id_column(table: Columns, key_column: str) -> str:
    """A column of ids gives the ids, even where parents are given by name or code."""
    id_columns = table.with_role("id")
    if role_of(key_column) == "id" or not id_columns:
        return key_column
    return id_columns[0]


def _is_edge_list(table: Columns, key_column: str, parent_column: str) -> bool:
    """Whether each row is a link, so that a parent needs no row of its own."""
    if "child" in words_of(key_column):
        return True
    all_have_parents = "" not in table.cells[parent_column]
    if all_have_parents and _parent_name_column(table, parent_column):
        return True
    return len(table.header) == 2 and role_of(key_column) != "id" and all_have_parents


def _index_parents(table: Columns, key_column: str, parent_column: str, row_nodes: list[int]) -> dict[str, int]:
    """The node of each key that a cell of the parent column holds. Other keys may repeat."""
    parents = set(table.cells[parent_column]) - {""}
    node_by_key: dict[str, int] = {}
    for row, key in enumerate(table.cells[key_column]):
        if key not in parents:
            continue
        first_node = node_by_key.setdefault(key, row_nodes[row])
        if first_node != row_nodes[row]:
            raise HidecError(f"{table.place(row)}: two nodes are called {key!r}, a parent. Give parents by id.")
    return node_by_key


def _link_to_rows(
    nodes: Nodes,
    table: Columns,
    row_nodes: list[int],
    node_by_key: dict[str, int],
    key_column: str,
    parent_column: str,
) -> None:
    """Link each row to its parents, each of which must have a row. A cell may hold several."""
    unknown = []
    for row, cell in enumerate(table.cells[parent_column]):
        node = row_nodes[row]
        keys = [cell] if cell in node_by_key else _BETWEEN_PARENTS.split(cell)
        for key in keys:
            parent = node_by_key.get(key)
            if parent is None:
                if not means_no_parent(key) and key not in table.retired:
                    unknown.append(f"{key!r} ({table.place(row)})")
            elif parent != node:
                nodes.link(parent, node)
    if unknown:
        raise HidecError(
            f"unknown parents, which no row has in the column {key_column!r}: {some(unknown)}. "
            "Add rows for them, or correct or empty these cells. "
            "If the columns are wrong, give --id-column and --parent-column."
        )


def _link_edges(nodes: Nodes, table: Columns, row_nodes: list[int], parent_column: str) -> None:
    """Link each row to its one parent, which is added if it has no row."""
    name_column = _parent_name_column(table, parent_column)
    parent_names = table.use(name_column) if name_column else None
    placeholders = _placeholders(set(table.cells[parent_column]).difference(nodes.numbers))
    for row, parent_id in enumerate(table.cells[parent_column]):
        parent = nodes.numbers.get(parent_id)
        if parent is None:
            if parent_id in placeholders:
                continue
            parent = nodes.add(parent_id, parent_names[row] if parent_names else "")
        if parent != row_nodes[row]:
            nodes.link(parent, row_nodes[row])


def _placeholders(parents_without_row: set[str]) -> set[str]:
    """Those of an edge list's parents that stand for no parent.

    `NA` may be North America. It is, if other top-level nodes too are named only as parents.
    """
    placeholders = set(filter(means_no_parent, parents_without_row))
    doubtful = sorted(filter(may_be_name, placeholders))
    if doubtful and placeholders != parents_without_row:
        warn(f"The parent {quoted(doubtful)} is read as a node. If it means no parent, empty these cells.")
        return placeholders.difference(doubtful)
    if doubtful:
        warn(f"The parent {quoted(doubtful)} is read as no parent. If it is a node, give it a row without a parent.")
    return placeholders


def _parent_name_column(table: Columns, parent_column: str) -> str | None:
    """A column such as `parent_name` beside `parent_id`."""
    for column in _parent_columns(table):
        if column != parent_column and not {"name", "label"}.isdisjoint(words_of(column)):
            return column
    return None


def _compare_with_levels(nodes: Nodes, table: Columns, row_nodes: list[int], parent_column: str) -> None:
    """Warn of the rows whose level columns give another parent than the parent column does."""
    level_cells = [table.cells[level] for level in table.levels]
    differing = []
    for row, cells in enumerate(zip(*level_cells, strict=True)):
        if not cells[0]:
            continue
        node = row_nodes[row]
        path = [cell.casefold() for cell in cells if cell]
        parent_names = [nodes.names[parent].casefold() for parent in nodes.parents[node]]
        agrees = path[-2] in parent_names if len(path) > 1 else not parent_names
        if not agrees:
            differing.append(f"{nodes.ids[node]!r} ({table.place(row)})")
    if differing:
        warn(
            f"The column {parent_column!r} and the level columns disagree for {some(differing)}. "
            f"{parent_column!r} is followed."
        )
