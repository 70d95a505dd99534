"""The ways in which a table's columns could hold labels: alone, as the levels of a path, or as several labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import combinations, pairwise, product
from typing import Any, NamedTuple

from constrained_generation.files.headers import key_of, level_groups, level_of, sub_groups
from constrained_generation.files.profile import MOST, Column, Kind
from modeling_hidec.data.column_names import LABEL_KEYS, Role, is_plain_name, role_of
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.rows import Cells, cell_at, is_blank
from modeling_hidec.data.survey import Survey

_PROBED_ROWS = 60
"""This many rows are looked up, to see whether a column holds a taxonomy's labels."""
_SHORT_NAME = 25
"""Longer cells that seldom recur are titles."""
_YEAR_OR_MONTH = re.compile(r"(19[5-9]|20[0-3])\d([-/](0[1-9]|1[0-2])|[- ]?Q[1-4])?")
_DECIMAL = re.compile(r"([1-9]\d*|0)(\.\d+)?")
_POSITION = re.compile(r" \(column \d+\)$")


class Claim(IntEnum):
    """How strongly its header, or the form of its cells, says that a column holds labels."""

    AGAINST = -1
    NONE = 0
    HINTED = 1
    NAMED = 2
    LEVELS = 3
    DECLARED = 4


class _Link(IntEnum):
    NONE = 0
    POSSIBLE = 1
    SURE = 2


class Candidate(NamedTuple):
    columns: list[str]
    claim: Claim
    meaning: str | None = None
    """For several columns: `path` or `labels`."""


def claim_of(survey: Survey, column: str) -> Claim:
    role = role_of(column)
    if key_of(column) in LABEL_KEYS or column in survey.table.class_columns:
        return Claim.DECLARED
    if role is Role.OTHER:
        return Claim.AGAINST
    is_named = role is Role.LABEL or (role is Role.CODE and survey.profile[column].holds_codes)
    if survey.holds_paths(column):
        return Claim.LEVELS if is_named else Claim.NAMED
    if is_named:
        return Claim.NAMED
    return Claim.HINTED if role is Role.TAGS and survey.profile[column].filled_share >= 0.5 else Claim.NONE


def can_label(survey: Survey, column: str) -> bool:
    """Row numbers, dates, amounts and flags cannot, unless the file declares them to be the labels."""
    cells = survey.profile[column]
    claim = claim_of(survey, column)
    if claim is Claim.DECLARED or (claim >= Claim.NAMED and cells.holds_codes):
        return True
    if claim >= Claim.NAMED and cells.kind is Kind.FLAG:  # Two classes, as in a column `target`.
        return is_plain_name(column) or (survey.is_small and bool(level_of(column)))
    if not cells.can_label or _mostly(_YEAR_OR_MONTH, cells):
        return False
    if not is_number(survey, column):
        return True
    has_fractions = any("." in cell.removesuffix(".0") for cell in filter(_DECIMAL.fullmatch, cells.counts))
    return claim is not Claim.AGAINST and not (has_fractions and len(number_widths(survey, column)) > 1)


def is_number(survey: Survey, column: str) -> bool:
    """Such cells may be codes, or counts."""
    return _mostly(_DECIMAL, survey.profile[column])


def number_widths(survey: Survey, column: str) -> set[int]:
    """The digits before the point. Codes such as 10.11 all have as many, and prices do not."""
    return {len(cell.partition(".")[0]) for cell in filter(_DECIMAL.fullmatch, survey.profile[column].counts)}


def _mostly(pattern: re.Pattern[str], cells: Column) -> bool:
    return sum(count for cell, count in cells.counts.items() if pattern.fullmatch(cell)) >= MOST * cells.filled > 0


def by_cells(survey: Survey, columns: Sequence[str]) -> list[Candidate]:
    """The columns whose values recur, with those joined that belong together."""
    found = [family for family in _families(survey, columns) if can_label(survey, family.columns[0])]
    grouped = {column for family in found for column in family.columns}
    singles = [column for column in columns if column not in grouped and can_label(survey, column)]
    found += [run for run in _with_runs_joined(survey, singles) if _recurs(survey, run.columns[0])]
    found, twins = _without_twins(survey, found)
    return _with_levels_joined(survey, found, [column for column in survey.columns if column not in twins])


def _recurs(survey: Survey, column: str) -> bool:
    cells = survey.profile[column]
    claim = claim_of(survey, column)
    if claim is Claim.DECLARED:
        return True
    if survey.is_small:
        return claim > Claim.NONE or survey.novelty(column) <= 0.5
    most_novel = 0.95
    if cells.kind is Kind.WORDS and claim <= Claim.NONE:
        most_novel = 0.75 if cells.mean_length < _SHORT_NAME else 0.5
    return len(cells.counts) > 1 and survey.novelty(column) <= most_novel


def _families(survey: Survey, columns: Sequence[str]) -> Iterator[Candidate]:
    """Columns whose names belong together. Their cells tell whether they are levels or several labels."""
    by_stem = defaultdict(list)
    for column in columns:
        stem = _POSITION.sub("", column)
        is_numbered = role_of(column) in (Role.LABEL, Role.TAGS)
        by_stem[key_of(stem).rstrip("0123456789") if is_numbered else stem].append(column)
    levels = level_groups(columns)
    grouped: set[str] = set()
    for group in (*levels, *sub_groups(columns), *by_stem.values()):
        if len(group) < 2 or not grouped.isdisjoint(group):
            continue
        grouped.update(group)
        first, second, *_ = group
        claim = max(claim_of(survey, first), Claim.LEVELS if group in levels else Claim.AGAINST)
        if group not in by_stem.values() or group in levels:
            are_several = key_of(second)[-1:].isdecimal() and survey.profile.share_found_in(second, first) > 0.5
            yield Candidate(group, claim or Claim.HINTED, "labels" if are_several else "path")
        elif _POSITION.search(second):
            link = survey.follows_from(first, second)
            yield Candidate(group, claim, "path" if link.is_shown and link.share > MOST else "labels")
        elif survey.profile.share_found_in(second, first) > 0 or not survey.profile[second].filled:
            yield Candidate(group, claim, "labels")
        else:
            if survey.profile.agreement(second, first) < MOST:
                yield Candidate(group, claim, "labels")
            yield Candidate(group, claim, "path")


def _with_runs_joined(survey: Survey, columns: Sequence[str]) -> list[Candidate]:
    """Neighbours that draw on the same values, and are filled from the left, hold a row's several labels."""
    runs = [[column] for column in columns[:1]]
    for before, column in pairwise(columns):
        is_next = survey.columns.index(column) == survey.columns.index(before) + 1
        is_emptier = survey.profile[column].filled < survey.profile[before].filled
        if is_next and is_emptier and survey.profile.share_found_in(column, runs[-1][0]) > 0.5:
            runs[-1].append(column)
        else:
            runs.append([column])
    return [Candidate(run, claim_of(survey, run[0]), "labels" if len(run) > 1 else None) for run in runs]


def _without_twins(survey: Survey, candidates: Sequence[Candidate]) -> tuple[list[Candidate], set[str]]:
    """(The candidates, the columns that only repeat one). A name stands for its code, unless codes share it."""
    claims = {candidate.columns[-1]: candidate.claim for candidate in candidates}
    twins: set[str] = set()
    for pair in combinations(candidates, 2):
        one, other = (survey.profile[candidate.columns[-1]] for candidate in pair)
        if one.holds_codes == other.holds_codes and pair[0].claim == pair[1].claim:
            continue
        if {one.name, other.name} & twins or not survey.are_twins(one.name, other.name):
            continue
        if one.holds_codes == other.holds_codes:
            keeps_one = pair[0].claim > pair[1].claim
        else:
            keeps_one = one.holds_codes == (len(one.counts) != len(other.counts))
        kept, dropped = pair if keeps_one else reversed(pair)
        if len(dropped.columns) <= len(kept.columns):
            twins.update(dropped.columns)
            claims[kept.columns[-1]] = max(claims[one.name], claims[other.name])
    remaining = [candidate for candidate in candidates if candidate.columns[-1] not in twins]
    return [candidate._replace(claim=claims[candidate.columns[-1]]) for candidate in remaining], twins


def _with_levels_joined(survey: Survey, candidates: Sequence[Candidate], order: Sequence[str]) -> list[Candidate]:
    """A column that follows from another is the level above it. Where that is not sure, it is one more candidate."""
    found: list[Candidate] = []
    for lower in sorted(candidates, key=lambda candidate: len(survey.profile[candidate.columns[0]].counts)):
        links = [(link, upper) for upper in found if (link := _link(survey, upper, lower, order))]
        links = [(link, upper) for link, upper in links if not _is_compound(survey, upper.columns[-1])]
        if not links:
            found.append(lower)
        elif _is_compound(survey, lower.columns[0]):  # The upper columns repeat a part of it.
            parts = [upper for _, upper in links]
            found = [candidate for candidate in found if candidate not in parts]
            found.append(lower._replace(claim=max(each.claim for each in (lower, *parts))))
        else:
            link, upper = max(reversed(links), key=lambda pair: pair[0])
            path = Candidate(upper.columns + lower.columns, max(upper.claim, lower.claim), "path")
            if link is _Link.SURE:
                found[found.index(upper)] = path
            else:
                found += [lower, path]
    return found


def _is_compound(survey: Survey, column: str) -> bool:
    return survey.holds_paths(column) or survey.holds_lists(column)


def _link(survey: Survey, upper: Candidate, lower: Candidate, order: Sequence[str]) -> _Link:
    """Whether `lower` continues the path of `upper`.

    A brand or a team may follow from a label too. So it is sure only if the columns stand side by side, or are both
    named like labels. Such columns may also share a child, as in `Music > Play` and `Games > Play`.
    """
    above, below = survey.profile[upper.columns[-1]], survey.profile[lower.columns[0]]
    claims = {upper.claim, lower.claim}
    if claims & {Claim.AGAINST, Claim.DECLARED} or "labels" in (upper.meaning, lower.meaning):
        return _Link.NONE
    if len(above.counts) >= len(below.counts) or role_of(below.name) in (Role.TITLE, Role.BODY):
        return _Link.NONE
    are_named = min(claims) >= Claim.NAMED
    if are_named and survey.novelty(below.name) < 1 and survey.profile.is_above(above.name, below.name):
        return _Link.SURE
    link = survey.follows_from(above.name, below.name)
    is_whole = link.share > MOST - link.error / 2 * link.is_shown
    is_next = order.index(below.name) == order.index(above.name) + 1
    if not (is_whole or (link.is_shown and link.share > (0.4 if is_next else 0.7))):
        return _Link.NONE
    are_like_codes = above.holds_codes and below.holds_codes and below.mean_length < above.mean_length + 0.5
    if link.is_shown and not are_like_codes and (are_named or (is_next and is_whole)):
        return _Link.SURE
    adds_nothing = lower.claim > max(upper.claim, Claim.NONE) and (is_whole or not is_next)
    return _Link.NONE if adds_nothing or (upper.claim is Claim.LEVELS and not is_next) else _Link.POSSIBLE


def by_taxonomy(survey: Survey, columns: Sequence[str], matcher: Matcher) -> list[Candidate]:
    """The columns that hold the taxonomy's labels. Those that spell a path together are joined."""
    rows = [row for _, row in survey.table.sample]
    probe = _Probe(rows, matcher)
    families = list(filter(probe.fits, _families(survey, columns)))
    paths = [family.columns for family in families if family.meaning == "path"]
    found = [family for family in families if family.meaning == "path" or family.columns not in paths]
    grouped = {column for family in found for column in family.columns}
    usable = [column for column in columns if can_label(survey, column) or survey.profile[column].kind is Kind.CODE]
    singles = [column for column in usable if column not in grouped and probe.fits(Candidate([column], Claim.NONE))]
    for lower in sorted(_with_runs_joined(survey, singles), key=probe.level):
        for upper in found:
            path = Candidate(upper.columns + lower.columns, max(upper.claim, lower.claim), "path")
            may_join = path.claim < Claim.DECLARED and "labels" not in (upper.meaning, lower.meaning)
            if may_join and probe.fits(path) and probe.depth(path) >= probe.depth(lower):
                found[found.index(upper)] = path
                break
        else:
            found.append(lower)

    kept: list[Candidate] = []
    for candidate in sorted(found, key=lambda each: (probe.depth(each), each.claim), reverse=True):
        if same := next((other for other in kept if probe.restates(candidate, other)), None):
            kept[kept.index(same)] = same._replace(claim=max(same.claim, candidate.claim))
        else:
            kept.append(candidate)
    return kept


class _Probe:
    """Looks a candidate's cells up in the taxonomy, in a few rows."""

    def __init__(self, rows: Sequence[Cells], matcher: Matcher) -> None:
        self._rows = rows
        self._matcher = matcher

    def fits(self, candidate: Candidate) -> bool:
        """Whether most cells hold known labels. Below a level that does, a few show that the next is meant too."""
        cells = _evenly(self._cells(candidate))
        is_below_known = candidate.meaning == "path" and self.fits(Candidate(candidate.columns[:1], candidate.claim))
        return sum(map(self._matcher.fits, cells)) > (0.2 if is_below_known else 0.5) * len(cells)

    def level(self, candidate: Candidate) -> float:
        """How deep its labels are."""
        matches = (self._matcher.nodes(cell) for cell in _evenly(self._cells(candidate)))
        levels = [len(self._matcher.taxonomy.path(nodes[0])) for own in matches for nodes in own if nodes]
        return sum(levels) / max(len(levels), 1)

    def depth(self, candidate: Candidate) -> int:
        """The levels that it names, summed over the rows. A name that several nodes have counts for none."""
        return sum(max(map(len, self._paths(candidate, row)), default=0) for row in _evenly(self._rows))

    def restates(self, one: Candidate, other: Candidate) -> bool:
        """Whether `one` names the nodes that `other` does, or their ancestors.

        A column that is better named gives way only to its equal, and not to an earlier program's guesses.
        """
        agreed = []
        for row in _evenly(self._rows):
            if pairs := list(product(self._paths(one, row), self._paths(other, row))):
                agreed.append(any(own == longer[: len(own)] for own, longer in pairs))
            elif one.claim > other.claim and is_blank(cell_at(row, one.columns[0])) and self._paths(other, row):
                return False
        return sum(agreed) >= (1 if one.claim > other.claim else MOST) * max(len(agreed), 1)

    def _cells(self, candidate: Candidate) -> list[Any]:
        """Those of the rows in which it goes deepest."""
        for column in reversed(candidate.columns):
            if rows := [row for row in self._rows if not is_blank(cell_at(row, column))]:
                return [_cell(candidate, row) for row in rows]
        return []

    def _paths(self, candidate: Candidate, row: Cells) -> list[list[str]]:
        matches = self._matcher.nodes(_cell(candidate, row))
        return [self._matcher.taxonomy.path(nodes[0]) for nodes in matches if len(nodes) == 1]


def _cell(candidate: Candidate, row: Cells) -> Any:
    cells = [cell_at(row, column) for column in candidate.columns]
    if len(cells) == 1:
        return cells[0]
    return [cells] if candidate.meaning == "path" else cells


def _evenly(rows: Sequence[Any]) -> Sequence[Any]:
    return rows[:: 1 + len(rows) // _PROBED_ROWS]
