"""Proposes the likeliest runs of level columns, and spells each out as options."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from constrained_generation.files.headers import holds_ids, level_groups, level_of, sub_groups
from constrained_generation.files.profile import MOST, Column, Kind
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import Candidate
from constrained_generation.readers.level_search import Level, coarse_to_fine, find_levels, may_be_above
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.table_levels import without_zero_filling

_MOST_STARTS = 6
_FEW_VALUES = 5
"""So few values may pair up by chance."""


def level_candidates(table: Columns, options: TaxonomyOptions, least: int, taken: Collection[str]) -> list[Candidate]:
    """The longest runs of levels without the columns `taken`. Unless the header names it, a run has `least` or more."""
    columns = _usable_columns(table, {*taken, *table.given("description", options), *table.given("synonyms", options)})
    by_name = {column.name: column for column in columns}
    families = level_groups(table.header)[:1] or sub_groups(table.header)
    families = [[name for name in family if name in by_name] for family in families]
    families = [family for family in families if len(family) > 1]
    by_size = coarse_to_fine(columns)
    chains = [find_levels([by_name[name] for name in family], by_size, columns) for family in families]
    if sum(map(may_be_above, columns)) >= least - 1:
        for order in (by_size, columns) if by_size != columns else (columns,):
            starts = [index for index, column in enumerate(order) if may_be_above(column)][:_MOST_STARTS]
            chains += [_tidied(find_levels([order[index]], order[index + 1 :], columns), table) for index in starts]

    found: dict[str, tuple[tuple[int, ...], Candidate]] = {}
    sure = [chain for chain in chains if len(chain) >= least and _is_sure(chain, table)]
    lower = {column.name for chain in sure for level in chain[1:] for column in level.columns}
    for chain in chains:
        names = {column.name for level in chain for column in level.columns}
        is_named = any(map(names.issuperset, families))
        if len(chain) < (2 if is_named else least):
            continue
        is_sure = is_named or _is_sure(chain, table)
        top = chain[0]
        if is_sure or top.is_tidy or top.key.kind not in (Kind.NUMBER, Kind.FLAG):
            is_whole = is_named or chain[-1].size >= MOST * len(top.groups)
            support = sum(level.has_names + level.is_paired + level.is_tidy for level in chain)
            candidate = Candidate(_flags(chain, table, options), is_sure, is_named)
            rank = (
                is_sure,
                top.key.name not in lower or is_named,
                is_whole,
                len(chain),
                is_named,
                support,
                0 if is_named else -top.size,
            )
            found.setdefault(str(candidate.flags), (rank, candidate))
    best = max((rank for rank, _ in found.values()), default=None)
    return [candidate for rank, candidate in found.values() if rank == best]


def _usable_columns(table: Columns, taken: Collection[str]) -> list[Column]:
    """In the file's order. Zeros that stand for no code are blanked."""
    columns = [each for each in table.profile if each.name not in taken and each.filled]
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
    return column.kind not in (Kind.DATE, Kind.AMOUNT) and role_of(column.name) not in ("parent", "synonyms")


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
    positions = [min(table.header.index(column.name) for column in level.columns) for level in chain]
    if top.key.filled_share < 1:  # In a staircase, rows that are blank above go on below.
        rows = zip(*(level.key.cells for level in chain), strict=True)
        return sum(map(any, rows)) >= MOST * len(top.groups)
    if all(lower.continues(upper) or (upper.is_paired and lower.is_paired) for upper, lower in pairwise(chain)):
        return top.size < chain[-1].size or second.continues(top)
    if second.is_paired and not top.is_paired and not second.follows(top):
        return False  # A code is below one parent.
    if len(chain) > 2:
        *upper, last = positions  # The last level may come first, with the row's own id.
        is_in_order = _ascends(positions) or _ascends(positions[::-1]) or _ascends([last, *upper])
        return is_in_order and (top.is_tidy or (second.follows(top) and second.key.distinct_share < 0.7))
    if second.key.filled_share < 1:
        return top.is_tidy and _ascends(positions) and top.size < second.size

    if top.key.holds_codes and not top.is_paired and not any(column.holds_codes for column in second.columns):
        return False  # An index: codes, each with several names.
    is_alone = sum(column.filled > 0 for column in table.profile) == 2 and _ascends(positions)
    is_grouped = top.is_tidy and top.size > 1 and (_ascends(positions) or top.size > 3 or top.key.kind is Kind.CODE)
    return top.size < second.size and (top.is_paired or is_grouped or is_alone)


def _ascends(positions: Sequence[int]) -> bool:
    return list(positions) == sorted(positions)


def _flags(chain: Sequence[Level], table: Columns, options: TaxonomyOptions) -> dict[str, str]:
    """For each role, a column per level. If only the last level has one, it stands alone."""
    flags = {}
    roles = [_roles(level, table, options) for level in chain]
    for role, names in zip(("id", "code", "name"), zip(*roles, strict=True), strict=True):
        if any(names) and not getattr(options, f"{role}_column"):
            is_own = not any(names[:-1]) and table.profile[names[-1]].filled_share == 1
            flags[f"{role}_column"] = table.spell(*(names[-1:] if is_own else names))
    return flags


def _roles(level: Level, table: Columns, options: TaxonomyOptions) -> tuple[str, str, str]:
    """The level's columns of (ids, codes, names). One that it lacks is empty."""
    key = level.key
    if level_of(key.name) and not holds_ids(key.name) and not level.is_paired:
        # `US` and `CA` are names, unless the levels have numbers too, and another column has the names.
        levels = [column for column in table.profile if level_of(column.name)]
        has_numbers = any(column.holds_codes and not all(map(str.isalpha, column.counts)) for column in levels)
        if not has_numbers or not any(column.is_text and column not in levels for column in table.profile):
            return "", "", key.name
    name = table.best_names(sorted((column.name for column in level.columns), key=table.header.index), options)
    values = max(len(column.counts) for column in level.columns)
    keys = [each for each in level.columns if each.kind is not Kind.WORDS]
    keys = [each for each in keys if len(each.counts) >= values or not name]
    keys.sort(key=lambda column: (not holds_ids(column.name), -len(column.counts), column.counts_rows))
    ids = [each.name for each in keys if each.kind is Kind.URI or role_of(each.name) == "id"]
    codes = [each.name for each in keys if each.name not in ids]
    return next(iter(ids), ""), next(iter(codes), ""), name or ("" if keys else key.name)
