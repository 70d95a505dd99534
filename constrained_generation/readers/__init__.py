"""Reads taxonomy files: one module per form, chosen from the content."""

import gc
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json, parse_yaml
from constrained_generation.files.excel import is_workbook, workbook_rows
from constrained_generation.files.grid import (
    SAMPLE_ROWS,
    Dialect,
    Known,
    Row,
    detect_dialect,
    header_position,
    split_header,
)
from constrained_generation.files.headers import key_of
from constrained_generation.files.limits import MAX_CELL, check_limit
from constrained_generation.files.messages import warn
from constrained_generation.files.text import CHUNK, normalise, open_file, whole_text
from constrained_generation.labels.path_text import PATH_LINES_MARK
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.counting import check_line_count, check_row_count, has_many_lines
from constrained_generation.readers.detection import (
    detect_delimiter,
    detect_layout,
    detect_syntax,
    has_header,
    is_comment,
)
from constrained_generation.readers.headerless import read_headerless
from constrained_generation.readers.nested import read_nested
from constrained_generation.readers.obo import read_obo
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outline import HEADING, NUMBERED, read_outline
from constrained_generation.readers.path_lines import Line, read_path_lines
from constrained_generation.readers.roles import is_column_name
from constrained_generation.readers.skos import read_skos
from constrained_generation.readers.table import read_table

_FENCE = re.compile(r"\A\s*```\w*\n(.*)\n```\s*\Z", re.DOTALL)


def read_taxonomy(path: str | os.PathLike[str], **given: Any) -> Taxonomy:
    options = TaxonomyOptions.from_keywords(given)
    named = {key_of(column) for column in options.columns} - {""}

    def known(cell: str) -> bool:
        return is_column_name(cell) or key_of(cell) in named

    with open_file(path) as file, _collector_paused():
        if is_workbook(file):
            rows = workbook_rows(file, options.sheet, known)
            sample = list(islice(rows, SAMPLE_ROWS))
            if sample and not _expects_header(sample, known, options):
                return read_headerless([*sample, *rows], "row", options)
            return _read_headed(chain(sample, rows), known, file.name, "row", options)
        text = _FENCE.sub(r"\n\1", whole_text(file.text(options.encoding)))
        if not text.strip():
            raise HidecError("the file is empty. Check that it was saved or copied whole.")
        if text.startswith(PATH_LINES_MARK + "\n"):
            if has_many_lines(text):
                check_line_count(text)
            return Taxonomy.from_paths(line for line in text.split("\n")[1:] if line.strip())
        head = normalise(text[: text.rfind("\n", CHUNK // 2, CHUNK) + 1 or CHUNK])
        form = options.form or detect_syntax(head, file.name)
        if form == "json":
            return _read_json(text, options)
        text = normalise(text)
        if form == "yaml":
            return read_nested(parse_yaml(text), options)
        if form == "skos":
            return read_skos(text, options.language)
        if form == "obo":
            return read_obo(_lines(text))
        return _read_plain(text, known, file.name, options)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The garbage collector would walk millions of new tuples again and again, and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read_json(text: str, options: TaxonomyOptions) -> Taxonomy:
    first, _, rest = text.strip().partition("\n")
    if rest and is_json_object(first):
        return read_nested([parse_json(line, number) for number, line in _lines(text)], options)
    if '"format_version"' in text:
        try:
            saved = json.loads(text)
        except (ValueError, RecursionError):
            saved = None  # `parse_json` says what is wrong.
        if isinstance(saved, dict) and "format_version" in saved:
            return Taxonomy.from_dict(saved)
    return read_nested(parse_json(text), options)


def _read_plain(text: str, known: Known, name: str, options: TaxonomyOptions) -> Taxonomy:
    """Tables, and the forms with one node a line."""
    head = list(islice(io.StringIO(text[: 16 * CHUNK]), SAMPLE_ROWS))
    dialect = detect_dialect(head, known, options.delimiter)
    sample = list(dialect.rows(head, strict=False))
    if sample and _expects_header(sample, known, options):
        start = header_position(sample, known)
        if has_many_lines(text) and sample[start + 1 :] and not options.columns:
            check_row_count(text, dialect, sample[start + 1 :], header=sample[start][1])
        return _read_headed(dialect.rows(_with_ends(text)), known, name, "line", options)
    layout = options.form or ("cells" if options.delimiter else "paths" if options.path_separator else None)
    if has_many_lines(text):
        _check_headerless_count(text, layout, known, name, options)
    lines = _lines(text)
    spread = [line for _, line in chain(lines[:SAMPLE_ROWS], lines[SAMPLE_ROWS :: 1 + len(lines) // SAMPLE_ROWS])]
    delimiter = options.delimiter or detect_delimiter(spread)
    layout = layout or detect_layout(spread, delimiter, name)
    has_headings = layout == "outline" and any(line.startswith("##") and HEADING.match(line) for _, line in lines)
    if "#" in text:
        lines = [line for line in lines if not is_comment(line[1]) or (has_headings and HEADING.match(line[1]))]
    if layout != "cells" and _may_be_title(lines):
        warn(f"Line {lines[0][0]} ({lines[0][1]!r:.60}) is read as a node. If it is a title, put `# ` before it.")
    if layout == "outline":
        return read_outline(lines)
    if layout == "numbered" and all(found := [NUMBERED.fullmatch(line.strip()) for _, line in lines]):
        rows = [(number, list(match.groups())) for (number, _), match in zip(lines, found, strict=True) if match]
        return read_table(["code", "name"], rows, "line", options)
    if layout in ("paths", "numbered"):
        return read_path_lines(lines, options.path_separator)
    dialect = detect_dialect(head, known, delimiter)
    return read_headerless(list(_uncommented_rows(text, dialect)), "line", options)


def _check_headerless_count(text: str, layout: str | None, known: Known, name: str, options: TaxonomyOptions) -> None:
    """The layout is judged from the first lines, since listing all would already take a gigabyte."""
    head = [line for _, line in _lines(text[:CHUNK]) if not is_comment(line)]
    if not head:
        return
    delimiter = options.delimiter or detect_delimiter(head)
    if (layout or detect_layout(head, delimiter, name)) in ("paths", "outline", "numbered"):
        check_line_count(text)
    else:
        dialect = detect_dialect(head, known, delimiter)
        check_row_count(text, dialect, list(dialect.rows(head, strict=False)), header=None)


def _may_be_title(lines: list[Line]) -> bool:
    """A blank line sets it apart, and the next line is no child of it."""
    if len(lines) < 3 or lines[1][0] == lines[0][0] + 1 or lines[2][0] != lines[1][0] + 1:
        return False
    first, second = lines[0][1], lines[1][1]
    return ">" not in first and first.strip() not in second and not second[0].isspace()


def _expects_header(sample: list[Row], known: Known, options: TaxonomyOptions) -> bool:
    return options.form == "table" or (options.form is None and (bool(options.columns) or has_header(sample, known)))


def _read_headed(rows: Iterator[Row], known: Known, name: str, unit: str, options: TaxonomyOptions) -> Taxonomy:
    grid = split_header(rows, known, name, unit)
    return read_table(grid.columns, grid.rows, unit, options)


def _with_ends(text: str) -> Iterator[str]:
    return (line + "\n" for line in text.split("\n"))


def _uncommented_rows(text: str, dialect: Dialect) -> Iterator[Row]:
    return dialect.rows("\n" if is_comment(line) else line for line in _with_ends(text))


def _lines(text: str) -> list[Line]:
    """The lines that are not blank, with their indentation and without the NULs that pad fixed-width exports."""
    lines = [line.strip("\0") for line in text.split("\n")]
    longest = max(lines, key=len)
    check_limit(len(longest), MAX_CELL, f"line {lines.index(longest) + 1}: its length")
    return [(number, line) for number, line in enumerate(lines, 1) if line.strip()]
