"""Tables with one row a node and no parents. The codes imply the hierarchy, or each row's level does, or it is flat."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from constrained_generation.errors import HidecError
from constrained_generation.files.profile import MOST, Column, Kind, is_code
from constrained_generation.readers.codes import likely_rules, parents_by_code, with_lost_zeros
from constrained_generation.readers.columns import Candidate, Columns, TableDraft, Trust
from constrained_generation.readers.draft import TOP
from constrained_generation.readers.outlines import (
    depths_by_style,
    heading_depths,
    in_capitals,
    numbering_styles,
    parents_by_depth,
    split_codes,
    split_indent,
)
from constrained_generation.readers.roles import role_of, split_items

_MOST_DEPTHS = 15
_MOST_SECTIONS = 30


def code_candidates(table: Columns) -> list[Candidate]:
    found = []
    keys = table.given("code") or _key_columns(table)
    codes_in = {name: [code for cell in table[name].cells for code in split_items(cell)] for name in keys}
    if not table.options.code_column and (name := table.best_names(table.free())):  # `01.1 Cereals`
        codes_in[name] = list(filter(None, split_codes(table[name].cells)[0]))
    for name, codes in codes_in.items():
        codes = with_lost_zeros(codes)
        is_whole = table[name].filled_share >= (0.8 if [name] == keys[:1] else 1)
        for rule, is_sure in likely_rules(dict.fromkeys(codes), is_called_id=role_of(name) == "id").items():
            found.append(Candidate({"code_column": table.spell(name), "codes": rule}, Trust(is_sure and is_whole)))
    for column in table.profile:
        if (trust := _trust_in_depths(table, column, keys)) is not None:
            found.append(Candidate({"depth_column": table.spell(column.name)}, trust))
    return found


def flat_candidates(table: Columns) -> list[Candidate]:
    flags = {"codes": "flat"}
    if not table.called("id") + table.called("code"):
        keys = [key for key in _key_columns(table) if table[key].filled_share == 1]
        if keys := keys + [column.name for column in table.profile if column.counts_rows and column.is_key]:
            flags["code_column"] = table.spell(keys[0])
        elif not table.called("name") and not table.best_names(table.free()):
            return []
    return [Candidate(flags, Trust.SURE)]


def _key_columns(table: Columns) -> list[str]:
    """The columns with a code for most rows, few of which repeat. Those that are called so come first."""
    named = table.called("code") + table.called("id")
    names = [] if table.best_names(table.free()) else table.called("name")[:1]  # Names may look like codes.
    columns = [table[name] for name in dict.fromkeys(named + table.free()) if name not in names]
    columns = [each for each in columns if each.holds_codes or role_of(each.name) == "code"]
    columns = [each for each in columns if each.filled_share > 0.5]
    return [each.name for each in columns if each.name in named or (each.distinct_share > 0.7 and not each.counts_rows)]


def _indents(table: Columns, column: Column) -> list[int]:
    """There are none unless some cell is indented."""
    are_dashes = column.kind is Kind.BLANK
    may_indent = column.kind is not Kind.NUMBER and (column.is_text or column.name in table.padded or are_dashes)
    cells = table.padded.get(column.name, column.cells) if may_indent else []
    indents = [0 if cell[:1].isalnum() else split_indent(cell)[0] for cell in cells]
    return indents if any(indents) else []


def _is_numbering(column: Column) -> bool:
    """Whether each level counts in a style of its own, and starts again: I, A, 1, 2, B, 1."""
    if column.filled_share < 1 or column.distinct_share > MOST or column.mean_length > 3.5:
        return False
    return 1 < len(set(numbering_styles(list(column.counts)))) < len(column.counts) / 2


def _levels(column: Column) -> list[int]:
    """Each row's level, by a number, by a word such as `Division`, or by a heading's look. There may be none."""
    if column.filled_share < 1 or column.kind in (Kind.DATE, Kind.AMOUNT):
        are_codes = column.holds_codes and column.distinct_share == 1
        return heading_depths([not cell for cell in column.cells]) if are_codes else []
    if all(cell.isdecimal() and len(cell) < 5 for cell in column.counts):
        return list(map(int, column.cells)) if len(column.counts) <= _MOST_DEPTHS else []
    if _is_numbering(column):
        return depths_by_style(numbering_styles(column.cells))
    if column.is_text and (depths := heading_depths(in_capitals(column.cells))):
        return depths
    return depths_by_style(column.cells) if len(column.counts) <= _MOST_DEPTHS else []


def _trust_in_depths(table: Columns, column: Column, keys: Sequence[str]) -> Trust | None:
    """How surely the column holds each row's level, or None if it cannot."""
    indents = _indents(table, column)
    written = indents or _levels(column)
    levels = sorted(set(written))
    depths = list(map(levels.index, written))
    steps = list(pairwise(depths))
    jumps = sum(after > before + 1 for before, after in steps)
    if len(levels) < 2 or depths[0] or jumps > (1 - MOST) / 2 * len(steps):
        return None
    if indents:  # A stray space before a few names is no indent.
        is_whole = column.filled_share > MOST or column.kind is Kind.BLANK
        return Trust(is_whole) if depths.count(0) * 3 < len(depths) * 2 else None
    if column.filled_share < 1:
        return Trust.POSSIBLE
    goes_back = any(after < before for before, after in steps)
    if role_of(column.name) == "depth" and column.kind in (Kind.NUMBER, Kind.FLAG):
        return Trust.SURE if goes_back or depths[: len(levels)] == sorted(set(depths)) else None
    if not goes_back:
        return None  # The rows are merely grouped.
    if _is_numbering(column):
        return Trust(len(set(zip(parents_by_depth(depths), column.cells, strict=True))) == len(table))
    lengths = [set(zip(map(len, table[key].cells), depths, strict=True)) for key in keys]
    if any(len(pairs) == len(levels) == len(dict(pairs)) for pairs in lengths):  # Each has codes of its own length.
        return Trust.SURE
    has_siblings = sum(before == after > 0 for before, after in steps) > 1  # Unlike positions, which count up.
    is_tree_like = has_siblings and Counter(depths).most_common(1)[0][0] > 0
    if len(levels) > 2 and not jumps and (has_siblings or column.kind is Kind.NUMBER):
        goes_back_partly = any(0 < after < before for before, after in steps)  # Unlike numbers that start again.
        return Trust(column.kind is Kind.NUMBER and is_tree_like and goes_back_partly and len(depths) > 12)
    return Trust.POSSIBLE if is_tree_like and steps.count((0, 1)) > 2 * steps.count((0, 0)) else None


def add_by_codes(draft: TableDraft) -> None:
    table, rule = draft.table, draft.table.options.codes
    depth_column = next(iter(table.given("depth")), "")
    id_column, code_column = draft.own_column("id"), draft.own_column("code")
    if not id_column and not code_column and rule != "flat":
        is_numbering = depth_column and _is_numbering(table[depth_column])
        code_column = depth_column if is_numbering else next(iter(_key_columns(table)), "")
    code_column = code_column or id_column
    codes = draft.use(code_column) if rule == "flat" else with_lost_zeros(_with_sections(draft, code_column))
    ids = codes if id_column in (code_column, "") else draft.use(id_column)
    if id_column not in (code_column, ""):
        draft.used.remove(code_column)  # The details take it.
    has_names = bool(depth_column) and table[depth_column].is_text and table[depth_column].filled_share > MOST
    name_column = depth_column if has_names and not table.options.name_column else draft.name_column()
    names = draft.use_names(name_column, has_names)
    if rule and code_column and table[code_column].is_text and (split := split_codes(codes))[0]:
        name_column, codes, names = code_column, *split
        ids = ids if id_column not in (code_column, "") else codes
    draft.sentences.append(f"Each row is a label, named in {name_column or id_column or code_column!r}.")

    if depth_column:
        draft.use(depth_column)
        if not (depths := _indents(table, table[depth_column]) or _levels(table[depth_column])):
            raise HidecError(f"the column {depth_column!r} does not give every row a level. Fill it in.")
        draft.add_rows(ids, names, list(parents_by_depth(depths)))
        draft.sentences.append(f"{depth_column!r} shows its level. It is below the last row of a higher level.")
        nest_by_codes(draft, codes, may_be_padded=min(depths) == 0)  # A tariff does not indent its headings.
    elif not code_column or (rule == "flat" and not table.options.code_column and "" in ids):
        draft.add_rows(ids, names, [TOP] * len(table))
    else:
        draft.add_rows(ids, names)
        _link_codes(draft, codes, code_column, rule or "flat")
    for column in [] if any(draft.parents) else table.called("children")[:1]:
        for node, cell in zip(draft.row_nodes, draft.use(column), strict=True):
            for child in filter(None, re.split(r"\s*[|;,\n]\s*", cell) if node != TOP else ()):
                is_id = child in draft.numbers
                draft.add(child if is_id else "", "" if is_id else child, node)
        draft.sentences.append(f"{column!r} lists the labels below it.")
    if not any(draft.parents):
        draft.sentences.append("Nothing puts one label below another.")


def nest_by_codes(draft: TableDraft, codes: Sequence[str] = (), may_be_padded: bool = False) -> None:
    """Where rows stand side by side, at the top or in a group, their codes may give further levels.

    `codes` are the rows' own, and by default their ids.
    """
    codes = codes or [draft.ids[node] if node != TOP else "" for node in draft.row_nodes]
    own = {node: code for node, code in zip(draft.row_nodes, codes, strict=True) if node != TOP}
    nodes: dict[str, int] = {}
    placed: set[int] = set()  # Those at or below a row with a code.
    for node, parents in enumerate(draft.parents if any(map(is_code, codes[:200])) else ()):
        if not placed.isdisjoint(parents):
            placed.add(node)
        elif own.get(node, "") not in ("", draft.names[node]) and " > " not in own[node]:
            nodes[own[node]] = node
            placed.add(node)
    known = [(own.get(node, ""), own.get(above, "")) for node in placed for above in draft.parents[node]]
    known = list(filter(all, known))
    if sum(code.startswith(above[:4].rstrip("0")) for code, above in known) * 2 < len(known):
        return  # The codes say nothing of the levels that are known.
    rules = [rule for rule, is_sure in likely_rules(nodes, is_called_id=True).items() if is_sure]
    links = parents_by_code(nodes, rules[0]) if rules else {}
    links = {code: above for code, above in links.items() if may_be_padded or len(code) != len(above)}
    within = {code: up for code, up in links.items() if draft.parents[nodes[code]] == draft.parents[nodes[up]]}
    if within and len(within) >= MOST * len(links):
        for code, above in within.items():
            draft.parents[nodes[code]] = (nodes[above],)
        draft.sentences.append(f"Codes give further levels: {code} is below {above}.")


def _with_sections(draft: TableDraft, column: str) -> Sequence[str]:
    """The codes. Where each section has one row without a code, that row is the section itself."""
    codes = draft.use(column)
    for other in draft.unused() if column and "" in codes else ():
        sections = draft.table[other]
        uncoded = [section for section, code in zip(sections.cells, codes, strict=True) if not code]
        if sections.kind is Kind.CODE and uncoded == list(sections.counts):
            return [code or section for code, section in zip(codes, draft.use(other), strict=True)]
    return codes


def _link_codes(draft: TableDraft, cells: Sequence[str], column: str, rule: str) -> None:
    """One id may have several codes, and so several parents.

    It may then stand above another by one code, and below it by the next. So such nodes are linked last, shortest
    codes first, and a link that would close a cycle is left out.
    """
    node_by_code: dict[str, int] = {}
    for row, (cell, node) in enumerate(zip(cells, draft.row_nodes, strict=True)):
        for code in split_items(cell) if node != TOP and rule != "flat" else []:
            if node_by_code.setdefault(code, node) != node:
                raise HidecError(f"{draft.table.place(row)}: two nodes have the code {code!r}. Give each its own.")
    parent_codes = parents_by_code(node_by_code, rule) if node_by_code else {}
    if not parent_codes:
        draft.sentences.append(f"Ids are in {column!r}.")
        return
    longest = max(parent_codes, key=len)
    draft.sentences.append(f"The codes in {column!r} give the levels: {longest} is below {parent_codes[longest]}.")
    code_counts = Counter(node_by_code.values())
    circular = []
    inner = set()  # Only these can close a cycle.
    for code in sorted(parent_codes, key=lambda code: len(code) * (code_counts[node_by_code[code]] > 1)):
        node, parent = node_by_code[code], node_by_code[parent_codes[code]]
        if code_counts[node] > 1 and (node in inner or node == parent) and draft.is_at_or_above(node, parent):
            circular.append(f"{code} under {parent_codes[code]}")
        else:
            draft.link(parent, node)
            inner.add(parent)
    draft.note("These links would put a node below itself, and are left out", circular)
    displaced = [code for code, node in node_by_code.items() if code not in parent_codes and draft.parents[node]]
    draft.note("The nodes of these top-level codes stand below the parents of their other codes", displaced)
