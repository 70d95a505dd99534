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
from constrained_generation.files.grid import TITLE_ROWS, Known, Row, count_known, is_empty
from constrained_generation.files.limits import MAX_BYTES, check_limit
from constrained_generation.files.messages import quoted, warn
from constrained_generation.files.text import File

_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FIXED_DIGITS = re.compile(r"(0+)(?:\.(0+))?")
_FOOTNOTE = re.compile(r"\s*([A-Z]{1,2}|[*†‡]+|\(\w\)|\d\))\s*")

Sheets = dict[str, Callable[[], Iterable[list[str]]]]


def is_workbook(file: File) -> bool:
    return file.head.startswith((_ZIP, _OLE))


def workbook_rows(file: File, sheet: str | None, known: Known, keep_empty: bool = False) -> Iterator[Row]:
    """The rows of the named sheet, or else of the one whose top rows name the most known columns.

    With `keep_empty`, an empty row is given too, without cells.
    """
    try:
        sheets = (_xlsx_sheets if file.head.startswith(_ZIP) else _xls_sheets)(file.seekable())
        yield from _rows(sheets[_choose(sheets, sheet, known, file.name)](), keep_empty)
    except HidecError:
        raise
    except Exception as error:  # The libraries have no common class for a damaged file.
        raise HidecError(f"this is not a whole Excel workbook ({error!r:.120}). Save it again as .xlsx.") from error


def _rows(sheet: Iterable[list[str]], keep_empty: bool = False) -> Iterator[Row]:
    for number, cells in enumerate(sheet, 1):
        if not is_empty(cells):
            yield number, cells
        elif keep_empty:
            yield number, []


def _choose(sheets: Sheets, wanted: str | None, known: Known, source: str) -> str:
    if wanted is not None:
        for name in sheets:
            if name.strip().casefold() == wanted.strip().casefold():
                return name
        raise HidecError(f"there is no sheet {wanted!r}. Give --sheet one of {quoted(sheets, 20)}.")
    tops = {name: top for name, read in sheets.items() if (top := list(islice(_rows(read()), TITLE_ROWS)))}
    if not tops:
        raise HidecError("the workbook is empty. Check that it was saved whole.")
    best = max(tops, key=lambda name: max(count_known(cells, known) for _, cells in tops[name]))
    if len(tops) > 1:
        warn(f"{source}: of the sheets {quoted(tops)}, only {best!r} was read. Choose another with --sheet.")
    return best


def _xlsx_sheets(stream: BinaryIO) -> Sheets:
    openpyxl = import_extra("openpyxl", "excel")
    with zipfile.ZipFile(stream) as archive:
        check_limit(sum(member.file_size for member in archive.infolist()), MAX_BYTES, "its unpacked size in bytes")

    def read(sheet: Any) -> Iterator[list[str]]:
        sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
        return ([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())

    book = openpyxl.load_workbook(stream, read_only=True, data_only=True, rich_text=True)
    return {sheet.title: partial(read, sheet) for sheet in book.worksheets}


def _xls_sheets(stream: BinaryIO) -> Sheets:
    book = import_extra("xlrd", "excel").open_workbook(
        file_contents=stream.read(), formatting_info=True, logfile=io.StringIO()
    )

    def read(sheet: Any) -> Iterator[list[str]]:
        for row in sheet.get_rows():
            yield [
                _shown(cell.value, book.format_map[book.xf_list[cell.xf_index].format_key].format_str) for cell in row
            ]

    return {sheet.name: partial(read, sheet) for sheet in book.sheets()}


def _shown(value: Any, number_format: str | None) -> str:
    """The number 1 in the format `00` is the code `01`."""
    if isinstance(value, list):  # Formatted text. Raised letters at its end mark a footnote.
        runs = [run for run in value if str(run)]
        while runs and not str(runs[-1]).strip():
            runs.pop()
        is_raised = len(runs) > 1 and getattr(getattr(runs[-1], "font", None), "vertAlign", None) == "superscript"
        return "".join(map(str, runs[:-1] if is_raised and _FOOTNOTE.fullmatch(str(runs[-1])) else runs))
    if isinstance(value, int | float) and not isinstance(value, bool):
        if fixed := _FIXED_DIGITS.fullmatch(number_format or ""):
            places = len(fixed[2] or "")
            if round(value, places) == value:
                return f"{value:0{len(fixed[0])}.{places}f}"
        return str(int(value)) if value == int(value) else f"{value:.15g}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value)
