"""Finds the columns that are a table's levels, whatever they are called.

A column is the next level if it splits the rows of the levels above it into tidy groups. Columns that split them
in the same way, such as a code and its name, are one level. The search ends when each row is a group of its own.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from constrained_generation.files.headers import holds_ids, level_groups, level_of, sub_groups
from constrained_generation.files.profile import MOST, Column, Kind
from constrained_generation.files.table import PROFILE_ROWS
from constrained_generation.readers.columns import Candidate, Columns, Trust, is_prose
from constrained_generation.readers.outlines import SECTION
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.table_levels import ROLES, without_zero_filling

_SMALL_TABLE = 8
_LONG_TEXT = 120
_MOST_STARTS = 6
_FEW_VALUES = 5
"""So few values may pair up by chance."""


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
        return any(column.kind is Kind.WORDS and not is_prose(column) for column in self.columns)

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


def _names_rows(column: Column) -> bool:
    return column.is_text and column.filled_share == 1


def _continues(lower: Column, upper: Column) -> bool:
    """Whether the codes below begin with the code above, and are longer."""
    if not lower.holds_codes or upper.kind is Kind.WORDS:
        return False
    pairs = list(islice(filter(all, zip(lower.cells, upper.cells, strict=True)), PROFILE_ROWS))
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
    if level.is_paired and max(len(each.counts) for each in level.columns) * 2 < gain:
        return False  # A code with its name, below many parents, is an attribute.
    if sum(column.cells[row] == own[row] for row in filled) > MOST * len(filled):
        return False  # It repeats each row's last level.
    skips_level = sum(bool(own[row]) and not upper.key.cells[row] for row in filled) > (1 - MOST) * len(filled)
    if skips_level and not (is_last and gain * 3 > len(own)):
        return False
    if not (may_be_above(upper.key) or upper.is_paired or (upper.is_tidy and not between and column.mean_length < 60)):
        return False
    is_remark = all(own) and column.distinct_share > MOST and not is_full and not level.is_paired
    if is_remark and level.size < 0.98 * len(own):
        return False  # Remarks leave the other rows of their groups together, unlike a last level.
    has_passed_names = any(_names_rows(each) and each not in upper.columns for each in between)
    if has_passed_names and not (level.is_paired and upper.is_paired):
        return False  # A unit, a count or a remark stands after the names.
    if column.kind is Kind.WORDS:  # Shoes may be below both Men and Women.
        return not is_prose(column) and (level.follows(upper) or level.is_tidy)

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
        first, last = sorted(map(columns.index, (key, column)))
        is_apart = any(_names_rows(each) and each in free for each in columns[first + 1 : last])
        if is_apart and key.filled_share < 1 and not level_of(column.name):
            continue  # A remark that only one level has stands after the names.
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


def level_candidates(table: Columns, least: int, taken: Collection[str]) -> list[Candidate]:
    """The longest runs of levels without the columns `taken`. Unless the header names it, a run has `least` or more."""
    columns = _usable_columns(table, {*taken, *table.given("description"), *table.given("synonyms")})
    by_name = {column.name: column for column in columns}
    families = level_groups(table.header)[:1] or sub_groups(table.header)
    families = [[name for name in family if name in by_name] for family in families]
    families = [family for family in families if len(family) > 1]
    by_size = coarse_to_fine(columns)
    named = [find_levels([by_name[name] for name in family], by_size, columns) for family in families]
    chains = list(named)
    may_have_sections = sum(column.distinct_share < 0.3 for column in columns) > 1
    upper_sizes = {(len(each.counts), each.filled) for each in columns if may_be_above(each)}
    if may_have_sections or len(upper_sizes) >= least - 1:
        for order in (by_size, columns) if by_size != columns else (columns,):
            starts = [index for index, column in enumerate(order) if may_be_above(column)][:_MOST_STARTS]
            chains += [_tidied(find_levels([order[index]], order[index + 1 :], columns), table) for index in starts]

    found: dict[str, tuple[tuple[int, ...], Candidate]] = {}
    sure = [chain for chain in chains if len(chain) >= least and _is_sure(chain, table)]
    lower = {column.name for chain in sure for level in chain[1:] for column in level.columns}
    for chain in chains:
        names = {column.name for level in chain for column in level.columns}
        is_named = any(map(names.issuperset, families)) and (_is_in_order(chain, table) or chain in named)
        top = chain[0]
        if len(chain) < (2 if is_named or (top.is_paired and top.is_tidy and top.size > 1) else least):
            continue
        is_sure = is_named or _is_sure(chain, table)
        if is_sure or top.is_tidy or top.key.kind not in (Kind.NUMBER, Kind.FLAG):
            is_whole = is_named or chain[-1].size >= MOST * len(top.groups)
            support = sum(level.has_names + level.is_paired + level.is_tidy for level in chain)
            candidate = Candidate(_flags(chain, table), Trust(is_sure + is_named))
            starts_at_top = top.key.name not in lower or is_named
            rank = (is_sure, starts_at_top, is_whole, len(chain), is_named, support, 0 if is_named else -top.size)
            found.setdefault(str([sorted(each.name for each in level.columns) for level in chain]), (rank, candidate))
    best = max((rank for rank, _ in found.values()), default=None)
    return [candidate for rank, candidate in found.values() if rank == best]


def _usable_columns(table: Columns, taken: Collection[str]) -> list[Column]:
    """In the file's order. Zeros that stand for no code are blanked."""
    columns = [each for each in table.profile if each.name not in taken and each.filled]
    if columns and table.has_header and columns[0].is_key and columns[0].counts_rows and not role_of(columns[0].name):
        del columns[0]
    named = [each for each in columns if level_of(each.name)]
    columns = [each for each in columns if each in named or _may_be_level(each)]
    coded = [each for each in columns if each.kind is not Kind.WORDS and each.distinct_share < 1]
    for column, cells in zip(coded, without_zero_filling([each.cells for each in coded]), strict=True):
        if cells is not column.cells:
            columns[columns.index(column)] = Column(column.name, cells)
    return columns


def _may_be_level(column: Column) -> bool:
    if column.kind is Kind.FLAG:
        return set(column.counts) == {"1"} and column.filled_share < 1  # Numbers that start again, and never get far.
    has_other_role = role_of(column.name) in ("parent", "synonyms")
    return column.kind not in (Kind.DATE, Kind.AMOUNT, Kind.BLANK) and not has_other_role


def _tidied(chain: list[Level], table: Columns) -> list[Level]:
    """Without a top that every row shares, and with a few names that pair up by chance as levels of their own."""
    top, *below = chain
    has_more = table.has_header and len(table.header) > 2
    if below and top.size == 1 and has_more and top.key.filled_share == below[0].key.filled_share == 1:
        chain = below
    has_translations = sum(column.kind is Kind.WORDS and column.mean_length < 40 for column in chain[-1].columns) > 1
    levels = []
    for level in chain[:-1]:
        is_chance = level.size < _FEW_VALUES and all(each.kind is Kind.WORDS for each in level.columns)
        if is_chance and not has_translations:
            in_order = sorted(level.columns, key=lambda column: table.header.index(column.name))
            levels += [level._replace(key=column, twins=[]) for column in in_order]
        else:
            levels.append(level)
    return levels + chain[-1:]


def _is_sure(chain: Sequence[Level], table: Columns) -> bool:
    """Any column that repeats, such as a unit or a status, splits the rows. A level shows more than that."""
    top, second, *_ = chain
    if not top.key.cells[0]:
        return False
    positions = _positions(chain, table)
    are_slugs = [
        all(table.holds_slugs(each.name) and each.kind is Kind.WORDS for each in level.columns) for level in chain
    ]
    if any(are_slugs) and not are_slugs[-1] and not _ascends(positions):
        return False  # A program's settings, such as `asset_cash`, stand after the names.
    if top.key.filled_share < 1:  # In a staircase, rows that are blank above go on below.
        rows = zip(*(level.key.cells for level in chain), strict=True)
        return sum(map(any, rows)) >= MOST * len(top.groups)
    if all(lower.continues(upper) or (upper.is_paired and lower.is_paired) for upper, lower in pairwise(chain)):
        return top.size < chain[-1].size or second.continues(top)
    if second.is_paired and not top.is_paired and not second.follows(top):
        return False  # A code is below one parent.
    if len(chain) > 2:
        may_be_count = top.key.kind is Kind.NUMBER and not top.is_paired
        recurs = second.key.distinct_share < 0.7 and second.key.filled_share > 0.5
        is_grouped = top.is_tidy or (second.follows(top) and recurs and not may_be_count)
        return _is_in_order(chain, table) and is_grouped
    if second.key.filled_share < 1:
        return top.is_tidy and _ascends(positions) and top.size < second.size

    if top.key.holds_codes and not top.is_paired and not any(column.holds_codes for column in second.columns):
        return False  # An index: codes, each with several names.
    is_alone = sum(column.filled > 0 for column in table.profile) == 2 and _ascends(positions)
    is_grouped = top.is_tidy and top.size > 1 and (_ascends(positions) or top.size > 3 or top.key.kind is Kind.CODE)
    return top.size < second.size and (top.is_paired or is_grouped or is_alone)


def _positions(chain: Sequence[Level], table: Columns) -> list[int]:
    return [min(table.header.index(column.name) for column in level.columns) for level in chain]


def _is_in_order(chain: Sequence[Level], table: Columns) -> bool:
    """Levels run from left to right, or the other way. The last may come first, with the row's own id."""
    *upper, last = positions = _positions(chain, table)
    return _ascends(positions) or _ascends(positions[::-1]) or _ascends([last, *upper])


def _ascends(positions: Sequence[int]) -> bool:
    return list(positions) == sorted(positions)


def _flags(chain: Sequence[Level], table: Columns) -> dict[str, str]:
    """For each role, a column per level. If only the last level has one, it stands alone."""
    flags = {}
    roles = [_roles(level, table) for level in chain]
    for role, names in zip(ROLES, zip(*roles, strict=True), strict=True):
        if any(names) and not getattr(table.options, f"{role}_column"):
            is_own = not any(names[:-1]) and table[names[-1]].filled_share == 1
            if is_own and role != "name" and len(table[names[-1]].counts) < chain[-1].size:
                continue  # A count, which some rows share.
            flags[f"{role}_column"] = table.spell(*(names[-1:] if is_own else names))
    return flags


def _roles(level: Level, table: Columns) -> tuple[str, str, str]:
    """The level's columns of (ids, codes, names). One that it lacks is empty."""
    key = level.key
    if level_of(key.name) and not holds_ids(key.name) and not level.is_paired:
        # `US` and `CA` are names, unless another column has the names. Beside numbers, a description does.
        levels = [column for column in table.profile if level_of(column.name)]
        has_numbers = any(column.holds_codes and not all(map(str.isalpha, column.counts)) for column in levels)
        texts = [column for column in table.profile if column.is_text and column not in levels]
        are_codes = all(column.holds_codes for column in levels)
        has_names = any(_names_rows(column) and role_of(column.name) in ("name", None) for column in texts)
        if not ((has_numbers and texts) or (are_codes and has_names)):
            return "", "", key.name
    if not level.twins and key.filled_share < 1 and all(map(SECTION.fullmatch, key.counts)):
        return "", key.name, ""
    name = table.best_names(sorted((column.name for column in level.columns), key=table.header.index))
    values = max(len(column.counts) for column in level.columns)
    keys = [each for each in level.columns if each.kind is not Kind.WORDS]
    keys = [each for each in keys if len(each.counts) >= values or not name]
    keys.sort(key=lambda column: (not holds_ids(column.name), -len(column.counts), column.counts_rows))
    ids = [each.name for each in keys if each.kind is Kind.URI or role_of(each.name) == "id"]
    codes = [each.name for each in keys if each.name not in ids]
    return next(iter(ids), ""), next(iter(codes), ""), name or ("" if keys else key.name)
