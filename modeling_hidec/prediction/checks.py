"""What is checked about an output before any work is done for it."""

import os
import warnings
from collections.abc import Iterator

from constrained_generation.errors import HidecError
from modeling_hidec.data import sheet_columns
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import is_blank
from modeling_hidec.data.tables import Source, open_table
from modeling_hidec.outputs.files import is_plain_file
from modeling_hidec.prediction.workbook import check_fit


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
    """Refuse to replace a sheet that somebody has begun to fill in."""
    if os.path.isfile(output) and _has_reviewed_row(output):
        raise HidecError(f"{output} is a sheet with reviewed rows, which would be lost. Choose another output.")


def _has_reviewed_row(file: str | os.PathLike[str]) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"), open_table(file, TextOptions(), "test") as table:
            if sheet_columns.LABEL not in table.columns:
                return False
            return any(not is_blank(row.get(sheet_columns.LABEL)) for _, row in table.records())
    except HidecError:  # It is no table at all.
        return False
