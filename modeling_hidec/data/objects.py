"""Tables from Python objects: a `Dataset`, a DataFrame, a mapping of columns, or rows."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError

from .rows import Record, Table


def object_table(source: Any, name: str | None = None, unit: str = "row") -> Table:
    """`name` is that of the file or data set from which `source` came."""
    features = getattr(source, "features", None)
    decoders = (
        {column: _class_names(each) for column, each in features.items()} if isinstance(features, Mapping) else {}
    )
    classes = {column: decode for column, decode in decoders.items() if decode}
    if classes and hasattr(source, "with_format"):
        source = source.with_format(None)
    records = _records(_rows(source), f"{name}, {unit}" if name else unit, classes)
    return Table.of(name or "The data", records, class_columns=list(classes))


def _rows(source: Any) -> Iterable[Any]:
    if hasattr(source, "itertuples"):  # pandas
        return (dict(zip(source.columns, cells, strict=True)) for cells in source.itertuples(index=False, name=None))
    if hasattr(source, "iter_rows"):  # polars
        return source.iter_rows(named=True)
    if isinstance(source, Mapping):
        if any(isinstance(cells, str) or not hasattr(cells, "__len__") for cells in source.values()):
            raise HidecError("A mapping should give a list of cells for each column. Put a single row in a list.")
        if len({len(cells) for cells in source.values()}) > 1:
            lengths = ", ".join(f"{column!r} has {len(cells):,}" for column, cells in source.items())
            raise HidecError(f"The columns should have as many cells as each other, but {lengths}.")
        return (dict(zip(source, cells, strict=True)) for cells in zip(*source.values(), strict=True))
    if not isinstance(source, Iterable):
        raise HidecError(f"Expected a file, a Dataset, a DataFrame or a list of rows, but got {source!r:.60}.")
    return source


def _records(rows: Iterable[Any], word: str, classes: dict[str, Callable[[Any], Any]]) -> Iterator[Record]:
    for number, row in enumerate(rows, 1):
        if isinstance(row, str):
            row = {"text": row}
        elif isinstance(row, list | tuple) and len(row) == 2:
            row = {"text": row[0], "labels": row[1]}
        elif not isinstance(row, Mapping):
            raise HidecError(f"{word} {number} should map column names to values, or be a pair, but is {row!r:.60}.")
        cells = {str(column): _plain(value) for column, value in row.items()}
        yield f"{word} {number}", cells | {column: decode(cells[column]) for column, decode in classes.items()}


def _plain(value: Any, depth: int = 0) -> Any:
    """Lists for arrays, and None for every kind of missing value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | set) and depth < 2:
        return [_plain(item, depth + 1) for item in (sorted(value, key=str) if isinstance(value, set) else value)]
    is_missing = (isinstance(value, float) and value != value) or value is getattr(
        sys.modules.get("pandas"), "NA", None
    )
    return None if is_missing else value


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
