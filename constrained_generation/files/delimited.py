"""Rows of cells from CSV, TSV and the like, and the detection of their delimiter. Every cell stays text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import IsKnown, Row, count_known, header_position, is_empty
from constrained_generation.files.limits import MAX_CELL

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
            quoting=csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE,
            skipinitialspace=skip_padding,
            strict=strict,
        )

    def rows(self, lines: Iterable[str], strict: bool = True, keep_empty: bool = False) -> Iterator[Row]:
        """The rows that are not empty. With `strict`, misplaced quotes are an error.

        With `keep_empty`, empty rows are given too, and a blank line is a row without cells.
        """
        source = _RecordedLines(lines)
        row_lines = source.taken  # The lines of the row that is being read.
        number = 1
        last_width = 0
        while True:  # After an error, a new reader goes on.
            reader = self.csv_reader(source.remaining(), skip_padding=self.delimiter != " ", strict=strict)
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
                if not self._is_unquoted_row(row_lines, last_width, error):
                    raise _row_error(number, error) from error
                yield number, row_lines[0].rstrip("\r\n").split("\t")
                number += 1
                source.put_back(row_lines[1:])
                row_lines.clear()

    def line(self, cells: Sequence[str]) -> str:
        """The cells as a row, without a line end. Without quoting, tabs and line breaks become spaces."""
        if not self.quoting:
            return self.delimiter.join(" ".join(cell.split()) for cell in cells)
        buffer = io.StringIO(newline="")
        csv.writer(buffer, delimiter=self.delimiter).writerow(cells)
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


def _row_error(number: int, error: csv.Error) -> HidecError:
    if "new-line character" in str(error):
        return HidecError(
            f"line {number}: a cell holds a carriage return, but other lines end in a line feed. "
            "Remove it, or put quotes around the cell."
        )
    return HidecError(
        f"line {number}: cannot split the row into cells ({error}). Check its quotes, and that it is whole."
    )


class _Fit(NamedTuple):
    """How well a dialect suits a text. Fits are compared field by field, and the greater wins."""

    known_columns: int = 0
    is_table: bool = False
    even_share: float = 0.0
    """The share of the rows that are as wide as the header."""
    width: int = 0


def detect_dialect(sample: Sequence[str], is_known: IsKnown, delimiter: str | None = None) -> Dialect:
    """The dialect under which the sampled lines show the most known columns, then the most even table.

    If the user gave a `delimiter`, only the quoting is detected.
    """
    chosen = _hinted_delimiter(sample) if delimiter is None else _parse_delimiter(delimiter)
    delimiters = [chosen] if chosen else _DELIMITERS
    best = max(map(Dialect, delimiters), key=lambda dialect: _fit(dialect, sample, is_known))
    if best.delimiter == "\t" and _has_stray_quotes(sample):
        return Dialect("\t", quoting=False)
    return best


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
    table = [cells for _, cells in rows[header_position(rows, is_known) :]]
    header = table[0]
    known_columns = count_known(header, is_known)
    even_share = sum(len(cells) == len(header) for cells in table) / len(table)
    is_table = len(header) > 1 and (known_columns > 0 or even_share > 0.5)
    return _Fit(known_columns, is_table, even_share, len(header))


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
