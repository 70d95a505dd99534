"""Any delimited text or sheet as columns and streamed rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, dropwhile, islice, repeat, zip_longest

from constrained_generation.errors import HidecError
from constrained_generation.files.delimited import Dialect, detect_dialect
from constrained_generation.files.header_row import IsKnown, find_header
from constrained_generation.files.headers import holds_ids
from constrained_generation.files.messages import EMPTY_FILE
from constrained_generation.files.profile import Column, Profile
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows, Row, is_empty
from constrained_generation.files.text import clean
from constrained_generation.options import check_values, option

PROFILE_ROWS = 2000
"""A streamed table's columns are judged from this many rows."""
_FOOTER_ROWS = 10


@dataclass(frozen=True)
class TableOptions:
    encoding: str | None = option(None, "the text encoding, such as cp1252")
    sheet: str | None = option(None, "the sheet of an Excel workbook")
    delimiter: str | None = option(None, "the character between a table's cells, or tab")
    quote: str | None = option(None, "the character around a cell that holds the delimiter, or none")
    header: str | None = option(None, "names for the columns of a table that has no header, as A,B,C")
    header_row: int | None = option(None, "the number of the row with the columns' names, or 0 for none", least=0)
    skip_broken_rows: bool = option(False, "leave out the rows that cannot be read, and list them")

    def __post_init__(self) -> None:
        check_values(self)


@dataclass
class Table:
    """Make one with `text_table` or `sheet_table`.

    Attributes:
        columns: Distinct names. An empty or repeated one gets its position, as in `Labels (column 5)`.
        written: The names as the header has them. They are empty if there is no header.
        header_row: The number of the header's line or row, or 0 if there is none.
        is_sure: Whether the options or the cells settle `header_row`. If not, there may be no header.
        titles: The rows above the header.
        sample: The first rows below the header, as they stand.
        broken: The rows that were left out on request. It is complete once all rows are read.
        dialect: None for a sheet.
        has_short_header: Whether the header has no cell for the first column, as R writes it.
    """

    columns: list[str]
    written: list[str]
    header_row: int
    is_sure: bool
    titles: list[list[str]]
    sample: list[Row]
    broken: BrokenRows
    dialect: Dialect | None
    has_short_header: bool
    rest: Iterator[Row] = field(repr=False)

    @property
    def unit(self) -> str:
        """What messages call a row."""
        return self.broken.unit

    @property
    def has_title(self) -> bool:
        return bool(self.titles)

    def rows(self, least_cells: int = 0, keep_headers: bool = False) -> Iterator[Row]:
        """All rows below the header, once. Each has a cell for each column, except that a blank line has none.

        A row is broken if it has more cells, or fewer than `least_cells`. Such rows at the end, below a blank line, are
        a footer. They are left out and listed. So are, without a word, repeats of the header.
        """
        width = len(self.columns)
        first_name = self.written[0] if width > 1 and self.is_sure and not keep_headers else None
        remedy = "Check its quotes and delimiters, and that the file is whole."
        footer: dict[int, str] = {}
        above: Row = (self.header_row, self.written)
        for row in chain(self.sample, self.rest):
            number, cells = row
            if cells and len(cells) != width:
                if not is_empty(cells[width:]) or (len(cells) < least_cells and not is_empty(cells)):
                    problem = f"the row has {len(cells)} cell{'s' * (len(cells) > 1)}, but the header names {width}"
                    if width > 1 and len(footer) < _FOOTER_ROWS and (footer or _is_set_apart(row, above)):
                        footer[number] = problem
                    else:
                        self.broken.add(number, problem, remedy)
                    above = row
                    continue
                cells = cells[:width] + [""] * (width - len(cells))
            while footer and any(cells[1:]):  # The table goes on, so they were no footer.
                self.broken.add(first := min(footer), footer.pop(first), remedy)
            above = row if any(cells) else above
            if not (cells and cells[0] == first_name and cells == self.written and any(cells)):
                yield number, cells
        self.broken.problems |= dict.fromkeys(footer, "a note below the table")

    @cached_property
    def profile(self) -> Profile:
        """What the sample shows about the columns."""
        rows = [cells for _, cells in self.sample if not is_empty(cells) and cells != self.written]
        columns = chain(zip_longest(*rows, fillvalue=""), repeat([""] * len(rows)))
        return Profile({name: list(map(clean, cells)) for name, cells in zip(self.columns, columns, strict=False)})

    def describe(self) -> str:
        """A sentence on where the header is."""
        if not self.header_row:
            return "There is no header."
        title = ", below a title" if self.has_title else ""
        return f"The header is {self.unit} {self.header_row}{title}."


def _is_set_apart(row: Row, above: Row) -> bool:
    """Whether it follows a blank line, or is a database's count, such as `(12 rows)`."""
    last_line = above[0] + "".join(above[1]).count("\n")
    return row[0] > last_line + 1 or bool(re.fullmatch(r"\(\d+ [\w ]+\)", ",".join(row[1])))


def text_table(
    lines: Iterable[str],
    options: TableOptions,
    is_known: IsKnown,
    keep_empty: bool = False,
    dialect: Dialect | None = None,
    sample_rows: int | None = PROFILE_ROWS,
) -> Table:
    """The table in these lines, which have their line ends.

    Args:
        is_known: Names that the caller knows. They add to what the cells show.
        keep_empty: Whether empty rows below the header are passed on.
        dialect: It is detected unless it is given.
        sample_rows: The rows that are read at once, and that settle the number of columns. None reads all.
    """
    lines = iter(lines)
    head = list(islice(lines, SAMPLE_ROWS))
    dialect = dialect or detect_dialect(head, is_known, options.delimiter, options.quote)
    broken = BrokenRows("line", options.skip_broken_rows)
    rows = dialect.rows(chain(head, lines), keep_empty=keep_empty, broken=broken)
    return sheet_table(rows, options, is_known, sample_rows, broken, dialect)


def sheet_table(
    all_rows: Iterable[Row],
    options: TableOptions,
    is_known: IsKnown,
    sample_rows: int | None = PROFILE_ROWS,
    broken: BrokenRows | None = None,
    dialect: Dialect | None = None,
) -> Table:
    """Like `text_table`, for rows of cells."""
    broken = broken or BrokenRows("row", options.skip_broken_rows)
    rows = iter(all_rows)
    if not options.header:
        rows = dropwhile(lambda row: is_empty(row[1]), rows)
    sample = list(islice(rows, sample_rows))
    top = [(number, list(map(clean, cells))) for number, cells in sample[:SAMPLE_ROWS] if not is_empty(cells)]
    if not top:
        raise HidecError(EMPTY_FILE)

    header_row, is_sure = options.header_row or 0, True
    if options.header_row is None and not options.header:
        position, evidence = find_header([cells for _, cells in top], is_known)
        header_row, is_sure = top[position][0] if evidence >= 0 else 0, not 0 <= evidence < 1
    written = dict(top).get(header_row, [])
    if header_row and not written:
        raise HidecError(f"{broken.unit} {header_row} holds no header. Give --header-row the number of one that does.")

    sample = [row for row in sample if row[0] > header_row]
    widths = {len(cells) for _, cells in sample if cells}
    has_short_header = (
        bool(written) and not options.header and widths == {len(written) + 1} and _lacks_first_name(written, sample)
    )
    if options.header:
        written = [clean(name) for name in options.header.split(",")]
    else:
        are_even = sample_rows is None and len(widths) == 1 and len(sample) >= 10  # No stray delimiter does that.
        written = _fitted([""] * has_short_header + written, sample, dialect is None or not header_row or are_even)
    titles = [cells for number, cells in top if number < header_row]
    columns = distinct_names(written)
    return Table(columns, written, header_row, is_sure, titles, sample, broken, dialect, has_short_header, rows)


def _fitted(names: list[str], rows: Sequence[Row], may_grow: bool) -> list[str]:
    """A name, which may be empty, for each column up to the last that has a name or any content.

    A sheet does not store the empty cells at the end of its header, so there the names `may_grow`.
    """
    width = max([len(names), *(len(cells) for _, cells in rows if may_grow)])
    names = names + [""] * (width - len(names))
    while width > 1 and not names[width - 1] and all(is_empty(cells[width - 1 :]) for _, cells in rows):
        width -= 1
    return names[:width]


def _lacks_first_name(names: Sequence[str], sample: Sequence[Row]) -> bool:
    """R numbers the rows, and gives that column no cell in the header."""
    rows = [cells for _, cells in sample[:SAMPLE_ROWS] if cells]
    first, second, *_ = columns = [Column("", cells) for cells in zip(*rows, strict=True)]
    return first.counts_rows and columns[-1].filled > 0 and (second.holds_codes or not holds_ids(names[0]))


def distinct_names(names: Sequence[str]) -> list[str]:
    columns: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        column = name or f"(column {position})"
        while column in columns:
            column += f" (column {position})"
        columns[column] = None
    return list(columns)
