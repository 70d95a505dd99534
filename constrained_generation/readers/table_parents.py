"""Tables in which a column refers to each row's parent, by id, by code or by name."""

import re
from collections import defaultdict

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, words_of
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import MOST, Column, Kind
from constrained_generation.readers.cells import may_be_name, means_no_parent
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import Candidate, Draft
from constrained_generation.readers.nodes import TOP
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import role_of

_BETWEEN_PARENTS = re.compile(r"\s*[|;,\n]\s*")
_PLAIN_WORDS = {"parent", "parents", "broader", "id", "ids", "code", "uri", "name"}
_KEY_ROLES = ("id", "code", "child", "name")
_GRAPH_HEADERS = (["source", "target"], ["from", "to"])


def candidates(table: Columns, options: TaxonomyOptions) -> list[Candidate]:
    """The columns that are called parents, or else those whose cells are another column's."""
    named = sorted(table.called("parent", options), key=lambda column: not holds_ids(column))
    if [column.casefold() for column in table.header] in _GRAPH_HEADERS:
        named = table.header[:1]
    if named:
        shares = {column: _share_found(table, column, _key_column(table, options, column)) for column in named}
        linked = [column for column in named if shares[column] * 2 > max(shares.values())] or named[:1]
        plain = [column for column in named if shares[column] and _PLAIN_WORDS.issuperset(words_of(column))]
        plain.sort(key=lambda column: -shares[column])
        return [Candidate({"parent_column": table.spell(each)}, True, is_named=True) for each in plain[:1] or linked]

    found = []
    for name in table.free(options):
        column = table.profile[name]
        # Only the first row has children, and they follow it.
        is_one_family = (
            column.kind is Kind.FLAG and re.fullmatch("0?11+0*", "".join(column.cells)) and column.cells[0] != "1"
        )
        if not (column.can_label or is_one_family) or role_of(name) in ("id", "depth", "description", "synonyms"):
            continue
        key = _key_column(table, options, name)
        if not key or len(table.profile[key].counts) < len(column.counts) or not _holds_keys(table, key):
            continue
        share = _share_found(table, name, key)
        is_edge_list = len(table.header) == 2 and share > 0
        if is_edge_list or share > 0.5 or (share > 0.2 and column.kind is not Kind.NUMBER and column.filled > 10):
            is_sure = not _may_be_chance(column, table.profile[key]) and (is_edge_list or share > 0.5)
            found.append(Candidate({"parent_column": table.spell(name)}, is_sure))
    return found


def _holds_keys(table: Columns, name: str) -> bool:
    """A key recurs only for a node with several parents, and then with the same name."""
    column = table.profile[name]
    if column.kind is not Kind.NUMBER or len(table.header) == 2 or column.distinct_share > 0.98:
        return column.distinct_share > 0.5
    return column.distinct_share > 0.5 and any(table.profile.is_code_of(name, other, 0.98) for other in table.header)


def _may_be_chance(parents: Column, keys: Column) -> bool:
    """Among ids from 1 upwards, any count or position is some row's id. True parents are made before their children."""
    if parents.kind not in (Kind.NUMBER, Kind.FLAG) or any(cell[0] == "0" and len(cell) > 1 for cell in parents.counts):
        return False
    numbers = [int(key) for key in keys.counts if key.isdecimal() and len(key) < 20]
    named = [int(cell) for cell in parents.counts if cell.isdecimal() and len(cell) < 20]
    if sum(number <= max(named, default=0) for number in numbers) * 3 < max(named, default=0):
        return False
    rows = {key: row for row, key in enumerate(keys.cells)}
    links = [(rows[cell], row) for row, cell in enumerate(parents.cells) if cell in rows]
    come_first = all(parent < child for parent, child in links)
    are_older = all(keys.cells[parent].zfill(20) < keys.cells[child].zfill(20) for parent, child in links)
    has_siblings = parents.distinct_share < MOST and len(links) < len(parents.cells)
    return not (has_siblings and (come_first or are_older))


def _share_found(table: Columns, column: str, key: str) -> float:
    """The share of the parents, placeholders apart, that other rows have as their key."""
    if not key:
        return 0
    parents = table.profile[column]
    placeholders = sum(count for cell, count in parents.counts.items() if means_no_parent(cell))
    found = table.profile.share_found_in(column, key) * parents.filled
    return min(found / max(parents.filled - placeholders, 1), 1)


def _key_column(table: Columns, options: TaxonomyOptions, parent_column: str) -> str:
    """The column that holds the most parents. The header breaks a tie."""
    named = [column for role in _KEY_ROLES for column in table.called(role, options)]
    others = [column for column in table.free(options) if role_of(column) != "parent"]
    others.sort(key=lambda column: table.profile[column].kind != table.profile[parent_column].kind)
    usable = [column for column in others if table.profile[column].filled_share > 0.5]
    columns = [column for column in dict.fromkeys(named + usable) if column != parent_column]

    def fit(column: str) -> tuple[bool, float, bool]:
        share = table.profile.share_found_in(parent_column, column)
        is_distinct = table.profile[column].distinct_share > 0.5
        return share > 0 and (is_distinct or column in named), share, is_distinct or column in named

    return max(columns, key=fit, default="")


def add_by_parents(draft: Draft) -> None:
    table, options = draft.table, draft.options
    parent_columns = table.given("parent", options)
    key_column = _key_column(table, options, parent_columns[0])
    if not key_column:
        raise HidecError("there is a parent column, but none with ids or names. Give --id-column.")
    keys = draft.use(key_column)
    id_column = key_column if role_of(key_column) == "id" else draft.own_column("id") or key_column
    ids = draft.use(id_column)
    has_names_as_keys = table.profile[key_column].kind is Kind.WORDS and role_of(key_column) not in ("id", "code")
    known = set(keys)
    parents = [_parents_in(cells, known, table.retired) for cells in zip(*map(draft.use, parent_columns), strict=True)]
    missing = {parent for row in parents for parent in row if parent not in known}
    needs_names = not has_names_as_keys and not all(map(means_no_parent, missing))
    parent_names = _parent_name_column(draft, parent_columns[0]) if needs_names else None
    name_column = draft.name_column()
    if role_of(key_column) == "name" or (has_names_as_keys and not _reads_better(draft, name_column, key_column)):
        name_column = draft.own_column("name") if options.name_column else key_column
    names = draft.use(name_column)

    is_edge_list = "child" in words_of(key_column)
    lacks_top = all(row and row != [key] for row, key in zip(parents, keys, strict=True))
    tops = {parent for parent in missing if means_no_parent(parent)}
    if is_edge_list and missing - tops:  # `NA` may be North America. It is, if other tops too have no row.
        tops = {parent for parent in tops if not may_be_name(parent)}
    elif lacks_top and not tops and len(missing) == 1 and not (has_names_as_keys or parent_names or is_edge_list):
        tops = missing  # A shop's hidden root.
    all_are_missing = known.isdisjoint(parent for row in parents for parent in row)
    may_add = is_edge_list or (lacks_top and not tops and (has_names_as_keys or parent_names or all_are_missing))
    parents = [[parent for parent in row if parent not in tops] for row in parents]
    if not may_add:
        _reject_orphans(draft, keys, parents, key_column)

    draft.add_rows(ids, names)
    _link(draft, keys, parents, parent_names)
    draft.drop_root = is_edge_list or bool(may_add)
    draft.sentences.append(
        f"Each row is a label, named in {name_column or key_column!r}. "
        f"{' and '.join(map(repr, parent_columns))} holds the {key_column!r} of the label above it."
    )
    if tops:
        draft.sentences.append(f"The parent {quoted(sorted(tops))} stands for the top level.")


def _reads_better(draft: Draft, name_column: str, key_column: str) -> bool:
    """Keys may be slugs such as `green-tea`, beside the real names."""
    return bool(name_column) and draft.table.best_names([key_column, name_column], draft.options) == name_column


def _parent_name_column(draft: Draft, parent_column: str) -> list[str] | None:
    """The cells of a column such as `parent_name` beside `parent_id`."""
    profile = draft.table.profile
    for column in draft.unused():
        is_called_so = role_of(column) == "parent" and not {"name", "label"}.isdisjoint(words_of(column))
        if is_called_so or (
            role_of(column) is None and profile[column].distinct_share < 1 and profile.is_code_of(parent_column, column)
        ):
            return draft.use(column)
    return None


def _parents_in(cells: tuple[str, ...], known: set[str], retired: set[str]) -> list[str]:
    """A cell may hold several parents, if any of its parts is known."""
    parents: list[str] = []
    for cell in filter(None, cells):
        parts = [cell] if cell in known else _BETWEEN_PARENTS.split(cell)
        parents += parts if any(part in known for part in parts if part) else [cell]
    return [parent for parent in parents if parent and (parent in known or parent not in retired)]


def _reject_orphans(draft: Draft, keys: list[str], parents: list[list[str]], key_column: str) -> None:
    """A row is broken if no row is its parent, and then so are the rows that have only it above them."""
    rows_below = defaultdict(list)
    for row, own in enumerate(parents):
        for parent in own:
            rows_below[parent].append(row)
    rows_left: dict[str, int] = defaultdict(int)
    for key in keys:
        rows_left[key] += 1
    lost = [parent for parent in rows_below if not rows_left[parent]]
    for parent in lost:
        for row in rows_below[parent]:
            if row not in draft.broken:
                draft.reject(row, f"its parent {parent!r} is not in {key_column!r}", "Add it, or correct the cell.")
                rows_left[keys[row]] -= 1
                if not rows_left[keys[row]]:
                    lost.append(keys[row])


def _link(draft: Draft, keys: list[str], parents: list[list[str]], parent_names: list[str] | None) -> None:
    """A parent without a row is added."""
    nodes = draft.nodes
    wanted = {parent for row in parents for parent in row}
    node_by_key: dict[str, int] = {}
    for row, (key, node) in enumerate(zip(keys, draft.row_nodes, strict=True)):
        if key in wanted and node != TOP and node_by_key.setdefault(key, node) != node:
            raise HidecError(f"{draft.table.place(row)}: two nodes are called {key!r}, a parent. Give parents by id.")
    for row, (node, own) in enumerate(zip(draft.row_nodes, parents, strict=True)):
        for key in own if node != TOP else []:
            if key not in node_by_key:
                node_by_key[key] = nodes.add(key, parent_names[row] if parent_names else "")
            if node_by_key[key] != node:
                nodes.link(node_by_key[key], node)
