"""Tables with a header. The hierarchy comes from a parent column, level columns, paths or codes."""

from collections.abc import Iterable, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import SAMPLE_ROWS, Row
from constrained_generation.files.messages import quoted, warn
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.cells import split_items
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outline import parents_by_indent
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.table_codes import add_by_codes
from constrained_generation.readers.table_columns import Columns
from constrained_generation.readers.table_levels import add_by_levels
from constrained_generation.readers.table_parents import add_by_parents
from constrained_generation.readers.table_stairs import add_by_stairs
from constrained_generation.readers.written_paths import add_paths, add_written_paths


def read_table(header: Sequence[str], rows: Iterable[Row], unit: str, options: TaxonomyOptions) -> Taxonomy:
    """`unit` is what messages call a row: "line", "row" or "item"."""
    table = Columns(header, rows, unit, options)
    nodes = Nodes()
    row_nodes = _add_hierarchy(nodes, table)
    _add_details(nodes, table, row_nodes)
    if unused := table.unused():
        warn(f"These columns are left out of the taxonomy: {quoted(unused, 20)}.")
    is_edge_list = bool(table.with_role("child"))
    return nodes.build(drop_root=is_edge_list)


def _add_hierarchy(nodes: Nodes, table: Columns) -> list[int]:
    """Add and link the nodes by the first means that the table offers. Returns each row's node."""
    if table.with_role("parent"):
        return add_by_parents(nodes, table)
    if table.stairs:
        return add_by_stairs(nodes, table)
    ids = table.cells_with_role("id") or table.cells_with_role("code")
    if table.levels:
        return add_by_levels(nodes, table, ids)
    if path_column := _find_path_column(table):
        return _add_by_paths(nodes, table, path_column, ids)
    if ids is not None:
        return add_by_codes(nodes, table, ids)
    return _add_by_names(nodes, table)


def _find_path_column(table: Columns) -> str | None:
    """A column that is called a path, is the only one, or has ` > ` in over a third of its cells."""
    if table.options.path_separator and table.options.name_column:
        return table.with_role("name")[0]
    for column in [*table.with_role("path"), *table.header]:
        sample = table.cells[column][:SAMPLE_ROWS]
        if not any(sample):
            continue
        if role_of(column) == "path" or len(table.header) == 1:
            return column
        if sum(SEPARATOR in cell for cell in sample) * 3 > len(sample):
            return column
    return None


def _add_by_paths(nodes: Nodes, table: Columns, column: str, ids: list[str] | None) -> list[int]:
    paths = table.use(column)
    if "" in paths:
        raise table.empty_cell_error(paths.index(""), column)
    return add_written_paths(nodes, paths, ids, table.options.path_separator, table.place)


def _add_by_names(nodes: Nodes, table: Columns) -> list[int]:
    """For a table without ids: names with their depths, or a flat list of names."""
    depths = table.depths()
    names = table.names
    if names and depths:
        paths: list[list[str]] = []
        parent_rows = parents_by_indent(depths, table.numbers, table.unit)
        for name, parent_row in zip(names, parent_rows, strict=True):
            parent_path = [] if parent_row == TOP else paths[parent_row]
            paths.append([*parent_path, name])
        return add_paths(nodes, paths, None, table.place)
    holds_nothing_else = all(role_of(column) in ("name", "description", "synonyms") for column in table.header)
    if names and (holds_nothing_else or table.options.name_column):
        warn("No column gives parents, so the taxonomy is flat.")
        return add_paths(nodes, [[name] for name in names], None, table.place)
    raise HidecError(
        f"cannot find a hierarchy in the columns {quoted(table.header, 20)}. Give --id-column with "
        "--parent-column, or --code-column, or the level columns as --name-column A,B,C. "
        "For one column of codes per level, give --code-column A,B,C. "
        "For a flat list, give --name-column with the one column."
    )


def _add_details(nodes: Nodes, table: Columns, row_nodes: list[int]) -> None:
    """Give each row's node its description, codes and synonyms."""
    descriptions = table.cells_with_role("description")
    codes = table.cells_with_role("code")
    synonyms = table.cells_with_role("synonyms")
    if codes == [nodes.ids[node] for node in row_nodes]:
        codes = None  # They serve as the ids.
    if not (descriptions or codes or synonyms):
        return
    blanks = [""] * len(row_nodes)
    rows = zip(row_nodes, descriptions or blanks, codes or blanks, synonyms or blanks, strict=True)
    for node, description, code_cell, synonym_cell in rows:
        if description == nodes.names[node]:
            description = ""
        nodes.describe(node, description, split_items(code_cell), split_items(synonym_cell))
