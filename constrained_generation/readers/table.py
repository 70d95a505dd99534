"""Reads a taxonomy table: proposes the readings that its cells allow, builds each, and takes the one that holds."""

from bisect import bisect
from dataclasses import replace
from itertools import groupby

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import level_groups
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import MOST
from constrained_generation.files.readings import Reading, UnclearFileError, choice
from constrained_generation.readers.columns import Candidate, Columns, TableDraft, Trust
from constrained_generation.readers.draft import TOP
from constrained_generation.readers.level_search import level_candidates
from constrained_generation.readers.outlines import depths_by_style, parents_by_depth
from constrained_generation.readers.roles import is_note, role_of
from constrained_generation.readers.table_codes import add_by_codes, code_candidates, flat_candidates, nest_by_codes
from constrained_generation.readers.table_levels import add_by_levels, has_levels, path_candidates, stepping_pairs
from constrained_generation.readers.table_lists import add_by_columns, column_candidates, edge_candidates
from constrained_generation.readers.table_parents import add_by_parents, parent_candidates


def read_table(table: Columns) -> TableDraft:
    options = table.options
    has_parents = options.codes == "flat" and table.called("parent")  # The flag speaks only of the codes.
    is_spelt_out = options.parent_column or options.depth_column or (options.codes and not has_parents)
    if is_spelt_out or options.form in ("edges", "columns") or has_levels(table):
        return _build(table, Candidate({}, Trust.STATED)).finish()

    drafts = _build_all(table, _candidates(table))
    if sure := [draft for draft in drafts if draft.trust >= Trust.SURE]:
        return _best(sure).finish()
    flat = flat_candidates(table)
    if possible := [draft for draft in drafts if not draft.broken]:
        choices = [*map(_choice, possible), *(choice("No label is below another.", **each.flags) for each in flat)]
        raise UnclearFileError("its cells do not settle whether some labels belong below others.", choices)
    if not flat:
        raise HidecError(
            f"cannot find a taxonomy in the columns {quoted(table.header, 20)}. Say what they hold: --name-column "
            "with the names, and --parent-column, --code-column or --depth-column. Several columns, as A,B, are levels."
        )
    return _build(table, flat[0]).finish()


def _choice(draft: TableDraft) -> Reading:
    return choice(" ".join(draft.sentences), **draft.flags)


def _candidates(table: Columns) -> list[Candidate]:
    if found := edge_candidates(table) or stepping_pairs(table) or column_candidates(table):
        return found  # Under these layouts, the columns mean nothing else.
    families = level_groups(table.header)
    if families[:1] == [table.header] and not table.options.columns:
        return [Candidate({"name_column": table.spell(*table.header)}, Trust.STATED)]
    by_parents = parent_candidates(table)
    if any(candidate.trust is Trust.STATED for candidate in by_parents):  # Levels are only compared with them.
        return by_parents + (level_candidates(table, least=len(table.header) + 1, taken=[]) if families else [])
    by_codes = code_candidates(table)
    if not families and "parent" in map(role_of, table.header):
        # The column is empty, which says that every node is at the top level. Only codes may add to that.
        return [each for each in by_codes if role_of(each.flags.get("code_column", "")) == "code"]
    # The numbers of the levels are some rows' ids too, and they group the rows.
    depths = [each.flags.get("depth_column") for each in by_codes if each.trust]
    by_parents = [each for each in by_parents if each.flags["parent_column"] not in depths]
    parents = [each.flags["parent_column"] for each in by_parents if each.trust]
    by_paths = path_candidates(table)
    taken = depths + (parents if len(parents) == 1 else []) + [each.flags.get("name_column") for each in by_paths]
    found = by_parents + by_paths + by_codes
    # Beside a hierarchy, one column that groups the rows is a parent's name, a kind of row or the like.
    least = 3 if any(candidate.trust for candidate in found) else 2
    return found + level_candidates(table, least, [column for column in table.header if table.spell(column) in taken])


def _build(table: Columns, candidate: Candidate) -> TableDraft:
    options = replace(table.options, **candidate.flags)
    draft = TableDraft(replace(table, options=options), candidate.trust)
    draft.flags = dict(candidate.flags)
    if options.form == "edges":
        draft.add_edges(zip(*map(draft.use, table.header), strict=True))
    elif options.form == "columns":
        add_by_columns(draft)
    elif options.parent_column:
        add_by_parents(draft)
    elif has_levels(draft.table):
        add_by_levels(draft)
        nest_by_codes(draft)
    else:
        add_by_codes(draft)
    draft.add_details()
    _add_headings(draft)
    if len(draft.broken) == len(table):
        problem, remedy = draft.broken[0]
        raise HidecError(f"{table.place(0)}: {problem}. {remedy}")
    return draft


def _add_headings(draft: TableDraft) -> None:
    """Put the rows below the texts that stand alone, if these start the table and split no family.

    Of headings that follow one another, the first is above the second. Other such texts may be notes.
    """
    table = draft.table
    tops = {row: node for row, node in enumerate(draft.row_nodes) if node != TOP and not draft.parents[node]}
    starts = {number: row for number in table.loners if (row := bisect(table.numbers, number)) < len(table)}
    if 0 in starts.values() and tops.keys() >= set(starts.values()) and len(set(starts.values())) * 2 <= len(table):
        texts = [table.loners[number] for number in starts]
        depths = depths_by_style(map(str.isupper, texts))
        if not (texts[0].isupper() and any(depths)):
            depths = [depth for _, run in groupby(starts.values()) for depth in range(-len(list(run)), 0)]
        headings: list[int] = []
        for text, above in zip(texts, parents_by_depth(depths), strict=True):
            headings.append(draft.add("", text, TOP if above == TOP else headings[above]))
        rows = list(starts.values())
        for row, node in tops.items():
            draft.link(headings[bisect(rows, row) - 1], node)
        draft.sentences.append("A text that stands alone in its row is the heading of the rows below it.")
        table.loners = {number: text for number, text in table.loners.items() if number not in starts}
    notes = [f"{table.broken.unit} {number}" for number, text in table.loners.items() if is_note(text)]
    draft.note("Notes between the rows are left out of the taxonomy", notes)
    table.loners = {number: text for number, text in table.loners.items() if not is_note(text)}


def _build_all(table: Columns, candidates: list[Candidate]) -> list[TableDraft]:
    """The readings that give a tree. If a sure one fails, a worse one does not take its place."""
    drafts: list[TableDraft] = []
    failures = []
    for candidate in sorted(candidates, key=lambda candidate: not candidate.trust):
        if not candidate.trust and any(draft.trust for draft in drafts):
            break
        try:
            draft = _build(table, candidate)
            if draft.trust is Trust.SURE and _lacks_names(draft):
                draft.trust = Trust.POSSIBLE
            if draft.taxonomy.depth > 1 or candidate.trust is Trust.STATED:
                drafts.append(draft)
        except HidecError as error:
            failures.append((candidate.trust, error))
    for trust, failure in failures:
        if trust > max((draft.trust for draft in drafts), default=Trust.POSSIBLE):
            raise UnclearFileError(failure.args[0], [*getattr(failure, "readings", ()), *map(_choice, drafts)])
    return drafts


def _lacks_names(draft: TableDraft) -> bool:
    """Whether a column of names is left out that has far more than the labels do."""
    unused = [draft.table[column] for column in draft.unused() if role_of(column) == "name"]
    return any(column.is_text and len(column.counts) > 2 * len(set(draft.taxonomy.names)) for column in unused)


def _best(drafts: list[TableDraft]) -> TableDraft:
    """The reading that places most rows deepest, if the others agree with it. A header settles the rest."""
    most_links = max(_weight(draft)[0] for draft in drafts)
    drafts = [draft for draft in drafts if draft.trust is Trust.STATED or _weight(draft)[0] * 3 >= most_links]
    leader = max(drafts, key=lambda draft: (draft.trust, -len(draft.broken)))
    for other in [] if _states_parents(leader) else drafts:
        is_whole = len(other.broken) <= len(leader.broken)
        if is_whole and _weight(other) > _weight(leader) and not _misplaced(leader, other):
            leader = other
    rivals = [other for other in drafts if other is not leader and _is_rival(other, leader)]
    if not rivals:
        return leader
    choices = list(map(_choice, [leader, *rivals]))
    if _states_parents(leader):
        columns = ",".join(each.options["parent_column"] for each in choices)
        choices.append(choice("Each of these columns gives one of several parents.", parent_column=columns))
    raise UnclearFileError("its columns give different trees.", choices)


def _states_parents(draft: TableDraft) -> bool:
    return draft.trust is Trust.STATED and "parent_column" in draft.flags


def _is_rival(other: TableDraft, leader: TableDraft) -> bool:
    """Whether `other` is as likely as the leader, and gives another tree. Rows that merely stray are noted."""
    if other.trust is Trust.STATED and other.flags.keys() == leader.flags.keys():
        return other.taxonomy != leader.taxonomy
    if other.trust is not Trust.STATED and (leader.trust is Trust.STATED or len(other.broken) > len(leader.broken)):
        return False
    rows = _misplaced(other, leader)
    if _states_parents(leader):
        rows = sorted({*rows, *_misplaced(leader, other)})
    elif len(rows) > (1 - MOST) * len(leader.row_nodes) or other.parents.count(()) < leader.parents.count(()):
        return True
    columns = quoted(sorted(other.used - leader.used or other.used - {""}))
    places = [f"{leader.ids[leader.row_nodes[row]]!r} ({leader.table.place(row)})" for row in rows]
    leader.note(f"The columns {columns} are not followed, and disagree for", places)
    return False


def _weight(draft: TableDraft) -> tuple[int, int]:
    """(The links from all nodes to the top level, the nodes with a name)"""
    size = len(draft.taxonomy)
    return int(draft.taxonomy.levels[:size].sum()) - size, sum(map(bool, draft.names))


def _misplaced(draft: TableDraft, other: TableDraft) -> list[int]:
    """The rows that `draft` puts below a row which is not above them in `other`."""
    counterparts = dict(zip(draft.row_nodes, other.row_nodes, strict=True))
    rows = []
    for row, (node, counterpart) in enumerate(zip(draft.row_nodes, other.row_nodes, strict=True)):
        above = [] if TOP in (node, counterpart) else [counterparts.get(parent, TOP) for parent in draft.parents[node]]
        if not all(parent == TOP or other.is_at_or_above(parent, counterpart) for parent in above):
            rows.append(row)
    return rows
