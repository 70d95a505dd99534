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
_EXCEL_HINT = re.compile(r'"?sep=(?P<delimiter>.)"?\W*')
"""A first line such as `sep=;`, which tells Excel the delimiter."""
_OPEN_QUOTE = "end of data"
"""In the message of the `csv` module, when the text ends inside quotes."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool = True
    """Whether quotes enclose cells. If not, they are ordinary characters."""
    quote: str = '"'
    skips_padding: bool = True
    """Whether spaces before a cell are dropped, so that a quote may follow them."""

    def csv_reader(
        self,
        lines: Iterable[str],
        skip_padding: bool,
        strict: bool = False,
    ) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=skip_padding,
            strict=strict,
        )

    def rows(
        self,
        lines: Iterable[str],
        strict: bool = True,
        keep_empty: bool = False,
        broken: BrokenRows | None = None,
    ) -> Iterator[Row]:
        """The rows that are not empty. With `strict`, a row with misplaced quotes is broken.

        With `keep_empty`, empty rows are given too, and a blank line is a row without cells.
        """
        broken = broken or BrokenRows("line", skip=False)
        source = _RecordedLines(lines)
        row_lines = source.taken  # The lines of the row that is being read.
        number = 1
        last_width = 0
        while True:  # After an error, a new reader goes on.
            reader = self.csv_reader(source.remaining(), self.skips_padding and self.delimiter != " ", strict)
            try:
                for cells in reader:
                    if is_empty(cells):
                        if keep_empty:
                            is_blank_line = len(cells) < 2 and not row_lines[0].strip()
                            yield number, ([] if is_blank_line else cells)
                    elif number > 1 or not _EXCEL_HINT.fullmatch(row_lines[0]):
                        last_width = len(cells)
                        yield number, cells
                    number += len(row_lines)
                    row_lines.clear()
                return
            except csv.Error as error:
                if self._is_unquoted_row(row_lines, last_width, error):
                    yield number, row_lines[0].rstrip("\r\n").split("\t")
                else:
                    broken.add(number, *_problem_and_remedy(error))
                number += 1
                source.put_back(row_lines[1:])
                row_lines.clear()

    def line(self, cells: Sequence[str]) -> str:
        """The cells as a row, without a line end. Without quoting, tabs and line breaks become spaces."""
        if not self.quoting:
            return self.delimiter.join(" ".join(cell.split()) for cell in cells)
        buffer = io.StringIO(newline="")
        csv.writer(buffer, delimiter=self.delimiter, quotechar=self.quote).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n")

    def _is_unquoted_row(self, row_lines: Sequence[str], width: int, error: csv.Error) -> bool:
        """Whether the first of the lines that `csv` refused is a row of a TSV without quoting.

        It is if its tabs alone give it the `width` of the row above, and the file is not cut short.
        """
        is_cut_short = _OPEN_QUOTE in str(error) and not row_lines[-1].endswith(("\n", "\r"))
        return self.delimiter == "\t" and not is_cut_short and row_lines[0].count("\t") + 1 == width


class _RecordedLines:
    """Hands lines to a `csv` reader and records them, so that they can be counted or read again."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.taken: list[str] = []
        self._unread = iter(lines)
        self._returned: list[str] = []  # A stack: the next line is last.

    def remaining(self) -> Iterator[str]:
        while self._returned:
            line = self._returned.pop()
            self.taken.append(line)
            yield line
        for line in self._unread:
            self.taken.append(line)
            yield line

    def put_back(self, lines: Sequence[str]) -> None:
        """The next call of `remaining` starts with these lines."""
        self._returned.extend(reversed(lines))


def _problem_and_remedy(error: csv.Error) -> tuple[str, str]:
    if "new-line character" in str(error):
        problem = "a cell holds a carriage return, but other lines end in a line feed"
        return problem, "Remove it, or put quotes around the cell."
    return f"cannot split the row into cells ({error})", "Check its quotes, and that it is whole."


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
    sample: Sequence[str],
    is_known: IsKnown,
    delimiter: str | None = None,
    quote: str | None = None,
) -> Dialect:
    """The dialect under which the sampled lines are the most even table. What the user gave is not detected."""
    chosen = _hinted_delimiter(sample) if delimiter is None else _parse_delimiter(delimiter)
    delimiters = [chosen] if chosen else _DELIMITERS
    if quote == "none":
        dialects = [Dialect(each, quoting=False) for each in delimiters]
    elif quote is None:
        dialects = [Dialect(each) for each in delimiters]
        dialects += [Dialect(each, quote="'") for each in delimiters if _has_single_quotes(sample, each)]
    elif len(quote) == 1 and quote not in ("\r", "\n", " ", chosen):
        dialects = [Dialect(each, quote=quote) for each in delimiters if each != quote]
    else:
        raise HidecError(f"--quote takes one character or the word none, not {quote!r}.")
    best = max(dialects, key=lambda dialect: _fit(dialect, sample, is_known))
    if best == Dialect("\t") and quote is None and _has_stray_quotes(sample):
        return Dialect("\t", quoting=False)
    return best


def splits_into_columns(sample: Sequence[str], dialect: Dialect, is_known: IsKnown) -> bool:
    """Whether the lines are a table of several columns, rather than names or sentences with commas in them."""
    return _fit(dialect, sample, is_known).is_table


def _has_single_quotes(sample: Sequence[str], delimiter: str) -> bool:
    """Whether `'` opens cells, and closes each that it opens. An apostrophe, as in `'s-Hertogenbosch`, does not."""
    if not any(line.startswith("'") or delimiter + "'" in line for line in sample):
        return False
    broken = BrokenRows("line", skip=True)
    rows = list(Dialect(delimiter, quote="'").rows(sample, broken=broken))
    return len(broken.problems) * 50 <= len(rows) and len(rows) * 2 > len(sample)


def _parse_delimiter(option: str) -> str:
    if option in ("tab", "\\t"):
        return "\t"
    if len(option) != 1 or option in '"\r\n':
        raise HidecError(f"--delimiter takes one character or the word tab, not {option!r}.")
    return option


def _hinted_delimiter(sample: Sequence[str]) -> str | None:
    hint = _EXCEL_HINT.fullmatch(sample[0].strip()) if sample else None
    if hint and hint["delimiter"] != '"':
        return hint["delimiter"]
    return None


def _fit(dialect: Dialect, sample: Sequence[str], is_known: IsKnown) -> _Fit:
    rows = list(dialect.rows(sample, strict=False))
    if not rows:
        return _Fit()
    table = [cells for _, cells in rows]
    split_widths = Counter(len(cells) for cells in table if len(cells) > 1)
    if not split_widths:
        return _Fit(even_share=1.0)
    width = max(split_widths, key=lambda count: (split_widths[count], count))
    first = next(position for position, cells in enumerate(table) if len(cells) > 1)
    body = table[first:] if first < TITLE_ROWS and first <= len(table) - 2 else table
    even_share = split_widths[width] / len(body)
    heads = [set(cells) for cells in table[first : first + 3] if len(cells) > 1]
    known_columns = max(sum(is_known(cell) and set(cell).isdisjoint(_DELIMITERS) for cell in head) for head in heads)

    delimiters = sum(len(cells) - 1 for cells in table)
    unpadded = dialect.csv_reader((line.replace("\r", "") for line in sample), skip_padding=False)
    padded = sum(cell.startswith(" ") for cells in unpadded for cell in cells[1:])
    is_tight = dialect.delimiter == "\t" or padded * 2 < delimiters
    if is_tight:
        is_table = split_widths.total() * 2 > len(body) or known_columns > 0
    else:
        has_lone_header = first > 0 and is_known(table[0][0])
        is_table = known_columns > 1 or (even_share >= MOST and len(body) * 2 > len(table) and not has_lone_header)
    if not is_table:
        return _Fit(even_share=1 - split_widths.total() / len(table))
    cells = [cell for row in table for cell in row]
    quoted = sum(cell.startswith(("'", '"')) for cell in cells)
    return _Fit(True, known_columns, even_share, is_tight, width, 1 - quoted / len(cells))


def _has_stray_quotes(sample: Sequence[str]) -> bool:
    """Whether tab-separated lines were written without quoting, as many programs write them.

    They were if their quotes are invalid, or if they join lines that are each a whole row.
    """
    with_quoting = Dialect("\t")
    try:
        rows = list(with_quoting.rows(sample))
    except HidecError as error:
        if _OPEN_QUOTE not in str(error):
            return True
        rows = list(with_quoting.rows(sample, strict=False))  # The sample may end inside a cell.
    tab_counts = {line.count("\t") for line in sample if line.strip()}
    if len(tab_counts) != 1 or tab_counts == {0}:
        return False
    return any("\n" in cell and "\t" in cell for _, cells in rows for cell in cells)
