"""Tables with a header. The hierarchy comes from a parent column, from level columns, from paths or from codes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import SAMPLE_ROWS, Row
from constrained_generation.files.headers import find_columns, holds_ids, level_groups, words_of
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.codes import parents_by_code
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outline import parents_by_indent
from constrained_generation.readers.path_lines import add_paths, add_written_paths
from constrained_generation.readers.roles import role_of

NO_PARENT = frozenset({"", "0", "-1", "-", "null", "none", "nil", "nan", "na", "n/a", "\\n", "root"})
"""What stands in a top-level node's parent cell, unless a node has this id."""
_FLOAT_OR_BLANK = re.compile(r"(-?\d+\.0)?")
"""A column of whole numbers is often saved as 1.0, 2.0."""
_BETWEEN_ITEMS = re.compile(r"\s*[|;\n]\s*")


def read_table(header: Sequence[str], rows: Iterable[Row], unit: str, options: TaxonomyOptions) -> Taxonomy:
    return _Table(header, rows, unit, options).read()


def split_items(cell: str) -> list[str]:
    items = _BETWEEN_ITEMS.split(cell) if "|" in cell or ";" in cell or "\n" in cell else [cell]
    return list(filter(None, items))


class _Table:
    def __init__(self, header: Sequence[str], rows: Iterable[Row], unit: str, options: TaxonomyOptions) -> None:
        self.header, self.unit, self.options = list(header), unit, options
        self.numbers: list[int] = []
        self.cells: dict[str, list[str]] = {column: [] for column in header}
        columns = list(self.cells.values())
        for number, cells in rows:
            if len(cells) < len(columns):
                cells = cells + [""] * (len(columns) - len(cells))
            self.numbers.append(number)
            for column, cell in zip(columns, cells, strict=True):
                column.append(cell)
        if not self.numbers:
            raise HidecError("the table has a header but no rows. Check that the file is whole.")
        for name, column in self.cells.items():
            column[:] = map(clean, column)
            if role_of(name) in ("id", "code", "parent", "depth") and all(map(_FLOAT_OR_BLANK.fullmatch, column)):
                column[:] = (cell.removesuffix(".0") for cell in column)
        self.nodes = Nodes()
        named = find_columns(options.name_column, header, "--name-column") if options.name_column else []
        self.level_groups = [named] if len(named) > 1 else level_groups(header)
        self.levels = self.level_groups[0] if self.level_groups else []

    def read(self) -> Taxonomy:
        ids = self._values("id") or self._values("code")
        if self._candidates("parent"):
            found = self._by_parents()
        elif self.levels:
            found = self._by_levels(ids)
        elif paths := self._path_column():
            self._refuse_blanks(paths)
            found = add_written_paths(self.nodes, self.cells[paths], ids, self.options.path_separator, self._place)
        else:
            found = self._by_codes(ids)
        blank = [""] * len(found)
        details = [self._values(role) for role in ("description", "code", "synonyms")]
        if details[1] == [self.nodes.ids[node] for node in found]:
            details[1] = None
        if any(details):
            for node, description, code, synonyms in zip(found, *(each or blank for each in details), strict=True):
                description = "" if description == self.nodes.names[node] else description
                self.nodes.describe(node, description, split_items(code), split_items(synonyms))
        return self.nodes.build(drop_root=bool(self._candidates("child")))

    def _place(self, at: int) -> str:
        return f"{self.unit} {self.numbers[at]}"

    def _candidates(self, role: str) -> list[str]:
        """The columns that may have this role, likeliest first."""
        if given := getattr(self.options, f"{role}_column", None):
            found = find_columns(given, self.header, f"--{role}-column")
            return found if len(found) == 1 else []
        taken = {column for group in self.level_groups for column in group}
        for name in self.options.columns:
            taken.update(column for column in self.header if words_of(column) == words_of(name))
        language = (self.options.language or "en").lower()
        found = [c for c in self.header if role_of(c) == role and c not in taken and any(self.cells[c])]
        return sorted(found, key=lambda c: (language not in words_of(c), words_of(c) != (role,), len(words_of(c)), c))

    def _values(self, role: str) -> list[str] | None:
        return next((self.cells[column] for column in self._candidates(role)), None)

    @cached_property
    def _names(self) -> list[str] | None:
        found = self._candidates("name") or self._candidates("child")
        if not found and self.levels:
            return [path[-1] for path in self._level_paths(self.levels)]
        if not found:
            unknown = [
                c for c in self.header if role_of(c) is None and any(map(_has_word, self.cells[c][:SAMPLE_ROWS]))
            ]
            found = self._candidates("description") or unknown
        if len(found) > 1 and words_of(found[0]) != ("name",):
            warn(f"The names come from the column {found[0]!r}, not {quoted(found[1:])}. Choose with --name-column.")
        return self.cells[found[0]] if found else None

    def _refuse_blanks(self, column: str) -> None:
        if "" in self.cells[column]:
            at = self.cells[column].index("")
            raise HidecError(f"{self._place(at)}: the column {column!r} is empty. Fill it in, or remove the row.")

    def _add_rows(self, ids: Sequence[str]) -> list[int]:
        found: list[int] = []
        names = self._names or [""] * len(ids)
        try:
            for id_, name in zip(ids, names, strict=True):
                if not id_:
                    raise HidecError("the row has no id or code. Fill it in, or remove the row.")
                found.append(self.nodes.add(id_, name))
        except HidecError as error:
            raise HidecError(f"{self._place(len(found))}: {error}") from None
        if self._names and (nameless := [at for at, node in enumerate(found) if not self.nodes.names[node]]):
            listed = some([f"{ids[at]!r} ({self._place(at)})" for at in nameless])
            warn(f"These nodes have no name, and are called by their ids: {listed}.")
        return found

    def _by_parents(self) -> list[int]:
        """Parents may be given by id, by code or by name: the key is the column that holds most of them."""
        parent_columns = sorted(self._candidates("parent"), key=lambda column: not holds_ids(column))
        keys = [column for role in ("id", "code", "child", "name") for column in self._candidates(role)]
        keys = keys or [column for column in self.header if column not in parent_columns and any(self.cells[column])]
        if not keys:
            raise HidecError("there is a parent column, but none with ids or names. Give --id-column.")
        wanted = {column: set(self.cells[column]) - {""} for column in parent_columns}
        key, column = max(
            ((key, column) for key in keys for column in parent_columns),
            key=lambda pair: len(wanted[pair[1]].intersection(self.cells[pair[0]])) / max(1, len(wanted[pair[1]])),
        )
        own = key if role_of(key) == "id" else next(iter(self._candidates("id")), key)
        found = self._add_rows(self.cells[own])
        by_key = self.nodes.numbers if own == key else self._by_key(key, found, wanted[column])
        is_edge_list = own == key and (
            "child" in words_of(key)
            or (role_of(key) != "id" and "" not in self.cells[column] and len(self.header) == 2)
        )
        parent_names = next((self.cells[c] for c in parent_columns if c != column and "name" in words_of(c)), None)
        unknown = []
        for at, (node, cell) in enumerate(zip(found, self.cells[column], strict=True)):
            for parent in [cell] if cell in by_key or is_edge_list else re.split(r"\s*[|;,\n]\s*", cell):
                above = by_key.get(parent)
                if above is None and parent.casefold() not in NO_PARENT:
                    if is_edge_list:
                        above = self.nodes.add(parent, parent_names[at] if parent_names else "")
                    else:
                        unknown.append(f"{parent!r} ({self._place(at)})")
                if above is not None and above != node:
                    self.nodes.link(above, node)
        if unknown:
            raise HidecError(
                f"unknown parents, which no row has in the column {key!r}: {some(unknown)}. Add rows for them, or "
                "correct or empty these cells. If the columns are wrong, give --id-column and --parent-column."
            )
        self._compare_levels(found, column)
        return found

    def _by_key(self, key: str, found: list[int], wanted: set[str]) -> dict[str, int]:
        by_key: dict[str, int] = {}
        for at, (text, node) in enumerate(zip(self.cells[key], found, strict=True)):
            if text in wanted and by_key.setdefault(text, node) != node:
                raise HidecError(f"{self._place(at)}: two nodes are called {text!r}, a parent. Give parents by id.")
        return by_key

    def _compare_levels(self, found: list[int], column: str) -> None:
        if not self.levels or holds_ids(self.levels[0]):
            return
        differing = []
        for at, (node, *cells) in enumerate(zip(found, *(self.cells[level] for level in self.levels), strict=True)):
            path = [cell.casefold() for cell in cells if cell]
            parents = [self.nodes.names[parent].casefold() for parent in self.nodes.parents[node]]
            if cells[0] and (path[-2] not in parents if len(path) > 1 else parents):
                differing.append(f"{self.nodes.ids[node]!r} ({self._place(at)})")
        if differing:
            warn(f"The column {column!r} and the level columns disagree for {some(differing)}. {column!r} is followed.")

    def _level_paths(self, levels: Sequence[str]) -> list[list[str]]:
        """Blank cells on the left repeat the row above, as in a sheet with merged cells."""
        paths: list[list[str]] = []
        for at, cells in enumerate(zip(*(self.cells[level] for level in levels), strict=True)):
            filled = [level for level, cell in enumerate(cells) if cell] or [len(cells)]
            path = (paths[-1][: filled[0]] if paths else []) + list(cells[filled[0] : filled[-1] + 1])
            if len(path) <= filled[-1] or not all(path):
                gap = levels[min([*path, ""].index(""), len(levels) - 1) if any(cells) else 0]
                raise HidecError(f"{self._place(at)}: the column {gap!r} is empty. Fill it in, or remove the row.")
            paths.append(path)
        return paths

    def _by_levels(self, ids: list[str] | None) -> list[int]:
        paths = self._level_paths(self.levels)
        id_levels = next((g for g in self.level_groups[1:] if holds_ids(g[0]) and len(g) == len(self.levels)), None)
        if id_levels is None:
            if (names := self._values("name")) and not any(n == p[-1] for n, p in zip(names, paths, strict=True)):
                warn(f"The column {self._candidates('name')[0]!r} is read as the level below {self.levels[-1]!r}.")
                paths = [[*path, name] if name else path for path, name in zip(paths, names, strict=True)]
            return add_paths(self.nodes, paths, ids, self._place)
        found = []
        for at, (names, codes) in enumerate(zip(paths, self._level_paths(id_levels), strict=True)):
            node = TOP
            try:
                if len(codes) != len(names):
                    raise HidecError("the row has more or fewer ids than names. Give each level both.")
                for id_, name in zip(codes, names, strict=True):
                    parent, node = node, self.nodes.add(id_, name)
                    if parent != node and parent not in self.nodes.parents[node]:
                        self.nodes.link(parent, node)
            except HidecError as error:
                raise HidecError(f"{self._place(at)}: {error}") from None
            found.append(node)
        return found

    def _path_column(self) -> str | None:
        for column in [*self._candidates("path"), *self.header]:
            sample = self.cells[column][:SAMPLE_ROWS]
            is_named = role_of(column) == "path" or len(self.header) == 1
            if any(sample) and (is_named or sum(SEPARATOR in cell for cell in sample) * 3 > len(sample)):
                return column
        return None

    def _by_codes(self, ids: list[str] | None) -> list[int]:
        """One id may have several codes, in as many rows, and so several parents."""
        depths = self._depths()
        if ids is None:
            if depths and self._names:
                paths: list[list[str]] = []
                for name, above in zip(self._names, parents_by_indent(depths, self.numbers, self.unit), strict=True):
                    paths.append([name] if above == TOP else [*paths[above], name])
                return add_paths(self.nodes, paths, None, self._place)
            if self._names and all(role_of(column) in ("name", "description", "synonyms") for column in self.header):
                warn("No column gives parents, so the taxonomy is flat.")
                return add_paths(self.nodes, [[name] for name in self._names], None, self._place)
            raise HidecError(
                f"cannot find a hierarchy in the columns {quoted(self.header, 20)}. Give --id-column with "
                "--parent-column, or --code-column, or the level columns as --name-column A,B,C."
            )
        found = self._add_rows(ids)
        by_code: dict[str, int] = {}
        for at, (node, cell) in enumerate(zip(found, self._values("code") or ids, strict=True)):
            for code in split_items(cell):
                if by_code.setdefault(code, node) != node:
                    raise HidecError(f"{self._place(at)}: two nodes have the code {code!r}. Give each its own.")
        has_no_parents = "parent" in map(role_of, self.header) and not self._candidates("code")  # The column is empty.
        parents = parents_by_code(by_code, self.options.codes or ("flat" if has_no_parents else None))
        if depths and not self.options.codes and len(by_code) - len(parents) > depths.count(min(depths)):
            for node, above in zip(found, parents_by_indent(depths, self.numbers, self.unit), strict=True):
                self.nodes.link(TOP if above == TOP else found[above], node)
            return found
        if not parents and not self.options.codes:
            warn("No column gives parents and no code implies one, so the taxonomy is flat. See --parent-column.")
        elif not self._candidates("code") and not self.options.codes:
            warn("The parents are taken from how the ids begin. If the ids mean nothing, give --codes flat.")
        self._link_codes(by_code, parents)
        return found

    def _link_codes(self, by_code: dict[str, int], parents: dict[str, str]) -> None:
        """A node with several codes may stand above another in one place and below it in the next."""
        nodes, code_counts, circular = self.nodes, Counter(by_code.values()), []
        doubtful = []
        for code, parent in parents.items():
            if code_counts[by_code[code]] > 1:
                doubtful.append(code)
            else:
                nodes.link(by_code[parent], by_code[code])
        for code in sorted(doubtful, key=len):
            above, node = by_code[parents[code]], by_code[code]
            seen, waiting = {above}, [above]
            while waiting and node not in seen:
                new = set(nodes.parents[waiting.pop()]) - seen
                seen |= new
                waiting += new
            if node in seen:
                circular.append(f"{code} under {parents[code]}")
            else:
                nodes.link(above, node)
        if circular:
            warn(f"These links would put a node below itself, and are left out: {some(circular)}.")
        if both := [code for code, node in by_code.items() if code not in parents and nodes.parents[node]]:
            warn(f"The nodes of the top-level codes {quoted(both)} have parents by other codes, and stand below those.")

    def _depths(self) -> list[int] | None:
        cells = self._values("depth") or []
        wrong = [at for at, cell in enumerate(cells) if not (cell.isdecimal() and len(cell) < 5)]
        if len(wrong) * 2 < len(cells) and wrong:
            raise HidecError(
                f"{self._place(wrong[0])}: the level {cells[wrong[0]]!r} is not a whole number. Correct it."
            )
        return None if wrong else list(map(int, cells))


def _has_word(cell: str) -> bool:
    return any(letter.isalpha() for letter in cell)
