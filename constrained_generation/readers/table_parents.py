"""Tables in which a column refers to each row's parent, by id, by code or by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, words_of
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import MOST, Column, Kind
from constrained_generation.readers.columns import Candidate, Columns, TableDraft, Trust
from constrained_generation.readers.draft import TOP
from constrained_generation.readers.outlines import split_codes
from constrained_generation.readers.roles import means_no_parent, role_of

_BETWEEN_PARENTS = re.compile(r"\s*[|;,\n]\s*")
_PLAIN_WORDS = {"parent", "parents", "broader", "id", "ids", "code", "uri", "name"}
_ALSO_NAMES = {"0", "na", "nan", "nil", "none"}


def parent_candidates(table: Columns) -> list[Candidate]:
    """The columns that are called parents, or else those whose cells are another column's."""
    named = sorted(table.called("parent"), key=lambda column: not holds_ids(column))
    if [column.casefold() for column in table.header] in (["source", "target"], ["from", "to"]):
        named = table.header[:1]
    if named:
        keys = {column: _key_column(table, column) for column in named}
        shares = {column: _share_found(table, column, keys[column]) for column in named}
        sizes = {column: len(table[keys[column]].counts) for column in named if shares[column]}
        best = [column for column in sizes if sizes[column] == max(sizes.values())]  # Codes may repeat, unlike ids.
        plain = [column for column in best if _PLAIN_WORDS.issuperset(words_of(column))]
        linked = [column for column in best or named if shares[column] * 2 > max(shares.values())] or named[:1]
        chosen = [max(plain, key=shares.__getitem__)] if plain else linked
        return [Candidate({"parent_column": table.spell(column)}, Trust.STATED) for column in chosen]

    found = []
    for name in table.free():
        column = table[name]
        is_one_family = column.kind is Kind.FLAG and re.fullmatch("0?11+0*", "".join(column.cells))
        may_refer = column.can_label or (is_one_family and column.cells[0] != "1")
        key = _key_column(table, name) if may_refer and role_of(name) not in ("id", "depth", "description") else ""
        if not key or len(table[key].counts) < len(column.counts) or table[key].distinct_share <= 0.5:
            continue
        share = _share_found(table, name, key)
        is_likely = share > (0 if len(table.header) == 2 else 0.5)  # In a list of edges, the top level has no rows.
        if is_likely or (share > 0.1 and column.kind is not Kind.NUMBER and column.filled > 10):
            is_sure = is_likely and not _may_be_chance(column, table[key])
            found.append(Candidate({"parent_column": table.spell(name)}, Trust(is_sure)))
    return found


def _may_be_chance(parents: Column, keys: Column) -> bool:
    """Among ids from 1 upwards, any count or position is some row's id. True parents are made before their children."""
    if parents.kind not in (Kind.NUMBER, Kind.FLAG):
        return False
    if any(cell[0] == "0" and len(cell) > 1 for cell in parents.counts):
        return keys.counts_rows and not keys.cells[0].startswith("0")
    highest = max((int(cell) for cell in parents.counts if cell.isdecimal() and len(cell) < 20), default=0)
    if sum(key.isdecimal() and len(key) < 20 and int(key) <= highest for key in keys.counts) * 3 < highest:
        return False
    rows = {key: row for row, key in enumerate(keys.cells)}
    links = [(rows[cell], row) for row, cell in enumerate(parents.cells) if cell in rows]
    come_first = all(parent < child for parent, child in links)
    are_older = all(keys.cells[parent].zfill(20) < keys.cells[child].zfill(20) for parent, child in links)
    has_siblings = parents.distinct_share < MOST and len(links) < len(parents.cells)
    return not (has_siblings and (come_first or are_older))


def _share_found(table: Columns, column: str, key: str) -> float:
    """The share of the parents, placeholders apart, that other rows have as their key."""
    parents = table[column]
    placeholders = sum(count for cell, count in parents.counts.items() if means_no_parent(cell))
    found = table.profile.share_found_in(column, key) * parents.filled if key else 0
    return min(found / max(parents.filled - placeholders, 1), 1)


def _key_column(table: Columns, parent_column: str) -> str:
    """The column that holds the most parents. The header breaks a tie."""
    named = [column for role in ("id", "code", "child", "name") for column in table.called(role)]
    others = [column for column in table.free() if role_of(column) != "parent" and table[column].filled_share > 0.5]
    others.sort(key=lambda column: table[column].kind != table[parent_column].kind)

    def fit(column: str) -> tuple[bool, float, bool]:
        share = table.profile.share_found_in(parent_column, column)
        may_be_key = table[column].distinct_share > 0.5 or column in named
        return share > 0 and may_be_key, share, may_be_key

    return max((column for column in dict.fromkeys(named + others) if column != parent_column), key=fit, default="")


def add_by_parents(draft: TableDraft) -> None:
    table = draft.table
    parent_columns = table.given("parent")
    key_column = _key_column(table, parent_columns[0])
    if not key_column:
        raise HidecError("there is a parent column, but none with ids or names. Give --id-column.")
    keys = draft.use(key_column)
    ids = keys if role_of(key_column) == "id" else draft.use(draft.own_column("id") or key_column)
    known = set(keys)
    rows = zip(keys, *map(draft.use, parent_columns), strict=True)
    parents = [_parents_in(cells, key, known, table.retired) for key, *cells in rows]
    missing = {parent for row in parents for parent in row} - known
    tops = set(filter(means_no_parent, missing))

    are_names = table[key_column].kind is Kind.WORDS and role_of(key_column) not in ("id", "code")
    parent_names = _parent_name_column(draft, parent_columns[0]) if missing - tops and not are_names else ""
    names_of_parents = draft.use(parent_names)
    name_column = draft.name_column()
    if not table.options.name_column and (are_names or role_of(key_column) == "name"):  # Keys may be slugs.
        name_column = table.best_names([key_column, *filter(None, [name_column])]) or key_column

    # Where no row is at the top level, the parents without a row are.
    is_edge_list = "child" in words_of(key_column)
    lacks_top = not tops and all(row and row != [key] for row, key in zip(parents, keys, strict=True))
    has_names = are_names or bool(parent_names)
    are_all_missing = known.isdisjoint(parent for row in parents for parent in row)
    if is_edge_list and missing - tops:  # `NA` may be North America. It is, if other tops too have no row.
        tops = {parent for parent in tops if parent.casefold() not in _ALSO_NAMES}
    elif lacks_top and not has_names and (len(missing) == 1 or not are_all_missing):  # A shop's hidden root.
        tops = {next((parent for row in parents for parent in row if parent in missing), "")} - {""}
    draft.drop_root = is_edge_list or (lacks_top and not tops and (has_names or are_all_missing))
    parents = [[parent for parent in row if parent not in tops] for row in parents]
    if missing - tops and not draft.drop_root:
        _reject_orphans(draft, keys, parents, key_column)
    draft.add_rows(ids, draft.use_names(name_column))
    _link(draft, keys, parents, names_of_parents)
    draft.sentences.append(
        f"Each row is a label, named in {name_column or key_column!r}. "
        f"{' and '.join(map(repr, parent_columns))} holds the {key_column!r} of the label above it."
    )
    if tops:
        draft.sentences.append(f"The parent {quoted(sorted(tops))} stands for the top level.")


def _parent_name_column(draft: TableDraft, parent_column: str) -> str:
    """One such as `parent_name` beside `parent_id`."""
    for column in draft.unused():
        is_called_so = role_of(column) == "parent" and not {"name", "label"}.isdisjoint(words_of(column))
        may_be_so = role_of(column) is None and draft.table[column].distinct_share < 1
        if is_called_so or (may_be_so and draft.table.profile.is_code_of(parent_column, column)):
            return column
    return ""


def _parents_in(cells: Sequence[str], key: str, known: set[str], retired: set[str]) -> list[str]:
    """The parents of the row with this key. A cell may hold several, if any of its parts is known."""
    parents: list[str] = []
    for cell in filter(None, cells):
        if cell in known or means_no_parent(cell):
            parents.append(cell)
            continue
        parts = [each for each in _spellings(cell, key) if each in known and each != key][:1]
        parts = parts or list(filter(None, _BETWEEN_PARENTS.split(cell)))
        parts = [cell] if known.isdisjoint(parts) else parts
        parents += [part for part in parts if part in known or part not in retired]
    return parents


def _spellings(parent: str, key: str) -> list[str]:
    """The keys that a parent may stand for: `10 - Tools` and `1/10` for `10`, `1` for `01`, `NX` for `AZ-NX`."""
    with_zero = ["0" + parent] if key.startswith("0") else []
    last = [parent.rpartition("/")[2]] if re.fullmatch(r"\d+(/\d+)+", parent) else []
    return [*split_codes([parent])[0], *with_zero, *last, re.sub(r"[^\W_]+$", "", key) + parent]


def _reject_orphans(draft: TableDraft, keys: Sequence[str], parents: list[list[str]], key_column: str) -> None:
    """A row is broken if no row is its parent, and then so are the rows that have only it above them."""
    rows_below = defaultdict(list)
    for row, own in enumerate(parents):
        for parent in own:
            rows_below[parent].append(row)
    rows_left = Counter(keys)
    lost = [parent for parent in rows_below if not rows_left[parent]]
    for parent in lost:
        for row in set(rows_below[parent]).difference(draft.broken):
            draft.reject(row, f"its parent {parent!r} is not in {key_column!r}", "Add it, or correct the cell.")
            rows_left[keys[row]] -= 1
            if not rows_left[keys[row]]:
                lost.append(keys[row])


def _link(draft: TableDraft, keys: Sequence[str], parents: list[list[str]], names_of_parents: Sequence[str]) -> None:
    """A parent without a row is added."""
    wanted = {parent for row in parents for parent in row}
    node_by_key: dict[str, int] = {}
    for row, (key, node) in enumerate(zip(keys, draft.row_nodes, strict=True)):
        if key in wanted and node != TOP and node_by_key.setdefault(key, node) != node:
            raise HidecError(f"{draft.table.place(row)}: two nodes are called {key!r}, a parent. Give parents by id.")
    for node, own, name in zip(draft.row_nodes, parents, names_of_parents, strict=True):
        for key in own if node != TOP else []:
            draft.link(node_by_key[key] if key in node_by_key else draft.add(key, name), node)
