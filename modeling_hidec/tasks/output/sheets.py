"""Writes chosen rows as a sheet."""

import os
from collections.abc import Sequence
from typing import Any

from modeling_hidec.data import sheet_columns
from modeling_hidec.data.rows import Records
from modeling_hidec.storage.files import replacing
from modeling_hidec.tasks.output.checks import check_holds_no_review
from modeling_hidec.tasks.output.formats import Format, JsonSheetFormat, format_for, suffix_of
from modeling_hidec.tasks.output.results import Contents, Result


class Sheet:
    def __init__(self, output: str | os.PathLike[str] | None, table: Records, contents: Contents) -> None:
        self._output = output
        self._json = JsonSheetFormat(contents)
        self.format: Format = format_for(suffix_of(output), table, contents)

    def write(self, results: Sequence[Result]) -> list[dict[str, Any]]:
        """Save the sheet, if it has an output. Returns its rows as lines of JSON would hold them."""
        if any(sheet_columns.LABEL in (result.notes or ()) for result in results):  # A language model's labels.
            self.format.is_blank_sheet = False
        if self._output:
            with replacing(self._output) as draft:
                self.format.save([self.format.text(results)], draft)
                check_holds_no_review(self._output)  # Somebody may have begun on it meanwhile.
        return [self._json.line(result) for result in results]
