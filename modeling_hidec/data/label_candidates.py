"""The ways in which a table's columns could hold labels: alone, as the levels of a path, or as several labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache
from itertools import combinations, groupby, pairwise, product
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, key_of, level_groups, level_of, sub_groups, words_of
from constrained_generation.files.profile import MOST, Column, Kind
from modeling_hidec.data.column_names import LABEL_KEYS, Role, is_plain_name, role_of
from modeling_hidec.data.label_cells import is_indicator
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.rows import Cells, cell_at, is_blank
from modeling_hidec.data.survey import Survey

_PROBED_ROWS = 60
"""This many rows are looked up, to see whether a column holds a taxonomy's labels."""
_MOST_CANDIDATES = 100
"""Of more, only those with a plain name such as `Category` are compared."""
_SHORT_NAME = 25
"""Longer cells that seldom recur are titles."""
_YEAR_OR_MONTH = re.compile(r"(19[5-9]|20[0-3])\d([-/](0[1-9]|1[0-2])|[- ]?Q[1-4])?")
_DECIMAL = re.compile(r"([1-9]\d*|0)(\.\d+)?")
_EDITION = re.compile(r"(0\d|[2-9]\d)$|\d{4}$")
"""`ISCO-08` and `ISCO-88` are no numbered labels."""
_POSITION = re.compile(r" \(column \d+\)$")


class Claim(IntEnum):
    """How strongly its header, or the form of its cells, says that a column holds labels. The values are points."""

    AGAINST = -2
    UNLIKELY = -1
    NONE = 0
    VAGUE = 1
    HINTED = 2
    NAMED = 5
    LEVELS = 7
    DECLARED = 12


_CLAIMS = {
    Role.OTHER: Claim.AGAINST,
    Role.ANSWER: Claim.AGAINST,
    Role.TITLE: Claim.UNLIKELY,
    Role.BODY: Claim.UNLIKELY,
    Role.KIND: Claim.VAGUE,
    Role.TAGS: Claim.HINTED,
    Role.LABEL: Claim.NAMED,
}


class Candidate(NamedTuple):
    columns: tuple[str, ...]
    claim: Claim
    meaning: str | None = None
    """For several columns: `path`, `labels` or `indicators`."""

    def above(self, lower: "Candidate") -> "Candidate":
        return Candidate(self.columns + lower.columns, max(self.claim, lower.claim), "path")


def _claim_of(survey: Survey, column: str) -> Claim:
    role, cells = role_of(column), survey.profile[column]
    if key_of(column) in LABEL_KEYS or column in survey.table.class_columns:
        return Claim.DECLARED
    if survey.holds_paths(column) and role is not Role.OTHER:
        return Claim.LEVELS if role in (Role.LABEL, Role.KIND) else Claim.NAMED
    if role is Role.CODE:
        return Claim.NAMED if cells.holds_codes else Claim.VAGUE
    if role in (Role.TAGS, Role.KIND) and cells.filled_share < 0.5:
        return Claim.UNLIKELY
    return _CLAIMS[role] if role else Claim.UNLIKELY if holds_ids(column) else Claim.NONE


def _can_label(survey: Survey, column: str) -> bool:
    """Row numbers, dates, amounts and flags cannot, unless the file declares them to be the labels."""
    cells = survey.profile[column]
    claim = _claim_of(survey, column)
    if claim is Claim.DECLARED or (claim >= Claim.NAMED and cells.holds_codes):
        return True
    if claim >= Claim.NAMED and cells.kind is Kind.FLAG:  # Two classes, as in a column `target`.
        return is_plain_name(column) or (survey.is_small and bool(level_of(column)))
    widths = _number_widths(cells)
    has_fractions = any("." in cell.removesuffix(".0") for cell in filter(_DECIMAL.fullmatch, cells.counts))
    is_amount = (len(widths) > 1 and has_fractions) or (bool(widths) and claim is Claim.AGAINST)
    are_lists = cells.kind is Kind.AMOUNT and sum(map(str.isdecimal, cells.cells)) * 2 > cells.filled  # `2` and `2,17`
    return (cells.can_label or are_lists) and not is_amount and not _mostly(_YEAR_OR_MONTH, cells)


def is_count(survey: Survey, candidate: Candidate) -> bool:
    """Bare numbers are counts or sizes. Codes have three digits or more, and all the same number of them."""
    cells = survey.profile[candidate.columns[0]]
    widths = _number_widths(cells)
    is_uneven = len(widths) > 1 or min(widths, default=3) < 3 or cells.kind in (Kind.AMOUNT, Kind.FLAG)
    return candidate.meaning == "indicators" or (candidate.claim <= Claim.NONE and is_uneven)


def _number_widths(cells: Column) -> set[int]:
    """The digits before the point, if the cells are numbers. Codes such as 10.11 all have as many, unlike prices."""
    numbers = filter(_DECIMAL.fullmatch, cells.counts) if _mostly(_DECIMAL, cells) else ()
    return {len(cell.partition(".")[0]) for cell in numbers}


def _mostly(pattern: re.Pattern[str], cells: Column) -> bool:
    return sum(count for cell, count in cells.counts.items() if pattern.fullmatch(cell)) >= MOST * cells.filled > 0


def by_cells(survey: Survey, columns: Sequence[str]) -> list[Candidate]:
    """The columns whose values recur, with those joined that belong together. Without any, those that could."""
    found = [family for family in _families(survey, columns) if _can_label(survey, family.columns[0])]
    grouped = {column for family in found for column in family.columns}
    singles = _runs(survey, [column for column in columns if column not in grouped and _can_label(survey, column)])
    found += [run for run in singles if _recurs(survey, run)]
    if len(found) > _MOST_CANDIDATES:
        found = [each for each in found if each.claim >= Claim.NAMED and is_plain_name(each.columns[0])]
        if not 0 < len(found) <= _MOST_CANDIDATES:
            raise HidecError(f"more than {_MOST_CANDIDATES} of its columns could hold the labels. Give --label-column.")
    filled = [candidate for candidate in found if survey.profile[candidate.columns[0]].filled]
    if any(candidate.claim >= Claim.NAMED for candidate in filled):  # Else the table is yet to be labelled.
        found = filled
    if not found:  # Without any repeat, a column can only be offered.
        found = [each for each in singles if survey.novelty(each.columns[0]) < 1 or survey.is_small]
        found = [each for each in found if each.claim is not Claim.UNLIKELY]
        found = found or [each._replace(claim=Claim.AGAINST) for each in singles if each.claim >= Claim.NAMED]
    return _with_levels_joined(survey, *_without_twins(survey, found)) + _indicators(survey, columns, not found)


def _indicators(survey: Survey, columns: Sequence[str], may_be_single: bool) -> list[Candidate]:
    """Three or more neighbours that are 0 or 1 may each stand for a label. A table's only flag may be two labels."""
    flags = [column for column in columns if survey.profile[column].kind is Kind.FLAG]
    if len(flags) == 1 and may_be_single:
        return [Candidate(tuple(flags), Claim.NONE)]
    marks = {column for column in flags if all(map(is_indicator, survey.profile[column].counts))}
    runs = [tuple(run) for are_marks, run in groupby(columns, marks.__contains__) if are_marks]
    return [Candidate(run, Claim.NONE, "indicators") for run in runs if len(run) > 2]


def _recurs(survey: Survey, candidate: Candidate) -> bool:
    cells = survey.profile[candidate.columns[0]]
    if candidate.claim is Claim.DECLARED or survey.is_small:
        return candidate.claim > Claim.NONE or survey.novelty(cells.name) <= 0.5
    may_be_text = cells.kind is Kind.WORDS and candidate.claim <= Claim.NONE
    most_novel = 0.95 if not may_be_text else 0.75 if cells.mean_length < _SHORT_NAME else 0.5
    return len(cells.counts) > 1 and survey.novelty(cells.name) <= most_novel


def _families(survey: Survey, columns: Sequence[str]) -> Iterator[Candidate]:
    """Columns whose names belong together. Their cells tell whether they are levels or several labels."""
    by_stem = defaultdict(list)
    for column in columns:
        stem = _POSITION.sub("", column)
        is_numbered = role_of(stem.rstrip("0123456789 _")) in (Role.LABEL, Role.TAGS, Role.CODE)
        by_stem[key_of(stem).rstrip("0123456789") if is_numbered and not _EDITION.search(stem) else stem].append(column)
    levels, subs = level_groups(columns), sub_groups(columns)
    grouped: set[str] = set()
    for group in (*levels, *subs, *by_stem.values()):
        if len(group) < 2 or not grouped.isdisjoint(group):
            continue
        if _POSITION.search(group[1]) and not survey.is_next(group[1], group[0]):  # Such as a count beside the table.
            continue
        grouped.update(group)
        first, second, *_ = group
        claim = max(_claim_of(survey, first), Claim.LEVELS if group in levels else Claim.AGAINST)
        shared = survey.profile.share_found_in(second, first)
        if group in levels + subs:
            claim = claim if claim is Claim.AGAINST else max(claim, Claim.HINTED)
            meanings = ["labels" if second[-1].isdecimal() and shared > 0.5 else "path"]
        elif _POSITION.search(second):
            link = survey.follows_from(first, second)
            meanings = ["path" if link.is_shown and link.share > MOST else "labels"]
        elif shared or not survey.profile[second].filled:
            meanings = ["labels"]
        else:
            meanings = ["labels", "path"] if survey.profile.agreement(second, first) < MOST else ["path"]
        yield from (Candidate(tuple(group), claim, meaning) for meaning in meanings)


def _runs(survey: Survey, columns: Sequence[str]) -> list[Candidate]:
    """Neighbours that draw on the same values, and are filled from the left, hold a row's several labels."""
    runs: list[Candidate] = []
    for column in columns:
        run = runs[-1].columns if runs else (column,)
        is_emptier = survey.profile[column].filled < survey.profile[run[-1]].filled
        if survey.is_next(column, run[-1]) and is_emptier and survey.profile.share_found_in(column, run[0]) > 0.5:
            runs[-1] = Candidate((*run, column), runs[-1].claim, "labels")
        else:
            runs.append(Candidate((column,), _claim_of(survey, column)))
    return runs


def _without_twins(survey: Survey, candidates: Sequence[Candidate]) -> tuple[list[Candidate], list[str]]:
    """(The candidates, the columns that repeat none). The twin that stays has the claim of both."""
    claims = {candidate.columns[-1]: candidate.claim for candidate in candidates}
    twins: set[str] = set()
    for pair in combinations(candidates, 2):
        names = [candidate.columns[-1] for candidate in pair]
        if twins.isdisjoint(names) and survey.are_twins(*names) and (kept := _better_twin(survey, *pair, candidates)):
            [dropped] = set(pair) - {kept}
            if len(dropped.columns) <= len(kept.columns):
                twins.update(dropped.columns)
                claims[kept.columns[-1]] = max(claims[name] for name in names)
    remaining = [each._replace(claim=claims[each.columns[-1]]) for each in candidates if each.columns[-1] not in twins]
    return remaining, [column for column in survey.columns if column not in twins]


def _better_twin(survey: Survey, left: Candidate, right: Candidate, others: Sequence[Candidate]) -> Candidate | None:
    """A name stands for its code, unless codes share it and no level above tells them apart."""
    one, other = (survey.profile[each.columns[-1]] for each in (left, right))
    if one.holds_codes != other.holds_codes:
        uppers = [survey.profile[each.columns[-1]] for each in others]
        uppers = [upper for upper in uppers if len(upper.counts) < min(len(one.counts), len(other.counts))]
        is_shared = len(one.counts) != len(other.counts)
        needs_codes = is_shared and all(_count_pairs(upper, one) != _count_pairs(upper, other) for upper in uppers)
        return left if one.holds_codes == needs_codes else right
    ranks = {left: (left.claim, _is_within(one, other)), right: (right.claim, _is_within(other, one))}
    may_be_levels = ranks[left] == ranks[right] or (len(one.counts) < len(other.counts) and not _is_within(one, other))
    return None if may_be_levels else max(ranks, key=ranks.__getitem__)


def _count_pairs(upper: Column, lower: Column) -> int:
    return len({pair for pair in zip(upper.cells, lower.cells, strict=True) if pair[0]})


def _is_within(column: Column, other: Column) -> bool:
    """As `Tea` is in `Food: Tea`."""
    return all(map(str.endswith, other.cells, column.cells))


def _with_levels_joined(survey: Survey, candidates: Sequence[Candidate], order: Sequence[str]) -> list[Candidate]:
    """A column that follows from another is the level above it. Where that is not sure, it is one more candidate."""
    found: list[Candidate] = []
    sizes = {each: len(survey.profile[each.columns[0]].counts) for each in candidates}
    for left, right in pairwise(candidates):  # A deep level that few rows fill has few values.
        if sizes[right] < sizes[left] and _is_above(survey, left, right, order):
            sizes[right] = sizes[left]
    for lower in sorted(candidates, key=sizes.__getitem__):
        links = {upper: is_sure for upper in found if (is_sure := _is_above(survey, upper, lower, order)) is not None}
        if not links:
            found.append(lower)
        elif survey.is_compound(lower.columns[0]):  # The upper columns repeat a part of it.
            found = [candidate for candidate in found if candidate not in links]
            found.append(lower._replace(claim=max(each.claim for each in (lower, *links))))
        elif links[upper := max(reversed(links), key=links.__getitem__)]:
            found[found.index(upper)] = upper.above(lower)
        else:
            found += [lower, upper.above(lower)]
    return found


def _can_be_levels(survey: Survey, upper: Candidate, lower: Candidate) -> bool:
    """A title is no level, nor is a second opinion with the same values."""
    above, below = survey.profile[upper.columns[-1]], survey.profile[lower.columns[0]]
    if {upper.claim, lower.claim} & {Claim.AGAINST, Claim.DECLARED} or "labels" in (upper.meaning, lower.meaning):
        return False
    is_title = lower.claim is Claim.UNLIKELY and words_of(below.name)[-1:] != words_of(above.name)[-1:]
    if is_title or not survey.are_near(above.name, below.name) or survey.is_compound(above.name):
        return False
    has_own_values = len(below.counts.keys() & above.counts) < MOST * len(below.counts)
    return has_own_values and _count_pairs(above, below) > len(above.counts)


def _is_above(survey: Survey, upper: Candidate, lower: Candidate, order: Sequence[str]) -> bool | None:
    """Whether `lower` surely continues the path of `upper`, or None if it cannot.

    A brand or a team may follow from a label too. So it is sure only if the columns stand side by side, or are both
    named like labels. Such columns may also share a child, as in `Music > Play` and `Games > Play`.
    """
    above, below = survey.profile[upper.columns[-1]], survey.profile[lower.columns[0]]
    step = order.index(below.name) - order.index(above.name)
    is_misplaced = (len(above.counts) >= len(below.counts) and step != 1) or (upper.claim >= Claim.LEVELS and step < 0)
    if is_misplaced or not _can_be_levels(survey, upper, lower):
        return None
    longer = (cell[:-1].startswith(start) for start, cell in zip(above.cells, below.cells, strict=True) if cell)
    is_prefixed = sum(longer) * 2 > below.filled
    are_editions = above.holds_codes and below.holds_codes and not is_prefixed  # Or the codes of two schemes.
    are_named = min(upper.claim, lower.claim) >= Claim.NAMED and not (are_editions and above.mean_length > 3)
    if are_named and survey.novelty(below.name) < 1 and survey.profile.agreement(below.name, above.name) >= MOST:
        return True
    link = survey.follows_from(above.name, below.name)
    is_whole = link.share > (0.8 if link.is_shown else MOST)
    if not (is_whole or link.share > (0.4 if step == 1 else 0.7) + (0 if link.is_shown else link.error)):
        return None
    may_be_seller = upper.claim > max(lower.claim, Claim.NONE) or survey.novelty(below.name) > 0.1
    is_in_place = step == 1 or (step == -1 and not may_be_seller)
    is_beside = is_in_place and survey.holds_identifiers(above.name) == survey.holds_identifiers(below.name)
    if link.is_shown and not are_editions and (are_named or (is_beside and is_whole)):
        return True
    is_upper_settled = upper.claim >= Claim.LEVELS or (step < -1 and upper.claim >= Claim.NAMED > lower.claim)
    return None if step != 1 and (is_upper_settled or lower.claim > max(upper.claim, Claim.NONE)) else False


def by_taxonomy(survey: Survey, columns: Sequence[str], matcher: Matcher) -> list[Candidate]:
    """The columns that hold the taxonomy's labels. Those that spell a path together are joined."""
    all_rows = [row for _, row in survey.table.sample]

    def look_up(candidate: Candidate, rows: Sequence[Cells]) -> list[list[list[int]]]:
        """In a few of the rows, the nodes that each label fits."""
        few = rows[:: 1 + len(rows) // _PROBED_ROWS]
        cells = [[cell_at(row, column) for column in candidate.columns] for row in few]
        return [matcher.nodes([own] if candidate.meaning == "path" else own if own[1:] else own[0]) for own in cells]

    def fits(candidate: Candidate) -> bool:
        """Whether most cells hold known labels. Below a level that does, a few show that the next is meant too."""
        filled = ([row for row in all_rows if not is_blank(cell_at(row, column))] for column in candidate.columns[::-1])
        found = look_up(candidate, next(filter(None, filled), []))
        is_below_known = candidate.meaning == "path" and fits(Candidate(candidate.columns[:1], Claim.NONE))
        return sum(bool(nodes) and all(nodes) for nodes in found) > (0.2 if is_below_known else 0.5) * len(found)

    @cache
    def paths(candidate: Candidate, most_nodes: float = 1) -> list[list[list[str]]]:
        rows = look_up(candidate, all_rows)
        return [[matcher.taxonomy.path(nodes[0]) for nodes in own if 0 < len(nodes) <= most_nodes] for own in rows]

    def depth(candidate: Candidate) -> int:
        """The levels that it names, summed over the rows. A name that several nodes have counts for none."""
        return sum(max(map(len, own), default=0) for own in paths(candidate))

    def level(candidate: Candidate) -> float:
        lengths = [len(path) for own in paths(candidate, float("inf")) for path in own]
        return sum(lengths) / len(lengths) if lengths else float("inf")

    def restates(one: Candidate, other: Candidate) -> bool:
        """Whether `one` names the same nodes, or their ancestors. A better name yields only to its very equal."""
        is_better = one.claim > other.claim
        rows = [pair for pair in zip(paths(one), paths(other), strict=True) if all(pair)]
        agreed = sum(any(own == longer[: len(own)] for own, longer in product(*pair)) for pair in rows)
        is_emptier = survey.profile[one.columns[0]].filled < survey.profile[other.columns[0]].filled
        return agreed >= (1 if is_better else MOST) * max(len(rows), 1) and not (is_better and is_emptier)

    found = list({family.columns: family for family in filter(fits, _families(survey, columns))}.values())
    grouped = {column for family in found for column in family.columns}
    usable = [column for column in columns if _can_label(survey, column) or survey.profile[column].kind is Kind.CODE]
    singles = [column for column in usable if column not in grouped and fits(Candidate((column,), Claim.NONE))]
    for lower in sorted(_runs(survey, singles), key=level):
        joined = {upper: upper.above(lower) for upper in found if "labels" not in (upper.meaning, lower.meaning)}
        for upper, path in joined.items():
            if path.claim < Claim.DECLARED and fits(path) and depth(path) >= depth(lower):
                found[found.index(upper)] = path
                break
        else:
            found.append(lower)

    kept: list[Candidate] = []
    for candidate in sorted(found, key=lambda each: (depth(each), each.claim), reverse=True):
        if same := next((other for other in kept if restates(candidate, other)), None):
            kept[kept.index(same)] = same._replace(claim=max(same.claim, candidate.claim))
        else:
            kept.append(candidate)
    # A count may be an id by chance, but words are not in the taxonomy by chance.
    return [each if is_count(survey, each) else each._replace(claim=max(each.claim, Claim.VAGUE)) for each in kept]
