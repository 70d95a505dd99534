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
from constrained_generation.files.rows import is_empty
from constrained_generation.files.text import GZIP_SIGNATURE, join_at_carriage_returns, lines_of
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import Records
from modeling_hidec.tasks.output.columns import Columns
from modeling_hidec.tasks.output.formats import DELIMITERS, Format, added_cell, suffix_of, waiting_rows
from modeling_hidec.tasks.output.into import Into
from modeling_hidec.tasks.output.results import Contents, Result, json_text

_MARKED_CODECS = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
"""The mark of UTF-32 starts like that of UTF-16, so it comes first."""


class InPlaceFormat(Format):
    """The new cells wait as lines of JSON, until they are joined with the file's own lines.

    With `into`, a row's one new cell replaces that of its column, and none is added.
    """

    def __init__(self, table: Records, contents: Contents, file: str | os.PathLike[str], into: Into | None) -> None:
        self._into = into
        assert table.form is not None
        self._file = Path(file)
        self._state = self._file_state()
        self._form = table.form
        self._is_one_column = len(table.columns) == 1
        self._mark, self._codec = _mark_and_codec(self._file, table.form.encoding)
        self._columns = Columns(table, contents)
        taken = [column for column, name in self._columns.renamed.items() if name != column]
        if taken and not into:
            raise _refusal(self._file, f"it already has {quoted(taken)}, which hidec would add")
        self.header = self._waiting([] if into else self._columns.added)

    def text(self, results: Iterable[Result]) -> str:
        return "".join(self._waiting(self._new_cells(result)) for result in results)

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

    def _waiting(self, cells: Sequence[object]) -> str:
        line = json_text(list(map(added_cell, cells))) + "\n"
        try:
            line.encode(self._codec)
        except UnicodeEncodeError as error:
            raise _refusal(
                self._file,
                f"it was read as {self._codec}, which lacks the {line[error.start]!r} of an answer. Save it as UTF-8",
            ) from error
        return line

    def _changed_rows(self, added: Iterator[list[str]]) -> Iterator[tuple[str, str]]:
        """Each row as it is written, and as it is to be. `added` starts with the header's cells."""
        dialect = self._dialect()
        width = self._width(dialect)
        is_below_header = False
        for written, cells in self._rows(dialect):
            # As in reading, a blank line is a row only in a table of one column, and not at its end.
            is_row = bool(cells or self._is_one_column) if is_below_header else not is_empty(cells)
            is_below_header |= is_row
            new_cells = next(added, None) if is_row else None
            own = changed = written.rstrip("\r\n")
            if new_cells and self._into:
                changed = _with_cell(own, dialect, self._into.position, new_cells[0])
            elif new_cells:
                changed += dialect.delimiter * (width + 1 - max(1, len(cells))) + dialect.line(new_cells)
            yield written, changed + written[len(own) :]

    def _dialect(self) -> Dialect:
        """One column shows no delimiter. It gets the one that the file's name suggests, unless that would split it."""
        if self._is_one_column and self._width(self._form.dialect) == 1:
            suggested = Dialect(DELIMITERS[suffix_of(self._file)])
            with suppress(HidecError):
                if self._width(suggested) == 1:
                    return suggested
        return self._form.dialect

    def _width(self, dialect: Dialect) -> int:
        return max(len(cells) for _, cells in self._rows(dialect))

    def _rows(self, dialect: Dialect) -> Iterator[tuple[str, list[str]]]:
        """Each row as it is written, with its cells. The first has none, and holds a line such as `sep=;`, if any."""
        with self._file.open(encoding=self._form.encoding, newline="") as text:
            lines = lines_of(text)
            to_split, to_copy = tee(join_at_carriage_returns(lines) if self._form.ends_lines_in_lf else lines)
            rows = chain([(1, [])], dialect.rows(to_split, keep_empty=True), [(0, [])])
            for (number, cells), (next_number, _) in pairwise(rows):
                yield "".join(islice(to_copy, next_number - number if next_number else None)), cells

    def _file_state(self) -> tuple[int, int]:
        status = self._file.stat()
        return status.st_size, status.st_mtime_ns

    def _check_unchanged(self) -> None:
        if self._file_state() != self._state:
            raise HidecError(f"{self._file} was changed while it was classified, and is left so. Repeat the command.")


def _with_cell(row: str, dialect: Dialect, position: int, cell: str) -> str:
    """The written row with another cell at this position."""
    cells: list[str] = []
    for piece in row.split(dialect.delimiter):
        is_quoted = cells and dialect.quoting and cells[-1].lstrip(" ").startswith(dialect.quote)
        if is_quoted and cells[-1].count(dialect.quote) % 2:
            cells[-1] += dialect.delimiter + piece
        else:
            cells.append(piece)
    cells += [""] * (position + 1 - len(cells))
    cells[position] = dialect.line([cell])
    return dialect.delimiter.join(cells)


def why_not_in_place(table: Records, reading: TextOptions, file: str | os.PathLike[str]) -> str | None:
    """What keeps a delimited file from simply being given more cells, if anything does."""
    if table.grid is None or table.grid.has_title or not table.grid.header_row:
        return "its first line is not its header"
    if reading.skip_broken_rows:
        return "the rows that --skip-broken-rows leaves out would get no answer"
    with open(file, "rb") as stream:
        return "it is compressed" if stream.read(len(GZIP_SIGNATURE)) == GZIP_SIGNATURE else None


def check_in_place(table: Records, reading: TextOptions, file: str | os.PathLike[str]) -> None:
    if cause := why_not_in_place(table, reading, file):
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
