"""What a table's cell or a record's field means when it holds several items, or no parent."""

import re

_NO_PARENT = frozenset({"", "0", "-1", "-", "null", "none", "nil", "nan", "na", "n/a", "\\n", "root"})
_BETWEEN_ITEMS = re.compile(r"\s*[|;\n]\s*")


def means_no_parent(text: str) -> bool:
    """Whether the text is a placeholder for the parent of a top-level node.

    Callers look for a node with this id first.
    """
    return text.casefold() in _NO_PARENT


def split_items(cell: str) -> list[str]:
    """The codes or synonyms in a cell, which has bars, semicolons or line breaks between them."""
    if "|" in cell or ";" in cell or "\n" in cell:
        return [item for item in _BETWEEN_ITEMS.split(cell) if item]
    return [cell] if cell else []
