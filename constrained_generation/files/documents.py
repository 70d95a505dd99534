"""Parses JSON. Numbers stay as they are written, because `01`, `1` and `1.10` are three ids."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING
from constrained_generation.files.numbers import Number


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a dict. A repeated key is an error, since one of its values would be lost."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise json.JSONDecodeError(f"an object has the key {repeated!r} twice", doc="", pos=0)
    return mapping


_DECODER = json.JSONDecoder(
    parse_int=Number,
    parse_float=Number,
    parse_constant=lambda _: None,
    object_pairs_hook=_unique_keys,
)


def parse_json(text: str, first_line: int = 1) -> Any:
    """`first_line` is the number that the text's first line has in its file."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        # The error for a repeated key has no document, and so no position.
        knows_line = bool(error.doc) or "\n" not in text.strip()
        place = f"line {first_line + error.lineno - 1}: " if knows_line else ""
        raise HidecError(f"{place}this is not valid JSON ({error.msg}). Mend it, or check that it is whole.") from error
    except RecursionError:
        raise HidecError(f"line {first_line}: the JSON nests beyond the limit of {MAX_NESTING} levels.") from None


def collections_in(document: Any) -> Iterator[Any]:
    """Each list and object, the outer ones first."""
    waiting = [document]
    for value in waiting:
        if isinstance(value, list | dict):
            yield value
            waiting += value.values() if isinstance(value, dict) else value


def is_json_object(line: str) -> bool:
    """Whether the line holds one whole object, as each line of a JSON lines file does."""
    if not line.lstrip().startswith("{"):
        return False
    try:
        return isinstance(parse_json(line), dict)
    except HidecError:
        return False
