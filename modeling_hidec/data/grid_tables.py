"""Rows from a workbook or a text file: which sheet holds them, and whether the lines are a table or texts."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.delimited import Dialect, detect_dialect
from constrained_generation.files.excel import Workbook
from constrained_generation.files.header_row import IsKnown
from constrained_generation.files.headers import key_of, level_groups
from constrained_generation.files.messages import warn
from constrained_generation.files.profile import MOST
from constrained_generation.files.readings import UnclearFileError, choice
from constrained_generation.files.rows import SAMPLE_ROWS, is_rule
from constrained_generation.files.table import Table, sheet_table, text_table
from constrained_generation.files.text import File, is_table_name, join_at_carriage_returns, lines_of
from modeling_hidec.data.column_names import Role, is_column_name, role_of
from modeling_hidec.data.formats import annif, fasttext, review_sheet
from modeling_hidec.data.options import ReadOptions, TextOptions, named_columns
from modeling_hidec.data.rows import Layout, Record, Records, TextForm

_FIRST_LINE_ENDS_IN_LF = re.compile(r"[^\r\n]*\r*\n")
"""Only a table's first line tells its line end, since a quoted cell may hold any."""


def workbook_table(file: File, options: TextOptions) -> Records:
    """Labelled rows come from every tab of a review sheet. Otherwise one tab is read."""
    book = Workbook(file)
    is_labelled = isinstance(options, ReadOptions)
    tabs = review_sheet.users_tabs(book)
    reviewed = review_sheet.reviewed_tabs(book)[: None if is_labelled else 1]
    chosen = [book.find(options.sheet)] if options.sheet else reviewed or [_main_sheet(book, tabs, options)]
    if not options.sheet and (reviewed or not is_labelled):  # Other labelled rows have a report that names the sheet.
        for note in book.unread(tabs, chosen):
            warn(f"{file.name}: {note}")

    taxonomy = review_sheet.carried_taxonomy(book)
    tables = []
    for tab in chosen:
        grid = sheet_table(book.rows(tab, keep_empty=not is_labelled), options, _knows(options))
        layout = Layout(f"Excel sheet {tab!r}, of {len(tabs)}" if tabs[1:] else "Excel sheet", taxonomy=taxonomy)
        if len(chosen) == 1:
            return _records_of(file.name, grid, options, layout=layout, tab=tab)
        tables.append(_records_of(f"{file.name}, sheet {tab!r}", grid, options, layout=layout, tab_of=file.name))
    first, *further = tables
    return replace(first, further_tabs=[table.with_sample_of(sys.maxsize) for table in further])


def _main_sheet(book: Workbook, tabs: Sequence[str], options: TextOptions) -> str:
    """A cover or a page of notes is far smaller than the table. So may be a second table, but its header tells."""
    large = book.main_sheets(tabs)
    if len(tabs) == 1:
        return tabs[0]
    grids = {}
    for sheet in dict.fromkeys([*large, *tabs]):
        with suppress(HidecError):
            grids[sheet] = sheet_table(book.rows(sheet), options, _knows(options))
    if not grids:
        return large[0]
    named = [sheet for sheet, grid in grids.items() if sum(map(_knows(options), grid.columns)) > 1]
    header = next(iter(grids.values())).written
    alike = [sheet for sheet, grid in grids.items() if any(header) and grid.written == header]
    sheets = [sheet for sheet in grids if sheet in (*large, *named, *alike) and grids[sheet].sample] or large[:1]

    def has_texts(sheet: str) -> bool:
        return any(column.is_text for column in grids[sheet].profile)

    def has_labels(sheet: str) -> bool:
        """A list of the categories has no repeats."""
        repeats = (column.can_label and column.distinct_share < MOST for column in grids[sheet].profile)
        return isinstance(options, ReadOptions) and any(repeats)

    for test in (has_texts, has_labels):
        if len(sheets) > 1:
            sheets = [sheet for sheet in sheets if test(sheet) or (sheet in alike and len(alike) > 1)] or sheets
    if len(sheets) == 1 or [sheet for sheet in sheets if sheet in named] == sheets[:1]:
        return sheets[0]
    choices = [choice(f"The rows are on the sheet {sheet!r}.", sheet=sheet) for sheet in sheets]
    raise UnclearFileError("more than one sheet could hold the rows.", choices)


def plain_text_table(name: str, text: TextIO, head: list[str], options: TextOptions) -> Records:
    """A delimited table, or one text a line. The lines in `head` were already read from `text`."""
    lines = lines_of(text, head)
    sample = list(islice(lines, SAMPLE_ROWS))
    lines = chain(sample, lines)
    is_spelled_out = options.header or options.header_row is not None
    if not options.format and not is_spelled_out:
        for format_ in (fasttext, annif):
            if format_.has_signature(sample):
                return format_.line_table(name, lines)
    dialect = detect_dialect(sample, _knows(options), options.delimiter, options.quote)
    is_labelled = isinstance(options, ReadOptions)

    if options.format:
        is_table = options.format != "lines"
    elif options.delimiter or is_spelled_out or is_labelled or is_table_name(name):
        is_table = True
    else:
        is_table = _looks_like_table(sample, dialect, options)
    if not is_table:
        return Records.of(name, _line_records(name, lines, sample), layout=Layout("one text a line"))

    form = TextForm(text.encoding, dialect, bool(_FIRST_LINE_ENDS_IN_LF.match("".join(sample).lstrip())))
    if form.ends_lines_in_lf and not is_labelled:
        lines = join_at_carriage_returns(lines)
    grid = text_table(lines, options, _knows(options), keep_empty=not is_labelled, dialect=dialect)
    return _records_of(name, grid, options, form=form, layout=Layout("delimited table"))


def _knows(options: TextOptions) -> IsKnown:
    """The names that the user gives are known too, but not the numbers of columns."""
    named = {key_of(column) or column for column in named_columns(options) if not column.isdecimal()}
    return lambda cell: is_column_name(cell) or (key_of(cell) or cell) in named


def _looks_like_table(sample: Sequence[str], dialect: Dialect, options: TextOptions) -> bool:
    """Sentences hold commas too, but not the same number in each line below a header."""
    is_known = _knows(options)
    try:
        grid = text_table(sample, replace(options, skip_broken_rows=True), is_known, dialect=dialect)
    except HidecError:
        return False
    known_columns = sum(map(is_known, grid.columns))
    if len(grid.columns) == 1:
        is_named = role_of(grid.columns[0]) in (Role.TITLE, Role.BODY) or bool(options.text_column)
        return not grid.has_title and known_columns == 1 and is_named
    is_even = sum(len(cells) == len(grid.columns) for _, cells in grid.sample) >= 0.8 * max(len(grid.sample), 1)
    is_plain = grid.is_sure and not grid.has_title and (len(grid.columns) > 2 or dialect.delimiter != ",")
    has_header = bool(grid.header_row) and (known_columns > 0 or is_plain)
    return known_columns > 1 or (is_even and (has_header or dialect.delimiter == "\t"))


def _records_of(name: str, grid: Table, options: TextOptions, **fields: Any) -> Records:
    """Among rows to classify, a repeat of the header gets an answer too, so that the answers line up."""
    if grid.has_title and not isinstance(options, ReadOptions):
        warn(f"{name}: the header is {grid.unit} {grid.header_row}. What stands above it is taken as a title.")
    least_cells = _least_cells(grid) if grid.dialect and options.header_row != 0 else 0
    repeated_header = grid.written if isinstance(options, ReadOptions) and grid.header_row else None
    if repeated_header and grid.sample and is_rule(grid.sample[0][1]):
        del grid.sample[0]
    rows = (row for row in grid.rows(least_cells, keep_headers=True) if row[1] != repeated_header)
    # Where an empty row would have delimiters, a blank line is no row. Nowhere is one at the end.
    has_blank_rows = grid.dialect is None or len(grid.columns) == 1
    columns = grid.columns
    prefix = f"{name}, {grid.unit} "

    def records() -> Iterator[Record]:
        blanks = 0
        for number, cells in rows:
            if not cells:
                blanks += has_blank_rows
                continue
            for blank in range(number - blanks, number):
                yield f"{prefix}{blank}", dict.fromkeys(columns, "")
            blanks = 0
            yield f"{prefix}{number}", dict(zip(columns, cells, strict=True))

    return Records.of(name, records(), columns, grid=grid, broken=grid.broken, **fields)


def _least_cells(grid: Table) -> int:
    """How many cells a line must have. People leave out blank levels and unnamed columns at its end."""
    columns = grid.columns
    optional = {column for column in columns if column.startswith("(column")} if any(grid.written) else set()
    for levels in level_groups(columns):
        optional.update(levels[1:])
    return max((count for count, column in enumerate(columns, 1) if column not in optional), default=1)


def _line_records(name: str, lines: Iterable[str], sample: Sequence[str]) -> Iterator[Record]:
    """`sample` holds the first of `lines`. A lone CR ends a line only if none of those ends in LF."""
    ends_in_lf = any(line.endswith("\n") for line in sample)
    for number, line in enumerate(join_at_carriage_returns(lines) if ends_in_lf else lines, 1):
        if not ends_in_lf and line.endswith("\n"):
            ends_in_lf = True
            warn(
                f"{name}: line {number} ends in a line feed, and those above it in a carriage return. "
                "Both are read as line ends. If the carriage returns belong to a text, give JSON lines or CSV."
            )
        yield f"{name}, line {number}", {"text": line.rstrip("\r\n")}
