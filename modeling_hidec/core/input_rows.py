"""What `predict` and the pipeline take: texts, rows or a whole table, read by the columns that training read."""

import difflib
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from modeling_hidec.core.limits import LIMITS

Row = str | Mapping[str, Any]
"""A text, or a row's cells by column. A row in a list may have its own `allow`, `block` or `start`."""
SAMPLE_ROWS = 200
"""Columns are chosen from this many rows."""
_OWN_KEYS = {"text", *LIMITS}
_WORD = re.compile(r"(?<!\S)[^\W\d_]{2,}(?![\w@/:-])")
"""Ids, dates, amounts and addresses have none."""


def is_one_text(source: Any) -> bool:
    """A text, a missing one or one row, as opposed to several."""
    if isinstance(source, Mapping):
        return not all(isinstance(cells, Iterable) and not isinstance(cells, str) for cells in source.values())
    return isinstance(source, str) or (not isinstance(source, Iterable) and plain_cell(source) is None)


def input_rows(source: Any, trained_columns: Sequence[str] | None) -> Iterator[dict[str, Any]]:
    """Each row as `{"text": ...}`. Only the rows of a list or an iterator bring limits: a table's columns are data."""
    if isinstance(source, os.PathLike) or has_splits(source):
        texts = _with_package(source, trained_columns).read_texts(source, trained_columns=trained_columns)
        yield from ({"text": text} for text in texts)
        return
    rows = (_cells(number, row) for number, row in enumerate(table_rows(source)))
    sample = list(islice(rows, SAMPLE_ROWS))
    limits = LIMITS if isinstance(source, Sequence | Iterator) else ()
    if limits:
        _refuse_misspelt_limits(sample)
    columns = _text_columns(sample, trained_columns, limits)
    for number, cells in enumerate(chain(sample, rows)):
        own = {name: cells[name] for name in limits if name not in columns and cells.get(name) is not None}
        yield {"text": _joined_text(number, cells, columns), **own}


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


def _cells(number: int, row: Any) -> dict[str, Any]:
    if isinstance(row, str):
        return {"text": row}
    if not isinstance(row, Iterable) and plain_cell(row) is None:
        return {"text": ""}
    if isinstance(row, list | tuple) and len(row) == 2 and isinstance(row[0], str):
        return {"text": row[0]}  # A text with its labels.
    if not isinstance(row, Mapping):
        raise HidecError(f"Expected texts, but item {number} is {row!r:.60}.")
    return {str(column): plain_cell(cell) for column, cell in row.items()}


def _refuse_misspelt_limits(rows: list[dict[str, Any]]) -> None:
    """A row may have any other columns, but `alow` would be passed over in silence."""
    for key in sorted({key for row in rows for key in row} - _OWN_KEYS):
        if meant := difflib.get_close_matches(key, LIMITS, n=1, cutoff=0.82):
            raise HidecError(f"A row has the key {key!r}. For a limit, write {meant[0]!r}. Otherwise leave it out.")


def _text_columns(
    sample: list[dict[str, Any]], trained_columns: Sequence[str] | None, limits: Sequence[str]
) -> list[str]:
    columns = list(dict.fromkeys(column for row in sample for column in row))
    if set(columns) <= _OWN_KEYS and ("text" in columns or not columns):
        return ["text"]
    if trained_columns:
        cells = {column: [row.get(column) for row in sample] for column in columns}
        remedy = "Rename that column, or give its texts alone."
        not_texts = {"label", "labels", *limits}
        return like_trained(trained_columns, cells, "The data", remedy, lambda name: name not in not_texts)
    if "text" in columns and not _has_package():
        return ["text"]
    return _with_package(columns, trained_columns).detect_text_columns(sample)


def _joined_text(number: int, cells: dict[str, Any], columns: list[str]) -> str:
    """The cells joined by line breaks, as in training."""
    present = [column for column in columns if column in cells] or ["text"]
    parts = [cell_text(cells[column]) if column in cells else None for column in present]
    if None in parts:
        raise HidecError(f"Expected texts in {', '.join(map(repr, columns))}, but item {number} is {cells!r:.60}.")
    return "\n".join(filter(None, parts))


def _has_package() -> bool:
    return importlib.util.find_spec("modeling_hidec") is not None


def _with_package(source: object, trained_columns: Sequence[str] | None) -> Any:
    """Imported by name, because a checkpoint holds this file but not the package's readers."""
    if not _has_package():
        expected = ", ".join(map(repr, trained_columns or ["text"]))
        raise HidecError(f"Cannot find the texts in {source!r:.80}. Give rows with {expected}, or install hidec.")
    return importlib.import_module("modeling_hidec.data.examples")
