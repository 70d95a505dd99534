"""What every source of rows becomes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from constrained_generation.errors import HidecError

Record = tuple[str, Mapping[str, Any]]
"""(Where the row stands, such as `train.csv, line 7`; its cells by column)"""

SAMPLE_ROWS = 200


@dataclass
class Table:
    name: str
    columns: list[str]
    sample: list[Record]
    """The first rows, from which columns are detected."""
    rest: Iterator[Record]
    is_delimited: bool = False
    from_spreadsheet: bool = False
    """Saved by a program that needs a byte-order mark to read UTF-8."""
    has_title: bool = False
    """Rows above the header were dropped as a title."""
    class_columns: list[str] = field(default_factory=list)
    """The columns that were `ClassLabel` features."""

    @classmethod
    def of(cls, name: str, records: Iterable[Record], columns: list[str] | None = None, **facts: Any) -> "Table":
        rest = iter(records)
        sample = list(islice(rest, SAMPLE_ROWS))
        if not sample:
            raise HidecError(f"{name} has no rows. Check that it was saved or copied whole.")
        return cls(name, columns or list(dict.fromkeys(key for _, row in sample for key in row)), sample, rest, **facts)

    def records(self) -> Iterator[Record]:
        """All rows, once."""
        return chain(self.sample, self.rest)

    def values(self, column: str) -> list[Any]:
        """The column's cells in the sample that are not empty."""
        return [value for _, row in self.sample if not is_blank(value := row.get(column))]


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip()) or (isinstance(value, list) and not value)
