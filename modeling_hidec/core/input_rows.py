"""What `predict` and the pipeline take: texts, rows or a whole table, read by the columns that training read."""

import difflib
import importlib
import importlib.util
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from constrained_generation.errors import HidecError
from modeling_hidec.core.limits import LIMITS
from modeling_hidec.core.table_cells import cell_text, has_splits, is_frame, like_trained, plain_cell, table_rows

Row = str | Mapping[str, Any]
"""A text, or a row's cells by column. A row in a list may have its own `allow`, `block` or `start`."""
SAMPLE_ROWS = 200
"""Columns are chosen from this many rows."""
_OWN_KEYS = {"text", *LIMITS}
_Text = tuple[str, Mapping[str, Any]]
"""With the cells that it came from."""


class TextRow(dict[str, Any]):
    """A row's `text` and limits. It remembers all the row's `cells`, for the user's rules."""

    cells: Mapping[str, Any]

    @classmethod
    def of(cls, cells: Mapping[str, Any], text: str, **limits: Any) -> "TextRow":
        row = cls(text=text, **limits)
        row.cells = cells
        return row


def is_one_text(source: Any) -> bool:
    """A text, a missing one or one row, as opposed to several."""
    if isinstance(source, Mapping):
        return not all(isinstance(cells, Iterable) and not isinstance(cells, str) for cells in source.values())
    return isinstance(source, str) or (not isinstance(source, Iterable) and plain_cell(source) is None)


def input_rows(source: Any, trained_columns: Sequence[str] | None) -> Iterator[TextRow]:
    """Each row as `{"text": ...}`. Only the rows of a list or an iterator bring limits: a table's columns are data."""
    is_other_frame = is_frame(source) and not (hasattr(source, "itertuples") or hasattr(source, "iter_rows"))
    if isinstance(source, os.PathLike) or has_splits(source) or is_other_frame:
        yield from (TextRow.of(cells, text) for text, cells in _read_by_package(source, source, trained_columns))
        return
    rows: Iterator[dict[str, Any]] = (_cells(number, row) for number, row in enumerate(table_rows(source)))
    sample = list(islice(rows, SAMPLE_ROWS))
    limits = LIMITS if isinstance(source, Sequence | Iterator) else ()
    if limits:
        _refuse_misspelt_limits(sample)
    names = list(dict.fromkeys(column for row in sample for column in row))
    columns = _text_columns(names, sample, trained_columns, limits)
    rows = chain(sample, rows)
    if columns:
        texts: Iterable[_Text] = ((_joined_text(number, cells, columns), cells) for number, cells in enumerate(rows))
    else:
        texts = _read_by_package(rows, names, None)
    for text, cells in texts:
        own = {name: cells[name] for name in limits if name not in columns and cells.get(name) is not None}
        yield cells if isinstance(cells, TextRow) else TextRow.of(cells, text, **own)


def _cells(number: int, row: Any) -> dict[str, Any]:
    if isinstance(row, TextRow):  # It was read before.
        return row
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
    columns: list[str], sample: list[dict[str, Any]], trained_columns: Sequence[str] | None, limits: Sequence[str]
) -> list[str]:
    """Empty if the package's readers are to choose."""
    if set(columns) <= _OWN_KEYS and ("text" in columns or not columns):
        return ["text"]
    if trained_columns:
        cells = {column: [row.get(column) for row in sample] for column in columns}
        remedy = "Rename that column, or give its texts alone."
        not_texts = {"label", "labels", *limits}
        return like_trained(trained_columns, cells, "The data", remedy, lambda name: name not in not_texts)
    return ["text"] if "text" in columns and not installed_package() else []


def _joined_text(number: int, cells: dict[str, Any], columns: list[str]) -> str:
    """The cells joined by line breaks, as in training."""
    present = [column for column in columns if column in cells] or ["text"]
    parts = [cell_text(cells[column]) if column in cells else None for column in present]
    if None in parts:
        raise HidecError(f"Expected texts in {', '.join(map(repr, columns))}, but item {number} is {cells!r:.60}.")
    return "\n".join(filter(None, parts))


def installed_package() -> Any:
    """None if there is none. It is imported by name, because a checkpoint holds this file but not the readers."""
    package = importlib.import_module("modeling_hidec") if importlib.util.find_spec("modeling_hidec") else None
    return package if hasattr(package, "read_rows") else None


def _read_by_package(source: Any, shown: object, trained_columns: Sequence[str] | None) -> Iterator[_Text]:
    if not (package := installed_package()):
        expected = ", ".join(map(repr, trained_columns or ["text"]))
        raise HidecError(f"Cannot find the texts in {shown!r:.80}. Give rows with {expected}, or install hidec.")
    return package.read_rows(source, trained_columns)
