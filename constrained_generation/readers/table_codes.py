"""Tables with one row a node and no parents. The codes imply the hierarchy, or each row's level does, or it is flat."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.files.profile import MOST, Column, Kind
from constrained_generation.readers.cells import split_items
from constrained_generation.readers.codes import likely_rules, parents_by_code, with_lost_zeros
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import Candidate, Draft
from constrained_generation.readers.nodes import TOP
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outline import parents_by_indent
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.written_paths import add_paths

_INDENT = re.compile(r"[\s\-–—·]*")
"""Shops and customs tariffs indent with dashes."""
_DASHES = ("- ", "--", "– ", "— ")
_MOST_DEPTHS = 15
_MOST_SECTIONS = 30


def candidates(table: Columns, options: TaxonomyOptions) -> list[Candidate]:
    found = []
    keys = table.given("code", options) or _key_columns(table, options)
    for name in keys:
        codes = with_lost_zeros([code for cell in table.profile[name].cells for code in split_items(cell)])
        rules = likely_rules(dict.fromkeys(codes), is_called_id=role_of(name) == "id")
        for rule, is_sure in rules.items():
            is_whole = table.profile[name].filled_share >= (0.8 if len(keys) == 1 or name == keys[0] else 1)
            if not _is_contradicted(table, name, rule):
                found.append(Candidate({"code_column": table.spell(name), "codes": rule}, is_sure and is_whole))
    for column in table.profile:
        if (holds_depths := _holds_depths(table, column, keys)) is not None:
            found.append(Candidate({"depth_column": table.spell(column.name)}, is_sure=holds_depths))
    return found


def _key_columns(table: Columns, options: TaxonomyOptions) -> list[str]:
    """The columns with a code for most rows, few of which repeat. Those that are called so come first."""
    named = table.called("code", options) + table.called("id", options)
    columns = [table.profile[name] for name in dict.fromkeys(named + table.free(options))]
    columns = [each for each in columns if each.holds_codes and each.filled_share > 0.5 and each.distinct_share > 0.7]
    return [column.name for column in columns if not column.counts_rows or column.name in named]


def _is_contradicted(table: Columns, name: str, rule: str) -> bool:
    """Whether a column of sections puts many a code into another section than its parent."""
    codes = table.profile[name].cells
    for column in table.profile:
        runs = 1 + sum(before != after for before, after in pairwise(column.cells))
        is_grouped = 1 < runs == len(column.counts) < min(len(codes) / 2, _MOST_SECTIONS)
        if is_grouped and column.kind is Kind.CODE and column.filled_share == 1:
            parents = parents_by_code(dict.fromkeys(filter(None, codes)), rule)
            section = dict(zip(codes, column.cells, strict=True))
            if sum(section[code] != section[parent] for code, parent in parents.items()) > (1 - MOST) * len(parents):
                return True
    return False


def _depths(table: Columns, column: str) -> list[int] | None:
    """Each row's level: its number, its indent, or the rank of a word such as `Division` by its first row."""
    cells = table.cells[column]
    if table.profile[column].is_text or column in table.padded:
        indents = [_INDENT.match(cell).end() for cell in table.padded.get(column, cells)]  # type: ignore[union-attr]
        if any(indents) and table.profile[column].kind is not Kind.NUMBER:
            return indents
    if "" in cells or len(set(cells)) > _MOST_DEPTHS:
        return None
    if all(cell.isdecimal() and len(cell) < 5 for cell in cells):
        return list(map(int, cells))
    ranks = {cell: rank for rank, cell in enumerate(dict.fromkeys(cells))}
    return [ranks[cell] for cell in cells]


def _holds_depths(table: Columns, column: Column, keys: Sequence[str]) -> bool | None:
    """Whether the column surely holds each row's level, or None if it cannot."""
    depths = _depths(table, column.name) if column.filled else None
    if depths is None or len(set(depths)) < 2 or column.kind in (Kind.DATE, Kind.AMOUNT):
        return None
    ranks = {depth: rank for rank, depth in enumerate(sorted(set(depths)))}
    steps = [(ranks[before], ranks[after]) for before, after in pairwise(depths)]
    jumps = sum(after > before + 1 for before, after in steps)
    is_indent = column.is_text and len(ranks) < len(column.counts)
    if ranks[depths[0]] or jumps > (1 - MOST) / 2 * len(steps):
        return None
    goes_back = any(after < before for before, after in steps)
    if role_of(column.name) == "depth" and column.kind in (Kind.NUMBER, Kind.FLAG):
        return True if goes_back or depths.count(max(depths)) == len(depths) - len(ranks) + 1 else None
    if is_indent:  # A stray space before a few names is no indent.
        return True if sum(depth > min(ranks) for depth in depths) * 3 > len(depths) else None
    if not goes_back:
        return None  # The rows are merely grouped.
    lengths = [set(zip(map(len, table.cells[key]), depths, strict=True)) for key in keys]
    follows_codes = any(len(pairs) == len(ranks) == len(dict(pairs)) for pairs in lengths)
    if follows_codes:
        return True
    has_siblings = sum(before == after > 0 for before, after in steps) > 1  # Unlike positions, which count up.
    has_few_tops = Counter(depths).most_common(1)[0][0] != depths[0]
    if len(ranks) > 2 and not jumps and (has_siblings or column.kind is Kind.NUMBER):
        goes_back_partly = any(0 < after < before for before, after in steps)  # Unlike numbers that start again.
        is_tree_like = has_siblings and has_few_tops and goes_back_partly
        return column.kind is Kind.NUMBER and is_tree_like and len(depths) > 12
    tops_have_children = steps.count((0, 1)) > 2 * steps.count((0, 0))
    return False if has_siblings and has_few_tops and tops_have_children else None


def flat_candidate(table: Columns, options: TaxonomyOptions) -> Candidate | None:
    flags = {"codes": "flat"}
    if not table.called("id", options) + table.called("code", options):
        keys = [key for key in _key_columns(table, options) if table.profile[key].filled_share == 1]
        keys += [column.name for column in table.profile if column.counts_rows and column.distinct_share == 1]
        if keys:
            flags["code_column"] = table.spell(keys[0])
        elif not table.called("name", options) and not table.best_names(table.free(options), options):
            return None
    return Candidate(flags, is_sure=True)


def add_by_codes(draft: Draft) -> None:
    """One id may have several codes, and so several parents."""
    table, options = draft.table, draft.options
    depth_column = draft.own_column("depth") if options.depth_column else ""
    code_column = draft.own_column("code")
    if not code_column and not draft.own_column("id") and options.codes != "flat":
        code_column = next((key for key in _key_columns(table, options) if key != depth_column), "")
    id_column = draft.own_column("id") or code_column
    if options.codes == "flat" and not options.code_column and "" in table.cells.get(id_column, ()):
        id_column = ""
    codes = draft.use(code_column or id_column)
    if options.codes != "flat":
        codes = with_lost_zeros(codes)
    ids = codes if id_column in (code_column, "") or not code_column else draft.use(id_column)
    depths = _depths(table, depth_column) if depth_column else None
    is_indented = bool(depth_column) and table.profile[depth_column].is_text and len(set(depths or ())) < len(table)
    if depth_column and not is_indented:
        draft.use(depth_column)
    name_column = depth_column if is_indented and not options.name_column else draft.name_column()
    names = draft.use(name_column)
    if name_column and (is_indented or sum(name[:2] in _DASHES for name in names) * 3 > len(names) > 3):
        names = [_INDENT.sub("", name, count=1) or name for name in names]
    draft.sentences.append(f"Each row is a label, named in {name_column or id_column!r}.")

    if depth_column:
        if depths is None:
            raise HidecError(f"the column {depth_column!r} does not give every row a level. Fill it in.")
        _add_by_depths(draft, ids, names, depths)
        shows = "Its indent" if is_indented else f"Its level, in {depth_column!r},"
        draft.sentences.append(f"{shows} puts it below the last row of a higher level.")
    elif not id_column:
        _add_by_depths(draft, ids, names, [0] * len(table))
        draft.sentences.append("Nothing puts one label below another.")
    else:
        draft.add_rows(ids, names)
        _link_codes(draft, codes, code_column or id_column)
    if code_column == id_column:
        draft.has_codes = True


def _add_by_depths(draft: Draft, ids: list[str], names: list[str], depths: list[int]) -> None:
    table = draft.table
    parent_rows = parents_by_indent(depths, table.numbers, table.broken.unit, may_skip=True)
    if all(ids):
        draft.add_rows(ids, names)
        for node, parent_row in zip(draft.row_nodes, parent_rows, strict=True):
            if TOP not in (node, parent_row) and draft.row_nodes[parent_row] != node:
                draft.nodes.link(draft.row_nodes[parent_row], node)
        return
    paths: dict[int, list[str]] = {TOP: []}
    for row, (name, id_, parent_row) in enumerate(zip(names, ids, parent_rows, strict=True)):
        if not (name or id_) or parent_row not in paths:
            draft.reject(row, "the row, or the one above it, has no name")
        else:
            paths[row] = [*paths[parent_row], name or id_]
    _, *rows = paths
    kept_ids = [ids[row] for row in rows] if any(ids) else None
    nodes = add_paths(draft.nodes, [paths[row] for row in rows], kept_ids, lambda index: table.place(rows[index]))
    for row, node in zip(rows, nodes, strict=True):
        draft.row_nodes[row] = node


def _link_codes(draft: Draft, cells: list[str], column: str) -> None:
    """Link each code's node to that of its parent code.

    A node with several codes may stand above another by one code, and below it by the next. So such
    nodes are linked last, shortest codes first, and a link that would close a cycle is left out.
    """
    nodes = draft.nodes
    node_by_code: dict[str, int] = {}
    for row, (cell, node) in enumerate(zip(cells, draft.row_nodes, strict=True)):
        for code in split_items(cell) if node != TOP and draft.options.codes != "flat" else []:
            if node_by_code.setdefault(code, node) != node:
                raise HidecError(f"{draft.table.place(row)}: two nodes have the code {code!r}. Give each its own.")
    parent_codes = parents_by_code(node_by_code, draft.options.codes or "flat")
    if not parent_codes:
        draft.sentences.append(f"Ids are in {column!r}. Nothing puts one label below another.")
        return
    code, parent_code = max(parent_codes.items(), key=lambda pair: len(pair[0]))
    draft.sentences.append(f"The codes in {column!r} give the levels: {code} is below {parent_code}.")

    code_counts = Counter(node_by_code.values())
    circular = []
    for code in sorted(parent_codes, key=lambda code: len(code) * (code_counts[node_by_code[code]] > 1)):
        node = node_by_code[code]
        parent = node_by_code[parent_codes[code]]
        if code_counts[node] > 1 and nodes.is_at_or_above(node, parent):
            circular.append(f"{code} under {parent_codes[code]}")
        else:
            nodes.link(parent, node)
    if circular:
        warn(f"These links would put a node below itself, and are left out: {some(circular)}.")
    displaced = [code for code, node in node_by_code.items() if code not in parent_codes and nodes.parents[node]]
    if displaced:
        warn(f"The nodes of the top-level codes {quoted(displaced)} stand below the parents of their other codes.")
