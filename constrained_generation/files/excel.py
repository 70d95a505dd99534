"""Rows of cells from an Excel workbook, as the text that the sheet shows."""

import datetime
import io
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import dropwhile, islice, repeat, tee
from typing import Any, BinaryIO

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.files.header_row import TITLE_ROWS
from constrained_generation.files.limits import MAX_BYTES, check_limit
from constrained_generation.files.messages import quoted
from constrained_generation.files.numbers import Number
from constrained_generation.files.rows import FaultyCell, Row, is_empty
from constrained_generation.files.text import File

_XLSX_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MEASURED_ROWS = 1000
_COVER_RATIO = 4
"""A sheet that is this many times smaller than another only accompanies it."""
_FIXED_DIGITS = re.compile(r"0+(?:\.(?P<decimals>0+))?")
"""A number format such as `00` or `0.00`."""
_FOOTNOTE_MARK = re.compile(r"\s*([A-Z]{1,2}|[*†‡]+|\(\w\)|\d\))\s*")
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_ESCAPE = re.compile(rb"(_x[0-9A-Fa-f]{4}_)|x005F_")

Sheets = dict[str, Callable[[], Iterable[list[str]]]]
"""For each sheet's name, a function that reads its rows from the top."""
_Merge = tuple[int, int, int]
"""Of a range of merged cells: (its left column, its first row, its last row), counted from 0."""


def is_workbook(file: File) -> bool:
    return file.head.startswith((_XLSX_SIGNATURE, _XLS_SIGNATURE))


class Workbook:
    """With `show_indents`, a cell that its format indents starts with as many spaces."""

    def __init__(self, file: File, show_indents: bool = False) -> None:
        open_sheets = _xlsx_sheets if file.head.startswith(_XLSX_SIGNATURE) else _xls_sheets
        with _explaining_damage():
            self._sheets = open_sheets(file.seekable(), show_indents)
        self.names = list(self._sheets)
        self.top_rows = cache(self._top_rows)

    def rows(self, sheet: str, keep_empty: bool = False) -> Iterator[Row]:
        """With `keep_empty`, an empty row is given too, without cells."""
        with _explaining_damage():
            for number, cells in enumerate(self._sheets[sheet](), 1):
                if not is_empty(cells):
                    yield number, cells
                elif keep_empty:
                    yield number, []

    def _top_rows(self, sheet: str) -> list[list[str]]:
        """The header is among these."""
        return [cells for _, cells in islice(self.rows(sheet), TITLE_ROWS)]

    def find(self, wanted: str) -> str:
        for name in self.names:
            if name.strip().casefold() == wanted.strip().casefold():
                return name
        raise HidecError(f"there is no sheet {wanted!r}. Give --sheet one of {quoted(self.names, 20)}.")

    def main_sheets(self, sheets: Sequence[str]) -> list[str]:
        """The largest of the sheets, and then those that come near it. A cover or a page of notes does not."""
        if len(sheets) == 1 and self.top_rows(sheets[0]):
            return list(sheets)
        sizes = {sheet: self._size(sheet) for sheet in sheets}
        largest = max(sizes.values(), default=0)
        if not largest:
            raise HidecError("the workbook is empty. Check that it was saved whole.")
        near = [sheet for sheet in sheets if sizes[sheet] * _COVER_RATIO > largest]
        return sorted(near, key=lambda sheet: -sizes[sheet])

    def _size(self, sheet: str) -> int:
        """The filled cells in the first rows."""
        return sum(bool(cell.strip()) for _, cells in islice(self.rows(sheet), _MEASURED_ROWS) for cell in cells)

    def unread(self, sheets: Sequence[str], read: Sequence[str]) -> list[str]:
        """A sentence on the other sheets that hold something, if there are any."""
        others = [sheet for sheet in sheets if sheet not in read and self.top_rows(sheet)]
        return [f"The sheets {quoted(others)} are left out. Choose one with --sheet."] if others else []


@contextmanager
def _explaining_damage() -> Iterator[None]:
    try:
        yield
    except HidecError:
        raise
    except Exception as error:  # The libraries have no common class for a damaged file.
        raise HidecError(f"this is not a whole Excel workbook ({error!r:.120}). Save it again as .xlsx.") from error


class _Archive(zipfile.ZipFile):
    """Excel saves the text `_x0020_` as `_x005F_x0020_`, and openpyxl deletes each `x005F_`, which makes it a space.

    So the texts are handed over with escapes that mean the same, and that openpyxl leaves alone.
    """

    def open(self, name: Any, *arguments: Any, **options: Any) -> Any:
        member = super().open(name, *arguments, **options)
        if "sharedstrings" not in str(name).lower():
            return member
        with member:
            xml = member.read()
        return io.BytesIO(_ESCAPE.sub(lambda match: match[1].lower() if match[1] else b"_x0078_005F_", xml))


def _xlsx_sheets(stream: BinaryIO, show_indents: bool) -> Sheets:
    openpyxl = import_extra("openpyxl", "excel")
    archive = _Archive(stream)
    unpacked_size = sum(member.file_size for member in archive.infolist())
    check_limit(unpacked_size, MAX_BYTES, "its unpacked size in bytes")

    @cache
    def open_book(data_only: bool) -> Any:
        reader = openpyxl.reader.excel.ExcelReader(stream, read_only=True, data_only=data_only, rich_text=True)
        reader.archive = archive
        with warnings.catch_warnings(action="ignore"):  # They are about styles and drawings.
            reader.read()
        return reader.wb

    def cells(title: str, data_only: bool) -> Iterator[Any]:
        sheet = open_book(data_only)[title]
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
        return sheet.iter_rows()

    def read(sheet: Any) -> Iterator[list[str]]:
        with sheet._get_source() as source:  # openpyxl tells no merges or formulas of a sheet that it streams.
            xml = source.read()
        ranges = [openpyxl.utils.range_boundaries(each.decode()) for each in _MERGED_RANGE.findall(xml)]
        values = cells(sheet.title, data_only=True)
        # Only a second reading tells a formula without a result from an empty cell.
        values, written = (values, cells(sheet.title, data_only=False)) if _FORMULA.search(xml) else tee(values)
        rows = (list(map(_xlsx_cell, *pair, repeat(show_indents))) for pair in zip(values, written, strict=True))
        return _with_merges_filled(rows, [(left - 1, top - 1, bottom - 1) for left, top, _, bottom in ranges])

    return {sheet.title: partial(read, sheet) for sheet in open_book(True).worksheets}


def _xlsx_cell(cell: Any, written: Any, show_indents: bool) -> str:
    """`cell` holds the saved result, and `written` what was typed."""
    if cell.data_type == "e":
        return FaultyCell(cell.value, f"the cell {cell.coordinate} holds the error {cell.value}. Correct it.")
    if written.data_type == "f" and cell.value is None and cell.data_type != "str":
        return FaultyCell(
            getattr(written.value, "text", written.value),  # An array formula is an object.
            f"the cell {written.coordinate} holds a formula that was never computed. "
            "Open the workbook in Excel or LibreOffice, and save it.",
        )
    text = _shown(cell.value, cell.number_format)
    if show_indents and cell.data_type == "s" and text and cell.alignment.indent:
        text = " " * int(cell.alignment.indent) + text
    if "_x" in text:  # Excel writes a carriage return as `_x000D_`.
        from openpyxl.utils.escape import unescape

        return unescape(text).replace("\r\n", "\n")
    return text


def _xls_sheets(stream: BinaryIO, show_indents: bool) -> Sheets:
    xlrd = import_extra("xlrd", "excel")
    book = xlrd.open_workbook(file_contents=stream.read(), formatting_info=True, logfile=io.StringIO())

    def text_of(sheet: Any, row: int, column: int) -> str:
        cell = sheet.cell(row, column)
        if cell.ctype == xlrd.XL_CELL_ERROR:
            error = xlrd.error_text_from_code[cell.value]
            return FaultyCell(error, f"the cell {xlrd.cellname(row, column)} holds the error {error}. Correct it.")
        if cell.ctype == xlrd.XL_CELL_DATE:
            return _shown(xlrd.xldate_as_datetime(cell.value, book.datemode), None)
        style = book.xf_list[cell.xf_index]
        if show_indents and cell.ctype == xlrd.XL_CELL_TEXT:
            return " " * style.alignment.indent_level + str(cell.value)
        return _shown(cell.value, book.format_map[style.format_key].format_str)

    def read(sheet: Any) -> Iterator[list[str]]:
        merges = [(column, first_row, end_row - 1) for first_row, end_row, column, _ in sheet.merged_cells]
        rows = ([text_of(sheet, row, column) for column in range(sheet.ncols)] for row in range(sheet.nrows))
        return _with_merges_filled(rows, merges)

    return {sheet.name: partial(read, sheet) for sheet in book.sheets()}


def _with_merges_filled(rows: Iterable[list[str]], merges: Iterable[_Merge]) -> Iterator[list[str]]:
    """A merged cell's text goes into each row that it spans, unless that row is otherwise empty.

    It is not repeated sideways, where it would turn a title into a header, or one level into two.
    """
    last_rows: dict[int, dict[int, int]] = defaultdict(dict)
    for column, first_row, last_row in merges:
        last_rows[first_row][column] = last_row
    spanning: dict[int, tuple[str, int]] = {}
    for row, cells in enumerate(rows):
        for column, (text, last_row) in spanning.items():
            if row <= last_row and not is_empty(cells):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        for column, last_row in last_rows.get(row, {}).items():
            spanning[column] = (cells[column] if column < len(cells) else "", last_row)
        yield cells


def _shown(value: Any, number_format: str | None) -> str:
    """The text that a cell with this value and format shows."""
    if value is None:
        return ""
    if isinstance(value, list):  # The runs of a formatted text. A footnote mark in superscript may end it.
        runs = list(dropwhile(lambda run: not str(run).strip(), reversed(value)))
        font = getattr(runs[0], "font", None) if runs[1:] else None
        has_mark = font and font.vertAlign == "superscript" and _FOOTNOTE_MARK.fullmatch(str(runs[0]))
        return "".join(map(str, reversed(runs[1:] if has_mark else runs)))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Number(_shown_number(value, number_format or ""))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _shown_number(value: float, number_format: str) -> str:
    """The number 1 in the format `00` is the code `01`. A format never rounds a value."""
    if fixed := _FIXED_DIGITS.fullmatch(number_format):
        decimals = len(fixed["decimals"] or "")
        if round(value, decimals) == value:
            return f"{value:0{len(number_format)}.{decimals}f}"
    return str(int(value)) if value == int(value) else f"{value:.15g}"
