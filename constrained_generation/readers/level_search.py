"""Finds the columns that are a table's levels, whatever they are called.

A column is the next level if it splits the rows of the levels above it into tidy groups. Columns that split them
in the same way, such as a code and its name, are one level. The search ends when each row is a group of its own.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from constrained_generation.files.profile import MOST, Column, Kind

_SMALL_TABLE = 8
_LONG_TEXT = 120


class Level(NamedTuple):
    key: Column
    twins: list[Column]
    """Other columns that say the same: its name, code, translation or description."""
    groups: list[int]
    """For each row, a number that stands for its path down to this level."""
    size: int
    """The number of groups."""
    is_tidy: bool
    """Whether the rows of each group stand together."""

    @property
    def columns(self) -> list[Column]:
        return [self.key, *self.twins]

    @property
    def has_names(self) -> bool:
        return any(column.kind is Kind.WORDS and not _is_prose(column) for column in self.columns)

    @property
    def is_paired(self) -> bool:
        """Whether it has both a code and a name."""
        return self.has_names and any(column.kind is not Kind.WORDS for column in self.columns)

    def follows(self, upper: "Level") -> bool:
        """Whether nearly each of its values is below only one group of `upper`."""
        pairs = {pair for pair in zip(upper.groups, self.key.cells, strict=True) if pair[1]}
        return len(pairs) * MOST <= len(self.key.counts)

    def continues(self, upper: "Level") -> bool:
        return any(_continues(column, above) for column in self.columns for above in upper.columns)


def _is_prose(column: Column) -> bool:
    """Long texts or whole sentences describe nodes, and do not name them."""
    return column.mean_length > _LONG_TEXT or (
        column.mean_length > 25 and all(cell[-1] in ".。" for cell in column.counts)
    )


def _continues(lower: Column, upper: Column) -> bool:
    """Whether the codes below begin with the code above, and are longer."""
    if not lower.holds_codes or upper.kind is Kind.WORDS:
        return False
    pairs = [pair for pair in zip(lower.cells, upper.cells, strict=True) if all(pair)]
    return bool(pairs) and all(cell != above and cell.startswith(above) for cell, above in pairs)


def may_be_above(column: Column) -> bool:
    """A level above another repeats its values, or leaves rows to the levels below."""
    is_small = len(column.cells) < _SMALL_TABLE
    repeats = len(column.counts) < len(column.cells) * (1 if is_small else 0.7)
    return column.mean_length < _LONG_TEXT and (repeats or (is_small and column.holds_codes))


def coarse_to_fine(columns: Sequence[Column]) -> list[Column]:
    """Full columns that repeat, then those with blanks in the file's order, and then those about each row itself."""

    def rank(column: Column) -> tuple[int, int]:
        if column.filled_share < 1 and not (column.filled_share > MOST and column.kind is Kind.WORDS):
            return 1, 0
        is_about_row = column.distinct_share > (0.5 if column.kind is Kind.WORDS else MOST)
        return 2 * is_about_row, len(column.counts)

    return sorted(columns, key=rank)


def find_levels(start: Sequence[Column], following: Sequence[Column], columns: Sequence[Column]) -> list[Level]:
    """The levels in `start`, and those of `following` that go below them. `columns` are all, in the file's order."""
    chain: list[Level] = []
    free = [column for column in columns if column not in start]
    rows = len(start[0].cells)
    own = [""] * rows  # Each row's deepest cell so far.
    for column in [*start, *following]:
        is_given = len(chain) < len(start)
        if not is_given and column not in free:
            continue
        if not is_given and chain[-1].size == rows and not _continues(column, chain[-1].key):
            continue
        groups = _split(chain[-1].groups if chain else [0] * rows, column.cells, own)
        size = len(set(groups))
        runs = 1 + sum(before != after for before, after in pairwise(groups))
        level = Level(column, [], groups, size, is_tidy=runs - size <= size // 20)
        level = level._replace(twins=_twins(level, [other for other in free if other is not column], columns))
        if is_given or _is_below(level, chain[-1], own, columns):
            chain.append(level)
            free = [other for other in free if other not in level.columns]
            own = [cell or above for cell, above in zip(column.cells, own, strict=True)]
    return chain


def _split(groups: Sequence[int], cells: Sequence[str], own: Sequence[str]) -> list[int]:
    """Each row's group once `cells` are a level too. A row that has no cell so far belongs with the row above."""
    numbers: dict[tuple[int, str], int] = {}
    finer = []
    number = -1
    for group, cell, above in zip(groups, cells, own, strict=True):
        if cell or above:
            number = numbers.setdefault((group, cell), len(numbers))
        finer.append(number)
    return finer


def _is_below(level: Level, upper: Level, own: Sequence[str], columns: Sequence[Column]) -> bool:
    column = level.key
    names = [each for each in level.columns if each.kind is Kind.WORDS]
    if not all(own) and min(map(columns.index, names or [column])) < min(map(columns.index, upper.columns)):
        return False  # Blank cells repeat the row above only on the left.
    if level.continues(upper) and level.follows(upper):
        return True
    gain = level.size - upper.size
    filled = [row for row, cell in enumerate(column.cells) if cell]
    is_full = len(filled) == len(own)
    is_last = is_full and level.size >= MOST * len(own)
    between = columns[columns.index(upper.key) + 1 : columns.index(column)]

    if gain <= 0 or (is_full and gain < (1 - MOST) * upper.size and not level.is_paired):
        return False
    if sum(column.cells[row] == own[row] for row in filled) > MOST * len(filled):
        return False  # It repeats each row's last level.
    skips_level = sum(bool(own[row]) and not upper.key.cells[row] for row in filled) > (1 - MOST) * len(filled)
    if skips_level and not (is_last and gain * 3 > len(own)):
        return False
    if not (may_be_above(upper.key) or upper.is_paired or (upper.is_tidy and not between and column.mean_length < 60)):
        return False
    # Remarks in a few rows leave the other rows of their groups together. A level whose values never recur is the last.
    if (
        all(own)
        and column.distinct_share > MOST
        and not is_full
        and not level.is_paired
        and level.size < 0.98 * len(own)
    ):
        return False
    has_passed_names = any(each.is_text and each.filled_share == 1 and each not in upper.columns for each in between)
    if has_passed_names and not (level.is_paired and upper.is_paired):
        return False  # A unit, a count or a remark stands after the names.
    if column.kind is Kind.WORDS:  # Shoes may be below both Men and Women.
        return not _is_prose(column) and (level.follows(upper) or level.is_tidy)

    # The values of a count seldom recur, but where they do, it is anywhere.
    pairs = {(upper.groups[row], column.cells[row]) for row in filled}
    if column.kind is Kind.NUMBER and column.distinct_share > 0.5:
        if len(pairs) == len(column.counts) and (level.is_tidy or level.is_paired):
            return True
    elif level.follows(upper):
        return True
    # Numbers may start again in each group.
    commonest = max(Counter(cell for _, cell in pairs).values())
    return level.is_tidy and commonest > 1 and commonest * 3 > len({group for group, _ in pairs}) * 2


def _twins(level: Level, free: Sequence[Column], columns: Sequence[Column]) -> list[Column]:
    """The columns that are filled with the level's key, and have one value for each of its groups.

    A name may be mistyped or missing here and there, so a key's only name or code need not fit in every row.
    """
    key = level.key
    rows = [row for row, cell in enumerate(key.cells) if cell]
    count = len({level.groups[row] for row in rows})
    exact, near = [], []
    for column in free:
        is_alike = abs(column.filled - key.filled) <= (1 - MOST) * key.filled
        if not is_alike or len(column.counts) * 2 <= len(key.counts) or len(column.counts) * MOST > count:
            continue
        pairs = {(level.groups[row], column.cells[row]) for row in rows if column.cells[row]}
        if len(pairs) == count == len(dict(pairs)) and column.filled == key.filled:
            exact.append(column)
        elif len(dict(pairs)) >= MOST * max(count, len(pairs)):
            near.append(column)
    if longer := [column for column in exact if _continues(column, key)]:  # Each node has only one below it.
        exact = [column for column in exact if columns.index(column) < columns.index(longer[0])][:1]
    kinds = {column.kind is Kind.WORDS for column in [key, *exact]}
    near.sort(key=lambda column: abs(columns.index(column) - columns.index(key)))
    return exact + [column for column in near if (column.kind is Kind.WORDS) not in kinds][:1]
