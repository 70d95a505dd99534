"""Gives back the very CSV file that was read. Its bytes stay, but for cells that follow a row's own or fill a blank."""

import codecs
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, pairwise, tee
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.delimited import Dialect
from constrained_generation.files.messages import quoted
from constrained_generation.files.text import GZIP_SIGNATURE, join_at_carriage_returns, lines_of
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import Records, number_in
from modeling_hidec.tasks.output.columns import Columns
from modeling_hidec.tasks.output.formats import DELIMITERS, Format, added_cell, suffix_of, waiting_rows
from modeling_hidec.tasks.output.into import Into
from modeling_hidec.tasks.output.results import Contents, Result, json_text

_MARKED_CODECS = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
"""The mark of UTF-32 starts like that of UTF-16, so it comes first."""


class InPlaceFormat(Format):
    """The new cells wait as lines of JSON, with the number of the file's line that they are to join.

    With `into`, a row's one new cell replaces that of its column, and none is added.
    """

    def __init__(self, table: Records, contents: Contents, file: str | os.PathLike[str], into: Into | None) -> None:
        self._into = into
        assert table.form is not None and table.grid is not None
        self._file = Path(file)
        self._state = self._file_state()
        self._form = table.form
        self._is_one_column = len(table.columns) == 1
        self._mark, self._codec = _mark_and_codec(self._file, table.form.encoding)
        self._columns = Columns(table, contents)
        taken = [column for column, name in self._columns.renamed.items() if name != column]
        if taken and not into:
            raise _refusal(self._file, f"it already has {quoted(taken)}, which hidec would add")
        self.header = self._waiting(table.grid.header_row, [] if into else self._columns.added)

    def text(self, results: Iterable[Result]) -> str:
        return "".join(self._waiting(number_in(result.record[0]), self._new_cells(result)) for result in results)

    def _new_cells(self, result: Result) -> list[Any]:
        return list(filter(None, [self._into.cell(result)])) if self._into else self._columns.added_cells(result)

    def save(self, texts: Iterable[str], path: Path) -> None:
        self._check_unchanged()
        added = waiting_rows(chain([self.header], texts))
        with self._file.open("rb") as original, path.open("wb") as draft:
            draft.write(original.read(len(self._mark)))
            for written, changed in self._changed_rows(added):
                own_bytes = written.encode(self._codec)
                if original.read(len(own_bytes)) != own_bytes:
                    raise _refusal(self._file, f"its letters would not be saved as the same bytes in {self._codec}")
                draft.write(changed.encode(self._codec))
            draft.write(original.read())
        self._check_unchanged()

    def _waiting(self, number: int, cells: Sequence[object]) -> str:
        line = json_text([number, list(map(added_cell, cells))]) + "\n" if cells else ""
        try:
            line.encode(self._codec)
        except UnicodeEncodeError as error:
            raise _refusal(
                self._file,
                f"it was read as {self._codec}, which lacks the {line[error.start]!r} of an answer. Save it as UTF-8",
            ) from error
        return line

    def _changed_rows(self, added: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[str, str]]:
        """Each row as it is written, and as it is to be."""
        dialect = self._dialect()
        width = self._width(dialect)
        due, new_cells = next(added, (None, []))
        for number, written, cells in self._rows(dialect):
            own = changed = written.rstrip("\r\n")
            if number == due:
                if self._into:
                    changed = _with_cell(own, cells, dialect, self._into.position, new_cells[0])
                else:
                    changed += dialect.delimiter * (width + 1 - max(1, len(cells))) + dialect.line(new_cells)
                due, new_cells = next(added, (None, []))
            yield written, changed + written[len(own) :]
        if due is not None:
            raise _refusal(self._file, f"it is unclear where the row in line {due} starts")

    def _dialect(self) -> Dialect:
        """One column shows no delimiter. It gets the one that the file's name suggests, unless that would split it."""
        if self._is_one_column and self._width(self._form.dialect) == 1:
            suggested = Dialect(DELIMITERS[suffix_of(self._file)])
            with suppress(HidecError):
                if self._width(suggested) == 1:
                    return suggested
        return self._form.dialect

    def _width(self, dialect: Dialect) -> int:
        return max(len(cells) for _, _, cells in self._rows(dialect))

    def _rows(self, dialect: Dialect) -> Iterator[tuple[int, str, list[str]]]:
        """Each row's line, the row as it is written, and its cells. Line 0 holds a line such as `sep=;`, if any."""
        with self._file.open(encoding=self._form.encoding, newline="") as text:
            lines = lines_of(text)
            to_split, to_copy = tee(join_at_carriage_returns(lines) if self._form.ends_lines_in_lf else lines)
            rows = chain([(0, [])], dialect.rows(to_split, keep_empty=True), [(0, [])])
            for (number, cells), (next_number, _) in pairwise(rows):
                yield number, "".join(islice(to_copy, next_number - max(1, number) if next_number else None)), cells

    def _file_state(self) -> tuple[int, int]:
        status = self._file.stat()
        return status.st_size, status.st_mtime_ns

    def _check_unchanged(self) -> None:
        if self._file_state() != self._state:
            raise HidecError(f"{self._file} was changed while it was classified, and is left so. Repeat the command.")


def _with_cell(row: str, cells: list[str], dialect: Dialect, position: int, cell: str) -> str:
    """The written row, which was read as `cells`, with another cell in place of the blank at this position."""
    delimiter = dialect.delimiter
    cells = cells + [""] * (position + 1 - len(cells))
    start, end = (sum(own.count(delimiter) + 1 for own in cells[:count]) for count in (position, position + 1))
    pieces = row.split(delimiter)
    pieces += [""] * (end - len(pieces))
    pieces[start:end] = [dialect.line([cell])]
    return delimiter.join(pieces)


def why_not_in_place(reading: TextOptions, file: str | os.PathLike[str]) -> str | None:
    """What keeps a delimited file from simply being given more cells, if anything does."""
    if reading.skip_broken_rows:
        return "the rows that --skip-broken-rows leaves out would get no answer"
    with open(file, "rb") as stream:
        return "it is compressed" if stream.read(len(GZIP_SIGNATURE)) == GZIP_SIGNATURE else None


def check_in_place(table: Records, reading: TextOptions, file: str | os.PathLike[str]) -> None:
    if not (table.grid and table.grid.header_row):
        raise _refusal(file, "its first line is not its header")
    if table.grid.has_short_header:
        raise _refusal(file, "its header has no name for the first column")
    if cause := why_not_in_place(reading, file):
        raise _refusal(file, cause)


def _refusal(file: str | os.PathLike[str], cause: str) -> HidecError:
    return HidecError(f"Cannot add the answers to {file} itself: {cause}. It is unchanged. Choose another output.")


def _mark_and_codec(file: Path, encoding: str) -> tuple[bytes, str]:
    """The byte-order mark that reading skipped, and a codec that writes none."""
    if "".encode(encoding):
        with file.open("rb") as stream:
            head = stream.read(4)
        for codec in _MARKED_CODECS:
            if head.startswith(mark := "\ufeff".encode(codec)):
                return mark, codec
    return b"", codecs.lookup(encoding).name.removesuffix("-sig")
