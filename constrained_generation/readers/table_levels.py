"""Tables in which a row spells its own path: in one cell, or with a name, a code or both for each level.

Blank levels on the left repeat the row above, so this covers staircases and merged cells too. A single column of
names or ids beside the levels is about the row's last node.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.profile import MOST, Kind, is_code
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.readers.columns import Candidate, Columns, TableDraft, Trust, is_prose
from constrained_generation.readers.draft import TOP
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.separators import detect_separator, split_at, standard_paths

ROLES = ("id", "code", "name")


class _Step(NamedTuple):
    """One level of a row."""

    id: str
    code: str
    name: str

    @property
    def key(self) -> str:
        return self.id or self.code or self.name


_BLANK = _Step("", "", "")
_Route = tuple[str, ...]
"""The keys from the top down to a node."""


def has_levels(table: Columns) -> bool:
    """Whether the options say so."""
    has_paths = bool(table.options.path_separator and table.options.name_column)
    return has_paths or table.options.form == "levels" or any(len(table.given(role)) > 1 for role in ROLES)


def path_candidates(table: Columns) -> list[Candidate]:
    """Columns of written paths. One that leads to each row's parent goes with the column of names."""
    found = []
    for name in table.given("name") + table.free():
        column = table[name]
        describes = role_of(name) in ("description", "synonyms")
        if column.kind is not Kind.WORDS or (describes and name != table.best_names(table.free())):
            continue
        is_indented = sum(cell[0] in "-–—" for cell in column.counts) * 3 > len(column.counts)
        is_note = "\n" in "".join(column.counts) or (is_prose(column) and SEPARATOR not in column.cells[-1])
        if (is_indented or is_note) and not table.options.name_column:
            continue
        separator = table.options.path_separator or detect_separator(list(column.counts))
        trust = Trust.STATED if role_of(name) == "path" else Trust.SURE
        if sum(separator in cell for cell in column.cells) * 3 <= column.filled and trust is Trust.SURE:
            continue
        if describes and separator not in (SEPARATOR, " / "):  # `Horses: live` is one name.
            continue
        if (describes or column.filled_share < 0.5) and trust is Trust.SURE:
            trust = Trust.POSSIBLE
        flags = {"name_column": table.spell(name)}
        if not table.options.path_separator:
            flags["path_separator"] = separator
        names = "" if table.options.name_column else table.best_names([each for each in table.free() if each != name])
        rows = zip(column.cells, table[names].cells, strict=True) if names and table[names].is_text else ()
        if rows and sum(split_at(path, separator)[-1] == own for path, own in rows) * 2 < len(table):
            if column.distinct_share < MOST or column.filled_share < 1:
                flags["name_column"] = table.spell(name, names)
            elif table.holds_slugs(name):  # Such as /food/green-tea.
                flags = {"code_column": table.spell(name), "codes": "dots"}
        found.append(Candidate(flags, trust))
    return found


def stepping_pairs(table: Columns) -> list[Candidate]:
    """A code and then its name, one column further right on each level, so that a column holds both."""
    if table.options.columns or table[table.header[0]].filled_share == 1:
        return []
    starts = []
    for cells in zip(*(column.cells for column in table.profile), strict=True):
        start = next((index for index, cell in enumerate(cells) if cell), len(cells))
        if start + 1 < len(cells) and is_code(cells[start]) and cells[start + 1] and not is_code(cells[start + 1]):
            starts.append(start)
    levels = sorted(set(starts))
    if len(starts) < 0.8 * len(table) or not any(after == before + 1 for before, after in pairwise(levels)):
        return []
    codes, names = (table.spell(*(table.header[level + shift] for level in levels)) for shift in (0, 1))
    return [Candidate({"code_column": codes, "name_column": names}, Trust.SURE)]


def without_zero_filling(columns: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """In `A,00,000`, `A,01,000`, `A,01,011` the zeros stand for no code. The first row shows it."""
    if any("" in cells for cells in columns):
        return columns
    filled = [index for index, cells in enumerate(columns) if index and not cells[0].strip("0")]
    blanked = {index: [cell if cell.strip("0") else "" for cell in columns[index]] for index in filled}
    pairs = (pair for upper, lower in pairwise(blanked.values()) for pair in zip(upper, lower, strict=True))
    has_gaps = any(low and not high for high, low in pairs)
    return columns if has_gaps else [blanked.get(index, cells) for index, cells in enumerate(columns)]


def add_by_levels(draft: TableDraft) -> None:
    id_columns, code_columns, name_columns = levels = _level_columns(draft.table)
    ids, codes, names = ([draft.use(column) for column in columns] for columns in levels)
    shown = [" and ".join(map(repr, dict.fromkeys(filter(None, level)))) for level in zip(*levels, strict=True)]
    separator = draft.table.options.path_separator
    if len(shown) == 1:
        draft.sentences.append(f"{shown[0]} holds each label's path, with {separator!r} in between.")
    else:
        draft.sentences.append(f"The levels, from the top down, are in {', then '.join(shown)}.")
    keys = {*id_columns, *code_columns} - {""}
    own_id = draft.own_column("id") or ("" if keys else draft.own_column("code") or draft.unnamed_id_column())
    own_ids = draft.use(own_id)
    own_name = "" if name_columns[-1] else draft.name_column()
    if own_id:
        draft.sentences.append(f"Ids are in {own_id!r}.")
    if own_name:
        draft.sentences.append(f"Each row's last level is named in {own_name!r}.")

    cells = zip(ids, without_zero_filling(codes), names, strict=True)
    rows: Iterable[Sequence[_Step]] = zip(*(map(_Step, *level) for level in cells), strict=True)
    if not keys.isdisjoint(name_columns):  # Pairs step to the right, so a row has only its first level with a code.
        rows = map(_first_step_alone, rows)
    if keys:
        ends_with_own = bool(code_columns[-1]) and draft.table[code_columns[-1]].is_key
        _add_keyed(draft, *_gather(draft, _paths(draft, rows, []), own_ids, draft.use(own_name), ends_with_own))
        return
    if not separator:
        paths = {row: join_path(step.name for step in path) for row, path in _paths(draft, rows, name_columns)}
    else:  # A cell may then hold several levels, and a blank one holds none.
        standard = [standard_paths(cells, separator, "path_separator" in draft.flags) for cells in names]
        paths = {row: SEPARATOR.join(filter(None, own)) for row, own in enumerate(zip(*standard, strict=True))}
    for row in [row for row, path in paths.items() if not path]:
        draft.reject(row, f"the column {name_columns[-1]!r} is empty")
        del paths[row]
    kept = list(paths)
    nodes = draft.add_paths([*paths.values()], [own_ids[row] for row in kept], lambda at: draft.table.place(kept[at]))
    for row, node in zip(kept, nodes, strict=True):
        draft.row_nodes[row] = node


def _level_columns(table: Columns) -> list[list[str]]:
    """For each of `ROLES`, the column of each level, which may be empty."""
    ids, codes, names = map(table.given, ROLES)
    if table.options.form == "levels" and not names:
        first, *others = names = table.free() or table.header
        if others and table[first].holds_codes and table[first].is_key and table[others[0]].distinct_share < 1:
            names = others
    depth = max(map(len, (ids, codes, names)))
    if any(len(columns) not in (0, 1, depth) for columns in (ids, codes, names)):
        raise HidecError("give as many ids and codes as names. Leave out one that a level lacks, as in A,,C.")
    levels = [columns if len(columns) == depth > 1 else [""] * depth for columns in (ids, codes, names)]
    return levels if depth > 1 else [[""], [""], names]


def _first_step_alone(steps: Sequence[_Step]) -> list[_Step]:
    first = next((step for step in steps if step.id or step.code), None)
    return [step if step is first else _BLANK for step in steps]


def _paths(draft: TableDraft, rows: Iterable[Sequence[_Step]], names: list[str]) -> Iterator[tuple[int, list[_Step]]]:
    """The path of each row that is not broken. If the levels are only `names`, none in between may be blank."""
    previous: list[_Step] = []
    # If every row has the last level, it may follow a shorter path.
    has_leaves = any(names[-1:]) and draft.table[names[-1]].filled == len(draft.table) > 2
    for row, steps in enumerate(rows):
        if _BLANK not in steps:
            previous = list(steps)
            yield row, list(steps)
            continue
        first = next((level for level, step in enumerate(steps) if step != _BLANK), None)
        if first is None:
            draft.reject(row, "all its levels are empty")
            continue
        path = [*(previous or steps)[:first], *steps[first:]]
        kept = [step for step in path if step != _BLANK]
        if names and _BLANK in path[: max(len(kept) - has_leaves, 1)]:
            draft.reject(row, f"the column {names[path.index(_BLANK)]!r} is empty")
        else:
            previous = path
            yield row, kept


def _gather(
    draft: TableDraft,
    paths: Iterable[tuple[int, list[_Step]]],
    own_ids: Sequence[str],
    own_names: Sequence[str],
    ends_with_own: bool,
) -> tuple[dict[_Route, _Step], dict[int, _Route]]:
    """(What the rows say about each node, each row's own node). A node has one name.

    With `ends_with_own`, the last column has a code for every row, whatever its level.
    """
    steps: dict[_Route, _Step] = {}
    ends = {}
    for row, path in paths:
        if path[1:] and not (path[-1].name or own_names[row] or is_code(path[-1].key)) and any(own_names):
            path[-2:] = [path[-2]._replace(name=path[-1].key)]  # A section's name may stand right beside its code.
        keys = [step.key for step in path]
        id_, code, name = path[-1]
        path[-1] = _Step(own_ids[row] or id_, code or (id_ if own_ids[row] else ""), name or own_names[row])
        route: _Route = ()
        for step, key in zip(path, keys, strict=True):
            # A node may fill two levels in a row, but short numbers may start again.
            is_same_code = route[-1:] == (key,) and key != step.name
            if not (is_same_code and (len(key) > 2 or ends_with_own or steps[route].name == step.name != "")):
                route += (key,)
            known = steps.setdefault(route, step)
            if known.name and step.name and known.name != step.name and not _are_alike(known.name, step.name):
                draft.reject(row, f"the code {key!r} is given to both {known.name!r} and {step.name!r}", "Correct one.")
                break
            if step is path[-1] or not known.name:
                steps[route] = _Step(step.id or known.id, step.code or known.code, step.name or known.name)
        else:
            ends[row] = route
    return steps, ends


def _are_alike(name: str, other: str) -> bool:
    """Whether they differ only in case, spaces and punctuation."""
    return list(filter(str.isalnum, name.casefold())) == list(filter(str.isalnum, other.casefold()))


def _add_keyed(draft: TableDraft, steps: dict[_Route, _Step], ends: dict[int, _Route]) -> None:
    """A node's code is its id, unless other nodes have that code too. Then the codes on its path are."""
    names_by_key = defaultdict(list)
    for step in steps.values():
        names_by_key[step.id or step.code].append(step.name)
    names_by_key.pop("", None)
    are_ids = all(len(names) == 1 or (len(set(names)) == 1 and names[0]) for names in names_by_key.values())
    nodes: dict[_Route, int] = {(): TOP}
    for route, step in steps.items():
        key = step.id or step.code
        nodes[route] = draft.add(key and (key if are_ids else ".".join(route)), step.name, nodes[route[:-1]])
        draft.describe(nodes[route], codes=[step.code] if are_ids else [])
    for row, route in ends.items():
        draft.row_nodes[row] = nodes[route]

    # In a staircase, a row such as `75, 75.0, Vets` brings two codes with one name. A first child follows its parent.
    above = Counter(parent for parents in draft.parents for parent in parents)
    if sum(bool(draft.names[node]) for node in above) * 2 > len(above):
        for node in sorted(above, reverse=True):
            if not draft.names[node] and above[node] == 1 and node in draft.parents[min(node + 1, len(draft.ids) - 1)]:
                draft.names[node] = draft.names[node + 1]
