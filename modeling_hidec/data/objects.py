"""Tables from Python objects: a `Dataset`, a DataFrame, a mapping of columns, or rows."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from constrained_generation.errors import HidecError
from modeling_hidec.data.rows import Record, Table
from modeling_hidec.inference.input_rows import plain_cell, table_rows


def object_table(source: Any, name: str | None = None, unit: str = "row") -> Table:
    """`name` is that of the file or data set from which `source` came."""
    features = getattr(source, "features", None)
    decoders = (
        {column: _class_names(each) for column, each in features.items()} if isinstance(features, Mapping) else {}
    )
    classes = {column: decode for column, decode in decoders.items() if decode}
    if classes and hasattr(source, "with_format"):
        source = source.with_format(None)
    records = _records(table_rows(source), f"{name}, {unit}" if name else unit, classes)
    return Table.of(name or "The data", records, class_columns=list(classes))


def _records(rows: Iterable[Any], word: str, classes: dict[str, Callable[[Any], Any]]) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        if isinstance(row, str):
            row = {"text": row}
        elif isinstance(row, list | tuple) and len(row) == 2:
            row = {"text": row[0], "labels": row[1]}
        elif not isinstance(row, Mapping):
            raise HidecError(f"{word} {number} should map column names to values, or be a pair, but is {row!r:.60}.")
        cells = {str(column): plain_cell(value) for column, value in row.items()}
        yield f"{word} {number}", cells | {column: decode(cells[column]) for column, decode in classes.items()}


def _class_names(feature: Any) -> Callable[[Any], Any] | None:
    """For a `ClassLabel`, or lists of them, a function from numbers to names. The number -1 means no label."""
    while hasattr(feature, "feature"):
        feature = feature.feature
    if not hasattr(feature, "int2str"):
        return None
    names = feature.names

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        return None if value is None or value < 0 else names[value]

    return decode
