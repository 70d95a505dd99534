"""How a review sheet spells a label or a cell, and how that is read back."""

import re

from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.path_text import join_path

CUT_PATH = "… > "
"""Starts a label that shows only the end of a long path."""
SUGGESTION_NUMBER = re.compile(r"\s*(#?)([1-9][0-9]?)(?:\.0)?\s*")
"""How a reviewer may type a suggestion: 2 or #2."""
_AFTER_CODE = " · "
_CODE = re.compile(r"\S{1,20}")
_DECORATION = re.compile(rf"(?:^|(?<=\|))\s*(?:{_CODE.pattern}{_AFTER_CODE})?(?:{CUT_PATH})?")
_LIKE_FORMULA = re.compile(r"'*([\t\r]|\s*[=+\-@＝＋－＠])")
"""Apostrophes may come first, so that a text which has one there keeps it."""


def escape_formula(cell: str) -> str:
    """A spreadsheet shows a cell of a CSV file as text if it starts with an apostrophe."""
    return "'" + cell if _LIKE_FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _LIKE_FORMULA.match(cell) else cell


def spell_label(lookup: Lookup, node: int, most_characters: int | None) -> str:
    """The node's code, if it has one, and its path. A long path loses its start, as far as it stays unambiguous."""
    taxonomy = lookup.taxonomy
    names = taxonomy.path(node)
    path = join_path(names)
    code = next(iter(taxonomy.codes[node]), taxonomy.ids[node])
    has_code = code not in (path, names[-1]) and _CODE.fullmatch(code)
    prefix = code + _AFTER_CODE if has_code else ""

    spellings = [path]
    if most_characters:
        spellings += [CUT_PATH + join_path(names[start:]) for start in range(1, len(names))]
    chosen = taxonomy.ids[node]
    if bare_labels(chosen) != chosen:  # It looks decorated, so it gets a decoration to lose instead.
        chosen = f"id{_AFTER_CODE}{CUT_PATH}{chosen}"
    for spelling in spellings:
        if lookup.matches(bare_labels(prefix + spelling)) == [node]:
            chosen = prefix + spelling
            if most_characters is None or len(spelling) <= most_characters:
                break
    return f"id{_AFTER_CODE}{chosen}" if SUGGESTION_NUMBER.fullmatch(chosen) else chosen


def bare_labels(cell: str) -> str:
    """The labels in a cell, without what `spell_label` puts before each."""
    return _DECORATION.sub("", cell)
