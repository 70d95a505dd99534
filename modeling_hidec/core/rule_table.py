"""The user's rules, and which of them is the first to match a row. Only the standard library is needed."""

import csv
import difflib
import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Lookup, says_no_label, with_plain_quotes
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.input_rows import installed_package
from modeling_hidec.core.table_cells import cell_text, plain_cell, table_rows

WILDCARD = "*"
NOTE_MARK = "#"
"""Starts the name of a column that is only for people to read."""
FEW_RULES = 32
"""Trying this many rules in turn is quicker than looking up each stretch of a cell."""


class Hit(NamedTuple):
    """What a rule says about the rows that match it."""

    row: int
    """The rule's row in its file, where the header counts too."""
    nodes: tuple[int, ...]
    """The answer lies at or below these. The root means "no label", and a rule without any leaves the model free."""
    is_fixed: bool


_Anchor = tuple[int, int | None, int | None]
"""A column, and the slice of its cell that a pattern spells out. One that may start anywhere has only its length."""


class RuleTable:
    """Rules for one taxonomy. They are indexed, so that a row's time does not grow with their number.

    Args:
        columns: The input's columns that the rules look at.
        rules: In their order, each one's row, its cell for each of `columns`, and its nodes.
    """

    def __init__(
        self, taxonomy: Taxonomy, columns: Sequence[str], rules: Iterable[tuple[int, Sequence[Any], tuple[int, ...]]]
    ) -> None:
        self.ids = taxonomy.ids
        self.columns = list(columns)
        self.hits: list[Hit] = []
        self._patterns: list[tuple[str, ...]] = []
        self._index: dict[tuple[_Anchor, ...], dict[tuple[str, ...], list[int]]] = defaultdict(dict)
        self._spellings: dict[tuple[str, ...], list[str]] = {}
        is_final = [*taxonomy.is_leaf[:-1].tolist(), True]
        for position, (row, cells, nodes) in enumerate(rules):
            patterns = tuple(map(compared_text, cells))
            self.hits.append(Hit(row, nodes, len(nodes) == 1 and is_final[nodes[0]]))
            self._patterns.append(patterns)
            anchors, key = _anchored(patterns)
            self._index[anchors].setdefault(key, []).append(position)

    @cached_property
    def digest(self) -> str:
        """The same for the same rules, in whatever kind of file."""
        ids = [*self.ids, "\n"]
        labels = {nodes: ascii(sorted(ids[node] for node in nodes)) for nodes in {hit.nodes for hit in self.hits}}
        lines = ["\n".join([*own, labels[hit.nodes]]) for own, hit in zip(self._patterns, self.hits, strict=True)]
        header = "\n".join(map(_letters, self.columns))
        return hashlib.sha256("\n\n".join([header, *lines]).encode(errors="replace")).hexdigest()[:16]

    @cached_property
    def narrows(self) -> bool:
        """Whether any rule leaves a choice to the model."""
        return any(hit.nodes and not hit.is_fixed for hit in self.hits)

    def contradictions(self) -> list[int]:
        """The rows with the conditions of an earlier one, and another label."""
        firsts: dict[tuple[str, ...], Hit] = {}
        pairs = zip(self._patterns, self.hits, strict=True)
        return [hit.row for patterns, hit in pairs if firsts.setdefault(patterns, hit).nodes != hit.nodes]

    def cells_of(self, row: Mapping[str, Any]) -> list[Any]:
        """Those that the rules look at. A column that the row lacks counts as blank."""
        names = tuple(row)
        if (spelled := self._spellings.get(names)) is None:
            spelled = [own_column(column, names, is_required=False) for column in self.columns]
            self._spellings = {names: spelled}
        return [row.get(column) for column in spelled]

    def hit(self, row: Mapping[str, Any]) -> Hit | None:
        """The first rule that matches."""
        cells = [self._as_in_rules(number, compared_text(cell)) for number, cell in enumerate(self.cells_of(row))]
        first = len(self.hits)
        for positions in self._candidates(cells):
            for position in positions:
                if position >= first:
                    break
                if all(map(_fits, self._patterns[position], cells)):
                    first = position
        return self.hits[first] if first < len(self.hits) else None

    def _candidates(self, cells: Sequence[str]) -> list[Sequence[int]]:
        """Rising lists of positions, which hold all rules that match."""
        if len(self.hits) <= FEW_RULES:
            return [range(len(self.hits))]
        found: list[Sequence[int]] = []
        for anchors, rules in self._index.items():
            keys: list[tuple[str, ...]] = [()]
            for column, start, stop in anchors:
                cell = cells[column]
                if start is None or len(keys) > 1:
                    stretches = _stretches(cell, stop or 0) if start is None else [cell[start:stop]]
                    keys = [(*key, stretch) for key in keys for stretch in stretches]
                elif keys:  # Most rules have only such anchors, and this is quicker.
                    keys[0] += (cell[start:stop],)
            for key in keys:
                if key in rules:
                    found.append(rules[key])
        return found

    def _as_in_rules(self, column: int, cell: str) -> str:
        """12 and 12.0 are one code, unless the rules have both. 7 and 007 may be two."""
        digits = cell.removesuffix(".0")
        codes = self._codes[column].get(digits.lstrip("0")) if digits.isdecimal() else None
        if not codes:
            return cell
        if spelled := next((own for own in (cell, digits, f"{digits}.0") if own in codes), None):
            return spelled
        code, row = next(iter(codes.items()))
        raise HidecError(
            f"The column {self.columns[column]!r} has {cell}, and row {row} of the rules has {code}. "
            "Spreadsheets drop zeros from numbers, so save both columns as text, with their zeros. "
            f"If these are two different codes, add a rule for {cell}; its label may be blank."
        )

    @cached_property
    def _codes(self) -> list[dict[str, dict[str, int]]]:
        """For each column, the patterns of digits with their rows, under their `bare_code`."""
        codes: list[dict[str, dict[str, int]]] = [defaultdict(dict) for _ in self.columns]
        for patterns, hit in zip(self._patterns, self.hits, strict=True):
            for own, pattern in zip(codes, patterns, strict=True):
                if pattern.removesuffix(".0").isdecimal():
                    own[pattern.removesuffix(".0").lstrip("0")].setdefault(pattern, hit.row)
        return codes


def compared_text(cell: Any) -> str:
    """A cell without differences of case, spacing and quotes. The number 12.0 is 12, but the text may be a code."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = cell if isinstance(cell, str) else cell_text(plain_cell(cell))
    text = str(cell) if text is None else text
    if not text.isascii():
        text = with_plain_quotes(unicodedata.normalize("NFKC", text))
    return " ".join(text.casefold().replace(">", " > ").split())


def bare_code(cell: Any) -> str:
    """As `compared_text`, and without the zeros that programs drop from a code or add to it."""
    return compared_text(cell).removesuffix(".0").lstrip("0")


def _anchored(patterns: Sequence[str]) -> tuple[tuple[_Anchor, ...], tuple[str, ...]]:
    """Where each pattern has its longest stretch without a wildcard, and those stretches."""
    anchors: list[_Anchor] = []
    stretches = []
    for column, pattern in enumerate(patterns):
        pieces = pattern.split(WILDCARD)
        if not (longest := pattern if len(pieces) == 1 else max(pieces, key=len)):
            continue
        if len(pieces) == 1:
            anchors.append((column, 0, None))
        elif longest == pieces[-1]:
            anchors.append((column, -len(longest), None))
        else:
            anchors.append((column, 0 if longest == pieces[0] else None, len(longest)))
        stretches.append(longest)
    return tuple(anchors), tuple(stretches)


def _stretches(cell: str, length: int) -> set[str]:
    return {cell[start : start + length] for start in range(len(cell) - length + 1)}


def _fits(pattern: str, cell: str) -> bool:
    """Each piece between wildcards is taken where it first comes, so no pattern can make this slow."""
    if WILDCARD not in pattern:
        return pattern in ("", cell)
    first, *inner, last = pattern.split(WILDCARD)
    position = len(first) if cell.startswith(first) else -1
    for piece in inner:
        if position < 0 or (position := cell.find(piece, position)) < 0:
            return False
        position += len(piece)
    return position >= 0 and cell.endswith(last, position)


def own_column(column: str, names: Sequence[str], is_required: bool = True) -> str:
    """How the input spells a column of the rules. One that it nearly has is refused even if it is not required."""
    by_letters = {_letters(name): name for name in reversed(names)}
    if column in names or _letters(column) in by_letters:
        return column if column in names else by_letters[_letters(column)]
    nearest = difflib.get_close_matches(_letters(column), by_letters, n=1, cutoff=0 if is_required else 0.85)
    if not nearest and not is_required:
        return column
    hint = f" Its nearest column is {by_letters[nearest[0]]!r}." if nearest else ""
    raise HidecError(
        f"the rules look at the column {column!r}, which the input lacks.{hint} "
        f"Give both the same name. If the column only holds your notes, start its name with {NOTE_MARK}."
    )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def condition_columns(columns: Iterable[str], label_column: str) -> list[str]:
    return [column for column in columns if column != label_column and not column.startswith(NOTE_MARK)]


def rule_table(source: Any, lookup: Lookup, rows: Sequence[Mapping[str, Any]]) -> RuleTable:
    """From a file, a frame or rows, unless the rules were read before. `rows` are the cells of some of the input."""
    if hasattr(source, "hit"):  # A checkpoint's code has a class of its own.
        if source.ids != lookup.taxonomy.ids:
            raise HidecError("These rules were read for another taxonomy. Read them again, with this model's.")
        return source
    if package := installed_package():
        return package.read_rules(source, lookup.taxonomy, rows)
    is_file = isinstance(source, str | os.PathLike)
    if is_file:
        try:
            with open(source, encoding="utf-8-sig", newline="") as file:
                header, *lines = csv.reader(file)
            source = [dict(zip_longest(header, cells[: len(header)])) for cells in lines]
        except (ValueError, csv.Error):
            source = []
    rules = list(table_rows(source))
    if not rules or not all(isinstance(rule, Mapping) and "label" in rule for rule in rules):
        raise HidecError("Give the rules as rows with a `label`, or as CSV in UTF-8. For other files, install hidec.")
    columns = condition_columns(dict.fromkeys(column for rule in rules for column in rule), "label")
    names = list(dict.fromkeys(name for row in rows for name in row))
    spelled = [own_column(column, names) for column in columns] if rows else columns
    parsed = []
    for row, rule in enumerate(rules, 2 if is_file else 1):
        if any(map(compared_text, rule.values())):
            parsed.append((row, [rule.get(column) for column in columns], _nodes(lookup, row, rule["label"])))
    return RuleTable(lookup.taxonomy, spelled, parsed)


def _nodes(lookup: Lookup, row: int, cell: Any) -> tuple[int, ...]:
    text = (cell_text(plain_cell(cell)) or "").strip()
    if says_no_label(text) and not lookup.matches(text):
        return (lookup.taxonomy.root,)
    try:
        return tuple(lookup.find_all([text] if lookup.matches(text) else map(str.strip, text.split("|"))))
    except HidecError as error:
        raise HidecError(f"The rules, row {row}: {error}") from None
