"""Chooses the reader for a text that is a delimited table, or has one node a line."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice

from constrained_generation.files.delimited import Dialect, detect_dialect
from constrained_generation.files.grid import SAMPLE_ROWS, IsKnown, Row, header_position, split_header
from constrained_generation.files.messages import warn
from constrained_generation.files.text import CHUNK
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.counting import check_line_count, check_row_count, has_many_lines
from constrained_generation.readers.detection import detect_delimiter, detect_layout, expects_header
from constrained_generation.readers.headerless import read_headerless
from constrained_generation.readers.lines import Line, filled_lines, is_comment
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outline import HEADING, NUMBERED, is_subheading, read_outline
from constrained_generation.readers.path_lines import read_path_lines
from constrained_generation.readers.table import read_table


def read_plain_text(text: str, is_known: IsKnown, file_name: str, options: TaxonomyOptions) -> Taxonomy:
    head = _first_lines(text)
    dialect = detect_dialect(head, is_known, options.delimiter)
    sample = list(dialect.rows(head, strict=False))
    if not sample or not expects_header(sample, is_known, options):
        return _read_without_header(text, is_known, file_name, options)

    if has_many_lines(text) and not options.columns and not options.header:
        _check_count_with_header(text, dialect, sample, is_known)
    grid = split_header(dialect.rows(_lines_with_ends(text)), is_known, file_name, "line", options.header)
    return read_table(grid.columns, grid.rows, "line", options)


def _read_without_header(text: str, is_known: IsKnown, file_name: str, options: TaxonomyOptions) -> Taxonomy:
    if has_many_lines(text):
        _check_count_without_header(text, is_known, file_name, options)
    lines = filled_lines(text)
    sample = _spread_sample(lines)
    delimiter = options.delimiter or detect_delimiter(sample)
    layout = _given_layout(options) or detect_layout(sample, delimiter, file_name)

    if "#" in text:
        lines = _without_comments(lines, layout)
    if layout != "cells":
        _warn_of_title(lines)
    if layout == "outline":
        return read_outline(lines)
    if layout == "numbered":
        rows = _numbers_and_names(lines)
        if rows is not None:
            return read_table(["code", "name"], rows, "line", options)
    if layout in ("paths", "numbered"):
        return read_path_lines(lines, options.path_separator)

    dialect = detect_dialect(_first_lines(text), is_known, delimiter)
    uncommented = ("\n" if is_comment(line) else line for line in _lines_with_ends(text))
    return read_headerless(list(dialect.rows(uncommented)), "line", options)


def _given_layout(options: TaxonomyOptions) -> str | None:
    """The layout that the user's options imply, if any."""
    if options.form:
        return options.form
    if options.delimiter:
        return "cells"
    if options.path_separator:
        return "paths"
    return None


def _first_lines(text: str) -> list[str]:
    return list(islice(io.StringIO(text[: 16 * CHUNK]), SAMPLE_ROWS))


def _lines_with_ends(text: str) -> Iterator[str]:
    return (line + "\n" for line in text.split("\n"))


def _spread_sample(lines: Sequence[Line]) -> list[str]:
    """The first lines, and about as many from all over the rest."""
    step = 1 + len(lines) // SAMPLE_ROWS
    sample = [*lines[:SAMPLE_ROWS], *lines[SAMPLE_ROWS::step]]
    return [text for _, text in sample]


def _without_comments(lines: Sequence[Line], layout: str) -> list[Line]:
    """In an outline that has Markdown subheadings, `# Food` is a heading and no comment."""
    has_headings = layout == "outline" and any(is_subheading(text) for _, text in lines)
    kept = []
    for line in lines:
        _, text = line
        if not is_comment(text) or (has_headings and HEADING.match(text)):
            kept.append(line)
    return kept


def _warn_of_title(lines: Sequence[Line]) -> None:
    """The first line may be a title if a blank line sets it apart, and the next is no child of it."""
    if len(lines) < 3:
        return
    first_number, first = lines[0]
    second_number, second = lines[1]
    third_number, _ = lines[2]
    is_set_apart = second_number > first_number + 1 and third_number == second_number + 1
    has_child = first.strip() in second or second[0].isspace()
    if is_set_apart and not has_child and ">" not in first:
        warn(f"Line {first_number} ({first!r:.60}) is read as a node. If it is a title, put `# ` before it.")


def _numbers_and_names(lines: Sequence[Line]) -> list[Row] | None:
    """Lines such as `1.2 Tea` as rows of two cells, or None if any line has no number."""
    rows = []
    for number, text in lines:
        match = NUMBERED.fullmatch(text.strip())
        if match is None:
            return None
        rows.append((number, [match["number"], match["name"]]))
    return rows


def _check_count_with_header(text: str, dialect: Dialect, sample: Sequence[Row], is_known: IsKnown) -> None:
    position = header_position(sample, is_known)
    _, header = sample[position]
    below = sample[position + 1 :]
    if below:
        check_row_count(text, dialect, below, header)


def _check_count_without_header(text: str, is_known: IsKnown, file_name: str, options: TaxonomyOptions) -> None:
    """The layout is judged from the first lines, since a list of all would already take a gigabyte."""
    head = [line for _, line in filled_lines(text[:CHUNK]) if not is_comment(line)]
    if not head:
        return
    delimiter = options.delimiter or detect_delimiter(head)
    layout = _given_layout(options) or detect_layout(head, delimiter, file_name)
    if layout in ("paths", "outline", "numbered"):
        check_line_count(text)
    else:
        dialect = detect_dialect(head, is_known, delimiter)
        sample = list(dialect.rows(head, strict=False))
        check_row_count(text, dialect, sample, header=None)
