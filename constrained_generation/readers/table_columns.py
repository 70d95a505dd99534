"""The cells of a taxonomy table by column, and which column has which role."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, islice

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import SAMPLE_ROWS, FaultyCell, Row
from constrained_generation.files.headers import find_columns, key_of, level_groups, sub_groups, words_of
from constrained_generation.files.markup import without_brackets
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.files.text import clean
from constrained_generation.readers.level_pairs import level_pairs
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.owl import is_built_in
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.staircase import find_staircase

_FLOAT_OR_BLANK = re.compile(r"(-?\d+\.0)?")
_NUMERIC_ROLES = ("id", "code", "parent", "depth")
_STAIRCASE_ROWS = 5000
"""The deepest level of a staircase may first occur far down."""
_OBSOLETE_KEYS = {"obsolete", "isobsolete", "deprecated", "isdeprecated"}


class Columns:
    """A table with a header. Rows are indexed from 0, and `place` names them as the file does.

    Attributes:
        header: The names of the columns.
        cells: Each column's cleaned cells, to look at. Whatever goes into the taxonomy is taken with `use`.
        numbers: Each row's number in the file.
        unit: What messages call a row: "line", "row" or "item".
        stairs: The code columns of a staircase table, from the top level down. Empty for any other.
        retired: The ids and names of the rows that were left out as obsolete.
        level_groups: Each family of level columns, from the top level down.
        levels: The first such family, which holds names if any does. Empty if there is none.
    """

    def __init__(self, header: Sequence[str], rows: Iterable[Row], unit: str, options: TaxonomyOptions) -> None:
        self.header = list(header)
        self.unit = unit
        self.options = options
        self.numbers: list[int] = []
        self.cells: dict[str, list[str]] = {column: [] for column in header}
        self.retired: set[str] = set()
        self._used: set[str] = set()
        self._faults: dict[str, str] = {}
        self._load(rows)
        self._leave_out_obsolete()
        self.stairs = self._find_stairs()
        self.level_groups = [] if self.stairs else self._find_level_groups()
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
            if FaultyCell in set(map(type, column)):
                self._faults[name] = next(cell.fault for cell in column if isinstance(cell, FaultyCell))
            column[:] = map(clean, column)
            if any(cell.startswith("<") for cell in column[:SAMPLE_ROWS]):
                column[:] = map(without_brackets, column)
            # A column of whole numbers is often saved as 1.0, 2.0.
            if role_of(name) in _NUMERIC_ROLES and all(map(_FLOAT_OR_BLANK.fullmatch, column)):
                column[:] = [cell.removesuffix(".0") for cell in column]

    def _leave_out_obsolete(self) -> None:
        """A table that is exported from an ontology marks obsolete terms, and may list OWL's own classes."""
        marks = [column for column in self.header if key_of(column) in _OBSOLETE_KEYS]
        if not marks:
            return
        key_columns = [self.cells[column] for column in self.header if role_of(column) in ("id", "code", "name")]
        is_kept = []
        retired = []
        for mark, *keys in zip(self.use(marks[0]), *key_columns, strict=True):
            is_retired = mark.casefold() in ("true", "yes", "1") or any(map(is_built_in, keys))
            is_kept.append(not is_retired)
            if is_retired:
                retired.append(keys)
        if retired:
            places = [self.place(row) for row, kept in enumerate(is_kept) if not kept]
            warn(f"Obsolete rows, and links to them, are left out of the taxonomy: {some(places)}.")
            self.retired = {key for keys in retired for key in keys}
            self.keep_rows(is_kept)

    def _find_stairs(self) -> list[str]:
        options = self.options
        if options.code_column:
            named = find_columns(options.code_column, self.header, "--code-column")
            return named if len(named) > 1 else []
        has_named_levels = options.name_column and options.name_column not in self.header and "," in options.name_column
        has_parents = any(role_of(column) == "parent" and any(self.cells[column]) for column in self.header)
        if options.parent_column or options.codes or has_named_levels or has_parents:
            return []
        sample = list(islice(zip(*self.cells.values(), strict=True), _STAIRCASE_ROWS))
        stairs = [self.header[index] for index in find_staircase(sample)]
        if not stairs:
            return []
        levels = [column for group in level_groups(self.header) or level_pairs(self.cells) for column in group]
        if any(column not in stairs and any(self.cells[column][:_STAIRCASE_ROWS]) for column in levels):
            return []  # The levels have columns of names too.
        return stairs

    def _find_level_groups(self) -> list[list[str]]:
        """Levels that the options name, that are numbered, that come as pairs of id and name, or as `X` and `Sub-X`."""
        options = self.options
        if options.name_column:
            groups = [find_columns(options.name_column, self.header, "--name-column")]
            if len(groups[0]) > 1:
                if options.id_column:
                    groups.append(find_columns(options.id_column, self.header, "--id-column"))
                return [group for group in groups if len(group) > 1]
        if options.code_column or options.codes:
            return []
        if groups := level_groups(self.header):
            return groups
        if options.name_column or options.parent_column:
            return []
        if groups := level_pairs(self.cells):
            return groups
        has_own_keys = any(role_of(column) in ("id", "code", "parent", "path") for column in self.header)
        groups = [] if has_own_keys else sub_groups(self.header)
        if len(groups) > 1:
            choices = " or ".join(f"--name-column {','.join(group)!r}" for group in groups)
            raise HidecError(f"several runs of columns could be the levels. Give {choices}.")
        return groups

    def use(self, column: str) -> list[str]:
        """The cells of a column that goes into the taxonomy."""
        if column in self._faults:
            raise HidecError(self._faults[column])
        self._used.add(column)
        return self.cells[column]

    def unused(self) -> list[str]:
        """The columns that hold something, but did not go into the taxonomy."""
        return [column for column in self.header if column not in self._used and any(self.cells[column])]

    def keep_rows(self, is_kept: Sequence[bool]) -> None:
        self.numbers = list(compress(self.numbers, is_kept))
        for column in self.cells.values():
            column[:] = compress(column, is_kept)

    def place(self, row: int) -> str:
        """Where the row stands in the file, such as "line 7"."""
        return f"{self.unit} {self.numbers[row]}"

    def empty_cell_error(self, row: int, column: str) -> HidecError:
        return HidecError(f"{self.place(row)}: the column {column!r} is empty. Fill it in, or remove the row.")

    def with_role(self, role: str) -> list[str]:
        """The column that an option names for this role, or else those that fit it, likeliest first."""
        if given := getattr(self.options, f"{role}_column", None):
            named = find_columns(given, self.header, f"--{role}-column")
            return named if len(named) == 1 or role == "parent" else []

        taken = {column for group in [self.stairs, *self.level_groups] for column in group}
        for name in self.options.columns:
            taken.update(column for column in self.header if words_of(column) == words_of(name))
        free = [column for column in self.header if column not in taken]
        fitting = [column for column in free if role_of(column) == role and any(self.cells[column])]
        language = set(words_of(self.options.language or "en"))

        def rank(column: str) -> tuple[bool, bool, bool, int, str]:
            words = words_of(column)
            cells = self.cells[column]
            lacks_language = not language.issubset(words)
            is_mostly_blank = cells.count("") * 2 > len(cells)
            differs_from_role = words != (role,)
            if self.options.language:
                return lacks_language, is_mostly_blank, differs_from_role, len(words), column
            return is_mostly_blank, lacks_language, differs_from_role, len(words), column

        return sorted(fitting, key=rank)

    def cells_with_role(self, role: str) -> list[str] | None:
        """The cells of the likeliest column with this role."""
        columns = self.with_role(role)
        return self.use(columns[0]) if columns else None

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
        return self.use(chosen)

    def _unknown_columns_with_letters(self) -> list[str]:
        unknown = [column for column in self.header if role_of(column) is None and column not in self.stairs]
        return [column for column in unknown if any(map(_has_letter, self.cells[column][:SAMPLE_ROWS]))]

    def level_paths(self, levels: Sequence[str]) -> list[list[str]]:
        """Each row's path in these columns. Blank cells on the left repeat the row above."""
        paths: list[list[str]] = []
        previous: list[str] = []
        level_cells = [self.use(level) for level in levels]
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
        columns = self.with_role("depth")
        if not columns:
            return []
        cells = self.cells[columns[0]]
        wrong_rows = [row for row, cell in enumerate(cells) if not cell.isdecimal() or len(cell) > 4]
        if not wrong_rows:
            return list(map(int, self.use(columns[0])))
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
