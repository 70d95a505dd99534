"""Reads a taxonomy table: proposes the readings that its cells allow, builds each, and takes the one that holds."""

import warnings
from dataclasses import replace
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import level_groups
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.files.profile import MOST
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers import column_lists, edges, table_codes, table_levels, table_parents
from constrained_generation.readers.choices import ChoiceError, Outcome, held_warnings
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import Candidate, Draft
from constrained_generation.readers.level_candidates import level_candidates
from constrained_generation.readers.nodes import TOP
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import role_of

_LAYOUTS = ("edges", "levels", "columns")
_SPELL_IT_OUT = (
    "Say what the columns hold: --name-column with the names, and --parent-column, --code-column or --depth-column. "
    "Several columns, as A,B,C, are levels."
)


class _Built(NamedTuple):
    candidate: Candidate
    draft: Draft
    taxonomy: Taxonomy
    held: list[warnings.WarningMessage]


def read_table(table: Columns, options: TaxonomyOptions) -> Outcome:
    if _is_spelt_out(table, options):
        return _take(_build(table, options, Candidate({}, is_sure=True)))

    candidates = _candidates(table, options)
    built = _build_all(table, options, candidates)
    if sure := [each for each in built if each.candidate.is_sure]:
        return _take(_best(sure))

    flat = table_codes.flat_candidate(table, options)
    choices = [each.candidate.flags for each in built if not each.draft.broken]
    if choices:
        problem = "its cells do not settle whether some labels belong below others."
        raise ChoiceError(problem, *choices, *([flat.flags] if flat else []))
    if flat is None:
        raise HidecError(f"cannot find a taxonomy in the columns {quoted(table.header, 20)}. {_SPELL_IT_OUT}")
    return _take(_build(table, options, flat))


def _candidates(table: Columns, options: TaxonomyOptions) -> list[Candidate]:
    for propose in (edges.candidates, table_levels.stepping_pairs, column_lists.candidates):
        if found := propose(table, options):
            return found  # Under these layouts, the columns mean nothing else.
    if level_groups(table.header)[:1] == [table.header] and not options.columns:
        return [Candidate({"name_column": table.spell(*table.header)}, is_sure=True, is_named=True)]
    found = table_parents.candidates(table, options)
    if any(candidate.is_named for candidate in found):
        if level_groups(table.header):  # Only to compare them with the parents.
            found += level_candidates(table, options, least=len(table.header) + 1, taken=())
        return found
    by_codes = table_codes.candidates(table, options)
    if any(role_of(column) == "parent" for column in table.header) and not level_groups(table.header):
        # The column is empty, which says that every node is at the top level. Only codes may add to that.
        return [each for each in by_codes if role_of(each.flags.get("code_column", "")) == "code"]
    # The numbers of the levels are some rows' ids too, and they group the rows.
    depths = [each.flags["depth_column"] for each in by_codes if each.is_sure and "depth_column" in each.flags]
    found = [each for each in found if each.flags["parent_column"] not in depths]
    parents = [each.flags["parent_column"] for each in found if each.is_sure]
    spelt = depths + (parents if len(parents) == 1 else [])
    paths = table_levels.path_candidates(table, options)
    spelt += [each.flags.get("name_column") for each in paths]
    taken = [column for column in table.header if table.spell(column) in spelt]
    found += paths + by_codes
    # Beside a hierarchy, one column that groups the rows is a parent's name, a kind of row or the like.
    has_hierarchy = any(candidate.is_sure for candidate in found)
    return found + level_candidates(table, options, 3 if has_hierarchy else 2, taken)


def _is_spelt_out(table: Columns, options: TaxonomyOptions) -> bool:
    if options.codes == "flat" and table.called("parent", options) and not options.parent_column:
        return False  # The flag speaks only of the codes.
    has_layout = options.parent_column or options.depth_column or options.codes or options.form in _LAYOUTS
    return bool(has_layout) or table_levels.are_given(table, options)


def _build(table: Columns, options: TaxonomyOptions, candidate: Candidate) -> _Built:
    options = replace(options, **candidate.flags)
    draft = Draft(table, options)
    with held_warnings() as held:
        if options.form == "edges":
            edges.add_by_edges(draft)
        elif options.form == "columns":
            column_lists.add_by_columns(draft)
        elif options.parent_column:
            table_parents.add_by_parents(draft)
        elif options.form == "levels" or table_levels.are_given(table, options):
            table_levels.add_by_levels(draft)
        else:
            table_codes.add_by_codes(draft)
        draft.add_details()
        draft.add_headings()
        if len(draft.broken) == len(table):
            problem, remedy = draft.broken[0]
            raise HidecError(f"{table.place(0)}: {problem}. {remedy}")
        taxonomy = draft.nodes.build(draft.drop_root)
    return _Built(candidate, draft, taxonomy, held)


def _build_all(table: Columns, options: TaxonomyOptions, candidates: list[Candidate]) -> list[_Built]:
    """The readings that give a tree. If a sure one fails, a worse one does not take its place."""
    built = []
    failures = []
    for candidate in candidates:
        try:
            each = _build(table, options, candidate)
        except HidecError as error:
            if candidate.is_sure:
                failures.append((candidate, error))
        else:
            if each.taxonomy.depth > 1 or candidate.is_named:
                built.append(each)
    sure = [each.candidate for each in built if each.candidate.is_sure]
    for candidate, failure in failures:
        if not sure or (candidate.is_named and not any(other.is_named for other in sure)):
            if built:
                raise ChoiceError(str(failure), *(each.candidate.flags for each in built))
            raise failure
    return built


def _best(built: list[_Built]) -> _Built:
    """The reading that places most rows deepest, if the others agree with it. A header settles the rest."""
    ranks = [(each.candidate.is_named, -len(each.draft.broken)) for each in built]
    leader = built[ranks.index(max(ranks))]
    follows_parents = _has_named_parents(leader)
    for other in [] if follows_parents else built:
        is_whole = len(other.draft.broken) <= len(leader.draft.broken)
        if is_whole and _weight(other) > _weight(leader) and not _misplaced(leader.draft, other.draft):
            leader = other

    others = [other for other in built if other is not leader]
    rivals = [other.candidate.flags for other in others if _is_rival(other, leader)]
    if rivals and follows_parents:  # Each may give one of several parents.
        rivals.append({"parent_column": ",".join(each["parent_column"] for each in [leader.candidate.flags, *rivals])})
    if rivals:
        raise ChoiceError("its columns give different trees.", leader.candidate.flags, *rivals, are_equals=True)
    return leader


def _has_named_parents(built: _Built) -> bool:
    return built.candidate.is_named and "parent_column" in built.candidate.flags


def _is_rival(other: _Built, leader: _Built) -> bool:
    """Whether `other` is as likely as the leader, and gives another tree. Rows that merely stray are reported."""
    draft = leader.draft
    if other.candidate.is_named:
        if other.candidate.flags.keys() == leader.candidate.flags.keys():
            return True
    elif leader.candidate.is_named or len(other.draft.broken) > len(draft.broken):
        return False
    rows = _misplaced(other.draft, draft)
    if _has_named_parents(leader):
        rows = sorted({*rows, *_misplaced(draft, other.draft)})
    elif len(rows) > (1 - MOST) * len(draft.row_nodes) or _count_tops(other) < _count_tops(leader):
        return True
    if rows:
        places = [f"{draft.nodes.ids[draft.row_nodes[row]]!r} ({draft.table.place(row)})" for row in rows]
        columns = quoted(sorted(other.draft.used - draft.used or other.draft.used))
        warn(f"The columns {columns} disagree for {some(places)}, and are not followed.")
    return False


def _weight(built: _Built) -> tuple[int, int]:
    """(The links of all rows' nodes to the top, the nodes with a name)"""
    levels = built.taxonomy.levels[: len(built.taxonomy)]
    return int(levels.sum()), sum(map(bool, built.draft.nodes.names))


def _count_tops(built: _Built) -> int:
    return len(built.taxonomy.layers[0])


def _misplaced(draft: Draft, other: Draft) -> list[int]:
    """The rows that `draft` puts below a row which is not above them in `other`."""
    counterparts = dict(zip(draft.row_nodes, other.row_nodes, strict=True))
    rows = []
    for row, (node, counterpart) in enumerate(zip(draft.row_nodes, other.row_nodes, strict=True)):
        if TOP in (node, counterpart):
            continue
        for parent in draft.nodes.parents[node]:
            above = counterparts.get(parent, TOP)
            if above != TOP and not other.nodes.is_at_or_above(above, counterpart):
                rows.append(row)
                break
    return rows


def _take(built: _Built) -> Outcome:
    draft = built.draft
    table = draft.table
    for row, (problem, remedy) in sorted(draft.broken.items()):
        table.broken.add(table.numbers[row], problem, remedy)
    for number, text in () if draft.has_headings else table.loners.items():
        table.broken.add(number, f"{text!r:.60} stands alone, without a code", "Give it one, or remove the row.")
    for warning in built.held:
        warnings.warn(warning.message, stacklevel=2)
    if unused := draft.unused():
        warn(f"These columns are left out of the taxonomy: {quoted(unused, 20)}.")
    if skipped := table.broken.describe():
        warn(skipped)
    return Outcome(built.taxonomy, " ".join([*draft.sentences, skipped]).strip(), built.candidate.flags)
