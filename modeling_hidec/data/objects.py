"""Tables from Python objects: a `Dataset`, a DataFrame, a mapping of columns, or rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from constrained_generation.errors import HidecError
from modeling_hidec.core.table_cells import is_frame, plain_cell, table_rows
from modeling_hidec.data.rows import Layout, Record, Records

ClassNames = dict[str, Sequence[str]]
"""For each column of `ClassLabel` numbers, the names of its classes."""


def object_table(source: Any, name: str | None = None, unit: str = "row", format: str = "rows") -> Records:
    """`name` is that of the file or data set from which `source` came. Messages call a row `unit`."""
    class_names = _class_names(source)
    if class_names and hasattr(source, "with_format"):
        source = source.with_format(None)  # Plain numbers, not arrays or tensors.
    place_prefix = f"{name}, {unit}" if name else unit
    rows = _frame_rows(source) if is_frame(source) else table_rows(source)
    records = _records(rows, place_prefix, class_names)
    return Records.of(name or "The data", records, class_columns=list(class_names), layout=Layout(format))


def _frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    """Of pandas, polars or Arrow. A lazy frame is collected."""
    import narwhals

    try:
        known = narwhals.from_native(frame, pass_through=True)
        if isinstance(known, narwhals.LazyFrame):
            known = known.collect()
        elif not isinstance(known, narwhals.DataFrame):
            known = narwhals.from_arrow(frame, backend="pyarrow")
    except (narwhals.exceptions.NarwhalsError, TypeError) as error:
        raise HidecError(f"Cannot read the frame: {error}") from error
    return known.iter_rows(named=True)


def _class_names(source: Any) -> ClassNames:
    features = getattr(source, "features", None)
    if not isinstance(features, Mapping):
        return {}
    class_names = {}
    for column, feature in features.items():
        while hasattr(feature, "feature"):  # A list of something.
            feature = feature.feature
        if hasattr(feature, "int2str"):
            class_names[column] = feature.names
    return class_names


def _records(rows: Iterable[Any], place_prefix: str, class_names: ClassNames) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        place = f"{place_prefix} {number}"
        if isinstance(row, str):
            row = {"text": row}
        elif isinstance(row, list | tuple) and len(row) == 2:
            text, labels = row
            row = {"text": text, "labels": labels}
        elif not isinstance(row, Mapping):
            raise HidecError(f"{place} should map column names to values, or be a pair, but is {row!r:.60}.")
        cells = {str(column): plain_cell(value) for column, value in row.items()}
        for column, names in class_names.items():
            cells[column] = _decode_classes(cells[column], names)
        yield place, cells


def _decode_classes(value: Any, names: Sequence[str]) -> Any:
    """The name of a class number, or of each in a list. The number -1 means no label."""
    if isinstance(value, list):
        return [_decode_classes(item, names) for item in value]
    return None if value is None or value < 0 else names[value]
