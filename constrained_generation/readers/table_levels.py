"""Tables with one column per level, and perhaps one more per level for the ids."""

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, level_of, words_of
from constrained_generation.files.messages import warn
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.table_columns import Columns
from constrained_generation.readers.written_paths import add_paths


def add_by_levels(nodes: Nodes, table: Columns, ids: list[str] | None) -> list[int]:
    """Add and link the nodes. Returns each row's deepest node, whose id `ids` may hold."""
    paths = table.level_paths(table.levels)
    id_levels = _id_levels(table)
    if id_levels is None:
        return add_paths(nodes, _with_names_below(table, paths), ids, table.place)

    row_nodes = []
    for row, id_path in enumerate(table.level_paths(id_levels)):
        try:
            row_nodes.append(_add_path_with_ids(nodes, paths[row], id_path))
        except HidecError as error:
            raise HidecError(f"{table.place(row)}: {error}") from None
    _add_level_codes(nodes, table, id_levels)
    return row_nodes


def _add_level_codes(nodes: Nodes, table: Columns, id_levels: list[str]) -> None:
    """Beside a URI, each level may have a code."""
    for group in table.level_groups[1:]:
        if group != id_levels and len(group) == len(id_levels) and "code" in words_of(group[0]):
            for id_column, code_column in zip(id_levels, group, strict=True):
                for id_, code in zip(table.use(id_column), table.use(code_column), strict=True):
                    if id_:
                        nodes.describe(nodes.numbers[id_], codes=[code])


def _id_levels(table: Columns) -> list[str] | None:
    """Columns such as `L1 code` and `L2 code`, one for each level of names."""
    for group in table.level_groups[1:]:
        is_named_or_paired = table.options.id_column or level_of(group[0]) is None
        if (holds_ids(group[0]) or is_named_or_paired) and len(group) == len(table.levels):
            return group
    return None


def _with_names_below(table: Columns, paths: list[list[str]]) -> list[list[str]]:
    """A name column that never repeats the end of its row's path is one level more."""
    name_columns = table.with_role("name")
    if not name_columns:
        return paths
    name_column = name_columns[0]
    names = table.cells[name_column]
    if any(name == path[-1] for name, path in zip(names, paths, strict=True)):
        return paths
    table.use(name_column)
    warn(f"The column {name_column!r} is read as the level below {table.levels[-1]!r}.")
    return [[*path, name] if name else path for name, path in zip(names, paths, strict=True)]


def _add_path_with_ids(nodes: Nodes, names: list[str], ids: list[str]) -> int:
    """Returns the last node. A node that fills two levels in a row is not linked to itself."""
    if len(ids) != len(names):
        raise HidecError("the row has more or fewer ids than names. Give each level both.")
    node = TOP
    for id_, name in zip(ids, names, strict=True):
        parent = node
        node = nodes.add(id_, name)
        if parent != node and parent not in nodes.parents[node]:
            nodes.link(parent, node)
    return node
