"""Reads one table's labelled rows. Each row is kept, or is counted with the reason why it is left out."""

from collections.abc import Sequence
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.markup import is_markup
from constrained_generation.files.messages import quoted
from constrained_generation.labels.lookup import Label
from constrained_generation.labels.path_text import split_path
from modeling_hidec.data.columns import text_columns, text_of
from modeling_hidec.data.label_cells import is_indicator, labels_of
from modeling_hidec.data.label_columns import label_columns
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.lost_zeros import mark_doubtful_codes
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.reading import Reading
from modeling_hidec.data.rows import Cells, Drawn, Table, has_column
from modeling_hidec.data.sheet_columns import NO_LABEL

_SHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}


class LabelledRow(NamedTuple):
    number: int
    """From 0, counting the rows that are left out too."""
    place: str
    text: str
    labels: list[Label]
    origin: str
    drawn: Drawn | None


class LabelledRows(NamedTuple):
    reading: Reading
    rows: list[LabelledRow]
    unlabelled_texts: list[str]
    drawn: list[tuple[Drawn, str]]
    """The random rows of a review sheet, labelled or not, with their texts."""
    is_reviewed: bool
    tab_of: str


def read_labelled_rows(table: Table, options: ReadOptions, matcher: Matcher | None) -> LabelledRows:
    for_labels = label_columns(table, options, matcher)
    for_texts = text_columns(table, options, taken=for_labels.columns)
    used = [*for_texts, *for_labels.columns]
    reading = Reading(table.name, table.layout.name, for_texts, for_labels, _unused_columns(table, used))
    part = _read_rows(table, options, reading, has_no_label_node=bool(matcher and matcher.fits(NO_LABEL)))
    rows = part.rows

    is_yet_to_label = part.unlabelled_texts or (part.is_reviewed and not rows)
    if not is_yet_to_label and not any(row.text for row in rows):
        if reading.left_out and not rows:
            raise HidecError(f"{reading.note()} No row is left.")
        raise HidecError(f"{table.name}: every text in {quoted(for_texts)} is empty. Give --text-column.")
    has_paths = any(isinstance(label, list) for row in rows for label in row.labels)
    if options.label_lists is None and (options.label_column or not has_paths):
        _refuse_indicators(rows, reading)
    if matcher is None:
        _refuse_absurd_labels(rows, reading, options)
    if matcher is None and table.layout.taxonomy is None and table.layout.top_names is not None:
        _refuse_partial_paths(rows, table.layout.top_names)
    mark_doubtful_codes([row.labels for row in rows], table.is_delimited, options.exact_codes)
    return part


def _unused_columns(table: Table, used: Sequence[str]) -> list[str]:
    """Where a key within a column is used, the keys beside it are named."""
    opened = {name.partition(".")[0] for name in used if name not in table.columns}
    accounted_for = {*used, *opened, *table.layout.unpacked}
    unused = [column for column in table.columns if column not in accounted_for]
    for key in table.nested_keys if opened else ():
        outermost, _, inner = key.partition(".")
        if outermost in opened and "." not in inner and not any(f"{name}.".startswith(f"{key}.") for name in used):
            unused.append(key)
    return unused


def _read_rows(table: Table, options: ReadOptions, reading: Reading, has_no_label_node: bool) -> LabelledRows:
    """Those that are left out are counted in `reading`."""
    layout = table.layout
    part = LabelledRows(reading, [], [], [], layout.is_reviewed, table.tab_of)
    for number, (place, row) in enumerate(table.records()):
        if drawn := layout.drawn_as(row):
            part.drawn.append((drawn, text_of(place, row, reading.text_columns)))
        if reason := layout.reason_to_leave_out(row):
            reading.left_out[reason] += 1
            continue
        text = text_of(place, row, reading.text_columns)
        labels = labels_of(place, row, reading.label_columns, layout.label_cell)
        if labels is None and options.blank_labels == "no-label":
            _refuse_missing_column(place, row, reading.label_columns.columns[0])
            labels = []
        if labels and not has_no_label_node and _says_no_label(labels):
            labels = []

        if not text and not labels:
            reading.left_out["with neither text nor label"] += 1
        elif labels is None:
            reading.left_out["unlabelled"] += 1
            part.unlabelled_texts.append(text)
        else:
            if not text:
                reading.remarks["with no text, which are kept"] += 1
            if not labels:
                reading.remarks["with no label, which are kept"] += 1
            if remark := layout.remark(row):
                reading.remarks[remark] += 1
            part.rows.append(LabelledRow(number, place, text, labels, layout.origin_of(row), drawn))
    return part


def _refuse_missing_column(place: str, row: Cells, column: str) -> None:
    if not has_column(row, column):
        raise HidecError(
            f"{place}: there is no {column!r}, only {quoted(list(row))}. Add it, or give --label-column, "
            "or give --blank-labels unlabelled to leave such rows out."
        )


def _says_no_label(labels: Sequence[Label]) -> bool:
    """In level columns, the words stand in the first."""
    names = [labels[0]] if isinstance(labels[0], str) else labels[0]
    return len(labels) == len(names) == 1 and names[0].casefold() == NO_LABEL


def _names_in(row: LabelledRow) -> list[str]:
    names: list[str] = []
    for label in row.labels:
        names += [label] if isinstance(label, str) else label
    return names


def _refuse_indicators(rows: Sequence[LabelledRow], reading: Reading) -> None:
    """Lists such as `[1, 0, 0]` would give the labels "0" and "1" to every row."""
    lengths = set()
    for row in rows:
        values = _names_in(row)
        if not all(map(is_indicator, values)):
            return
        lengths.add(len(values))
    lengths.discard(0)
    if len(lengths) == 1 and lengths != {1}:
        raise HidecError(
            f"{reading.name}: every row has {lengths.pop()} labels, all 0 or 1. If each says whether one label "
            "applies, give --label-lists indicators. Otherwise give --label-lists path or --label-lists labels."
        )


def _refuse_absurd_labels(rows: Sequence[LabelledRow], reading: Reading, options: ReadOptions) -> None:
    """Without a taxonomy, nothing else would stop these from becoming nodes."""
    with_markup = []
    for row in rows:
        names = _names_in(row)
        if errors := _SHEET_ERRORS.intersection(names):
            raise HidecError(f"{row.place}: the label {min(errors)} is a spreadsheet's error. Correct it, or empty it.")
        if any(map(is_markup, names)):
            with_markup.append(row)
    if len(with_markup) * 3 > len(rows) and options.path_separator != "none":
        raise HidecError(
            f"{with_markup[0].place}: the labels in {reading.label_columns.describe()} are markup. "
            "Give --label-column with another column, or --path-separator none to take them as they are."
        )


def _refuse_partial_paths(rows: Sequence[LabelledRow], top_names: frozenset[str]) -> None:
    """Without a taxonomy, a typed id or name would become a top-level node."""
    for row in rows:
        for label in row.labels:
            paths = [split_path(part.strip()) for part in label.split("|")] if isinstance(label, str) else [label]
            if any(path[0] not in top_names for path in paths):
                raise HidecError(
                    f"{row.place}: only the taxonomy can tell what {label!r} means. "
                    "Give --taxonomy, such as the taxonomy.json of the model that made the sheet."
                )
