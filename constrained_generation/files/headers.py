"""What column names say, whatever their case and punctuation. Taxonomies and labelled data share this."""

import difflib
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted
from constrained_generation.files.text import clean

LEVEL_WORDS = {"level", "lvl", "lv", "l", "cat", "category", "tier", "ebene", "stufe", "kategorie", "niveau", "nivel"}
_LONGEST = 60
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_RANKED = re.compile(
    r"(?:main|top|primary|product)?((?:sub)*)(category|cat|class|topic|type|domain|group|genre)(name)?"
)


@lru_cache(4096)
def words_of(name: str) -> tuple[str, ...]:
    """`parentId`, `Parent ID` and `parent_id` all give ("parent", "id"). A long text is no column's name."""
    if len(name) > _LONGEST or ">" in name or "\t" in name:
        return ()
    return tuple(word.casefold() for word in _WORD_BREAK.split(clean(name)) if word)


def key_of(name: str) -> str:
    return "".join(words_of(name))


def level_of(name: str) -> tuple[tuple[str, ...], int] | None:
    """(The other words, the level's number) of a name such as `Level 2`, `l2`, `Cat2 code` or `Subcategory`."""
    words = words_of(name)
    numbers = [word for word in words if word.isdecimal()]
    others = tuple(word for word in words if not word.isdecimal())
    if len(numbers) == 1 and len(numbers[0]) < 3 and len(others) < 4 and LEVEL_WORDS.intersection(others):
        return others, int(numbers[0])
    if ranked := _RANKED.fullmatch("".join(words)):
        return (ranked[2], ""), len(ranked[1]) // 3
    return None


def level_groups(columns: Sequence[str]) -> list[list[str]]:
    """Each family of two or more level columns, from the top level down. Families of names come before those of ids."""
    families: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for column in columns:
        if (level := level_of(column)) and "predicted" not in level[0]:
            families[level[0]].setdefault(level[1], column)
    groups = [[levels[number] for number in sorted(levels)] for levels in families.values() if len(levels) > 1]
    return sorted(groups, key=lambda group: (holds_ids(group[0]), -len(group)))


def holds_ids(column: str) -> bool:
    return bool({"id", "code"}.intersection(words_of(column)))


def find_columns(wanted: str | Sequence[str], columns: Sequence[str], flag: str) -> list[str]:
    """The columns that an option names: one, a list, or several with commas between them."""

    def matches(name: str) -> list[str]:
        same = [column for column in columns if column == clean(name)]
        return same or [column for column in columns if key_of(name) and key_of(column) == key_of(name)]

    if isinstance(wanted, str):
        wanted = [wanted] if wanted in columns or "," not in wanted else wanted.split(",")
    for name in wanted:
        if len(matches(name)) != 1:
            listed = difflib.get_close_matches(name, columns, 1) if len(columns) > 20 else []
            raise HidecError(f"there is no column {name!r}. Give {flag} one of {quoted(listed + list(columns), 20)}.")
    return [matches(name)[0] for name in wanted]
