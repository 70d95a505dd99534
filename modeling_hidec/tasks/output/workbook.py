"""Writes a sheet for a colleague to fill in, a row at a time."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data import sheet_columns as sheet
from modeling_hidec.data.rows import Record
from modeling_hidec.tasks.output.columns import flat_cell

# Excel's limits.
MAX_ROWS = 2**20 - 1
"""Below the header."""
MAX_COLUMNS = 2**14
MAX_CELL_CHARACTERS = 2**15 - 1
"""In units of UTF-16, of which an emoji takes two."""
MAX_EXACT_NUMBER = 10**15

SAMPLE_ROWS = 200
"""The widths suit this many first rows."""
MAX_WIDTH = 45
LABEL_WIDTH = 30
FROZEN_WIDTH = 60
"""The texts stay in view, so together they are no wider than this."""
MAX_LINES = 8
"""A row is no higher than this, however long its texts."""
LINE_POINTS = 15
DESCRIPTION_CHARACTERS = 4000

PROMPT = (
    f'Pick a suggestion, or type {{}}a name or a path. Put | between several. Type "{sheet.NO_LABEL}" if none fits.'
)
_TO_ESCAPE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})|x(?=005F_)")
"""What XML cannot hold, what would be read as an escape such as `_x0020_`, and what openpyxl would delete."""


class Form(NamedTuple):
    """The columns of a sheet. Those before the one to fill in stay in view with it."""

    header: Sequence[str]
    to_fill: str
    choices: Sequence[str]
    """Adjacent columns, which its drop-down offers."""
    takes_numbers: bool | None = None
    """Whether a suggestion's bare number may be typed. None if not even #1 may."""


def check_fit(records: Iterable[Record]) -> None:
    """Refuse rows that a workbook cannot hold."""
    import_extra("openpyxl", "excel")
    for count, (place, row) in enumerate(records, 1):
        _check_size(count, len(row))
        for column, cell in row.items():
            _check_length(escaped(str(flat_cell(cell))), f"{place}: {column!r}")


def write_workbook(path: Path, form: Form, rows: Iterable[Sequence[Any]], taxonomy: Taxonomy) -> None:
    book = import_extra("openpyxl", "excel").Workbook(write_only=True)
    try:
        _write_rows(book, form, rows)
        _write_taxonomy(book, taxonomy)
    finally:  # Saving is what closes and deletes the worksheets' temporary files.
        book.save(path)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """One worksheet, with nothing to fill in."""
    book = import_extra("openpyxl", "excel").Workbook(write_only=True)
    try:
        _Page(book, sheet.ROWS_SHEET, header).write(rows)
    finally:
        book.save(path)


def _write_rows(book: Any, form: Form, rows: Iterable[Sequence[Any]]) -> None:
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    header = form.header
    letters = {name: get_column_letter(number) for number, name in enumerate(header, 1)}
    page = _Page(book, sheet.ROWS_SHEET, header)
    for name in (form.to_fill, *form.choices):
        page.widths[header.index(name)] = LABEL_WIDTH
    page.input_column = header.index(form.to_fill)
    scores = {sheet.SCORE.format(number) for number in range(1, len(form.choices) + 1)}
    page.score_columns = {column for column, name in enumerate(header) if name in scores}
    page.hidden_column = header.index(sheet.FORMAT) if sheet.FORMAT in header else None
    last_row = page.write(rows)
    numbers = {True: "its number, an id, ", False: "its number as #1, an id, ", None: "an id, "}[form.takes_numbers]

    # The row number in the list's range is relative, so each row offers its own suggestions.
    drop_down = DataValidation(
        type="list",
        formula1=f"${letters[form.choices[0]]}2:${letters[form.choices[-1]]}2",
        sqref=f"{letters[form.to_fill]}2:{letters[form.to_fill]}{max(2, last_row)}",
        allow_blank=True,
        showErrorMessage=False,  # So that any other label can be typed.
        showInputMessage=True,
        prompt=PROMPT.format(numbers),
    )
    page.worksheet.data_validations.append(drop_down)


def _write_taxonomy(book: Any, taxonomy: Taxonomy) -> None:
    """Once for the reviewer to look labels up, and once for the reader."""
    columns: dict[str, Sequence[str]] = {"path": [join_path(taxonomy.path(node)) for node in range(len(taxonomy))]}
    if list(taxonomy.ids) != columns["path"]:
        columns["id"] = taxonomy.ids
    if any(taxonomy.codes):
        columns["code"] = [", ".join(codes) for codes in taxonomy.codes]
    if any(taxonomy.descriptions):
        columns["description"] = [text[:DESCRIPTION_CHARACTERS] for text in taxonomy.descriptions]
    page = _Page(book, sheet.TAXONOMY_SHEET, list(columns))
    page.widths[0] = 2 * MAX_WIDTH
    page.write(islice(zip(*columns.values(), strict=True), MAX_ROWS))

    data = _Page(book, sheet.DATA_SHEET, ["taxonomy.json"])
    data.worksheet.sheet_state = "hidden"
    text = json.dumps(taxonomy.to_dict(), separators=(",", ":"))
    text = text.replace(" ", "\\u0020").replace("_", "\\u005f")  # Programs trim spaces, and decode _x0041_.
    data.write([text[start : start + MAX_CELL_CHARACTERS]] for start in range(0, len(text), MAX_CELL_CHARACTERS))


class _Page:
    """A worksheet with a frozen header, filters, and widths that suit its first rows."""

    def __init__(self, book: Any, title: str, header: Sequence[str]) -> None:
        self.worksheet = book.create_sheet(title)
        self.header = header
        self.widths: dict[int, float] = {}
        self.input_column: int | None = None
        self.hidden_column: int | None = None
        self.score_columns: set[int] = set()

    def write(self, rows: Iterable[Sequence[Any]]) -> int:
        """Returns the number of the last row."""
        from openpyxl.utils import get_column_letter

        worksheet = self.worksheet
        rest = iter(rows)
        sample = list(islice(rest, SAMPLE_ROWS))
        for column, name in enumerate(self.header):
            most = FROZEN_WIDTH / self.input_column if self.input_column and column < self.input_column else MAX_WIDTH
            self.widths.setdefault(column, max(3, min(most, _width(name, [row[column] for row in sample]))))
            dimension = worksheet.column_dimensions[get_column_letter(column + 1)]
            dimension.width = self.widths[column]
            dimension.hidden = column == self.hidden_column
        worksheet.freeze_panes = f"{get_column_letter(1 if self.input_column is None else self.input_column + 2)}2"
        worksheet.print_title_rows = "1:1"
        worksheet.page_setup.orientation = "landscape"
        worksheet.page_setup.fitToHeight = 0
        worksheet.sheet_properties.pageSetUpPr.fitToPage = True

        worksheet.append([_fill_cell(self._header_cell(), name) for name in self.header])
        cells = [self._body_cell(column) for column in range(len(self.header))]  # Styling a cell is slow.
        number = 1
        for number, row in enumerate(chain(sample, rest), 2):
            _check_size(number - 1, len(row))
            worksheet.row_dimensions[number].height = LINE_POINTS * self._lines(row)
            worksheet.append([_fill_cell(cell, value) for cell, value in zip(cells, row, strict=True)])
            del worksheet.row_dimensions[number]
        worksheet.auto_filter.ref = f"A1:{get_column_letter(len(self.header))}{number}"
        return number

    def _lines(self, row: Sequence[Any]) -> int:
        """About how many lines the row's longest text takes."""
        most = 1
        for column, value in enumerate(row):
            if isinstance(value, str) and column != self.hidden_column:
                lines = sum(math.ceil(_shown_length(line) / (self.widths[column] - 2)) for line in value.split("\n"))
                most = max(most, lines)
        return min(most, MAX_LINES)

    def _header_cell(self) -> Any:
        from openpyxl.cell import WriteOnlyCell
        from openpyxl.styles import Font, PatternFill

        cell = WriteOnlyCell(self.worksheet)
        cell.font = Font(name=cell.font.name, size=cell.font.size, bold=True)
        cell.fill = PatternFill("solid", fgColor="DDE3EE")
        return cell

    def _body_cell(self, column: int) -> Any:
        from openpyxl.cell import WriteOnlyCell
        from openpyxl.styles import Alignment, Border, PatternFill, Side

        cell = WriteOnlyCell(self.worksheet)
        cell.alignment = Alignment(horizontal="left", vertical="top", wrap_text=column != self.hidden_column)
        line = Side("thin", color="D0D4DC")
        cell.border = Border(bottom=line, right=line)
        if column in self.score_columns:
            cell.number_format = "0.00"
        if column == self.input_column:
            cell.number_format = "@"  # Or a typed 01.10 would become a number or a date.
            cell.fill = PatternFill("solid", fgColor="FFF7D6")
        return cell


def _fill_cell(cell: Any, value: Any) -> Any:
    """A text stays a text, also if it starts like a formula. So does a number that Excel would round."""
    if value is None or value == "":
        cell.value = None
    elif isinstance(value, int | float) and abs(value) < MAX_EXACT_NUMBER:
        cell.value = value
    else:
        text = escaped(str(value))
        _check_length(text, f"The cell {text[:40]!r}")
        cell.value = text
        cell.data_type = "s"
    return cell


def escaped(text: str) -> str:
    """As Excel stores a text, so that it reads back the same. A lone surrogate becomes `?`."""
    return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04x}_", text.encode("utf-8", "replace").decode())


def _width(name: str, values: Sequence[Any]) -> float:
    """Wide enough for the header with its filter button, and for most of the values."""
    lengths = [_shown_length(value) for value in values if isinstance(value, str)]
    usual = float(np.quantile(lengths, 0.9)) if lengths else 0
    digits = max((len(str(value)) for value in values if isinstance(value, int)), default=0)
    return min(MAX_WIDTH, max(len(name) + 4, math.ceil(usual) + 3, digits + 2))


def _shown_length(text: str) -> int:
    """In the widths of a digit. Most characters of three bytes, such as Chinese ones, are twice as wide."""
    return (len(text) + len(text.encode("utf-8", "replace"))) // 2


def _check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise HidecError(
            f"The rows cannot fit in a workbook, which holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns. "
            "End --output in .csv or .jsonl."
        )


def _check_length(text: str, owner: str) -> None:
    length = len(text.encode("utf-16-le")) // 2
    if length > MAX_CELL_CHARACTERS:
        raise HidecError(
            f"{owner} has {length:,} characters as Excel counts them, and cannot fit in a workbook's cell, which holds "
            f"{MAX_CELL_CHARACTERS:,}. End --output in .csv or .jsonl."
        )
