"""The forms of an output. Each turns results into text, a few rows at a time, and then saves those texts as a file."""

import csv
import io
import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from modeling_hidec.data import sheet_columns as sheet
from modeling_hidec.data.rows import Records
from modeling_hidec.data.sheet_labels import escape_formula
from modeling_hidec.tasks.output import workbook
from modeling_hidec.tasks.output.columns import Columns, format_cell, keep_apart
from modeling_hidec.tasks.output.results import Contents, Result, json_line, json_text
from modeling_hidec.tasks.output.seals import BLANK_SEAL, seal

DELIMITERS = {".csv": ",", ".tsv": "\t"}
WORKBOOK = ".xlsx"
PARQUET = ".parquet"
UNWRITABLE_SUFFIXES = (".xls", ".ods", ".gz")

_BYTE_ORDER_MARK = "\ufeff"
_CLOSING_BYTES = 4
"""Of a sheet in text: `}"` closes its last cell, and CR LF or `}` LF its last row."""
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)*")


def suffix_of(output: str | os.PathLike[str] | None, is_sheet: bool = True) -> str:
    """`is_sheet` says that a person is to fill it in."""
    suffix = Path(output or "").suffix.lower()
    if suffix in UNWRITABLE_SUFFIXES or (is_sheet and suffix == PARQUET):
        raise HidecError(f"Cannot write a {suffix} file. End --output in .xlsx, .csv, .tsv or .jsonl.")
    return suffix


def format_for(suffix: str, table: Records, contents: Contents) -> "Format":
    if suffix == WORKBOOK:
        return WorkbookFormat(table, contents)
    if suffix in DELIMITERS:
        return DelimitedFormat(table, contents, DELIMITERS[suffix])
    return JsonLinesFormat(contents) if contents.answers else JsonSheetFormat(contents)


class Format:
    header = ""
    is_blank_sheet = False
    """If so, it is sealed, and a later run may replace it."""
    _columns: Columns
    _quote = ""
    """How a quotation mark is written within a cell."""

    def line(self, result: Result) -> dict[str, Any]:
        """For a caller in Python."""
        raise NotImplementedError

    def text(self, results: Iterable[Result]) -> str:
        return "".join(json_text(self.line(result)) + "\n" for result in results)

    def save(self, texts: Iterable[str], path: Path) -> None:
        self._write(texts, path)
        if self.is_blank_sheet and path.is_file():
            self._make_room_for_seal(path)
            seal(path)

    def _write(self, texts: Iterable[str], path: Path) -> None:
        with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            file.write(self.header)
            file.writelines(texts)

    def _make_room_for_seal(self, path: Path) -> None:
        """The file ends with the object in its last row's cell `FORMAT`, which gets one more key."""
        with path.open("r+b") as file:
            file.seek(-_CLOSING_BYTES, os.SEEK_END)
            closing = file.read()
            file.seek(-_CLOSING_BYTES, os.SEEK_END)
            file.write(f', "seal": "{BLANK_SEAL}"'.replace('"', self._quote).encode() + closing)

    def spell(self, ids: Sequence[str]) -> Any:
        """Labels as the reviewer's column of a sheet holds them."""
        return self._columns.spell(ids)


class JsonLinesFormat(Format):
    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def line(self, result: Result) -> dict[str, Any]:
        return json_line(result, self._contents)


class JsonSheetFormat(JsonLinesFormat):
    """Each line also has the row's own cells, and a place for the reviewer's label."""

    is_blank_sheet = True
    _quote = '\\"'

    def line(self, result: Result) -> dict[str, Any]:
        _, cells = result.record
        line = super().line(result)
        line.setdefault(sheet.LABEL, None)
        names = keep_apart(list(cells), [*line, sheet.FORMAT])
        line |= {names[column]: cell for column, cell in cells.items()}
        line[sheet.FORMAT] = format_cell(self._contents, names, escaped=False, drawn=result.drawn)
        return line

    def spell(self, ids: Sequence[str]) -> Any:
        taxonomy = self._contents.taxonomy
        return [taxonomy.path(taxonomy.index(id_)) for id_ in ids]


class DelimitedFormat(Format):
    _quote = '""'

    def __init__(self, table: Records, contents: Contents, delimiter: str) -> None:
        self._columns = Columns(table, contents, escaped=True)
        self.is_blank_sheet = bool(contents.suggestions)
        self._writer = DelimitedWriter(table, delimiter, is_sheet=self.is_blank_sheet)
        header = [*map(self._writer.own_cell, self._columns.own), *self._columns.added]
        self._order = range(len(header)) if contents.answers else self._columns.for_reviewer()
        self.header = self._writer.header([header[at] for at in self._order], for_excel=not contents.answers)

    def text(self, results: Iterable[Result]) -> str:
        return self._writer.lines(map(self._cells, results))

    def _cells(self, result: Result) -> list[Any]:
        own = map(self._writer.own_cell, self._columns.own_cells(result))
        cells = [*own, *map(added_cell, self._columns.added_cells(result))]
        return [cells[position] for position in self._order]


class DelimitedWriter:
    def __init__(self, table: Records, delimiter: str, is_sheet: bool = False) -> None:
        self._table = table
        self._delimiter = delimiter
        self._repeats_cells = table.is_delimited and not table.layout.had_escapes and not is_sheet

    def header(self, names: list[Any], for_excel: bool = False) -> str:
        """Excel needs the mark to read UTF-8."""
        return (_BYTE_ORDER_MARK if for_excel or self._table.from_spreadsheet else "") + self.lines([names])

    def own_cell(self, cell: Any) -> str:
        """A CSV's own cells pass unchanged, except into a sheet. No other cell may become a formula."""
        text = "" if cell is None else str(cell)
        if self._repeats_cells or _NUMBER.fullmatch(text):
            return text
        return escape_formula(text)

    def lines(self, rows: Iterable[list[Any]]) -> str:
        buffer = io.StringIO(newline="")
        csv.writer(buffer, delimiter=self._delimiter).writerows(rows)
        return buffer.getvalue()


class WorkbookFormat(Format):
    """A workbook cannot be written in parts, so its rows wait as lines of JSON."""

    is_blank_sheet = True

    def __init__(self, table: Records, contents: Contents) -> None:
        self._columns = Columns(table, contents, compact=True)
        self._contents = contents
        self.header = json_text([*self._columns.own, *self._columns.added])

    def text(self, results: Iterable[Result]) -> str:
        rows = ([*self._columns.own_cells(result), *self._columns.added_cells(result)] for result in results)
        return "".join(json_text(row) + "\n" for row in rows)

    def _write(self, texts: Iterable[str], path: Path) -> None:
        columns = self._columns
        order = columns.for_reviewer()
        header = [*columns.own, *columns.added]
        form = workbook.Form([header[at] for at in order], sheet.LABEL, columns.choices, self._contents.takes_numbers)
        rows = ([row[position] for position in order] for row in waiting_rows(texts))
        workbook.write_workbook(path, form, rows, self._contents.taxonomy)

    def _make_room_for_seal(self, path: Path) -> None:
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = BLANK_SEAL.encode()


def waiting_rows(texts: Iterable[str]) -> Iterator[Any]:
    """Those that wait as lines of JSON."""
    return (json.loads(line) for text in texts for line in text.split("\n") if line)


def added_cell(cell: Any) -> str:
    """As a delimited file holds a cell that hidec adds."""
    if isinstance(cell, str):
        return escape_formula(cell)
    return "" if cell is None else str(cell)
