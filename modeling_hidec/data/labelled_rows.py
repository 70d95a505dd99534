"""Reads one table's labelled rows. Each row is kept, or is counted with the reason why it is left out."""

import difflib
import math
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, spell_columns
from constrained_generation.files.markup import is_markup
from constrained_generation.files.messages import naming, quoted
from constrained_generation.files.readings import BrokenRowError, Reading, UnclearFileError, choice
from constrained_generation.files.table import PROFILE_ROWS
from constrained_generation.labels.lookup import NO_LABEL_TEXT, Label, says_no_label
from constrained_generation.labels.path_text import split_path
from modeling_hidec.data.column_names import is_column_name
from modeling_hidec.data.columns import choose_texts, given_texts, refuse_unsure_header, text_of
from modeling_hidec.data.label_cells import is_indicator, labels_of, mark_doubtful_codes
from modeling_hidec.data.label_columns import label_columns
from modeling_hidec.data.label_matching import Matcher
from modeling_hidec.data.options import KeepingCells, ReadOptions
from modeling_hidec.data.report import Report
from modeling_hidec.data.rows import Cells, Drawn, Records, cell_at, has_column, is_blank
from modeling_hidec.data.survey import FEW_ROWS, Spread, Survey

_SHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}
_AS_ABOVE = choice("A blank label is the same as the one above it.", blank_labels="above")


class LabelledRow(NamedTuple):
    number: int
    """From 0, counting the rows that are left out too."""
    place: str
    text: str
    labels: list[Label]
    origin: str
    drawn: Drawn | None
    weight: float
    cells: Cells | None


class LabelledRows(NamedTuple):
    report: Report
    rows: list[LabelledRow]
    unlabelled_texts: list[str]
    drawn: list[tuple[Drawn, str]]
    """The random rows of a review sheet, labelled or not, with their texts."""
    is_reviewed: bool
    tab_of: str


def read_labelled_rows(
    table: Records,
    options: ReadOptions,
    matcher: Matcher | None,
    reopen: Callable[[], AbstractContextManager[Records]] | None,
) -> LabelledRows:
    """The columns are chosen from the whole table, which is streamed if it can be opened again.

    It is then read by what its first rows suggest, and a second time only if the other rows disagree.
    """
    spread = Spread()
    if reopen is None or len(table.sample) < PROFILE_ROWS:
        table = table.with_sample_of(sys.maxsize)
        deque(spread.watch(table.sample), 0)
        return _read(table, options, matcher, _choose(replace(table, sample=spread.sample), options, matcher))

    deque(spread.watch(table.sample), 0)
    watched = replace(table, rest=spread.watch(table.rest))
    part = None
    with suppress(HidecError):  # The second reading raises it again, unless the first rows misled.
        part = _read(watched, options, matcher, _choose(table, options, matcher))
    deque(watched.rest, 0)
    report = _choose(replace(table, sample=spread.sample), options, matcher)
    if part and part.report.reading.options == report.reading.options:
        return part._replace(report=replace(part.report, alternatives=report.alternatives))
    with reopen() as again:
        return _read(again, options, matcher, report)


def _choose(table: Records, options: ReadOptions, matcher: Matcher | None) -> Report:
    """Which columns to read, by the table's sample."""
    with naming(table.name):
        weights = _weight_column(table, options)
        table = replace(table, columns=[column for column in table.columns if column != weights]) if weights else table
        survey = Survey(table)
        labels, alternatives = label_columns(survey, options, given_texts(table, options), matcher)
        texts = given_texts(table, options, labels.columns) or choose_texts(survey, labels=tuple(labels.columns))
        if not (options.text_column or options.header_row):
            refuse_unsure_header(survey, texts, _is_like_label(table, labels.columns[-1], matcher))
    reading = Reading(
        f"The texts are in {quoted(texts, 20)}, and the labels in {labels.describe()}.",
        f"labels such as {quoted(list(dict.fromkeys(map(str, table.values(labels.columns[-1]))))[:3])}",
        {"text_column": spell_columns(texts, table.columns), **labels.options(table)},
    )
    grid = table.grid
    header = grid.describe() if grid and (grid.has_title or not any(grid.written)) else ""
    unused = _unused_columns(table, [*texts, *labels.columns])
    return Report(table.name, table.layout.name, header, texts, labels, unused, reading, alternatives)


def _is_like_label(table: Records, header: str, matcher: Matcher | None) -> bool:
    """Whether a column's name is one of its labels or of the taxonomy's, perhaps misspelt."""
    if is_column_name(header) or header.startswith("(column "):
        return False
    names = {*map(str, table.values(header)), *(matcher.taxonomy.names if matcher else ())}
    is_near = difflib.get_close_matches(header.casefold(), map(str.casefold, names), n=1, cutoff=0.8)
    return bool(is_near or (matcher and matcher.fits(header)))


def _weight_column(table: Records, options: ReadOptions) -> str | None:
    name = options.weight_column
    return find_columns([name], table.columns, "--weight-column")[0] if name else None


def _weight(place: str, cell: object) -> float:
    """A comma is refused, since 1,234 may be a little over 1 or over a thousand."""
    with suppress(ValueError):
        if 0 <= (weight := float(str(cell))) < math.inf:
            return weight
    raise HidecError(f"{place}: the weight is {cell!r:.60}. Write a number of 0 or more without commas, such as 1.5.")


def _read(table: Records, options: ReadOptions, matcher: Matcher | None, report: Report) -> LabelledRows:
    part = _read_rows(table, options, report, matcher)
    rows = part.rows
    if not (options.blank_labels or part.is_reviewed):
        _refuse_group_headings(part)
    for end in (0, -1) if table.grid and len(rows) >= FEW_ROWS else ():
        if not rows[end].text and sum(row.labels == rows[end].labels for row in rows) == 1:
            report.left_out[f"taken for units or totals ({rows.pop(end).place.rpartition(', ')[2]})"] += 1
    if blanks := sum(not row.text for row in rows):
        report.remarks["with no text, which are kept"] = blanks

    is_yet_to_label = part.unlabelled_texts or (part.is_reviewed and not rows)
    if not is_yet_to_label and not any(row.text for row in rows):
        if report.left_out and not rows:
            raise HidecError(f"{report.note()} No row is left.")
        raise HidecError(f"{table.name}: every text in {quoted(report.text_columns)} is empty. Give --text-column.")
    has_paths = any(isinstance(label, list) for row in rows for label in row.labels)
    if options.label_lists is None and (options.label_column or not has_paths):
        _refuse_indicators(rows, report)
    if matcher is None:
        _refuse_absurd_labels(rows, report, options)
    if matcher is None and table.layout.taxonomy is None and table.layout.top_names is not None:
        _refuse_partial_paths(rows, table.layout.top_names)
    mark_doubtful_codes([row.labels for row in rows], table.is_delimited, options.exact_codes)
    return part


def _unused_columns(table: Records, used: Sequence[str]) -> list[str]:
    """Where a key within a column is used, the keys beside it are named."""
    opened = {name.partition(".")[0] for name in used if name not in table.columns}
    accounted_for = {*used, *opened, *table.layout.unpacked}
    unused = [column for column in table.columns if column not in accounted_for]
    for key in table.nested_keys if opened else ():
        outermost, _, inner = key.partition(".")
        if outermost in opened and "." not in inner and not any(f"{name}.".startswith(f"{key}.") for name in used):
            unused.append(key)
    return unused


def _read_rows(table: Records, options: ReadOptions, report: Report, matcher: Matcher | None) -> LabelledRows:
    """Those that are left out are counted in `report`."""
    layout = table.layout
    part = LabelledRows(report, [], [], [], layout.is_reviewed, table.tab_of)
    weights = _weight_column(table, options)
    has_no_label_node = matcher and matcher.fits(NO_LABEL_TEXT)
    columns = report.label_columns.columns
    marks = _missing_marks(table, columns, matcher)
    above: Cells = {}
    for number, (place, row) in enumerate(table.records()):
        if drawn := layout.drawn_as(row):
            part.drawn.append((drawn, text_of(place, row, report.text_columns)))
        if reason := layout.reason_to_leave_out(row):
            report.left_out[reason] += 1
            continue
        if missing := _marked_missing(row, marks):
            report.remarks[f"with {row[missing[0]]!r}, which is read as a blank unless a --taxonomy has it"] += 1
            row = {**row, **dict.fromkeys(missing, "")}
        if options.blank_labels == "above":
            leading = takewhile(lambda pair: is_blank(pair[1]), [(name, cell_at(row, name)) for name in columns])
            row = above = {**row, **{name: cell_at(above, name) for name, _ in leading}}
        try:
            text = text_of(place, row, report.text_columns)
            labels = labels_of(place, row, report.label_columns, layout.label_cell)
        except HidecError as error:
            if not options.skip_broken_rows:
                if part.rows and is_blank(cell_at(row, columns[0])):
                    raise UnclearFileError(str(error), [_AS_ABOVE, *BrokenRowError.readings]) from None
                raise HidecError(f"{error} To leave such rows out, give --skip-broken-rows.") from None
            position, _, problem = str(error).removeprefix(f"{table.name}, ").partition(": ")
            report.broken.append(f"{position} ({problem.partition('. ')[0]})")
            continue
        if labels is None and options.blank_labels == "no-label":
            _refuse_missing_column(place, row, columns[0])
            labels = []
        if labels and not has_no_label_node and len(labels) == 1 and says_no_label(labels[0]):
            labels = []

        if not text and not labels:
            report.left_out["with neither text nor label"] += 1
        elif labels is None:
            report.left_out["unlabelled"] += 1
            part.unlabelled_texts.append(text)
        elif not (weight := _weight(place, row.get(weights)) if weights else 1.0):
            report.left_out["with the weight 0"] += 1
        else:
            if not labels:
                report.remarks["with no label, which are kept"] += 1
            if remark := layout.remark(row):
                report.remarks[remark] += 1
            cells = row if isinstance(options, KeepingCells) else None
            part.rows.append(LabelledRow(number, place, text, labels, layout.origin_of(row), drawn, weight, cells))
    if broken := table.broken:
        report.broken[:0] = [f"{broken.unit} {number} ({problem})" for number, problem in broken.problems.items()]
    if report.broken:
        report.left_out["broken"] = len(report.broken)
    return part


def _missing_marks(table: Records, columns: Sequence[str], matcher: Matcher | None) -> dict[str, set[str]]:
    """For each column of labels, the words that stand for a blank. Only CSV and sheets need such words.

    `NA` may be North America unless other columns have it too, and `-` may be a label unless it follows one.
    """
    if table.grid is None or table.layout.label_columns or (matcher is None and len(table.sample) < FEW_ROWS):
        return {}
    elsewhere = {str(row.get(column)) for column in {*table.columns} - {*columns} for _, row in table.sample}
    marks = {"NULL", "nan", "NaN", "\\N", "-", "--", *elsewhere & {"NA", "null"}}
    marks = {mark for mark in marks if not (matcher and matcher.fits(mark))}
    return dict.fromkeys(columns, marks) | {columns[0]: marks - {"-", "--"}}


def _marked_missing(row: Cells, marks: dict[str, set[str]]) -> list[str]:
    """The columns in which the row has such a word, and no label after it."""
    last = takewhile(lambda column: row[column] in marks[column] or is_blank(row[column]), reversed(marks))
    return [column for column in last if row[column] in marks[column]]


def _refuse_group_headings(part: LabelledRows) -> None:
    """The first row has a label, no label comes twice, and blanks lie between them."""
    rows = part.rows
    are_apart = len(part.unlabelled_texts) >= len(rows) > 2 and rows[-1].number >= 2 * len(rows)
    if are_apart and rows[0].number == 0 and len({str(row.labels) for row in rows}) == len(rows):
        choices = [_AS_ABOVE, choice("The other rows are not labelled yet.", blank_labels="unlabelled")]
        raise UnclearFileError(f"{part.report.name}: each label is in one row only, with blanks below it.", choices)


def _refuse_missing_column(place: str, row: Cells, column: str) -> None:
    if not has_column(row, column):
        raise HidecError(
            f"{place}: there is no {column!r}, only {quoted(list(row))}. Add it, or give --label-column, "
            "or give --blank-labels unlabelled to leave such rows out."
        )


def _names_in(row: LabelledRow) -> list[str]:
    return [name for label in row.labels for name in ([label] if isinstance(label, str) else label)]


def _refuse_indicators(rows: Sequence[LabelledRow], report: Report) -> None:
    """Lists such as `[1, 0, 0]` would give the labels "0" and "1" to every row."""
    if not all(is_indicator(name) for row in rows for name in _names_in(row)):
        return
    lengths = {len(_names_in(row)) for row in rows} - {0}
    if len(lengths) == 1 and lengths != {1}:
        readings = [
            choice("Each says whether one label applies.", label_lists="indicators"),
            choice("They are the levels of one label.", label_lists="path"),
            choice("They are labels called 0 and 1.", label_lists="labels"),
        ]
        raise UnclearFileError(f"{report.name}: every row has {lengths.pop()} labels, all 0 or 1.", readings)


def _refuse_absurd_labels(rows: Sequence[LabelledRow], report: Report, options: ReadOptions) -> None:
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
            f"{with_markup[0].place}: the labels in {report.label_columns.describe()} are markup. "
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
