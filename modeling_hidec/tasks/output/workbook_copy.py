"""Copies a workbook with some cells filled. Saving it with openpyxl would drop its charts and its formulas' results."""

import html
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from constrained_generation.extras import import_extra
from modeling_hidec.tasks.output.workbook import escaped

_ROW, _CELL = (re.compile(rf"<(\w+:|){tag}\b([^>]*?)(?:/>|>(.*?)</\1{tag}>)", re.DOTALL) for tag in ("row", "c"))
"""The groups are the namespace's prefix, the attributes and the content."""
_POSITION = re.compile(r"""\sr=["']([A-Z]+|\d+)""")
_STYLE = re.compile(r"""\ss=["']\d+["']""")


def copy_with_cells(original: str | os.PathLike[str], path: Path, tab: str, column: int, cells: dict[int, str]) -> None:
    """`cells` has the texts by row. Rows and columns count from 1."""
    with closing(import_extra("openpyxl", "excel").load_workbook(original, read_only=True)) as book:
        part = book[tab]._worksheet_path
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(path, "w") as copy:
        for member in source.infolist():
            content = source.read(member)
            if member.filename == part:
                content = "".join(_filled_sheet(content.decode(), column, cells)).encode()
            copy.writestr(member, content)


def _filled_sheet(xml: str, column: int, cells: dict[int, str]) -> Iterator[str]:
    """A formula stays, also where its result is blank."""
    from openpyxl.utils import get_column_letter

    copied = 0
    for number, row in _numbered(_ROW, xml, 0, len(xml)):
        if number not in cells or not row[3]:
            continue
        prefix, style, start, end = row[1], "", row.end(3), row.end(3)
        at, cell = next((own for own in _numbered(_CELL, xml, *row.span(3)) if own[0] >= column), (0, None))
        if cell:
            start = end = cell.start()
        if cell and at == column:
            if re.search(rf"<{prefix}f\b", cell[0]):
                continue
            style, end = "".join(_STYLE.findall(cell[2])), cell.end()
        text = f"<{prefix}is><{prefix}t>{html.escape(escaped(cells[number]))}</{prefix}t></{prefix}is>"
        yield xml[copied:start]
        yield f'<{prefix}c r="{get_column_letter(column)}{number}"{style} t="inlineStr">{text}</{prefix}c>'
        copied = end
    yield xml[copied:]


def _numbered(element: re.Pattern[str], xml: str, start: int, end: int) -> Iterator[tuple[int, re.Match[str]]]:
    """A row or a cell that does not give its position follows the one before it."""
    from openpyxl.utils import column_index_from_string

    number = 0
    for match in element.finditer(xml, start, end):
        [position] = _POSITION.findall(match[2]) or [str(number + 1)]
        number = int(position) if position.isdecimal() else column_index_from_string(position)
        yield number, match
