"""Reads a taxonomy from plain text or a workbook, once its delimiter, its header or its sheet is settled."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, filterfalse, islice, pairwise

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.files.delimited import Dialect, detect_dialect, splits_into_columns
from constrained_generation.files.excel import Workbook
from constrained_generation.files.headers import key_of, words_of
from constrained_generation.files.limits import MAX_NODES, check_limit
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import MOST, is_code
from constrained_generation.files.readings import UnclearFileError, choice
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows, Row, is_empty, refuse_faulty
from constrained_generation.files.table import Table, sheet_table, text_table
from constrained_generation.files.text import CHUNK, is_table_name, normalise
from constrained_generation.readers.draft import Draft
from constrained_generation.readers.lines import COLON_LIST, are_paths, filled_lines, is_comment, is_outline, read_lines
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import is_column_name
from constrained_generation.readers.table import read_table
from constrained_generation.readers.tidying import tidy_columns

_LEADING_COMMENTS = re.compile(r"(?:(?:#(?: .*|\w[^,;\t\n]*:.*)?)?\n)*")
_RELATION = re.compile(r"^[ \t]*(BT|NT|RT|UF|USE|SN)\d?:?\s", re.MULTILINE)


def _knows(options: TaxonomyOptions) -> Callable[[str], bool]:
    named = {key_of(column) for column in options.columns if not column.strip().isdecimal()} - {""}
    named |= {"source", "target", "from", "to"}
    return lambda cell: is_column_name(cell) or key_of(cell) in named or words_of(cell)[:1] == ("sub",)


def _stream_lines(text: str) -> Iterator[str]:
    return map(re.Match.group, re.finditer(r".*\n|.+", text))


def refuse_too_many(text: str, keys: Iterator[str] | None = None) -> None:
    """Building too many nodes would take gigabytes. Distinct lines, or distinct `keys`, cannot be the same node."""
    if text.count("\n") < MAX_NODES:
        return
    keys = keys or (line for line in _stream_lines(text) if not is_comment(line))
    hashes = map(hash, filter(None, map(str.strip, keys)))
    distinct = np.empty(0, np.int64)
    while len(batch := np.fromiter(islice(hashes, MAX_NODES + 1), np.int64)):
        ordered = np.sort(np.concatenate([distinct, batch]))
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        check_limit(len(distinct), MAX_NODES, "the number of nodes")


def read_plain_text(text: str, file_name: str, options: TaxonomyOptions) -> Draft:
    tags = _RELATION.findall(head := text[:CHUNK])
    if not options.form and not {"BT", "NT"}.isdisjoint(tags) and len(tags) > max(2, len(filled_lines(head)) / 4):
        problem = "it looks like a printed thesaurus, with lines such as BT and NT. Export it as SKOS or as a table."
        raise UnclearFileError(problem, [choice("BT and NT are parts of the labels' names.", form="outline")])
    is_csv = is_table_name(file_name)
    cells = _LEADING_COMMENTS.sub(lambda comments: "\n" * comments[0].count("\n"), text, count=1)
    if options.form == "edges" and len(COLON_LIST.findall(cells)) == len(filled_lines(cells)) and "\t" not in cells:
        cells = COLON_LIST.sub(r'"\1",', cells)
    dialect = None if options.form in ("paths", "outline") else _dialect(cells, options, is_csv)
    if dialect is None:
        refuse_too_many(text)
        if not options.form and (tabbed := _padding_as_tabs(cells)):
            return read_plain_text(tabbed, file_name, replace(options, delimiter="tab", quote="none"))
        return read_lines(filled_lines(text), options, is_column=is_csv)

    def open_table(given: TaxonomyOptions) -> Table:
        return text_table(_stream_lines(cells), given, _knows(given), True, dialect, sample_rows=None)

    def keys() -> Iterator[str]:
        table = text_table(_stream_lines(cells), options, _knows(options), dialect=dialect)
        sizes = [len(column.counts) for column in table.profile]
        yield from (row[sizes.index(max(sizes))] for _, row in table.rows())

    refuse_too_many(text, keys())
    return _read_grid(open_table, options)


def _padding_as_tabs(text: str) -> str:
    """If spaces line up three or more columns, the text with tabs between them. Otherwise nothing."""
    lines = [line for line in islice(_stream_lines(text), SAMPLE_ROWS) if line.strip()]
    if sum("  " in line.strip() for line in lines) < max(MOST * len(lines), 4) or are_paths(lines):
        return ""
    lines = [line for line in text.split("\n") if line.strip()]
    shape = "".join(" " if set(signs) == {" "} else "x" for signs in zip(*lines, strict=False))
    starts = [gap.end() for gap in re.finditer(r" (?=x)", shape) if gap.start()]

    def is_between_words(at: int) -> bool:
        before = [line[at - 2] for line in lines if line[at] != " "]
        return all(map(str.isalpha, before)) or (len(before) < len(lines) and " " not in before)

    cuts = [0, *filterfalse(is_between_words, starts), None]
    rows = ([line[start:end].strip() for start, end in pairwise(cuts)] for line in text.split("\n"))
    return "\n".join(map("\t".join, rows)) if len(cuts) > 3 else ""


def _dialect(text: str, options: TaxonomyOptions, is_csv: bool) -> Dialect | None:
    """How the lines split into cells, or None if each is one node."""
    head = list(islice(dropwhile(str.isspace, _stream_lines(text)), SAMPLE_ROWS))
    lines = [line.rstrip("\n") for line in head if line.strip()]
    plain = [line for line in lines if not is_comment(line)]
    if not plain:
        return None
    is_known = _knows(options)
    is_list = are_paths(plain) or is_outline(lines)
    tight = [mark for mark in "\t;,|" if any(re.search(f"[{mark}](?! )", line.strip()) for line in plain)]
    dialect = detect_dialect(head, is_known, options.delimiter, options.quote)
    dialect = replace(dialect, skips_padding=f"{dialect.delimiter} {dialect.quote}" in text)  # Spaces may indent names.
    if options.delimiter or options.header:
        return dialect
    if not splits_into_columns(head, dialect, is_known):
        pairs = [line.split() for line in plain]
        are_pairs = all(len(words) == 2 and all(map(is_code, words)) for words in pairs)
        if are_pairs and not {parent for parent, _ in pairs}.isdisjoint(child for _, child in pairs):
            return Dialect(" ")
        is_asked_for = options.form in ("edges", "levels")
        for mark in tight:  # Most rows may have one cell.
            if is_asked_for or (not is_list and (mark == "\t" or (is_csv and mark != "|"))):
                chosen = detect_dialect(head, is_known, mark, options.quote)
                return chosen if any(len(cells) > 1 for _, cells in chosen.rows(head, strict=False)) else None
        return dialect if is_asked_for else None
    if options.form or options.columns:
        return dialect

    table = text_table(head, replace(options, skip_broken_rows=True), is_known, dialect=dialect)
    is_tight = dialect.delimiter in tight
    has_header = table.header_row and table.is_sure and sum(map(bool, table.written)) > 1
    if has_header and (is_tight or any(map(is_known, table.written))):
        return dialect
    widths = {len(cells) for _, cells in dialect.rows(head, strict=False)}
    if dialect.delimiter == "|":  # Without a header, bars are between the names of a path, unless there are codes.
        return dialect if len(widths) == 1 and any(column.holds_codes for column in table.profile) else None
    is_ragged = (len(widths) > 1 or max(widths) < 3) and not (is_csv and table.profile[table.columns[0]].holds_codes)
    if is_ragged and (is_list or options.path_separator or any(">" in line for line in plain)):
        return dialect if dialect.delimiter == "\t" and not is_list else None
    return dialect if is_tight or is_csv else None


def _read_grid(open_table: Callable[[TaxonomyOptions], Table], options: TaxonomyOptions) -> Draft:
    """A first row that may be a header is read both ways. If only one can work, or both agree, that is taken."""
    if options.form in ("edges", "levels") and options.header_row is None:
        options = replace(options, header_row=0)
    table = open_table(options)
    if table.is_sure or options.form in ("table", "columns"):
        return _read_columns(table, options)
    if sum(not is_empty(cells) for _, cells in table.sample) < (3 if _is_tabbed(table) else 1):  # A few edges.
        return _read_grid(open_table, replace(options, header_row=0))
    choices = [choice("It is a header.", header_row=table.header_row), choice("It holds labels.", header_row=0)]
    drafts: list[Draft | None] = []  # None for one that has a further doubt.
    for reading in choices:
        try:
            draft = _read_grid(open_table, replace(options, **reading.options))
            draft.flags |= reading.options
            drafts.append(draft)
        except HidecError as error:
            drafts += [None] if isinstance(error, UnclearFileError) and error.readings else []
    last = drafts[-1] if drafts else None
    if last is None or any(draft is None or draft.taxonomy != last.taxonomy for draft in drafts[:-1]):
        raise UnclearFileError(f"{table.unit} {table.header_row} may be a header, or may hold labels.", choices)
    return last


def _is_tabbed(table: Table) -> bool:
    return table.dialect is not None and table.dialect.delimiter in "\t "


def _read_columns(table: Table, options: TaxonomyOptions) -> Draft:
    has_header = bool(table.header_row or options.header)

    def is_remark(cells: Sequence[str]) -> bool:
        """Below a header, an id or a name may start with `#`."""
        return is_comment(cells[0]) and not (has_header and (any(cells[1:]) or len(cells[0].split()) < 3))

    titles = {"".join(cells) for cells in table.titles if len("".join(cells).split()) > 3}  # Each page may repeat them.
    rows = (row for row in table.rows() if not (row[1] and row[1][0][:1] == "#" and is_remark(row[1])))
    rows = (row for row in rows if "".join(row[1]) not in titles) if titles else rows
    columns = tidy_columns(table.columns, rows, table.broken, options)
    columns.has_header, columns.is_tabbed = has_header, _is_tabbed(table)
    draft = read_table(columns)
    draft.sentences.insert(0, table.describe())
    return draft


def read_cells(rows: list[Row], options: TaxonomyOptions, unit: str) -> Draft:
    """`unit` is what messages call a row."""

    def open_table(given: TaxonomyOptions) -> Table:
        return sheet_table(rows, given, _knows(given), None, BrokenRows(unit, given.skip_broken_rows))

    return _read_grid(open_table, options)


def read_workbook(book: Workbook, options: TaxonomyOptions) -> Draft:
    """The largest sheet is read, unless another that comes near it, or starts like it, holds labels that it lacks."""
    if options.sheet:
        is_one = "," not in options.sheet or options.sheet in book.names
        sheets = [options.sheet] if is_one else options.sheet.split(",")
        return _read_sheets(book, list(map(book.find, sheets)), options)
    largest, *near = book.main_sheets(book.names)
    first_row = book.top_rows(largest)[:1]
    alike = [sheet for sheet in book.names if book.top_rows(sheet)[:1] == first_row and len(first_row[0]) > 1]
    others = [sheet for sheet in dict.fromkeys(near + alike) if sheet != largest]
    choices = [choice(f"The sheet {sheet!r} is read.", sheet=sheet) for sheet in [largest, *others]]
    if len(alike) > 1:
        choices.insert(1, choice(f"The sheets {quoted(alike)} are read as one table.", sheet=",".join(alike)))
    try:
        draft = _read_sheets(book, [largest], options)
    except HidecError:
        if others:
            raise UnclearFileError(f"the sheet {largest!r} is not plainly the taxonomy.", choices) from None
        raise
    chosen, rivals = draft.taxonomy, []
    for sheet in others:
        with suppress(HidecError):
            rivals.append(_read_sheets(book, [sheet], options).taxonomy)
    for rival in rivals:  # A flat list beside a tree may be a page of notes.
        is_part = set(chosen.names).issuperset(rival.names) or rival.depth == 1 < chosen.depth
        if rival.depth > chosen.depth or not is_part:
            raise UnclearFileError("several of its sheets hold a taxonomy.", choices)
    draft.notes += book.unread(book.names, [largest])
    return draft


def _read_sheets(book: Workbook, sheets: list[str], options: TaxonomyOptions) -> Draft:
    """The rows of a further sheet are numbered on from those before."""
    rows = list(enumerate((cells for sheet in sheets for _, cells in book.rows(sheet, keep_empty=True)), 1))
    filled = {index for _, cells in rows for index, cell in enumerate(cells) if cell.strip()}
    if len(filled) != 1 or options.header:
        draft = read_cells(rows, options, "row")
    else:
        [index] = filled
        refuse_faulty(cells[index] for _, cells in rows if cells)
        draft = read_lines([(number, normalise(cells[index])) for number, cells in rows if cells], options, True)
    draft.sentences.insert(0, f"The labels are on the sheet {' and '.join(map(repr, sheets))}.")
    return draft
