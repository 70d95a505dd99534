"""Chooses the columns that hold the labels.

The user's options come first, then a known format. Otherwise each clue in turn narrows the candidates. If several
remain, or a mostly blank one would win over a full one, the table is refused with the flags that settle it.
"""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, holds_ids, key_of, level_groups, sub_groups
from constrained_generation.files.markup import uris_in
from constrained_generation.files.messages import naming, quoted
from constrained_generation.labels.path_text import SEPARATOR
from modeling_hidec.data import column_names as names
from modeling_hidec.data.columns import count_letters
from modeling_hidec.data.label_cells import LabelColumns, is_indicator
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.rows import Table, is_blank, with_keys

_PROBED_CELLS = 30
"""This many cells of a column are examined to see whether it holds labels."""
_MOST_UNNAMED_LEVELS = 5
"""Every order of up to this many columns is tried as the levels of a path."""
_MOST_ADVISED = 6

Candidate = list[str]
"""One column, or the levels of a path from the top down."""


def label_columns(table: Table, options: ReadOptions, matcher: Matcher | None) -> LabelColumns:
    with naming(table.name):
        if options.label_column:
            columns = find_columns(options.label_column, table.columns + table.nested_keys, "--label-column")
            return LabelColumns(columns, options.label_lists or "path")
        if table.layout.label_columns:
            return LabelColumns([_known_column(table, matcher)], options.label_lists)

        free = _free_columns(table, options)
        if not any(map(names.is_column_name, table.columns)):
            for column in free:
                if SEPARATOR in column:
                    _refuse_label_as_header(column, table)
        numbered = [] if level_groups(free) else names.numbered_label_columns(free)
        if numbered:  # Like a list in a cell, they may be one path or several labels.
            if not matcher and not options.label_lists:
                _refuse_unclear_numbering(table, numbered)
            return LabelColumns(numbered, options.label_lists)
        found = _by_name(table, free, matcher) or _by_content(table, free, matcher)
        names.refuse_repeated_names(found, table.columns, "--label-column")
        _refuse_label_as_header(found[0], table)
        _refuse_mostly_blank(found, table, free)
        return LabelColumns(found, "path" if len(found) > 1 else options.label_lists)


def _refuse_unclear_numbering(table: Table, columns: Sequence[str]) -> None:
    """They are several labels if a name is in both columns, and levels if each second label has one first."""
    first, second, *_ = columns
    pairs = {(str(row.get(first)), str(row[second])) for _, row in table.sample if not is_blank(row.get(second))}
    seconds = {lower for _, lower in pairs}
    if len(seconds) < len(pairs) and seconds.isdisjoint(map(str, table.values(first))):
        raise HidecError(
            f"{quoted(columns)} may be several labels or the levels of one. "
            "Give --label-lists labels or --label-lists path."
        )


def _known_column(table: Table, matcher: Matcher | None) -> str:
    """Of the format's columns, the first that the taxonomy knows, and that is at least half as full as any."""
    layout = table.layout
    cells = {}
    for column in layout.label_columns:
        decoded = [layout.label_cell(row, column) for _, row in table.sample]
        cells[column] = [cell for cell in decoded if not is_blank(cell)]
    candidates = list(cells)
    if matcher:
        candidates = [column for column in cells if _mostly(cells[column], matcher.fits)] or candidates
    if layout.label_columns_compete and len(candidates) > 1:
        raise _competition([[column] for column in candidates])
    fullest = max(len(cells[column]) for column in candidates)
    return next(column for column in candidates if len(cells[column]) * 2 >= fullest)


def _free_columns(table: Table, options: ReadOptions) -> list[str]:
    if options.text_column:
        texts = find_columns(options.text_column, table.columns + table.nested_keys, "--text-column")
    else:
        texts = [*table.layout.text_columns, *table.with_keys(*names.ANY_TEXT_KEYS)]
    taken = {*texts, *table.layout.bookkeeping}
    return [column for column in table.columns if column not in taken and not names.is_prediction(column)]


def _by_name(table: Table, columns: Sequence[str], matcher: Matcher | None) -> Candidate:
    """A column called `label`, or one family of level columns. Names are preferred to ids."""
    if named := with_keys(columns, names.LABEL_KEYS):
        with_sublabels = [group for group in sub_groups(columns) if group[0] == named[0]]
        return with_sublabels[0] if with_sublabels else named[:1]
    groups = level_groups(columns)
    groups = [group for group in groups if not holds_ids(group[0])] or groups[:1]
    groups = [group for group in groups if table.values(group[0])] or groups[:1]
    if matcher and len(groups) > 1:
        groups = [group for group in groups if _mostly(_cells(table, group), matcher.fits)] or groups
        if _agree(table, groups, matcher):
            return groups[0]
    if len(groups) > 1:
        raise _competition(groups)
    return groups[0] if groups else []


def _by_content(table: Table, columns: Sequence[str], matcher: Matcher | None) -> Candidate:
    candidates = _candidates(table, columns)
    all_candidates = candidates

    def in_taxonomy(candidate: Candidate) -> bool:
        return matcher is not None and _mostly(_cells(table, candidate), matcher.fits)

    clues: list[Callable[[Candidate], bool]] = [
        in_taxonomy,
        lambda candidate: names.is_named_like_labels(candidate[0]) or candidate[0] in table.class_columns,
        lambda candidate: _mostly(table.values(candidate[0]), _looks_like_path),
        lambda candidate: len(candidate) > 1,
        lambda candidate: names.is_named_like_tags(candidate[0]),
        lambda candidate: candidate in _by_elimination(table, all_candidates),
    ]
    has_clue = False
    for clue in clues:
        narrowed = list(filter(clue, candidates))
        if len(narrowed) == 1:
            return narrowed[0]
        if narrowed:
            candidates = narrowed
            has_clue = True

    if matcher and 1 < len(candidates) <= _MOST_UNNAMED_LEVELS and all(map(in_taxonomy, candidates)):
        if _agree(table, candidates, matcher):
            return candidates[0]
        if levels := _as_levels(table, [column for candidate in candidates for column in candidate], matcher):
            return levels
    if has_clue:
        raise _competition(candidates)
    raise _no_clue(table, columns)


def _candidates(table: Table, columns: Sequence[str]) -> list[Candidate]:
    """Each run such as `Product` and `Sub-product`, and each other column that holds something but row numbers."""
    groups = sub_groups(columns)
    singles = [[column] for column in columns if not any(column in group for group in groups)]
    candidates = []
    for candidate in groups + singles:
        top = candidate[0]
        is_row_number = key_of(top) in names.ROW_NUMBER_KEYS and top not in table.class_columns
        if not is_row_number and table.values(top):
            candidates.append(candidate)
    return candidates


def _cells(table: Table, candidate: Candidate) -> list[Any]:
    """The first filled cells. Those of level columns come as a list with one path."""
    if len(candidate) == 1:
        return table.values(candidate[0])[:_PROBED_CELLS]
    rows = [row for _, row in table.sample if not is_blank(row.get(candidate[0]))]
    return [[[row.get(column) for column in candidate]] for row in rows[:_PROBED_CELLS]]


def _looks_like_path(cell: Any) -> bool:
    """HTML has `>` too, but not without `<`."""
    text = str(cell)
    return ">" in text and "<" not in text


def _by_elimination(table: Table, candidates: Sequence[Candidate]) -> list[Candidate]:
    """The only column left, or of two the one that repeats. If both repeat, texts are far longer than labels."""
    if len(candidates) == 1 and len(table.columns) > 1:
        return list(candidates)
    if len(candidates) != 2:
        return []
    repeating = [candidate for candidate in candidates if _distinct_share(table, candidate[0]) < 1]
    has_other_texts = len(table.with_keys(*names.ANY_TEXT_KEYS)) > 0
    if len(repeating) < 2 or has_other_texts:
        return repeating
    shorter, longer = sorted(candidates, key=lambda candidate: count_letters(table, candidate[0]))
    return [shorter] if count_letters(table, longer[0]) >= 2 * count_letters(table, shorter[0]) else []


def _distinct_share(table: Table, column: str) -> float:
    """The column's distinct cells, as a share of its filled ones."""
    values = table.values(column)
    return len(set(map(str, values))) / len(values)


def _agree(table: Table, candidates: Sequence[Candidate], matcher: Matcher) -> bool:
    """Whether all give the same nodes, as an id and a path for the same node do."""
    first, *others = [[matcher.nodes(cell) for cell in _cells(table, candidate)] for candidate in candidates]
    return all(nodes == first for nodes in others)


def _as_levels(table: Table, columns: Sequence[str], matcher: Matcher) -> Candidate:
    """The columns in the order in which they spell the taxonomy's paths, if there is one."""
    for levels in permutations(columns[:_MOST_UNNAMED_LEVELS]):
        if _mostly(_cells(table, list(levels)), matcher.fits):
            return list(levels)
    return []


def _refuse_mostly_blank(chosen: Candidate, table: Table, columns: Sequence[str]) -> None:
    """A column may be partly labelled. But it does not win unasked over a full one that could hold labels."""
    rows = len(table.sample)
    if len(table.values(chosen[0])) * 2 >= rows:
        return
    is_plainly_named = key_of(chosen[0]) in names.LABEL_KEYS
    rivals = []
    for candidate in _candidates(table, [column for column in columns if column not in chosen]):
        top = candidate[0]
        values = table.values(top)
        is_likely = names.is_named_like_labels(top) or _mostly(values, _looks_like_path)
        has_repeated_words = _distinct_share(table, top) <= 0.5 and count_letters(table, top) > 0
        if len(values) * 2 >= rows and (is_likely or (has_repeated_words and not is_plainly_named)):
            rivals.append(candidate)
    if rivals:
        raise HidecError(f"{chosen[0]!r} is named like labels, but is mostly blank. Give {_advice([*rivals, chosen])}.")


def _refuse_label_as_header(column: str, table: Table) -> None:
    """In a file without a header, the first row's label would pass for the column's name."""
    if names.is_column_name(column):
        return
    if ">" in column or uris_in(column) or column in table.values(column):
        position = table.columns.index(column)
        header = ["label" if index == position else f"column{index + 1}" for index in range(len(table.columns))]
        given = ",".join(header)
        raise HidecError(f"its first row holds the label {column!r}. Add a header, or give --header {given}.")


def _competition(candidates: Sequence[Candidate]) -> HidecError:
    return HidecError(f"cannot tell which column holds the labels. Give {_advice(candidates)}.")


def _advice(candidates: Sequence[Candidate]) -> str:
    """The last candidate is always named."""
    shown = [*candidates[:-1][: _MOST_ADVISED - 1], candidates[-1]]
    return " or ".join(f"--label-column {','.join(candidate)!r}" for candidate in shown)


def _no_clue(table: Table, columns: Sequence[str]) -> HidecError:
    indicators = []
    for column in columns:
        values = table.values(column)
        if values and all(map(is_indicator, values)):
            indicators.append(column)
    if len(indicators) > 1:
        return HidecError(
            "no column holds labels, but several hold only 0 and 1. If each is a label, give "
            f"--label-column {','.join(indicators)!r} --label-lists indicators."
        )
    return HidecError(
        f"cannot tell which of {quoted(table.columns + table.nested_keys, 20)} holds the labels. "
        "Give --label-column, with commas between several level columns. "
        "If those are cells and not a header, name the columns with --header A,B,C."
    )


def _mostly(values: Sequence[Any], test: Callable[[Any], bool]) -> bool:
    """Whether more than half of the first values pass the test."""
    probed = values[:_PROBED_CELLS]
    return sum(map(test, probed)) * 2 > len(probed)
