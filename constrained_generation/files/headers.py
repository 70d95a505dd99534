"""What column names say, whatever their case and punctuation. Taxonomies and labelled data share this."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted
from constrained_generation.files.text import clean

_LEVEL_WORDS = {
    *["level", "lvl", "lv", "l", "cat", "category", "tier"],
    *["ebene", "stufe", "kategorie", "niveau", "nivel"],
}
_ID_WORDS = {"id", "code", "uri", "iri", "url"}
_NO_LEVELS = {"title", "headline", "text", "total"}
"""A subtitle or a subtotal is no level."""
_LONGEST_NAME = 60
_MOST_LISTED = 20
"""Columns that an error lists."""
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_LEVEL_BY_PREFIX = re.compile(
    r"(?:main|top|primary|product|haupt|ober|hoofd)?"
    r"(?P<subs>(?:sub|unter|sous)*)"
    r"(?P<noun>[ck]at[eé]gor\w{1,3}|cat|class|topic|type|domain|group|gruppe|genre)"
    r"(?:name)?"
)
"""`Category`, `Subcategory`, `Sub-subcategory`: each `sub` is one level down."""


class Level(NamedTuple):
    family: tuple[str, ...]
    """What the names of the columns of one path share: ("cat", "code") for `Cat2 code`."""
    number: int


@lru_cache(4096)
def words_of(name: str) -> tuple[str, ...]:
    """`parentId`, `Parent ID` and `parent_id` all give ("parent", "id").

    A long text or a path is no column's name, and gives no words.
    """
    if len(name) > _LONGEST_NAME or ">" in name or "\t" in name:
        return ()
    return tuple(word.casefold() for word in _WORD_BREAK.split(clean(name)) if word)


def key_of(name: str) -> str:
    """The name in lower case, without spaces and punctuation."""
    return "".join(words_of(name))


def level_of(name: str) -> Level | None:
    """The level that a name such as `Level 2`, `l2`, `Cat2 code` or `Subcategory` stands for."""
    words = words_of(name)
    numbers = [word for word in words if word.isdecimal()]
    other_words = tuple(word for word in words if not word.isdecimal())
    has_one_small_number = len(numbers) == 1 and len(numbers[0]) < 3
    if has_one_small_number and len(other_words) < 4 and _LEVEL_WORDS.intersection(other_words):
        return Level(other_words, int(numbers[0]))
    if match := _LEVEL_BY_PREFIX.fullmatch("".join(words)):
        # The empty word keeps `Category` out of the family of `Category 1`.
        return Level((match["noun"], ""), len(re.findall("sub|unter|sous", match["subs"])))
    return None


def level_groups(columns: Sequence[str]) -> list[list[str]]:
    """Each family of two or more level columns, from the top level down.

    Families of names come before those of ids, and then deeper ones first.
    """
    families: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for column in columns:
        level = level_of(column)
        if level is not None and "predicted" not in level.family:
            families[level.family].setdefault(level.number, column)
    groups = []
    for by_number in families.values():
        if len(by_number) > 1:
            groups.append([by_number[number] for number in sorted(by_number)])
    return sorted(groups, key=lambda group: (holds_ids(group[0]), -len(group)))


def sub_groups(columns: Sequence[str]) -> list[list[str]]:
    """Each run of columns such as `Product`, `Sub-product` and `Sub-sub-product`, whatever the noun."""
    by_key = {key_of(column): column for column in reversed(columns)}
    groups = []
    for column in columns:
        key = key_of(column)
        is_below_another = key.startswith("sub") and key.removeprefix("sub") in by_key
        if not key or is_below_another or key in _NO_LEVELS:
            continue
        group = [column]
        while (key := "sub" + key) in by_key:
            group.append(by_key[key])
        if len(group) > 1:
            groups.append(group)
    return groups


def holds_ids(column: str) -> bool:
    return not _ID_WORDS.isdisjoint(words_of(column))


def find_columns(wanted: str | Sequence[str], columns: Sequence[str], flag: str) -> list[str]:
    """The columns that an option names: one, a list, or several with commas between them."""
    if isinstance(wanted, str):
        wanted = [wanted] if wanted in columns else wanted.split(",")
    return [_find_column(name, columns, flag) for name in wanted]


def spell_columns(chosen: Sequence[str], columns: Sequence[str]) -> str:
    """The chosen columns as an option takes them. One whose name is awkward there goes by its number."""

    def spell(column: str) -> str:
        number = str(columns.index(column) + 1) if column in columns else column
        is_awkward = "(column " in column or "\n" in column or ("," in column and len(chosen) > 1)
        return number if is_awkward and number not in columns else column

    return ",".join(map(spell, chosen))


def _find_column(name: str, columns: Sequence[str], flag: str) -> str:
    """The column with this very name, or else the only one that differs in case or punctuation, or its number."""
    matches = [column for column in columns if column == clean(name)]
    if not matches and key_of(name):
        matches = [column for column in columns if key_of(column) == key_of(name)]
    if not matches and name.strip().isdecimal() and 0 < int(name) <= len(columns):
        return columns[int(name) - 1]
    if len(matches) == 1:
        return matches[0]
    listed = list(columns)
    if len(columns) > _MOST_LISTED:
        listed = difflib.get_close_matches(name, columns, n=1) + listed
    raise HidecError(f"there is no column {name!r}. Give {flag} one of {quoted(listed, _MOST_LISTED)}.")
