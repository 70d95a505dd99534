"""Finds levels that have a column of ids and a column of names each, under any noun.

`Segment Code, Segment Title, Family Code, Family Title` are two levels, and so are
`Family, Family Name, Class, Class Name`.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from constrained_generation.files.headers import holds_ids, words_of
from constrained_generation.readers.roles import role_of

_NAME_WORDS = ("name", "title", "label", "term", "description")
"""In the order of preference."""


def level_pairs(cells: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """[The name columns, the id columns], from the top level down. Empty unless each id has one id above it."""
    if any(role_of(column) == "parent" for column in cells):
        return []
    column_by_words = {words_of(column): column for column in cells}
    name_columns = []
    id_columns = []
    for column in cells:
        words = words_of(column)
        noun = words[:-1] if holds_ids(column) else words
        fitting = [column_by_words[*noun, word] for word in _NAME_WORDS if (*noun, word) in column_by_words]
        if noun and fitting and fitting[0] not in name_columns:
            name_columns.append(fitting[0])
            id_columns.append(column)
    if len(id_columns) < 2 or not all(_nests(cells[upper], cells[lower]) for upper, lower in pairwise(id_columns)):
        return []
    return [name_columns, id_columns]


def _nests(upper_ids: Sequence[str], lower_ids: Sequence[str]) -> bool:
    links = {(upper, lower) for upper, lower in zip(upper_ids, lower_ids, strict=True) if upper and lower}
    return bool(links) and len(links) == len({lower for _, lower in links})
