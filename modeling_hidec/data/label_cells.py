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

LABEL_SEPARATORS = ("\n", "|", ";", ",")
_WRITTEN_LIST = re.compile(r"""\[\s*(\[?\s*["'].*["']\s*,?\s*\]?|[\d\s,.]*)\s*\]""", re.DOTALL)


def labels_of(place: str, row: Mapping[str, Any], columns: Sequence[str]) -> list[Label]:
    if columns[0] not in row:
        raise HidecError(
            f"{place}: there is no {columns[0]!r}, only {quoted(list(row))}. Add it, or give --label-column."
        )
    try:
        return labels_in(row[columns[0]]) if len(columns) == 1 else _levels(row, columns)
    except HidecError as error:
        raise HidecError(f"{place}: {error}") from None


def labels_in(cell: Any) -> list[Label]:
    """A cell is empty, one label, or a list of labels. A label is a text or a list of names."""
    if isinstance(cell, str) and _WRITTEN_LIST.fullmatch(cell.strip()):
        cell = _parse_list(cell.strip())
    items = cell if isinstance(cell, list) else [cell]
    labels = [_trimmed([_name(part) for part in item]) if isinstance(item, list) else _name(item) for item in items]
    return [label for label in labels if label]


def _parse_list(text: str) -> Any:
    """A list as JSON, Python or numpy prints it, which is how it ends up in a CSV."""
    if not re.search("[\"']", text):
        return text[1:-1].replace(",", " ").split()
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        try:
            return ast.literal_eval(
                text if "'," in text or '",' in text else re.sub(r"(?<=['\"])\s+(?=['\"])", ",", text)
            )
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return text


def _levels(row: Mapping[str, Any], columns: Sequence[str]) -> list[Label]:
    names = _trimmed([_name(row.get(column)) for column in columns])
    if "" in names:
        raise HidecError(f"{columns[names.index('')]!r} is empty, but a deeper level is not. Fill it in.")
    return [names] if names else []


def _trimmed(names: list[str]) -> list[str]:
    while names and not names[-1]:
        names.pop()
    return names


def _name(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float | None):
        raise HidecError(f"a label should be a text or a list of names, not {value!r:.60}. See --label-column.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else clean(str(value))


def split_labels(text: str, separator: str) -> list[str]:
    return [text] if separator == "none" else [part for piece in text.split(separator) if (part := piece.strip())]
