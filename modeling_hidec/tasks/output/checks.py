"""What is checked about an output before any work is done for it."""

import os
import re

from constrained_generation.errors import HidecError
from constrained_generation.files.excel import is_workbook
from constrained_generation.files.text import open_file
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.tables import Source, can_read_twice, open_table
from modeling_hidec.tasks.output.seals import is_sealed
from modeling_hidec.tasks.output.workbook import check_fit

_SHEET_COLUMN = re.compile(rb"reviewed[\W_]*label|hidec[\W_]*sheet|suggestion_1")
"""A file with none of these is no sheet to the reader, however its header is spelled."""


def is_standard_input(source: Source) -> bool:
    return isinstance(source, str) and source == "-"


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
    with open_file(output) as file:
        head = file.head.replace(b"\0", b"").lower()  # The names are then found in UTF-16 too.
        may_be_sheet = is_workbook(file) or _SHEET_COLUMN.search(head)
    if may_be_sheet and not is_sealed(output):
        raise HidecError(
            f"{output} may hold reviewed rows, which would be lost: it is not a blank sheet just as this version "
            "of hidec wrote it. Choose another output, or delete it."
        )
