"""Tables in which a row spells its own path: in one cell, or with a name, a code or both for each level.

Blank levels on the left repeat the row above, so this covers staircases and merged cells too. A single column of
names or ids beside the levels is about the row's last node.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.profile import MOST, Kind, is_code
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import Candidate, Draft
from constrained_generation.readers.nodes import TOP
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import role_of
from constrained_generation.readers.separators import detect_separator, split_at
from constrained_generation.readers.written_paths import add_paths, add_written_paths

_ROLES = ("id", "code", "name")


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


def are_given(table: Columns, options: TaxonomyOptions) -> bool:
    has_paths = bool(options.path_separator and options.name_column)
    return has_paths or any(len(table.given(role, options)) > 1 for role in _ROLES)


def path_candidates(table: Columns, options: TaxonomyOptions) -> list[Candidate]:
    """Columns of written paths. One that leads to each row's parent goes with the column of names."""
    found = []
    free = table.free(options)
    for name in table.given("name", options) + free:
        column = table.profile[name]
        if column.kind is not Kind.WORDS or role_of(name) in ("description", "synonyms"):
            continue
        separator = options.path_separator or detect_separator(list(column.counts))
        is_named = role_of(name) == "path"
        if sum(separator in cell for cell in column.cells) * 3 <= column.filled and not is_named:
            continue
        paths = [split_at(cell, separator) for cell in column.cells]
        flags = {"name_column": table.spell(name), "path_separator": separator}
        names = table.best_names([other for other in free if other != name], options)
        if names and table.profile[names].is_text and not options.name_column:
            ends = sum(path[-1] == own for path, own in zip(paths, table.profile[names].cells, strict=True))
            if ends * 2 < len(paths) and (column.distinct_share < MOST or column.filled_share < 1):
                flags["name_column"] = table.spell(name, names)
            elif ends * 2 < len(paths) and table.best_names([name, names], options) == names and separator == "/":
                flags = {"code_column": table.spell(name), "codes": "dots"}  # Such as /food/green-tea.
        found.append(Candidate(flags, is_sure=True, is_named=is_named))
    return found


def stepping_pairs(table: Columns, options: TaxonomyOptions) -> list[Candidate]:
    """A code and then its name, one column further right on each level, so that a column holds both."""
    if options.columns or next(iter(table.profile)).filled_share == 1:
        return []
    starts = []
    for cells in zip(*(column.cells for column in table.profile), strict=True):
        start = next(index for index, cell in enumerate(cells) if cell) if any(cells) else len(cells)
        if start + 1 < len(cells) and is_code(cells[start]) and cells[start + 1] and not is_code(cells[start + 1]):
            starts.append(start)
    levels = sorted(set(starts))
    overlaps = any(after == before + 1 for before, after in pairwise(levels))
    if not overlaps or len(starts) < 0.8 * len(table.profile[table.header[0]].cells):
        return []
    codes = table.spell(*(table.header[level] for level in levels))
    names = table.spell(*(table.header[level + 1] for level in levels))
    return [Candidate({"code_column": codes, "name_column": names}, is_sure=True)]


def without_zero_filling(columns: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """In `A,00,000`, `A,01,000`, `A,01,011` the zeros stand for no code. The first row shows it."""
    if not columns or any("" in cells for cells in columns):
        return columns
    blanked = [columns[0]]
    for cells in columns[1:]:
        is_filling = not cells[0].strip("0")
        blanked.append([cell if cell.strip("0") else "" for cell in cells] if is_filling else cells)
    ends = [cells for cells, before in zip(blanked, columns, strict=True) if cells is not before]
    has_gaps = any(low and not high for upper, lower in pairwise(ends) for high, low in zip(upper, lower, strict=True))
    return columns if has_gaps else blanked


def add_by_levels(draft: Draft) -> None:
    levels = _level_columns(draft)
    cells = {role: list(map(draft.use, columns)) for role, columns in levels.items()}
    shown = [
        " and ".join(repr(name) for name in dict.fromkeys(each) if name) for each in zip(*levels.values(), strict=True)
    ]
    if len(shown) == 1:
        draft.sentences.append(f"{shown[0]} holds each label's path, with {draft.options.path_separator!r} in between.")
    else:
        draft.sentences.append(f"The levels, from the top down, are in {', then '.join(shown)}.")

    keys = set(filter(None, levels["id"] + levels["code"]))
    own_id = draft.own_column("id") or ("" if keys else draft.own_column("code") or draft.unnamed_id_column())
    ids = draft.use(own_id)
    if own_id:
        draft.sentences.append(f"Ids are in {own_id!r}.")
    if not keys:
        _add_named(draft, cells, levels["name"], ids if own_id else None)
        return
    own_name = "" if levels["name"][-1] else draft.name_column()
    if own_name:
        draft.sentences.append(f"Each row's last level is named in {own_name!r}.")
    cells["code"] = list(map(list, without_zero_filling(cells["code"])))
    rows = _steps(cells, share_columns=not keys.isdisjoint(levels["name"]))
    paths = _paths(draft, rows, levels["name"], may_skip=True)
    _add_keyed(draft, *_gather(draft, paths, ids, draft.use(own_name)))


def _level_columns(draft: Draft) -> dict[str, list[str]]:
    """For each role, the column of each level, which may be empty."""
    table = draft.table
    given = {role: table.given(role, draft.options) for role in _ROLES}
    if draft.options.form == "levels" and not given["name"]:
        first, *others = given["name"] = table.free(draft.options) or table.header
        if others and table.profile[first].holds_codes and table.profile[first].distinct_share == 1:
            given["name"] = others if table.profile[others[0]].distinct_share < 1 else given["name"]
    depth = max(map(len, given.values()))
    if any(len(columns) not in (0, 1, depth) for columns in given.values()):
        raise HidecError("give as many ids and codes as names. Leave out one that a level lacks, as in A,,C.")
    levels = {role: columns if len(columns) == depth > 1 else [""] * depth for role, columns in given.items()}
    return levels | {"name": given["name"]} if depth == 1 else levels


def _steps(cells: dict[str, list[list[str]]], share_columns: bool = False) -> Iterator[list[_Step]]:
    """Each row's levels. If codes and names `share_columns`, a row has only the first level at which it has a code."""
    levels = [map(_Step, *columns) for columns in zip(*cells.values(), strict=True)]
    for steps in zip(*levels, strict=True):
        if share_columns:
            own = next((step for step in steps if step.id or step.code), None)
            yield [step if own and step is own else _BLANK for step in steps]
        else:
            yield list(steps)


def _paths(draft: Draft, rows: Iterator[list[_Step]], names: list[str], may_skip: bool) -> dict[int, list[_Step]]:
    """The path of each row that is not broken. With `may_skip`, a level in between may be blank."""
    paths = {}
    previous = [_BLANK] * len(names)
    leaves = draft.table.profile[names[-1]] if names[-1] else None
    # If every row has the last level, it may follow a shorter path.
    has_leaves = leaves is not None and leaves.filled_share == 1 and leaves.filled > 2
    for row, steps in enumerate(rows):
        filled = [level for level, step in enumerate(steps) if step.key]
        if not filled:
            draft.reject(row, "all its levels are empty")
            continue
        path = previous[: filled[0]] + steps[filled[0] :]
        last = max(level for level, step in enumerate(path[:-1]) if step.key or not level) if has_leaves else filled[-1]
        if not may_skip and _BLANK in path[: last + 1]:
            draft.reject(row, f"the column {names[path.index(_BLANK)]!r} is empty")
            continue
        paths[row] = [step for step in path if step.key]
        previous = path
    return paths


def _add_named(draft: Draft, cells: dict[str, list[list[str]]], columns: list[str], ids: list[str] | None) -> None:
    separator = draft.options.path_separator
    if separator:  # A cell may then hold several levels, and a blank one holds none.
        rows = enumerate(zip(*cells["name"], strict=True))
        paths = {row: [name for cell in own if cell for name in split_at(cell, separator)] for row, own in rows}
        for row in [row for row, path in paths.items() if not path]:
            draft.reject(row, f"the column {columns[-1]!r} is empty")
            del paths[row]
    else:
        steps = _paths(draft, _steps(cells), columns, may_skip=False)
        paths = {row: [step.name for step in path] for row, path in steps.items()}
    kept = list(paths)
    kept_ids = [ids[row] for row in kept] if ids else None

    def place(index: int) -> str:
        return draft.table.place(kept[index])

    if separator == SEPARATOR and len(columns) == 1:
        nodes = add_written_paths(draft.nodes, [cells["name"][0][row] for row in kept], kept_ids, None, place)
    else:
        nodes = add_paths(draft.nodes, list(paths.values()), kept_ids, place)
    for row, node in zip(kept, nodes, strict=True):
        draft.row_nodes[row] = node


def _gather(
    draft: Draft,
    paths: dict[int, list[_Step]],
    own_ids: list[str],
    own_names: list[str],
) -> tuple[dict[_Route, _Step], dict[int, _Route]]:
    """(What the rows say about each node, each row's own node). A node has one name."""
    steps: dict[_Route, _Step] = {}
    ends = {}
    for row, path in paths.items():
        keys = [step.key for step in path]
        id_, code, name = path[-1]
        path[-1] = _Step(own_ids[row] or id_, code or (id_ if own_ids[row] else ""), name or own_names[row])
        route: _Route = ()
        for step, key in zip(path, keys, strict=True):
            # A node may fill two levels in a row, but short numbers may start again.
            is_same_code = route[-1:] == (key,) and key != step.name
            if not (is_same_code and (len(key) > 2 or steps[route].name == step.name != "")):
                route += (key,)
            known = steps.setdefault(route, step)
            if known.name and step.name and known.name != step.name:
                draft.reject(row, f"the code {key!r} is given to both {known.name!r} and {step.name!r}", "Correct one.")
                break
            if step is path[-1] or not known.name:
                steps[route] = _Step(step.id or known.id, step.code or known.code, step.name or known.name)
        else:
            ends[row] = route
    return steps, ends


def _add_keyed(draft: Draft, steps: dict[_Route, _Step], ends: dict[int, _Route]) -> None:
    """A node's code is its id, unless other nodes have that code too. Then the codes on its path are."""
    names_by_key = defaultdict(list)
    for step in steps.values():
        names_by_key[step.id or step.code].append(step.name)
    names_by_key.pop("", None)
    keys_are_ids = all(len(names) == 1 or (len(set(names)) == 1 and names[0]) for names in names_by_key.values())
    nodes = draft.nodes
    node_by_route: dict[_Route, int] = {(): TOP}
    for route, step in steps.items():
        parent = node_by_route[route[:-1]]
        if step.id or step.code:
            node = nodes.add(step.id or step.code if keys_are_ids else ".".join(route), step.name)
            if parent != node and parent not in nodes.parents[node]:
                nodes.link(parent, node)
            nodes.describe(node, codes=[step.code] if keys_are_ids else [])
        else:
            node = nodes.child(parent, step.name)
        node_by_route[route] = node
    for row, route in ends.items():
        draft.row_nodes[row] = node_by_route[route]
    _name_implied_levels(draft)


def _name_implied_levels(draft: Draft) -> None:
    """In a staircase, a row such as `75, 75.0, Vets` brings two codes with one name."""
    nodes = draft.nodes
    above = {parent for parents in nodes.parents for parent in parents}
    if sum(bool(nodes.names[node]) for node in above) * 2 > len(above):
        for node in reversed(range(len(nodes.ids))):  # A first child comes right after its parent.
            if not nodes.names[node] and node + 1 < len(nodes.ids) and node in nodes.parents[node + 1]:
                nodes.names[node] = nodes.names[node + 1]
