"""The rows and cells of Python's tables, and which columns stand for those that training read."""

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError

_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?![\w@/:-])")
"""Ids, dates, amounts and addresses have none."""


def like_trained(
    trained_columns: Sequence[str],
    columns: Mapping[str, Sequence[Any]],
    table: str,
    remedy: str,
    may_hold_texts: Callable[[str], bool],
) -> list[str]:
    """The columns to read in place of those that training read. `columns` has some cells of each.

    For a missing one no other is guessed, unless it is called `text`, stands alone, or is the only one with words and
    reads like texts.
    """
    by_key = {column.strip().casefold(): column for column in reversed(list(columns))}
    found = {name: name if name in columns else by_key.get(name.strip().casefold()) for name in trained_columns}
    present = [column for column in found.values() if column is not None]
    missing = ", ".join(repr(name) for name, column in found.items() if column is None)
    if not missing:
        return present
    if not present and "text" in by_key:
        return [by_key["text"]]
    others = [name for name, cells in columns.items() if name not in present and _has_words(cells)]
    others = list(filter(may_hold_texts, others))
    lack = f"{table} lacks {missing}, which the model was trained on"
    if present and not others:
        warnings.warn(f"{lack}. It may answer worse from the rest alone.", stacklevel=2)
        return present
    if len(columns) == 1:
        return list(columns)
    if not present and len(others) == 1 and _are_texts(columns[others[0]]):
        return others
    doubt = f"It could be {' or '.join(map(repr, others[:20]))}." if others else "No other column has words."
    raise HidecError(f"{lack}. {doubt} {remedy}")


def has_splits(source: Any) -> bool:
    """Whether it is a `DatasetDict`."""
    return isinstance(source, Mapping) and any(hasattr(split, "features") for split in source.values())


def is_frame(source: Any) -> bool:
    """Whether it is a table of pandas, polars or Arrow, or a lazy one. A series is none."""
    return any(hasattr(type(source), name) for name in ("itertuples", "collect_schema", "schema", "collect"))


def table_rows(source: Any) -> Iterable[Any]:
    """The rows of a DataFrame or of a mapping of columns. Any other collection is taken to hold rows."""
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


def plain_cell(value: Any, depth: int = 0) -> Any:
    """Lists for arrays, and None for every kind of missing value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, set) and depth < 2:
        value = sorted(value, key=str)
    if isinstance(value, list | tuple) and depth < 2:
        return [plain_cell(item, depth + 1) for item in value]
    is_nan = isinstance(value, float) and value != value
    pandas_missing = getattr(sys.modules.get("pandas"), "NA", None)
    return None if is_nan or value is pandas_missing else value


def cell_text(cell: Any) -> str | None:
    """None if the cell holds no text. A list of tokens is joined by spaces."""
    if isinstance(cell, list) and all(isinstance(token, str) for token in cell):
        return " ".join(cell)
    if cell is None:
        return ""
    return str(cell) if isinstance(cell, str | int | float) else None


def _has_words(cells: Sequence[Any]) -> bool:
    return any(isinstance(cell, str) and _WORD.search(cell[:1000]) for cell in cells)


def _are_texts(cells: Sequence[Any]) -> bool:
    """Unlike a status or a town, they are mostly distinct, and some have several words."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    return 2 * len(set(texts)) > len(texts) and any(" " in text.strip() for text in texts)
