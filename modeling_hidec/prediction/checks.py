"""What is checked about an output before any work is done for it."""

import os
import warnings
from collections.abc import Iterator

from constrained_generation.errors import HidecError
from constrained_generation.files.excel import is_workbook
from constrained_generation.files.text import open_file
from modeling_hidec.data import sheet_columns
from modeling_hidec.data.formats.review_sheet import has_review
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import Cells, Table, is_blank
from modeling_hidec.data.tables import Source, open_table
from modeling_hidec.outputs.files import is_plain_file
from modeling_hidec.prediction.workbook import check_fit, is_sealed


def is_standard_input(source: Source) -> bool:
    return isinstance(source, str) and source == "-"


def can_read_twice(source: Source) -> bool:
    if isinstance(source, str | os.PathLike):
        return not is_standard_input(source) and (os.path.isdir(source) or is_plain_file(source))
    return not isinstance(source, Iterator)


def check_source_fits(source: Source, reading: TextOptions, split: str = "test") -> None:
    """Refuse a source that a workbook cannot hold. One that can be read only once fails when it is written."""
    if not can_read_twice(source):
        check_fit([])
        return
    with open_table(source, reading, split) as table:
        check_fit(table.records())


def check_holds_no_review(output: str | os.PathLike[str]) -> None:
    """Refuse to replace a file, unless it is sure that nobody has reviewed a row in it."""
    if not os.path.isfile(output):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            doubt = _sign_of_review(output)
    except HidecError as error:
        doubt = f"it cannot be read to check ({str(error).removesuffix('.')})"
    if doubt:
        raise HidecError(
            f"{output} may hold reviewed rows, which would be lost: {doubt}. Choose another output, or delete it."
        )


def _sign_of_review(path: str | os.PathLike[str]) -> str:
    with open_file(path) as file:
        if is_workbook(file):
            return "" if is_sealed(path) else "it is not a blank sheet just as this version of hidec wrote it"
        head = file.head.replace(b"\0", b"").lower()  # The names are then found in UTF-16 too.
    if sheet_columns.LABEL.encode() not in head and sheet_columns.FORMAT.encode() not in head:
        return ""
    with open_table(path, TextOptions(), "test") as table:
        if not _has_own_header(table):
            return "its header was changed"
        return next((f"{place} was filled in" for place, row in table.records() if not _is_untouched(row)), "")


def _has_own_header(table: Table) -> bool:
    """In a CSV sheet, only hidec's columns follow the reviewer's."""
    if table.has_title or sheet_columns.LABEL not in table.columns:
        return False
    following = table.columns[table.columns.index(sheet_columns.LABEL) :]
    return not table.is_delimited or set(following) <= set(table.layout.bookkeeping)


def _is_untouched(row: Cells) -> bool:
    """Each row that hidec writes ends with the cell that tells the format."""
    filled = [column for column, cell in row.items() if not is_blank(cell)]
    return not has_review(row) and filled[-1:] in ([], [sheet_columns.FORMAT])
