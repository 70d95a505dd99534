"""A taxonomy table's cells by column, without the rows that hold no node, and what each column may hold."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import compress

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, key_of, level_of, words_of
from constrained_generation.files.markup import without_brackets
from constrained_generation.files.messages import some, warn
from constrained_generation.files.profile import Column, Kind, Profile
from constrained_generation.files.rows import BrokenRows, FaultyCell, Row, is_empty
from constrained_generation.files.text import clean
from constrained_generation.readers.notes import find_odd_rows
from constrained_generation.readers.options import COLUMN_ROLES, TaxonomyOptions
from constrained_generation.readers.owl import is_built_in
from constrained_generation.readers.roles import role_of

_PROFILE_ROWS = 100_000
"""A top level may first change, and the deepest first occur, far down."""
_FLOAT_OR_BLANK = re.compile(r"(-?\d+\.0)?")
_KEPT_AS_TEXT = re.compile(r'="(.*)"|\'(\d.*)')
"""How people keep a spreadsheet from turning `01` into 1."""
_FOR_BLANK = {"-", "–", "na", "n/a", "N/A", "null", "NULL", "nan", "NaN", "\\N"}
_OBSOLETE_KEYS = {"obsolete", "isobsolete", "deprecated", "isdeprecated"}
_SLUG = re.compile(r"[a-z0-9]+([-_/.][a-z0-9]+)*")


class Columns:
    """Rows are indexed from 0, and `place` names them as the file does.

    Attributes:
        cells: Each column's cleaned cells.
        padded: The cells as they stand, of the columns in which some start with a space.
        numbers: Each row's number in the file.
        faults: For a column with an error cell, the message that refuses it.
        is_tabbed: Whether tabs or spaces separate the cells, as in the edge lists that programs write.
        loners: The texts that stand alone between the rows, by their rows' numbers. They are not among the rows.
        retired: The ids and names of the rows that were left out as obsolete.
    """

    def __init__(self, header: Sequence[str], rows: Iterable[Row], broken: BrokenRows, has_header: bool = True) -> None:
        self.header = list(header)
        self.broken = broken
        self.has_header = has_header
        self.is_tabbed = False
        self.numbers: list[int] = []
        self.cells: dict[str, list[str]] = {column: [] for column in header}
        self.padded: dict[str, list[str]] = {}
        self.faults: dict[str, str] = {}
        self.loners: dict[int, str] = {}
        self.retired: set[str] = set()
        after_gap = self._load(rows)
        if not self.numbers:
            raise HidecError("the table has a header but no rows. Check that the file is whole.")
        marks = Counter(cell for cells in self.cells.values() for cell in cells if cell in _FOR_BLANK)
        for column in self.header:
            self._clean(column)
            self._blank_marks(column, marks)
        self.profile = self._profile()
        self._leave_out_notes(after_gap)
        self._leave_out_obsolete()

    def __len__(self) -> int:
        return len(self.numbers)

    def _load(self, rows: Iterable[Row]) -> set[int]:
        """Returns the rows that follow an empty one."""
        after_gap = set()
        columns = list(self.cells.values())
        for number, cells in rows:
            if is_empty(cells):
                after_gap.add(len(self.numbers))
                continue
            self.numbers.append(number)
            for column, cell in zip(columns, cells, strict=True):
                column.append(cell)
        return after_gap

    def _clean(self, column: str) -> None:
        cells = self.cells[column]
        if FaultyCell in set(map(type, cells)):
            self.faults[column] = next(cell.fault for cell in cells if isinstance(cell, FaultyCell))
        if any(cell[:1].isspace() for cell in cells):
            self.padded[column] = list(cells)
        cells[:] = map(clean, cells)
        starts = {cell[:1] for cell in cells}
        if "<" in starts:
            cells[:] = map(without_brackets, cells)
        if starts <= {"=", "'", ""} and all(map(_KEPT_AS_TEXT.fullmatch, filter(None, cells))):
            cells[:] = [_KEPT_AS_TEXT.sub(r"\1\2", cell) for cell in cells]
        holds_names = role_of(column) == "name" or level_of(column)
        if not holds_names and all(map(_FLOAT_OR_BLANK.fullmatch, cells)):  # Whole numbers are often saved as 1.0.
            cells[:] = [cell.removesuffix(".0") for cell in cells]

    def _blank_marks(self, column: str, marks_in_table: Counter[str]) -> None:
        """Some files write `-` or `na` for a blank. Among names, such a mark must recur, and `NA` is a name."""
        cells = self.cells[column]
        marks = [cell for cell in cells if cell in _FOR_BLANK or cell == "NA"]
        is_key = column == self.header[0] or role_of(column) in ("id", "code", "parent", "name")
        if is_key or len(marks) <= cells.count(""):
            return
        blanked = ["" if cell == marks[0] else cell for cell in cells]
        if marks_in_table[marks[0]] > 1 or (Column(column, blanked).holds_codes and not level_of(column)):
            cells[:] = blanked

    def _profile(self) -> Profile:
        return Profile({column: cells[:_PROFILE_ROWS] for column, cells in self.cells.items()})

    def _leave_out_notes(self, after_gap: set[int]) -> None:
        spacers, notes, loners = find_odd_rows(self.cells, self.profile, after_gap)
        self.loners = {self.numbers[row]: "".join(cells[row] for cells in self.cells.values()) for row in loners}
        if notes:
            listed = some([self.place(row) for row in notes])
            warn(f"Titles and notes around the table are left out of the taxonomy: {listed}.")
        self._leave_out({*spacers, *notes, *loners})

    def _leave_out_obsolete(self) -> None:
        """A table that is exported from an ontology marks obsolete terms, and may list OWL's own classes."""
        mark_column = next((column for column in self.header if key_of(column) in _OBSOLETE_KEYS), None)
        if mark_column is None:
            return
        key_columns = [self.cells[column] for column in self.header if role_of(column) in ("id", "code", "name")]
        rows = []
        for row, (mark, *keys) in enumerate(zip(self.cells[mark_column], *key_columns, strict=True)):
            if mark.casefold() in ("true", "yes", "1") or any(map(is_built_in, keys)):
                rows.append(row)
                self.retired.update(keys)
        if rows:
            warn(f"Obsolete rows, and links to them, are left out of the taxonomy: {some([*map(self.place, rows)])}.")
        self.cells[mark_column] = [""] * len(self)
        self._leave_out(set(rows))

    def _leave_out(self, rows: set[int]) -> None:
        if not rows:
            return
        if len(rows) == len(self):
            raise HidecError("it holds no nodes. Check that the file is whole.")
        is_kept = [row not in rows for row in range(len(self))]
        self.numbers = list(compress(self.numbers, is_kept))
        for cells in [*self.cells.values(), *self.padded.values()]:
            cells[:] = compress(cells, is_kept)
        self.profile = self._profile()

    def place(self, row: int) -> str:
        """Where the row stands in the file, such as "line 7"."""
        return f"{self.broken.unit} {self.numbers[row]}"

    def spell(self, *columns: str) -> str:
        """The columns as the value of an option. One that is awkward to name goes by its number."""
        is_awkward = re.compile(r"\(column \d+\)|[,\n]").search
        return ",".join(str(self.header.index(each) + 1) if is_awkward(each) else each for each in columns)

    def given(self, role: str, options: TaxonomyOptions) -> list[str]:
        """The columns that the options name for this role. In a list of levels, one may be left blank."""
        value = getattr(options, f"{role}_column", None)
        if not value:
            return []
        names = [value] if value in self.header else value.split(",")
        return [name and find_columns([name], self.header, f"--{role}-column")[0] for name in names]

    def free(self, options: TaxonomyOptions) -> list[str]:
        """The columns that hold something, and to which the options give no role."""
        taken = {column for role in COLUMN_ROLES for column in self.given(role, options)}
        return [column for column in self.header if column not in taken and any(self.cells[column])]

    def called(self, role: str, options: TaxonomyOptions) -> list[str]:
        """The columns that the options name for this role, or else those whose header suggests it, likeliest first."""
        if given := self.given(role, options):
            return given
        fitting = [column for column in self.free(options) if role_of(column) == role]
        return sorted(fitting, key=lambda column: (*self._fit(column, options), len(words_of(column))))

    def _fit(self, column: str, options: TaxonomyOptions) -> tuple[bool, bool]:
        """Sorts columns in the wanted language, and mostly filled ones, to the front."""
        lacks_language = not set(words_of(options.language or "en")).issubset(words_of(column))
        is_mostly_blank = self.profile[column].filled_share < 0.5
        return (lacks_language, is_mostly_blank) if options.language else (is_mostly_blank, lacks_language)

    def best_names(self, columns: Collection[str], options: TaxonomyOptions) -> str:
        """Of these columns, the one whose cells are most like names. It is empty if none holds words."""
        worded = [self.profile[column] for column in columns if self.profile[column].kind is Kind.WORDS]
        worded = [column for column in worded if role_of(column.name) != "parent"]
        plain = [column for column in worded if not all(map(_SLUG.fullmatch, column.counts))]
        most_values = max((len(column.counts) for column in worded), default=0)
        shortest = min((each.mean_length for each in plain if len(each.counts) * 2 > most_values), default=0)

        def rank(column: Column) -> tuple[bool | int, ...]:
            role = role_of(column.name)
            is_vague = len(column.counts) * 2 <= most_values
            is_prose = column.mean_length > max(30, 2 * shortest)
            is_path = sum(" > " in value for value in column.counts) * 3 > len(column.counts)
            has_other_role = role not in ("name", "child", "description", None)
            doubts = (is_vague, *self._fit(column.name, options)[:1], role != "name", is_path, column not in plain)
            is_plain_name = words_of(column.name) == ("name",)
            return *doubts, is_prose, has_other_role, *self._fit(column.name, options), not is_plain_name

        return min(worded, key=rank).name if worded else ""
