"""Adds the nodes of a staircase table."""

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import some, warn
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.staircase import is_code
from constrained_generation.readers.table_columns import Columns, add_rows

Codes = tuple[str, ...]
"""A node's code after those of its ancestors. A level that the table skips is blank."""


def add_by_stairs(nodes: Nodes, table: Columns) -> list[int]:
    """Add and link the nodes. Returns each row's node."""
    _leave_out_notes(table)
    paths = _code_paths(table)
    codes = [path[-1] for path in paths]
    are_distinct = len(set(codes)) == len(set(paths))
    if not are_distinct:  # Each level counts from 1 again.
        codes = [".".join(filter(None, path)) for path in paths]
    row_nodes = add_rows(nodes, table, table.cells_with_role("id") or codes)

    node_by_path = {(): TOP, **dict(zip(paths, row_nodes, strict=True))}
    for path, node in zip(paths, row_nodes, strict=True):
        for end in range(1, len(path)):
            # A row such as `75, 75.0` brings two codes with one name. Both mean its node.
            if path[end - 1] and path[:end] not in node_by_path:
                node_by_path[path[:end]] = node
                nodes.describe(node, codes=[path[end - 1]])
    for path, code, node in zip(paths, codes, row_nodes, strict=True):
        above = path[:-1]
        while node_by_path.get(above, node) == node:
            above = above[:-1]
        nodes.link(node_by_path[above], node)
        nodes.describe(node, codes=[code])
    return row_nodes


def _leave_out_notes(table: Columns) -> None:
    """Notes below or between the stairs have no code, or no name beside it."""
    if table.names is None:
        raise HidecError("cannot tell which column names the codes. Give --name-column.")
    is_node = []
    for name, *codes in zip(table.names, *map(table.use, table.stairs), strict=True):
        is_node.append(any(codes) and (bool(name) or any(map(is_code, codes))))
    if not all(is_node):
        places = [table.place(row) for row, kept in enumerate(is_node) if not kept]
        warn(f"Rows without a code are left out of the taxonomy: {some(places)}.")
        table.keep_rows(is_node)


def _code_paths(table: Columns) -> list[Codes]:
    """Blank cells on the left repeat the row above."""
    paths = []
    path: Codes = ()
    for cells in zip(*map(table.use, table.stairs), strict=True):
        filled = [level for level, cell in enumerate(cells) if cell]
        first = filled[0]
        above = (path + ("",) * first)[:first]
        path = above + cells[first : filled[-1] + 1]
        paths.append(path)
    return paths
