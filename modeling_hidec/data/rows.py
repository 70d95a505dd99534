"""What every source of rows becomes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import SAMPLE_ROWS

Record = tuple[str, Mapping[str, Any]]
"""(Where the row stands, such as `train.csv, line 7`; its cells by column)"""


@dataclass
class Table:
    name: str
    columns: list[str]
    sample: list[Record]
    """The first rows, from which columns are detected."""
    rest: Iterator[Record]
    """The rows after the sample, which are read only when they are needed."""
    is_delimited: bool = False
    """Whether the source is CSV, TSV or the like."""
    from_spreadsheet: bool = False
    """Whether it was saved by a program that needs a byte-order mark to read UTF-8."""
    has_title: bool = False
    """Whether rows above the header were dropped as a title."""
    class_columns: list[str] = field(default_factory=list)
    """The columns that were `ClassLabel` features."""

    @classmethod
    def of(cls, name: str, records: Iterable[Record], columns: list[str] | None = None, **fields: Any) -> "Table":
        """A table of these records. Without `columns`, it has those that occur in its sample."""
        rest = iter(records)
        sample = list(islice(rest, SAMPLE_ROWS))
        if not sample:
            raise HidecError(f"{name} has no rows. Check that it was saved or copied whole.")
        if not columns:
            columns = list(dict.fromkeys(column for _, row in sample for column in row))
        return cls(name, columns, sample, rest, **fields)

    def records(self) -> Iterator[Record]:
        """All rows. They can be read only once."""
        return chain(self.sample, self.rest)

    def values(self, column: str) -> list[Any]:
        """The column's cells in the sample that are not blank."""
        cells = [row.get(column) for _, row in self.sample]
        return [cell for cell in cells if not is_blank(cell)]


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, list):
        return not value
    return value is None
