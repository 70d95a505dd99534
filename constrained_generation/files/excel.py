"""Rows of cells from an Excel workbook, as the text that the sheet shows."""

import datetime
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, BinaryIO

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.files.grid import TITLE_ROWS, IsKnown, Row, count_known, is_empty
from constrained_generation.files.limits import MAX_BYTES, check_limit
from constrained_generation.files.messages import quoted, warn
from constrained_generation.files.text import File

_XLSX_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_FIXED_DIGITS = re.compile(r"0+(?:\.(?P<decimals>0+))?")
"""A number format such as `00` or `0.00`."""
_FOOTNOTE_MARK = re.compile(r"\s*([A-Z]{1,2}|[*†‡]+|\(\w\)|\d\))\s*")

Sheets = dict[str, Callable[[], Iterable[list[str]]]]
"""For each sheet's name, a function that reads its rows from the top."""


def is_workbook(file: File) -> bool:
    return file.head.startswith((_XLSX_SIGNATURE, _XLS_SIGNATURE))


def workbook_rows(
    file: File,
    sheet: str | None,
    is_known: IsKnown,
    keep_empty: bool = False,
) -> Iterator[Row]:
    """The rows of the named sheet, or else of the one whose top rows name the most known columns.

    With `keep_empty`, an empty row is given too, without cells.
    """
    try:
        open_sheets = _xlsx_sheets if file.head.startswith(_XLSX_SIGNATURE) else _xls_sheets
        sheets = open_sheets(file.seekable())
        name = _best_sheet(sheets, is_known, file.name) if sheet is None else _find_sheet(sheets, sheet)
        yield from _numbered_rows(sheets[name](), keep_empty)
    except HidecError:
        raise
    except Exception as error:  # The libraries have no common class for a damaged file.
        raise HidecError(f"this is not a whole Excel workbook ({error!r:.120}). Save it again as .xlsx.") from error


def _numbered_rows(sheet: Iterable[list[str]], keep_empty: bool = False) -> Iterator[Row]:
    for number, cells in enumerate(sheet, 1):
        if not is_empty(cells):
            yield number, cells
        elif keep_empty:
            yield number, []


def _find_sheet(sheets: Sheets, wanted: str) -> str:
    for name in sheets:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    raise HidecError(f"there is no sheet {wanted!r}. Give --sheet one of {quoted(sheets, 20)}.")


def _best_sheet(sheets: Sheets, is_known: IsKnown, file_name: str) -> str:
    known_columns = {}
    for name, read in sheets.items():
        top_rows = list(islice(_numbered_rows(read()), TITLE_ROWS))
        if top_rows:
            known_columns[name] = max(count_known(cells, is_known) for _, cells in top_rows)
    if not known_columns:
        raise HidecError("the workbook is empty. Check that it was saved whole.")
    best = max(known_columns, key=known_columns.__getitem__)
    if len(known_columns) > 1:
        warn(
            f"{file_name}: of the sheets {quoted(known_columns)}, only {best!r} was read. Choose another with --sheet."
        )
    return best


def _xlsx_sheets(stream: BinaryIO) -> Sheets:
    openpyxl = import_extra("openpyxl", "excel")
    with zipfile.ZipFile(stream) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
    check_limit(unpacked_size, MAX_BYTES, "its unpacked size in bytes")

    def read(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
        for row in sheet.iter_rows():
            yield [_shown(cell.value, cell.number_format) for cell in row]

    book = openpyxl.load_workbook(stream, read_only=True, data_only=True, rich_text=True)
    return {sheet.title: partial(read, sheet) for sheet in book.worksheets}


def _xls_sheets(stream: BinaryIO) -> Sheets:
    xlrd = import_extra("xlrd", "excel")
    book = xlrd.open_workbook(file_contents=stream.read(), formatting_info=True, logfile=io.StringIO())

    def number_format(cell: Any) -> str:
        style = book.xf_list[cell.xf_index]
        return book.format_map[style.format_key].format_str

    def read(sheet: Any) -> Iterator[list[str]]:
        for row in sheet.get_rows():
            yield [_shown(cell.value, number_format(cell)) for cell in row]

    return {sheet.name: partial(read, sheet) for sheet in book.sheets()}


def _shown(value: Any, number_format: str | None) -> str:
    """The text that a cell with this value and format shows."""
    if value is None:
        return ""
    if isinstance(value, list):
        return _shown_rich_text(value)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _shown_number(value, number_format or "")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def _shown_rich_text(all_runs: list[Any]) -> str:
    """The joined runs of a formatted text, without a footnote mark in superscript at its end."""
    runs = [run for run in all_runs if str(run)]
    while runs and not str(runs[-1]).strip():
        runs.pop()
    if len(runs) > 1 and _is_footnote_mark(runs[-1]):
        runs.pop()
    return "".join(map(str, runs))


def _is_footnote_mark(run: Any) -> bool:
    font = getattr(run, "font", None)  # A run without formatting is a plain `str`.
    is_superscript = getattr(font, "vertAlign", None) == "superscript"
    return is_superscript and bool(_FOOTNOTE_MARK.fullmatch(str(run)))


def _shown_number(value: float, number_format: str) -> str:
    """The number 1 in the format `00` is the code `01`. A format never rounds a value."""
    if fixed := _FIXED_DIGITS.fullmatch(number_format):
        decimals = len(fixed["decimals"] or "")
        if round(value, decimals) == value:
            return f"{value:0{len(number_format)}.{decimals}f}"
    if value == int(value):
        return str(int(value))
    return f"{value:.15g}"
