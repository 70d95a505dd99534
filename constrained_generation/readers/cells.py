"""What a table's cell or a record's field means when it holds several items, or no parent."""

import re

from constrained_generation.files.markup import is_uri
from constrained_generation.readers.owl import is_built_in

_NO_PARENT = frozenset({"", "0", "-1", "-", "null", "none", "nil", "nan", "na", "n/a", "\\n", "root"})
_ALSO_NAMES = frozenset({"0", "na", "nan", "nil", "none"})
_BETWEEN_ITEMS = re.compile(r"\s*[|;\n]\s*")


def means_no_parent(text: str) -> bool:
    """Whether the text is a placeholder for the parent of a top-level node.

    Callers look for a node with this id first.
    """
    return text.casefold() in _NO_PARENT or is_built_in(text)


def may_be_name(placeholder: str) -> bool:
    return placeholder.casefold() in _ALSO_NAMES


def split_items(cell: str) -> list[str]:
    """The codes or synonyms in a cell, which has bars, semicolons or line breaks between them."""
    has_separator = "|" in cell or ";" in cell or "\n" in cell
    if has_separator and not (is_uri(cell) and "|" not in cell):
        return [item for item in _BETWEEN_ITEMS.split(cell) if item]
    return [cell] if cell else []
