"""Reads rules, and concordances: tables of old and new codes, in which a split has one row for each new code."""

import difflib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import naming, quoted, some, warn
from constrained_generation.files.readings import without_flags
from constrained_generation.files.rows import FaultyCell
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.rule_table import NOTE_MARK, RuleTable, bare_code, compared_text, condition_columns, own_column
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.node_column import NodeColumn
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.rows import Cells, Records, is_blank, number_in
from modeling_hidec.data.sheet_labels import unescape_formula
from modeling_hidec.data.tables import Source, open_table

LABEL = "label"
OLD = "old"
NEW = "new"
CANDIDATE = NOTE_MARK + " candidate {}"
"""The numbered columns of the labels that `map` offers."""
_EDITION = re.compile(r"\d+|(?<![a-z])old")
"""What tells a concordance's columns of one edition from those of the other, as in `2012 title`."""

_Rule = tuple[int, Sequence[Any], tuple[int, ...]]


def read_rules(
    source: Source, taxonomy: Taxonomy, rows: Sequence[Mapping[str, Any]] = (), *, exact_codes: bool = False
) -> RuleTable:
    """Read and check rules or a concordance once, for many calls of `predict` to take as `rules`.

    Args:
        source: A CSV or Excel file, a DataFrame, or a list of rows.
        rows: Some rows of the input. They must have the columns that the rules look at.
        exact_codes: Take a label such as 11 as it stands, though the taxonomy has 011 too.
    """
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = _whole_table(source, names)
    matcher = Matcher(taxonomy, ReadOptions(exact_codes=exact_codes))
    is_concordance = not table.with_keys(LABEL) or table.with_keys(OLD)
    with naming(table.name):
        if is_concordance:
            old, spelled = _old_column(table, rows, names, matcher)
            columns, inputs, label = [old], [spelled], _new_column(table, old, matcher)
            _refuse_further_conditions(table, old, label, names)
        else:
            [label, *_] = table.with_keys(LABEL)
            columns = [name for name in condition_columns(table.columns, label) if table.values(name)]
            header = f"{table.name}, {table.grid.unit} {table.grid.header_row}" if table.grid else table.name
            with naming(header):
                inputs = [own_column(name, names) for name in columns] if rows else columns
    rules = _rules(table, columns, NodeColumn(table, label, matcher), bool(is_concordance))
    holds_codes = len(columns) == 1 and (_EDITION.search(columns[0].lower()) or "code" in columns[0].lower())
    if is_concordance or holds_codes:
        return RuleTable(taxonomy, inputs, _with_splits_joined(rules, taxonomy))
    rule_table = RuleTable(taxonomy, inputs, rules)
    if repeats := rule_table.contradictions():
        warn(
            f"{table.name}: these rows never apply, since an earlier row has the same conditions: {some(repeats)}. "
            "To let the model choose, put the labels in one cell, as A | B."
        )
    return rule_table


def read_concordance(
    source: Source, old: Taxonomy, new: Taxonomy, exact_codes: bool = False
) -> Iterator[tuple[int, int]]:
    """Each pair of an old and a new node."""
    table = _whole_table(source, [])
    old_matcher, new_matcher = (Matcher(own, ReadOptions(exact_codes=exact_codes)) for own in (old, new))
    with naming(table.name):
        columns = [NodeColumn(table, name, old_matcher) for name in _may_be_old(table)]
        olds = max(columns, key=lambda column: (column.name in table.with_keys(OLD), column.share_known()))
        news = NodeColumn(table, _new_column(table, olds.name, new_matcher), new_matcher)
    for place, row in table.sample:
        for node in news.nodes(place, row.get(news.name)):
            _refuse_blank(place, row, olds.name)
            for source_node in olds.nodes(place, row.get(olds.name)):
                if node != new.root and source_node != old.root:
                    yield source_node, node


def _whole_table(source: Source, known_names: Sequence[str]) -> Records:
    is_json = isinstance(source, str | os.PathLike) and ".json" in os.path.basename(source).lower()
    options = TextOptions(text_column=[LABEL, OLD, NEW, *known_names], format=None if is_json else "table")
    with without_flags("Save that table alone."), open_table(source, options, "train") as table:
        return table.with_sample_of(sys.maxsize)


def _rules(table: Records, columns: list[str], labels: NodeColumn, is_concordance: bool) -> Iterator[_Rule]:
    has_candidates = CANDIDATE.format(1) in table.columns
    for place, row in table.sample:
        cells = [row.get(column) for column in columns]
        label = row.get(labels.name)
        if has_candidates and any(row.get(CANDIDATE.format(own.strip())) for own in str(label).split("|")):
            raise HidecError(f"{place}: {label} may mean a candidate, or a label with that id. Give its name or path.")
        nodes = labels.nodes(place, label)
        if all(map(is_blank, cells)):
            if not nodes:
                continue
            if is_concordance:
                _refuse_blank(place, row, columns[0])
        for position, cell in enumerate(cells):
            if isinstance(cell, FaultyCell):
                raise HidecError(f"{place}: {cell.fault}")
            if isinstance(cell, str):
                cells[position] = unescape_formula(cell)
        yield number_in(place), cells, nodes


def _refuse_blank(place: str, row: Cells, column: str) -> None:
    if is_blank(row.get(column)):
        raise HidecError(
            f"{place}: {column!r} is blank. If the row belongs to a split, repeat the old code in it. "
            "A new label that continues no old one needs no row."
        )


def _with_splits_joined(rules: Iterator[_Rule], taxonomy: Taxonomy) -> Iterator[_Rule]:
    """The rows of one old code become the first of them, with all their labels."""
    by_code: dict[str, list[_Rule]] = defaultdict(list)
    for rule in rules:
        by_code[compared_text(rule[1][0])].append(rule)
    for split in by_code.values():
        row, cells, _ = split[0]
        nodes = dict.fromkeys(node for _, _, own in split for node in own)
        yield row, cells, tuple(node for node in nodes if node != taxonomy.root or len(nodes) == 1)


def _may_be_old(table: Records) -> list[str]:
    columns = [name for name in condition_columns(table.columns, "") if name not in table.with_keys(LABEL, NEW)]
    if not columns or len(table.columns) < 2:
        raise HidecError(f"it needs a header with the columns {OLD} and {NEW}, or with {LABEL} and others.")
    return columns


def _old_column(table: Records, rows: Sequence[Cells], names: list[str], matcher: Matcher) -> tuple[str, str]:
    """The concordance's column with the old codes, and the input's. Their cells tell, and their names break ties."""
    columns = _may_be_old(table)
    if misspelt := difflib.get_close_matches(LABEL, map(str.lower, columns), n=1, cutoff=0.75):
        raise HidecError(f"it has no column {LABEL!r}. The nearest is {misspelt[0]!r}.")
    if not rows:
        return 2 * (next(iter(table.with_keys(OLD)), columns[0]),)
    given = {name: {bare_code(row.get(name)) for row in rows} - {""} for name in names}
    fits = {}
    for column in columns:
        codes = set(map(bare_code, table.values(column)))
        is_new = NodeColumn(table, column, matcher).share_known() == 1
        for name, cells in given.items():
            share = len(cells & codes) / max(1, len(cells))
            fits[column, name] = (share > 0.5, compared_text(column) == compared_text(name), share, not is_new)
    column, name = max(fits, key=fits.__getitem__)
    is_shown, is_named, *_ = fits[column, name]
    rivals = [other for other in names if fits[column, other][0]]
    if is_named or (is_shown and len(rivals) == 1):
        return column, name
    doubt = f"They could be in {quoted(rivals)}" if rivals else f"None of {quoted(names, 20)} has them"
    raise HidecError(
        f"without a column {LABEL!r}, or with one called {OLD!r}, it is a table of old and new codes. "
        f"The input needs a column with the old codes. {doubt}. Give that column the same name in both files."
    )


def _new_column(table: Records, old: str, matcher: Matcher) -> str:
    """The one that is called so, or else whose cells are labels."""
    if named := table.with_keys(LABEL, NEW):
        return named[0]
    edition = _EDITION.findall(old.lower())[:1]
    others = condition_columns(table.columns, old)
    others = [name for name in others if not edition or _EDITION.findall(name.lower())[:1] != edition]
    shares = {name: NodeColumn(table, name, matcher).share_known() for name in reversed(others)}
    if max(shares.values(), default=0) <= 0.5:
        raise HidecError(f"no column beside {old!r} has labels of the taxonomy. Call the one that should {LABEL!r}.")
    return max(shares, key=shares.__getitem__)


def _refuse_further_conditions(table: Records, old: str, new: str, names: Sequence[str]) -> None:
    """A second column that the input has too may have been meant as a condition."""
    if others := [name for name in condition_columns(table.columns, new) if name in names and not name.startswith(old)]:
        raise HidecError(
            f"the input has {quoted(others)} too, but a table of old and new codes looks only at {old!r}. If these are "
            f"rules, call the column of answers {LABEL!r}. Otherwise start those other names with {NOTE_MARK}."
        )
