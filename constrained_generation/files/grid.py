"""Rows of cells from delimited text, and the search for the header among them. Every cell stays text."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_CELL
from constrained_generation.files.messages import warn
from constrained_generation.files.text import clean

Row = tuple[int, list[str]]
"""(The number of the line at which the row starts, its cells)"""
Known = Callable[[str], bool]
"""Whether a cell is a column name that the caller knows."""

DELIMITERS = ("\t", ",", ";", "|")
SAMPLE_ROWS = 200
TITLE_ROWS = 30
"""The header is sought within this many rows."""

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\W*')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool = True

    def rows(self, lines: Iterable[str], strict: bool = True, keep_empty: bool = False) -> Iterator[Row]:
        """The rows that are not empty, or with `keep_empty` all. A blank line is then a row without cells."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        source, taken, again = iter(lines), list[str](), list[str]()

        def next_line() -> str:
            taken.append(again.pop() if again else next(source))
            return taken[-1]

        start, width = 1, 0
        while True:
            reader = csv.reader(
                iter(next_line, None),
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
                skipinitialspace=self.delimiter != " ",
                strict=strict,
            )
            try:
                for cells in reader:
                    if is_empty(cells):
                        if keep_empty:
                            is_blank_line = len(cells) < 2 and not taken[0].strip()
                            yield start, [] if is_blank_line else cells
                    elif not (start == 1 and _EXCEL_HINT.fullmatch(taken[0])):
                        width = len(cells)
                        yield start, cells
                    start += len(taken)
                    taken.clear()
                return
            except csv.Error as error:
                # With tabs, a line that has its cells as it stands was written without quoting.
                is_cut = "end of data" in str(error) and not taken[-1].endswith(("\n", "\r"))
                if self.delimiter != "\t" or is_cut or taken[0].count("\t") + 1 != width:
                    if "new-line character" in str(error):
                        raise HidecError(
                            f"line {start}: a cell holds a carriage return, but other lines end in a line feed. "
                            "Remove it, or put quotes around the cell."
                        ) from error
                    raise HidecError(
                        f"line {start}: cannot split the row into cells ({error}). Check its quotes, and that it is "
                        "whole."
                    ) from error
                yield start, taken[0].rstrip("\r\n").split("\t")
                start += 1
                again += reversed(taken[1:])
                taken.clear()


class Grid(NamedTuple):
    columns: list[str]
    """Distinct names. A column without a name is called by its position."""
    rows: Iterator[Row]
    """Those below the header."""
    has_title: bool
    """Rows above the header were dropped."""


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def detect_dialect(sample: Sequence[str], known: Known, delimiter: str | None = None) -> Dialect:
    """The dialect under which the first lines show the most known column names, and then the most even table."""
    if delimiter is not None:
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise HidecError(f"--delimiter takes one character or the word tab, not {delimiter!r}.")
    elif sample and (hint := _EXCEL_HINT.fullmatch(sample[0].strip())) and hint[1] != '"':
        delimiter = hint[1]

    def merit(dialect: Dialect) -> tuple[int, bool, float, int]:
        rows = list(dialect.rows(sample, strict=False))
        if not rows:
            return 0, False, 0.0, 0
        start = header_position(rows, known)
        width, names = len(rows[start][1]), count_known(rows[start][1], known)
        even = sum(len(cells) == width for _, cells in rows[start:]) / len(rows[start:])
        return names, width > 1 and (names > 0 or even > 0.5), even, width

    best = max((Dialect(each) for each in ([delimiter] if delimiter else DELIMITERS)), key=merit)
    return Dialect("\t", quoting=False) if best.delimiter == "\t" and _has_stray_quotes(sample) else best


def _has_stray_quotes(sample: Sequence[str]) -> bool:
    """Many programs write tab-separated text without quoting, so a quote at the start of a cell is only a letter."""
    try:
        rows = list(Dialect("\t").rows(sample))
    except HidecError as error:
        if "end of data" not in str(error):
            return True
        rows = list(Dialect("\t").rows(sample, strict=False))
    tabs = {line.count("\t") for line in sample if line.strip()}
    return len(tabs) == 1 and tabs != {0} and any("\n" in cell and "\t" in cell for _, row in rows for cell in row)


def count_known(cells: Sequence[str], known: Known) -> int:
    return len({cell for cell in cells if known(cell)})


def header_position(rows: Sequence[Row], known: Known) -> int:
    """Titles and notes may stand above the header. They fill fewer cells than it does, or name fewer columns."""
    filled = [sum(map(bool, map(str.strip, cells))) for _, cells in rows]
    names = [count_known(cells, known) for _, cells in rows[:TITLE_ROWS]]
    usual = max(Counter(filled).items(), key=lambda item: (item[1], item[0]))[0]
    best = next((at for at in range(len(names)) if filled[at] >= usual or names[at] > 1), 0)
    for at in range(best + 1, len(names)):
        is_wider = filled[at] > max(filled[:at])
        if names[at] > names[best] and (is_wider or (names[at] > 1 and names[at] * 2 > filled[at] and names[best] < 2)):
            best = at
    return best


def split_header(rows: Iterator[Row], known: Known, source: str, unit: str) -> Grid:
    """Empty rows play no part in the search for the header. Those below it are passed on."""
    rows = dropwhile(lambda row: is_empty(row[1]), rows)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not sample:
        raise HidecError("the file is empty. Check that it was saved or copied whole.")
    filled = [row for row in sample if not is_empty(row[1])]
    start = sample.index(filled[header_position(filled, known)])
    if start:
        warn(f"{source}: the header is {unit} {sample[start][0]}. What stands above it is taken as a title.")
    names = [clean(cell) for cell in sample[start][1]]
    below = sample[start + 1 :]
    while not names[-1] and not any("".join(cells[len(names) - 1 :]).strip() for _, cells in below):
        names.pop()
        if not names:
            raise HidecError(f"{unit} {sample[start][0]}: the header has no names. Name each column.")
    columns: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        name = name or f"(column {position})"
        while name in columns:
            name += f" (column {position})"
        columns[name] = None
    return Grid(list(columns), _no_wider(chain(below, rows), len(columns), unit), has_title=start > 0)


def _no_wider(rows: Iterable[Row], width: int, unit: str) -> Iterator[Row]:
    for number, cells in rows:
        if len(cells) > width:
            if "".join(cells[width:]).strip():
                raise HidecError(
                    f"{unit} {number}: the row has {len(cells)} cells, but the header names {width}. Name each column, "
                    "put quotes around cells that hold the delimiter, or give --delimiter."
                )
            cells = cells[:width]
        yield number, cells
