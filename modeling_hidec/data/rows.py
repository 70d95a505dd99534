"""What every source becomes: rows whose cells go by the names of their columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.delimited import Dialect
from constrained_generation.files.headers import key_of
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows
from constrained_generation.files.table import Table
from constrained_generation.labels.taxonomy import Taxonomy

Cells = Mapping[str, Any]
"""A row's cells by column."""
Record = tuple[str, Cells]
"""(Where the row stands, such as `train.csv, line 7`; its cells)"""

_MOST_NESTED = 5
"""Keys are listed down to this depth within a row."""


class EscapedText(str):
    """A cell as its file writes it, and as it is written back. A model reads its `meaning`."""

    meaning: str

    def __new__(cls, written: str, meaning: str = "") -> "EscapedText":
        cell = super().__new__(cls, written)
        cell.meaning = meaning
        return cell


def number_in(place: str) -> int:
    """The number of a record's line or row."""
    return int(place.rpartition(" ")[2])


def cell_at(row: Cells, column: str) -> Any:
    """The cell of a column, or of a nested key such as `data.text`. A list on the way gives a list."""
    if column in row or "." not in column:
        return row.get(column)
    value: Any = row
    for key in column.split("."):
        if isinstance(value, list):
            found = [item[key] for item in value if isinstance(item, Mapping) and item.get(key) is not None]
            value = [each for item in found for each in (item if isinstance(item, list) else [item])]
        else:
            value = value.get(key) if isinstance(value, Mapping) else None
    return value


def filled_cell(row: Cells, column: str) -> Any:
    """For a format in which an empty list is a blank, and does not say that the text belongs nowhere."""
    cell = cell_at(row, column)
    return None if cell == [] else cell


def has_column(row: Cells, column: str) -> bool:
    outermost, _, _ = column.partition(".")
    return column in row or outermost in row


class Drawn(NamedTuple):
    """Which random row of a review sheet a row is."""

    draw: str
    """Tells one random sample from another. It is empty if the sheet does not record its sample."""
    position: int
    """From 0, in the order of the draw. Without a `draw` it only tells rows apart."""


class TextForm(NamedTuple):
    """How a delimited file is written."""

    encoding: str
    dialect: Dialect
    ends_lines_in_lf: bool
    """If so, a lone CR is part of a text."""


@dataclass(frozen=True)
class Layout:
    """What a table's format says about its columns and rows. The user's options come before it."""

    name: str
    text_columns: Sequence[str] = ()
    label_columns: Sequence[str] = ()
    """Each could hold the labels. The first that is mostly filled is read, unless they compete."""
    label_columns_compete: bool = False
    bookkeeping: Sequence[str] = ()
    """Columns that hold neither texts nor labels."""
    unpacked: Sequence[str] = ()
    """Columns whose content has become other columns."""
    label_cell: Callable[[Cells, str], Any] = cell_at
    """From a row and its column of labels to the labels, with the format's own notation undone."""
    reason_to_leave_out: Callable[[Cells], str] = lambda row: ""
    """Why a row is no labelled example, if it is none. It is called once for each row, in order."""
    remark: Callable[[Cells], str] = lambda row: ""
    """What the user should know about a row that is read. The rows with each remark are counted."""
    origin_of: Callable[[Cells], str] = lambda row: ""
    """How a row came to be labelled, for `Examples.origins`."""
    drawn_as: Callable[[Cells], Drawn | None] = lambda row: None
    taxonomy: Taxonomy | None = None
    """One that the file carries. It is used if the user gives none."""
    is_reviewed: bool = False
    """Whether each row is a verdict on a text, rather than one more occurrence of it."""
    had_escapes: bool = False
    """Whether the apostrophes that kept its cells from being formulas were taken off."""
    top_names: frozenset[str] | None = None
    """If labels may be typed as ids or bare names: the names that show a label to be a whole path."""


@dataclass
class Records:
    """The rows of a `Table`, or objects from JSON or Python, whose cells may be lists and objects too."""

    name: str
    columns: list[str]
    sample: list[Record]
    """The first rows, from which columns are detected."""
    rest: Iterator[Record]
    """The rows after the sample, which are read only when they are needed."""
    form: TextForm | None = None
    """Only CSV, TSV and the like have one."""
    grid: Table | None = None
    """The sheet or the delimited text from which the rows come."""
    broken: BrokenRows | None = None
    class_columns: list[str] = field(default_factory=list)
    """The columns that were `ClassLabel` features."""
    layout: Layout = Layout("table")
    further_tabs: list["Records"] = field(default_factory=list)
    """The other worksheets of a review sheet, when labelled rows are read."""
    tab: str = ""
    """Its worksheet, if it is the only one that is read."""
    tab_of: str = ""
    """The name of its workbook, if several worksheets of that are read."""

    @property
    def is_delimited(self) -> bool:
        return self.form is not None

    @property
    def from_spreadsheet(self) -> bool:
        """Whether it was saved by a program that needs a byte-order mark to read UTF-8."""
        return self.form.encoding != "utf-8" if self.form else self.grid is not None

    @classmethod
    def of(cls, name: str, records: Iterable[Record], columns: list[str] | None = None, **fields: Any) -> "Records":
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

    def with_sample_of(self, size: int) -> "Records":
        """The same rows with a larger sample, and with any columns that first occur in it."""
        more = list(islice(self.rest, max(0, size - len(self.sample))))
        columns = dict.fromkeys(chain(self.columns, *(row for _, row in more)))
        return replace(self, columns=list(columns), sample=self.sample + more)

    def map_rows(self, change: Callable[[Cells], Cells]) -> "Records":
        sample = [(place, change(row)) for place, row in self.sample]
        rest = ((place, change(row)) for place, row in self.rest)
        return replace(self, sample=sample, rest=rest)

    def values(self, column: str) -> list[Any]:
        """The column's cells in the sample that are not blank."""
        cells = [cell_at(row, column) for _, row in self.sample]
        return [cell for cell in cells if not is_blank(cell)]

    def with_keys(self, *keys: str) -> list[str]:
        """The columns whose names `key_of` turns into these keys, in the order of the keys."""
        return [column for key in keys for column in self.columns if key_of(column) == key]

    @cached_property
    def nested_keys(self) -> list[str]:
        """The keys of the objects in the cells, such as `data.text`. Options may name them like columns."""
        found: dict[str, None] = {}
        for _, row in self.sample[:SAMPLE_ROWS]:
            for column, cell in row.items():
                found |= dict.fromkeys(_keys_within(cell, column, _MOST_NESTED))
        return list(found)


def _keys_within(value: Any, prefix: str, depth: int) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, Mapping) and depth:
            for key, inner in item.items():
                yield f"{prefix}.{key}"
                yield from _keys_within(inner, f"{prefix}.{key}", depth - 1)


def is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, list):
        return not value
    return value is None
