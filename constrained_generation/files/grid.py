"""Finds the header among the rows of a table, whether they come from text or from a sheet."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.header_row import IsKnown
from constrained_generation.files.messages import EMPTY_FILE, warn
from constrained_generation.files.rows import SAMPLE_ROWS, FaultyCell, Row, is_empty, refuse_faulty  # noqa: F401
from constrained_generation.files.text import clean

TITLE_ROWS = 30
"""The header is sought within this many rows."""
_SINGLE_TITLE_ROWS = 4
"""In a table of one column it is sought within this many, since a text further down may read like a column's name."""


class Grid(NamedTuple):
    columns: list[str]
    """Distinct names. A column without a name is called by its position."""
    rows: Iterator[Row]
    """The rows below the header."""
    has_title: bool
    """Whether rows above the header were dropped."""


def count_known(cells: Sequence[str], is_known: IsKnown) -> int:
    """The number of distinct cells that are known column names."""
    return len({cell for cell in cells if is_known(cell)})


def header_position(rows: Sequence[Row], is_known: IsKnown) -> int:
    """The index of the header in `rows`.

    Titles and notes may stand above it. They fill fewer cells than it does, or name fewer columns.
    """
    filled = [sum(1 for cell in cells if cell.strip()) for _, cells in rows]
    known = [count_known(cells, is_known) for _, cells in rows[:TITLE_ROWS]]
    frequency = Counter(filled)
    usual = max(frequency, key=lambda count: (frequency[count], count))

    if usual == 1 and max(filled[1:], default=1) == 1 and max(known) < 2:
        return _single_header_position(known)

    best = 0
    for index in range(len(known)):
        _, cells = rows[index]
        # pandas and R leave the column of row numbers unnamed.
        lacks_only_first = filled[index] == usual - 1 and not cells[0].strip() and (filled[index] > 1 or known[index])
        if filled[index] >= usual or known[index] > 1 or lacks_only_first:
            best = index
            break
    for index in range(best + 1, len(known)):
        if known[index] <= known[best]:
            continue
        is_widest_yet = filled[index] > max(filled[:index])
        is_mostly_known = known[index] > 1 and known[index] * 2 > filled[index]
        if is_widest_yet or (is_mostly_known and known[best] < 2):
            best = index
    return best


def _single_header_position(known: Sequence[int]) -> int:
    """In a table of one column a title is as wide as the header, so only a known name near the top tells them apart."""
    for index, count in enumerate(known[:_SINGLE_TITLE_ROWS]):
        if count:
            return index
    return 0


def split_header(
    rows: Iterator[Row],
    is_known: IsKnown,
    file_name: str,
    unit: str,
    given_header: str | None = None,
) -> Grid:
    """Separate the header from the rows below it. `unit` is what messages call a row.

    Empty rows play no part in the search for the header. Those below it are passed on.
    `given_header` names the columns of a table that has no header, with commas between them.
    """
    if given_header:
        columns = _distinct_names([clean(name) for name in given_header.split(",")])
        return Grid(columns, _cut_to_width(rows, len(columns), unit), has_title=False)
    rows = dropwhile(_is_empty_row, rows)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise HidecError(EMPTY_FILE)
    filled_rows = [row for row in sample if not _is_empty_row(row)]
    header = filled_rows[header_position(filled_rows, is_known)]
    header_number, header_cells = header
    position = sample.index(header)
    has_title = position > 0
    if has_title:
        warn(f"{file_name}: the header is {unit} {header_number}. What stands above it is taken as a title.")

    below = sample[position + 1 :]
    names = [clean(cell) for cell in header_cells]
    if unit == "row":  # A sheet does not store the empty cells at the end of a row.
        width = max(len(cells) for _, cells in sample[position:])
        names += [""] * (width - len(names))
    names = _without_unused_end(names, below)
    if not names:
        raise HidecError(f"{unit} {header_number}: the header has no names. Name each column.")
    columns = _distinct_names(names)
    return Grid(columns, _cut_to_width(chain(below, rows), len(columns), unit), has_title)


def _is_empty_row(row: Row) -> bool:
    _, cells = row
    return is_empty(cells)


def _without_unused_end(names: list[str], rows: Sequence[Row]) -> list[str]:
    """The names, less the last columns that have neither a name nor any content."""
    width = len(names)
    while width and not names[width - 1] and all(is_empty(cells[width - 1 :]) for _, cells in rows):
        width -= 1
    return names[:width]


def _distinct_names(names: Sequence[str]) -> list[str]:
    """An empty or repeated name gets its position, as in `text (column 3)`."""
    columns: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        column = name or f"(column {position})"
        while column in columns:
            column += f" (column {position})"
        columns[column] = None
    return list(columns)


def _cut_to_width(rows: Iterable[Row], width: int, unit: str) -> Iterator[Row]:
    """Blank cells beyond the header's width are dropped. Any other cell there is an error."""
    for number, cells in rows:
        if len(cells) > width:
            if not is_empty(cells[width:]):
                raise HidecError(
                    f"{unit} {number}: the row has {len(cells)} cells, but the header names {width}. "
                    "Name each column, put quotes around cells that hold the delimiter, "
                    "or give --delimiter."
                )
            cells = cells[:width]
        yield number, cells
