"""Paths written as `A > B > C`.

A `>` that stands alone inside a name is written with a backslash before it.
"""

import re
from collections.abc import Iterable

SEPARATOR = " > "
PATH_LINES_MARK = "# hidec path lines, format version 1"
"""Starts an exported file. Every later line is a path, even if it seems a comment or has an id."""

_TO_ESCAPE = re.compile(r"(?<!\S)(\\*>)(?!\S)")
_ESCAPED = re.compile(r"(?<!\S)\\(\\*>)(?!\S)")
_BETWEEN_NAMES = re.compile(r"(?<!\S)>(?!\S)")


def join_path(names: Iterable[str]) -> str:
    """One text for a path. Different paths give different texts."""
    escaped = [_TO_ESCAPE.sub(r"\\\1", name) if ">" in name else name for name in names]
    return SEPARATOR.join(escaped)


def split_path(text: str) -> list[str]:
    """The names of a written path, without the spaces around them."""
    if text.count(">") == text.count(SEPARATOR):  # The usual case needs no regular expression.
        return [name.strip() for name in text.split(SEPARATOR)]
    names = [name.strip() for name in _BETWEEN_NAMES.split(text)]
    if "\\" in text:
        return [_ESCAPED.sub(r"\1", name) for name in names]
    return names
