"""Rows of cells from CSV, TSV and the like, and the detection of their delimiter. Every cell stays text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.header_row import TITLE_ROWS, IsKnown
from constrained_generation.files.limits import MAX_CELL
from constrained_generation.files.profile import MOST
from constrained_generation.files.rows import BrokenRows, Row, is_empty

_DELIMITERS = ("\t", ",", ";", "|")
_EXCEL_HINT = re.compile(r'"?sep=(?P<delimiter>[^"])"?\W*')
"""A first line such as `sep=;`, which tells Excel the delimiter."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool = True
    """Whether quotes enclose cells. If not, they are ordinary characters."""
    quote: str = '"'
    skips_padding: bool = True
    """Whether spaces before a cell are dropped, so that a quote may follow them."""

    def rows(
        self, lines: Iterable[str], strict: bool = True, keep_empty: bool = False, broken: BrokenRows | None = None
    ) -> Iterator[Row]:
        """The rows that are not empty. With `strict`, a row with misplaced quotes is broken.

        With `keep_empty`, empty rows are given too, and a blank line is a row without cells.
        """
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        broken = broken or BrokenRows("line", skip=False)
        unread = iter(lines)
        taken: list[str] = []  # The lines of the row that is being read.
        returned: list[str] = []  # Those to read again, the next one last.

        def feed() -> Iterator[str]:
            while line := returned.pop() if returned else next(unread, ""):
                taken.append(line)
                yield line

        is_tabbed = self.delimiter == "\t"
        number, width = 1, 0
        while True:  # After an error, a new reader goes on from the row's second line.
            try:
                for cells in csv.reader(
                    feed(),
                    delimiter=self.delimiter,
                    quotechar=self.quote,
                    quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
                    skipinitialspace=self.skips_padding and self.delimiter != " ",
                    strict=strict,
                ):
                    if is_tabbed and len(taken) > 1 < width and all(line.count("\t") + 1 == width for line in taken):
                        raise csv.Error("a stray quote joins whole rows")
                    if is_empty(cells):
                        if keep_empty:
                            yield number, cells if cells[1:] or taken[0].strip() else []
                    elif number > 1 or not _EXCEL_HINT.fullmatch(taken[0]):
                        width = len(cells)
                        yield number, cells
                    number += len(taken)
                    taken.clear()
                return
            except csv.Error as error:
                is_cut_short = "end of data" in str(error) and not taken[-1].endswith(("\n", "\r"))
                if "new-line character" in str(error) and not (is_tabbed and taken[0].count("\t") + 1 == width):
                    problem = "a cell holds a carriage return, but other lines end in a line feed"
                    broken.add(number, problem, "Remove it, or put quotes around the cell.")
                elif is_tabbed and not is_cut_short:  # Many programs write tabs without quoting.
                    yield number, taken[0].rstrip("\r\n").split("\t")
                elif self.quote == "'" and len(cells := _single_quoted(taken[0], self.delimiter)) == width > 0:
                    yield number, cells
                else:
                    broken.add(number, f"cannot split the row into cells ({error})", "Check its quotes and its end.")
                number += 1
                returned += reversed(taken[1:])
                taken.clear()

    def line(self, cells: Sequence[str]) -> str:
        """The cells as a row, without a line end. Without quoting, tabs and line breaks become spaces."""
        if not self.quoting:
            return self.delimiter.join(" ".join(cell.split()) for cell in cells)
        buffer = io.StringIO(newline="")
        csv.writer(buffer, delimiter=self.delimiter, quotechar=self.quote).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n")


def _single_quoted(line: str, delimiter: str) -> list[str]:
    """The cells of a line that quotes them all, and does not double its apostrophes."""
    whole = re.fullmatch(r"'(.*)'\s*", line)
    return whole[1].split(f"'{delimiter}'") if whole else []


class _Fit(NamedTuple):
    """How well a dialect suits a text. Fits are compared field by field, and the greater wins."""

    is_table: bool = False
    known_columns: int = 0
    even_share: float = 0.0
    """The share of the rows that have the usual width."""
    is_tight: bool = False
    """Whether no space follows most delimiters, as it does in prose."""
    width: int = 0
    unquoted_share: float = 0.0
    """The share of the cells that are not left with a quote at their start."""


def detect_dialect(
    sample: Sequence[str], is_known: IsKnown, delimiter: str | None = None, quote: str | None = None
) -> Dialect:
    """The dialect under which the sampled lines are the most even table. What the user gave is not detected."""
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise HidecError(f"--delimiter takes one character or the word tab, not {delimiter!r}.")
    hint = _EXCEL_HINT.fullmatch("".join(sample[:1]).strip())
    delimiters = delimiter or (hint["delimiter"] if hint else _DELIMITERS)
    if quote is None:
        dialects = [Dialect(each) for each in delimiters]
        dialects += [Dialect(each, quote="'") for each in delimiters if _has_single_quotes(sample, each)]
    elif quote == "none":
        dialects = [Dialect(each, quoting=False) for each in delimiters]
    elif len(quote) == 1 and quote not in ("\r", "\n", " ", delimiters):
        dialects = [Dialect(each, quote=quote) for each in delimiters if each != quote]
    else:
        raise HidecError(f"--quote takes one character or the word none, not {quote!r}.")
    return max(dialects, key=lambda dialect: _fit(dialect, sample, is_known))


def splits_into_columns(sample: Sequence[str], dialect: Dialect, is_known: IsKnown) -> bool:
    """Whether the lines are a table of several columns, rather than names or sentences with commas in them."""
    return _fit(dialect, sample, is_known).is_table


def _has_single_quotes(sample: Sequence[str], delimiter: str) -> bool:
    """Whether `'` opens cells, and closes each that it opens. An apostrophe, as in `'s-Hertogenbosch`, does not.

    Two apostrophes may look like a pair. So the header or most rows must be quoted, an apostrophe in a word doubled,
    or a row too long without the quotes.
    """
    opens_cell = [line.startswith("'") or delimiter + "'" in line for line in sample if delimiter in line]
    if not any(opens_cell):
        return False
    plain = Dialect(delimiter).rows(sample, strict=False, broken=BrokenRows("line", skip=True))
    widths = [len(cells) for _, cells in plain if len(cells) > 1]
    is_usual = opens_cell[0] or sum(opens_cell) > max(3, len(opens_cell) / 2)
    is_doubled = any(re.search(r"\w''\w", line) for line in sample)
    if not (is_usual or is_doubled) and all(width <= widths[0] for width in widths):
        return False
    broken = BrokenRows("line", skip=True)
    rows = list(Dialect(delimiter, quote="'").rows(sample, broken=broken))
    return len(broken.problems) * 50 <= len(rows) and len(rows) * 2 > len(sample)


def _fit(dialect: Dialect, sample: Sequence[str], is_known: IsKnown) -> _Fit:
    table = [cells for _, cells in dialect.rows(sample, strict=False, broken=BrokenRows("line", skip=True))]
    widths = Counter(len(cells) for cells in table if len(cells) > 1)
    if not widths:
        return _Fit(even_share=1.0)
    width = max(widths, key=lambda count: (widths[count], count))
    first = next(position for position, cells in enumerate(table) if len(cells) > 1)
    body = table[first:] if first < TITLE_ROWS and first <= len(table) - 2 else table
    even_share = widths[width] / len(body)
    heads = [set(cells) for cells in table[first : first + 3] if len(cells) > 1]
    known_columns = max(sum(is_known(cell) and set(cell).isdisjoint(_DELIMITERS) for cell in head) for head in heads)
    cells = [cell for row in table for cell in row]
    padded = "".join(sample).count(dialect.delimiter + " ") - sum(cell.count(dialect.delimiter + " ") for cell in cells)
    is_tight = dialect.delimiter == "\t" or padded * 2 < len(cells) - len(table)
    if is_tight:
        is_table = widths.total() * 2 > len(body) or known_columns > 0
    else:
        has_lone_header = first > 0 and is_known(table[0][0])
        is_table = known_columns > 1 or (even_share >= MOST and len(body) * 2 > len(table) and not has_lone_header)
    if not is_table:
        return _Fit(even_share=1 - widths.total() / len(table))
    quoted = sum(cell.startswith(("'", '"')) for cell in cells)
    return _Fit(True, known_columns, even_share, is_tight, width, 1 - quoted / len(cells))
