"""Tells a delimited table from a text with one node a line, and hands it to its reader."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile, islice

from constrained_generation.files.delimited import Dialect, detect_dialect, splits_into_columns
from constrained_generation.files.profile import is_code
from constrained_generation.files.rows import SAMPLE_ROWS
from constrained_generation.files.table import text_table
from constrained_generation.readers.choices import Outcome
from constrained_generation.readers.counting import check_distinct, has_many_lines
from constrained_generation.readers.grids import FORMS_WITH_HEADER, known_names, read_grid, with_header_of_form
from constrained_generation.readers.line_lists import are_paths, is_outline, read_lines
from constrained_generation.readers.lines import filled_lines, is_comment, stream_lines
from constrained_generation.readers.options import TaxonomyOptions

_TABLE_FILE_NAME = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)
_LEADING_COMMENTS = re.compile(r"(?:(?:#(?: .*|\w[^,;\t\n]*:.*)?)?\n)*")


def read_plain_text(text: str, file_name: str, options: TaxonomyOptions) -> Outcome:
    is_csv = bool(_TABLE_FILE_NAME.search(file_name))
    comments = _LEADING_COMMENTS.match(text)[0]  # type: ignore[index]
    cells = "\n" * comments.count("\n") + text[len(comments) :] if "#" in comments else text
    dialect = None if options.form in ("paths", "outline") else _dialect(cells, options, is_csv)
    if dialect is None:
        if has_many_lines(text):
            check_distinct(line for line in stream_lines(text) if not is_comment(line))
        return read_lines(filled_lines(text), options, is_column=is_csv)

    given = with_header_of_form(options)
    is_known = known_names(options)
    if has_many_lines(text):
        table = text_table(stream_lines(cells), given, is_known, dialect=dialect)
        index = max(range(len(table.columns)), key=lambda index: len(table.profile[table.columns[index]].counts))
        check_distinct(row[index] for _, row in table.rows())
    assume_header = options.form in FORMS_WITH_HEADER
    table = text_table(stream_lines(cells), given, is_known, True, assume_header, dialect, sample_rows=None)
    return read_grid(table, options)


def _dialect(text: str, options: TaxonomyOptions, is_csv: bool) -> Dialect | None:
    """How the lines split into cells, or None if each is one node."""
    head = list(islice(dropwhile(str.isspace, stream_lines(text)), SAMPLE_ROWS))
    lines = [line.rstrip("\n") for line in head if line.strip()]
    plain = [line for line in lines if not is_comment(line)]
    is_known = known_names(options)
    if not plain:
        return None
    dialect = detect_dialect(head, is_known, options.delimiter, options.quote)
    has_padded_quotes = dialect.delimiter + " " + dialect.quote in text
    dialect = replace(dialect, skips_padding=has_padded_quotes)  # Otherwise spaces may indent the names.
    if options.delimiter or options.header:
        return dialect
    if not splits_into_columns(head, dialect, is_known):
        if _are_spaced_edges(plain):
            return Dialect(" ")
        has_tabs = any("\t" in line.strip() for line in plain) and not are_paths(plain)
        if has_tabs:
            return detect_dialect(head, is_known, "\t", options.quote)
        is_asked_for = options.form in ("edges", "levels")
        tight = [mark for mark in ";," if any(re.search(f"{mark}(?! )", line) for line in plain)]
        if (is_asked_for or (is_csv and not are_paths(plain) and not is_outline(lines))) and tight:
            chosen = detect_dialect(head, is_known, tight[0], options.quote)
            return chosen if any(len(cells) > 1 for _, cells in chosen.rows(head, strict=False)) else None
        return dialect if is_asked_for else None
    if options.form or options.columns:
        return dialect

    table = text_table(head, replace(options, skip_broken_rows=True), is_known, assume_header=False, dialect=dialect)
    has_header = table.header_row and table.is_sure and sum(map(bool, table.written)) > 1
    is_padded = not any(re.search(re.escape(dialect.delimiter) + "(?! )", line) for line in plain)
    if has_header and (not is_padded or any(map(is_known, table.written))):
        return dialect
    widths = {len(cells) for _, cells in table.sample}
    if (
        dialect.delimiter == "|"
    ):  # Without a header, bars are between the names of a path, unless a row starts with a code.
        return dialect if len(widths) == 1 and any(column.holds_codes for column in table.profile) else None
    has_ids = table.profile[table.columns[0]].holds_codes
    is_ragged = (len(widths) > 1 or max(widths, default=0) < 3) and not (is_csv and has_ids)
    if is_ragged and (any(">" in line for line in plain) or is_outline(lines) or options.path_separator):
        return dialect if dialect.delimiter == "\t" and not are_paths(plain) and not is_outline(lines) else None
    return None if is_padded and not is_csv else dialect


def _are_spaced_edges(lines: Sequence[str]) -> bool:
    """Whether each line is two codes, and some code is both a parent and a child."""
    rows = [line.split() for line in lines]
    if not all(len(words) == 2 and all(map(is_code, words)) for words in rows):
        return False
    return not {parent for parent, _ in rows}.isdisjoint(child for _, child in rows)
