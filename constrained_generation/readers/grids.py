"""Reads a taxonomy from a delimited text or a workbook, once its header, or its sheet, is settled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from constrained_generation.errors import HidecError
from constrained_generation.files.excel import Workbook
from constrained_generation.files.header_row import IsKnown
from constrained_generation.files.headers import key_of, words_of
from constrained_generation.files.rows import Row, is_empty, refuse_faulty
from constrained_generation.files.table import Table, sheet_table
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.choices import ChoiceError, Outcome, held_warnings
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.line_lists import read_lines
from constrained_generation.readers.lines import is_comment
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import is_plain_column_name
from constrained_generation.readers.table import read_table

FORMS_WITH_HEADER = ("table", "columns")
_GRAPH_HEADER = {"source", "target", "from", "to"}


def known_names(options: TaxonomyOptions) -> IsKnown:
    named = {key_of(column) for column in options.columns if not column.strip().isdecimal()} - {""}
    named |= _GRAPH_HEADER
    return lambda cell: is_plain_column_name(cell) or key_of(cell) in named or words_of(cell)[:1] == ("sub",)


def with_header_of_form(options: TaxonomyOptions) -> TaxonomyOptions:
    """Edges and levels are forms without a header."""
    if options.form in ("edges", "levels") and options.header_row is None:
        return replace(options, header_row=0)
    return options


def read_grid(table: Table, options: TaxonomyOptions) -> Outcome:
    rows = [cells for _, cells in table.sample if not is_empty(cells)]
    is_tabbed = table.dialect is not None and table.dialect.delimiter in "\t "
    may_have_header = table.header_row or len(rows) > (3 if is_tabbed else 1)  # A few edges seldom have one.
    if not table.is_sure and options.form not in FORMS_WITH_HEADER and may_have_header:
        row = table.likely_header_row
        problem = f"{table.unit} {row} may be a header, or may hold labels."
        raise ChoiceError(problem, {"header_row": row}, {"header_row": 0}, are_equals=True)
    has_header = bool(table.header_row or options.header)
    columns = Columns(table.columns, _without_comments(table, has_header), table.broken, has_header)
    columns.is_tabbed = is_tabbed
    outcome = read_table(columns, options)
    return outcome._replace(description=f"{table.describe()} {outcome.description}")


def _without_comments(table: Table, has_header: bool) -> Iterator[Row]:
    """Below a header, an id or a name may start with `#`."""
    for number, cells in table.rows():
        is_remark = bool(cells) and is_comment(cells[0])
        if not is_remark or (has_header and (any(cells[1:]) or len(cells[0].split()) < 3)):
            yield number, cells


def read_workbook(book: Workbook, options: TaxonomyOptions) -> Outcome:
    """The largest sheet is read, unless another that comes near it holds labels that it lacks."""
    read = partial(_read_sheet, book, options)
    if options.sheet:
        return read(book.find(options.sheet))
    largest, *others = book.main_sheets(book.names)
    choices = [{"sheet": sheet} for sheet in [largest, *others]]
    try:
        outcome = read(largest)
    except HidecError as error:
        if not others:
            raise
        raise ChoiceError(f"in the sheet {largest!r}, {error}", *choices) from None
    for sheet in others:
        try:
            with held_warnings():
                other = read(sheet).taxonomy
        except HidecError:
            continue
        if _competes(other, outcome.taxonomy):
            raise ChoiceError("several of its sheets hold a taxonomy.", *choices)
    book.warn_of_unread(book.names, [largest])
    return outcome


def _competes(other: Taxonomy, chosen: Taxonomy) -> bool:
    """A part of the chosen taxonomy does not, and nor does a flat list beside a tree: it may be a page of notes."""
    if other.depth > chosen.depth:
        return True
    return (other.depth > 1 or chosen.depth == 1) and not set(chosen.names).issuperset(other.names)


def _read_sheet(book: Workbook, options: TaxonomyOptions, sheet: str) -> Outcome:
    given = with_header_of_form(options)
    table = sheet_table(
        book, sheet, given, known_names(options), True, options.form in FORMS_WITH_HEADER, sample_rows=None
    )
    rows = [cells for _, cells in table.sample]
    filled = {index for cells in [table.written, *rows] for index, cell in enumerate(cells) if cell.strip()}
    if len(filled) == 1 and not options.header:
        [index] = filled
        lines = [(number, cells[index]) for number, cells in book.rows(sheet)]
        refuse_faulty(cell for _, cell in lines)
        outcome = read_lines(lines, options, is_column=True)
    else:
        outcome = read_grid(table, options)
    return outcome._replace(description=f"The sheet {sheet!r} is read. {outcome.description}")
