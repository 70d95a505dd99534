"""Turns cells into labels as they are written. What a separator inside one means is settled later."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted
from constrained_generation.files.text import clean
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.separators import NO_SEPARATOR

LABEL_SEPARATORS = ("\n", "|", ";", ",")
_WRITTEN_LIST = re.compile(r"""\[\s*(\[?\s*["'].*["']\s*,?\s*\]?|[\d\s,.]*)\s*\]""", re.DOTALL)
"""A printed list of texts in quotes, of lists of those, or of numbers."""
_SPACE_BETWEEN_QUOTES = re.compile(r"(?<=['\"])\s+(?=['\"])")


def labels_of(place: str, row: Mapping[str, Any], columns: Sequence[str]) -> list[Label]:
    """A row's labels, from one column of labels or from several that are the levels of a path."""
    if columns[0] not in row:
        raise HidecError(
            f"{place}: there is no {columns[0]!r}, only {quoted(list(row))}. Add it, or give --label-column."
        )
    try:
        if len(columns) == 1:
            return labels_in(row[columns[0]])
        return _path_in_levels(row, columns)
    except HidecError as error:
        raise HidecError(f"{place}: {error}") from None


def labels_in(cell: Any) -> list[Label]:
    """A cell is empty, one label, or a list of labels. A label is a text or a list of names."""
    if isinstance(cell, str) and _WRITTEN_LIST.fullmatch(cell.strip()):
        cell = _parse_list(cell.strip())
    items = cell if isinstance(cell, list) else [cell]
    labels: list[Label] = []
    for item in items:
        label = _names(item) if isinstance(item, list) else _name(item)
        if label:
            labels.append(label)
    return labels


def _parse_list(text: str) -> Any:
    """A list as JSON, Python or numpy prints it into a CSV cell. Any other text comes back as it is."""
    if '"' not in text and "'" not in text:
        numbers = text[1:-1]
        return numbers.replace(",", " ").split()
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return _parse_python_list(text)


def _parse_python_list(text: str) -> Any:
    has_commas = "'," in text or '",' in text
    source = text if has_commas else _SPACE_BETWEEN_QUOTES.sub(",", text)  # numpy prints none.
    try:
        return ast.literal_eval(source)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return text


def _path_in_levels(row: Mapping[str, Any], columns: Sequence[str]) -> list[Label]:
    names = _names([row.get(column) for column in columns])
    if "" in names:
        empty_column = columns[names.index("")]
        raise HidecError(f"{empty_column!r} is empty, but a deeper level is not. Fill it in.")
    return [names] if names else []


def _names(values: list[Any]) -> list[str]:
    """The names of a path, without the empty ones at its end."""
    names = [_name(value) for value in values]
    while names and not names[-1]:
        names.pop()
    return names


def _name(value: Any) -> str:
    if isinstance(value, str):
        return clean(str(value))  # `str` turns a subclass, such as numpy's, into a plain text.
    if value is None:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise HidecError(f"a label should be a text or a list of names, not {value!r:.60}. See --label-column.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value)


def split_labels(text: str, separator: str) -> list[str]:
    """The labels in a text, without padding and without empty ones."""
    if separator == NO_SEPARATOR:
        return [text]
    pieces = [piece.strip() for piece in text.split(separator)]
    return [piece for piece in pieces if piece]


def name_list(labels: Sequence[Label]) -> tuple[str, ...]:
    """A row's labels if all are single names, so that together they could be one path. Else nothing."""
    names = tuple(label for label in labels if isinstance(label, str) and SEPARATOR not in label)
    return names if len(names) == len(labels) else ()


def distinct_name_lists(rows: Sequence[Sequence[Label]]) -> set[tuple[str, ...]]:
    """The lists of two or more names in the rows. Each may be one path, or several labels."""
    return {names for names in map(name_list, rows) if len(names) > 1}
