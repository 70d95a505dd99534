"""The cells of a taxonomy table by column, and which column has which role."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import SAMPLE_ROWS, Row
from constrained_generation.files.headers import find_columns, level_groups, words_of
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.files.text import clean
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import role_of

_FLOAT_OR_BLANK = re.compile(r"(-?\d+\.0)?")
_NUMERIC_ROLES = ("id", "code", "parent", "depth")


class Columns:
    """A table with a header. Rows are indexed from 0, and `place` names them as the file does.

    Attributes:
        header: The names of the columns.
        cells: Each column's cleaned cells.
        numbers: Each row's number in the file.
        unit: What messages call a row: "line", "row" or "item".
        level_groups: Each family of level columns, from the top level down.
        levels: The first such family, which holds names if any does. Empty if there is none.
    """

    def __init__(self, header: Sequence[str], rows: Iterable[Row], unit: str, options: TaxonomyOptions) -> None:
        self.header = list(header)
        self.unit = unit
        self.options = options
        self.numbers: list[int] = []
        self.cells: dict[str, list[str]] = {column: [] for column in header}
        self._load(rows)
        self.level_groups = self._find_level_groups()
        self.levels = self.level_groups[0] if self.level_groups else []

    def _load(self, rows: Iterable[Row]) -> None:
        columns = list(self.cells.values())
        width = len(columns)
        for number, cells in rows:
            if len(cells) < width:
                cells = cells + [""] * (width - len(cells))
            self.numbers.append(number)
            for column, cell in zip(columns, cells, strict=True):
                column.append(cell)
        if not self.numbers:
            raise HidecError("the table has a header but no rows. Check that the file is whole.")
        for name, column in self.cells.items():
            column[:] = map(clean, column)
            # A column of whole numbers is often saved as 1.0, 2.0.
            if role_of(name) in _NUMERIC_ROLES and all(map(_FLOAT_OR_BLANK.fullmatch, column)):
                column[:] = [cell.removesuffix(".0") for cell in column]

    def _find_level_groups(self) -> list[list[str]]:
        if self.options.name_column:
            named = find_columns(self.options.name_column, self.header, "--name-column")
            if len(named) > 1:
                return [named]
        return level_groups(self.header)

    def place(self, row: int) -> str:
        """Where the row stands in the file, such as "line 7"."""
        return f"{self.unit} {self.numbers[row]}"

    def empty_cell_error(self, row: int, column: str) -> HidecError:
        return HidecError(f"{self.place(row)}: the column {column!r} is empty. Fill it in, or remove the row.")

    def with_role(self, role: str) -> list[str]:
        """The column that an option names for this role, or else those that fit it, likeliest first."""
        if given := getattr(self.options, f"{role}_column", None):
            named = find_columns(given, self.header, f"--{role}-column")
            return named if len(named) == 1 else []

        taken = {column for group in self.level_groups for column in group}
        for name in self.options.columns:
            taken.update(column for column in self.header if words_of(column) == words_of(name))
        free = [column for column in self.header if column not in taken]
        fitting = [column for column in free if role_of(column) == role and any(self.cells[column])]
        language = (self.options.language or "en").lower()

        def rank(column: str) -> tuple[bool, bool, int, str]:
            words = words_of(column)
            lacks_language = language not in words
            differs_from_role = words != (role,)
            return lacks_language, differs_from_role, len(words), column

        return sorted(fitting, key=rank)

    def cells_with_role(self, role: str) -> list[str] | None:
        """The cells of the likeliest column with this role."""
        columns = self.with_role(role)
        return self.cells[columns[0]] if columns else None

    @cached_property
    def names(self) -> list[str] | None:
        """Each row's name: from a name column, the last level, the description, or any column of words."""
        columns = self.with_role("name") or self.with_role("child")
        if not columns and self.levels:
            return [path[-1] for path in self.level_paths(self.levels)]
        if not columns:
            columns = self.with_role("description") or self._unknown_columns_with_letters()
        if not columns:
            return None
        chosen, *others = columns
        if others and words_of(chosen) != ("name",):
            warn(f"The names come from the column {chosen!r}, not {quoted(others)}. Choose with --name-column.")
        return self.cells[chosen]

    def _unknown_columns_with_letters(self) -> list[str]:
        unknown = [column for column in self.header if role_of(column) is None]
        return [column for column in unknown if any(map(_has_letter, self.cells[column][:SAMPLE_ROWS]))]

    def level_paths(self, levels: Sequence[str]) -> list[list[str]]:
        """Each row's path in these columns. Blank cells on the left repeat the row above."""
        paths: list[list[str]] = []
        previous: list[str] = []
        level_cells = [self.cells[level] for level in levels]
        for row, cells in enumerate(zip(*level_cells, strict=True)):
            filled = [level for level, cell in enumerate(cells) if cell]
            if not filled:
                raise self.empty_cell_error(row, levels[0])
            first = filled[0]
            last = filled[-1]
            path = [*previous[:first], *cells[first : last + 1]]
            if len(path) <= last or "" in path:
                gap = path.index("") if "" in path else len(path)
                raise self.empty_cell_error(row, levels[gap])
            paths.append(path)
            previous = path
        return paths

    def depths(self) -> list[int]:
        """Each row's depth. Empty without a `level` or `depth` column that holds mostly numbers."""
        cells = self.cells_with_role("depth") or []
        wrong_rows = [row for row, cell in enumerate(cells) if not cell.isdecimal() or len(cell) > 4]
        if not wrong_rows:
            return list(map(int, cells))
        if len(wrong_rows) * 2 >= len(cells):
            return []
        row = wrong_rows[0]
        raise HidecError(f"{self.place(row)}: the level {cells[row]!r} is not a whole number. Correct it.")


def add_rows(nodes: Nodes, table: Columns, ids: Sequence[str]) -> list[int]:
    """Add a node with each row's id and name, without links. Returns each row's node."""
    row_nodes: list[int] = []
    names = table.names or [""] * len(ids)
    try:
        for id_, name in zip(ids, names, strict=True):
            if not id_:
                raise HidecError("the row has no id or code. Fill it in, or remove the row.")
            row_nodes.append(nodes.add(id_, name))
    except HidecError as error:
        raise HidecError(f"{table.place(len(row_nodes))}: {error}") from None
    if table.names:
        nameless_rows = [row for row, node in enumerate(row_nodes) if not nodes.names[node]]
        if nameless_rows:
            listed = some([f"{ids[row]!r} ({table.place(row)})" for row in nameless_rows])
            warn(f"These nodes have no name, and are called by their ids: {listed}.")
    return row_nodes


def _has_letter(cell: str) -> bool:
    return any(character.isalpha() for character in cell)
