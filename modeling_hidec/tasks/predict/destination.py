"""Where `predict` writes, whether it may, and in which form."""

import os
import zipfile
from dataclasses import dataclass

from constrained_generation.errors import HidecError
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import Records
from modeling_hidec.data.tables import Source
from modeling_hidec.storage.files import check_output, is_plain_file, is_read_from
from modeling_hidec.tasks.output.checks import check_holds_no_review
from modeling_hidec.tasks.output.formats import DELIMITERS, PARQUET, WORKBOOK, Format, format_for, suffix_of
from modeling_hidec.tasks.output.in_place import InPlaceFormat, check_in_place, why_not_in_place
from modeling_hidec.tasks.output.into import FilledDelimited, FilledJson, FilledWorkbook, Into
from modeling_hidec.tasks.output.results import Contents

Path = str | os.PathLike[str]


@dataclass
class Destination:
    """Without an `output`, the rows go to the caller or to standard output."""

    source: Source
    output: Path | None
    is_frame: bool = False
    is_in_place: bool = False

    def __post_init__(self) -> None:
        self.suffix = suffix_of(self.output, is_sheet=False)
        self.is_file = self.output is not None and is_plain_file(self.output)
        self.is_typed = self.is_frame or self.suffix == PARQUET
        if self.suffix in (WORKBOOK, PARQUET) and not self.is_file:
            raise HidecError(f"A workbook or a Parquet table must be a file, and {self.output} is a pipe or a device.")

    def check(self, table: Records, reading: TextOptions, *other_inputs: object) -> None:
        """Refuse an output that would destroy something. A CSV file may be its own output."""
        if not (self.output and self.is_file):
            return
        self.is_in_place = self.suffix in DELIMITERS and table.is_delimited and is_read_from(self.output, self.source)
        if self.is_in_place:
            check_in_place(table, reading, self.output)
        else:
            check_output(self.output, self.source)
            check_holds_no_review(self.output)
        check_output(self.output, *other_inputs)

    def format(self, table: Records, reading: TextOptions, contents: Contents, into: Into | None) -> Format:
        file = self.source if isinstance(self.source, str | os.PathLike) and os.path.isfile(self.source) else None
        is_same_kind = file and os.fspath(file).lower().endswith(self.suffix)
        if self.is_typed:
            from modeling_hidec.tasks.output.typed import FrameFormat, ParquetFormat  # pyarrow is slow to import.

            if self.is_frame:
                return FrameFormat(table, contents, into)
            is_parquet = table.layout.name == "Parquet" or (is_same_kind and table.grid is None)
            return ParquetFormat(table, contents, into, file if is_parquet else None)
        if self.output and self.is_in_place:
            return InPlaceFormat(table, contents, self.output, into)
        if into is None:
            return format_for(self.suffix, table, contents)

        if self.suffix == WORKBOOK:
            return FilledWorkbook(table, into, file if file and is_same_kind and zipfile.is_zipfile(file) else None)
        if self.suffix not in DELIMITERS:
            return FilledJson(table, into)
        if file and is_same_kind and table.is_delimited and not why_not_in_place(reading, file):
            return InPlaceFormat(table, contents, file, into)
        return FilledDelimited(table, into, DELIMITERS[self.suffix])
