"""Opens any source of rows as a `Table`. A file's format is told from its content.

CSV and JSON do not go through `datasets`: it would turn the code `01` into a number and the label
`NA` into nothing, and could not name a faulty line. Text formats are streamed.
"""

import os
import re
import sys
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.delimited import Dialect, detect_dialect
from constrained_generation.files.excel import Workbook, is_workbook
from constrained_generation.files.grid import SAMPLE_ROWS, IsKnown, header_position
from constrained_generation.files.headers import key_of
from constrained_generation.files.messages import EMPTY_FILE
from constrained_generation.files.text import (
    STANDARD_INPUT,
    File,
    join_at_carriage_returns,
    lines_of,
    open_file,
    read_to_filled_line,
    whole_text,
)
from constrained_generation.files.xml_documents import is_xml
from modeling_hidec.core.input_rows import has_splits
from modeling_hidec.data.column_names import is_column_name
from modeling_hidec.data.data_sets import ParquetRows, is_data_set, is_parquet, split_table
from modeling_hidec.data.formats import annif, as_known_format, fasttext, google_merchant, review_sheet, woocommerce
from modeling_hidec.data.grid_tables import delimited_table, sheet_table
from modeling_hidec.data.json_tables import is_json, json_table
from modeling_hidec.data.line_tables import line_table
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import ReadOptions, TextOptions, named_columns
from modeling_hidec.data.rows import Table, TextForm

Source = str | os.PathLike[str] | Iterable[Any]
"""A file, `-` for standard input, a folder, a Hub name, a `Dataset`, a DataFrame, columns or rows."""

_LABELLED_SAMPLE_ROWS = 2000
"""Labelled rows are not streamed, so more of them can tell which columns are filled."""
_TABLE_FILE_NAME = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)
_FIRST_LINE_ENDS_IN_LF = re.compile(r"[^\r\n]*\r*\n")
"""Only a table's first line tells its line end, since a quoted cell may hold any."""


def sources_in(source: Source) -> list[Source]:
    """The sources of labelled rows that a list holds. Anything else, a list of rows too, is one source."""
    if isinstance(source, list | tuple) and source and all(map(_is_whole_source, source)):
        return list(source)
    return [source]


def _is_whole_source(item: Any) -> bool:
    """A text alone is no labelled row, so it names a file."""
    if isinstance(item, list):
        return bool(item) and isinstance(item[0], Mapping | tuple)
    is_table = hasattr(item, "columns") or hasattr(item, "features") or has_splits(item)
    return is_table or isinstance(item, str | os.PathLike)


@contextmanager
def open_table(source: Source, options: TextOptions, split: str) -> Iterator[Table]:
    """`split` is read from a data set that has several, unless the options name another.

    A file's empty records are rows with blank cells, since each row to classify gets an answer.
    With `ReadOptions`, which are for labelled rows, they are left out.
    """
    with _open_source(source, options, split) as table:
        if _is_labelled(options):
            table = table.with_sample_of(_LABELLED_SAMPLE_ROWS)
        first, *further = [_recognised(tab, options) for tab in (table, *table.further_tabs)]
        yield replace(first, further_tabs=further)


def _recognised(table: Table, options: TextOptions) -> Table:
    """A sheet that was made from WooCommerce's export still has that format's escapes in its texts."""
    decoded = replace(woocommerce.recognise(table) or table, layout=table.layout)
    return review_sheet.recognise(decoded, options) or as_known_format(table)


@contextmanager
def _open_source(source: Source, options: TextOptions, split: str) -> Iterator[Table]:
    if is_data_set(source):
        yield split_table(source, options, options.split or split)
    elif not isinstance(source, str | os.PathLike):
        yield object_table(source)
    elif annif.is_corpus_folder(source):
        yield annif.folder_table(source, options.encoding)
    elif source != STANDARD_INPUT and not os.path.exists(source):
        raise HidecError(f"There is no file {source}. Give a file, or a Hub data set as owner/name.")
    else:
        with closing(_table_then_rest(source, options)) as items:
            table = next(items)
            table.rest = items
            yield table


def _table_then_rest(path: str | os.PathLike[str], options: TextOptions) -> Generator[Any, None, None]:
    """The table, and then its rows after the sample.

    `open_file` puts the file's name before each error raised inside it. Within a generator, these
    are only the errors of reading, and not those of the code that uses the rows.
    """
    with open_file(path) as file:
        table = _file_table(file, options)
        rest = table.rest
        yield table
        yield from rest


def _file_table(file: File, options: TextOptions) -> Table:
    named = {key_of(column) or column for column in named_columns(options)}

    def is_known(cell: str) -> bool:
        return is_column_name(cell) or (key_of(cell) or cell) in named

    if is_workbook(file):
        return _workbook_table(file, is_known, options)
    if is_parquet(file):
        return object_table(ParquetRows(file), file.name, format="Parquet")

    text = file.text(options.encoding)
    head: list[str] = []
    first_line = read_to_filled_line(text, head)
    if not first_line:
        raise HidecError(EMPTY_FILE)
    if options.format == "json" or (options.format is None and is_json(first_line, file.name)):
        return json_table(file.name, text, head)
    if options.format is None and is_xml(first_line):
        if google_merchant.NAMESPACE in file.head.replace(b"\0", b"").decode("latin-1"):
            return google_merchant.feed_table(file.name, "".join(head) + whole_text(text))
        if first_line.lstrip().startswith("<?xml"):  # Other markup may be the first of many texts.
            raise HidecError("of XML, only Google Merchant feeds are read. Export the rows as CSV or JSON lines.")
    return _plain_text_table(file.name, text, head, is_known, options)


def _workbook_table(file: File, is_known: IsKnown, options: TextOptions) -> Table:
    """Labelled rows come from every tab of a review sheet. Otherwise one tab is read."""
    book = Workbook(file)
    taxonomy = review_sheet.carried_taxonomy(book)
    tabs = review_sheet.users_tabs(book)
    if options.sheet:
        chosen = [book.find(options.sheet)]
    elif reviewed := review_sheet.reviewed_tabs(book):
        chosen = reviewed if _is_labelled(options) else reviewed[:1]
        book.warn_of_unread(tabs, chosen)
    else:
        chosen = [book.best_of(tabs, is_known)]

    tables = []
    for tab in chosen:
        name = file.name if len(chosen) == 1 else f"{file.name}, sheet {tab!r}"
        table = sheet_table(name, book.rows(tab, keep_empty=not _is_labelled(options)), is_known, options.header)
        table.layout = replace(table.layout, taxonomy=taxonomy)
        table.tab_of = file.name if len(chosen) > 1 else ""
        tables.append(table)
    first, *further = tables
    return replace(first, further_tabs=[table.with_sample_of(sys.maxsize) for table in further])


def _plain_text_table(name: str, text: TextIO, head: list[str], is_known: IsKnown, options: TextOptions) -> Table:
    """A delimited table, or one text a line. The lines in `head` were already read from `text`."""
    lines = lines_of(text, head)
    sample = list(islice(lines, SAMPLE_ROWS))
    lines = chain(sample, lines)
    if not options.format and not options.header:
        for format_ in (fasttext, annif):
            if format_.has_signature(sample):
                return format_.line_table(name, lines)
    dialect = detect_dialect(sample, is_known, options.delimiter)
    is_labelled = _is_labelled(options)

    if options.format:
        is_table = options.format != "lines"
    elif options.delimiter or options.header or is_labelled or _TABLE_FILE_NAME.search(name):
        is_table = True
    else:
        is_table = _looks_like_table(sample, dialect, is_known)
    if not is_table:
        return line_table(name, lines, sample)

    form = TextForm(text.encoding, dialect, bool(_FIRST_LINE_ENDS_IN_LF.match("".join(sample).lstrip())))
    if form.ends_lines_in_lf and not is_labelled:
        lines = join_at_carriage_returns(lines)
    rows = dialect.rows(lines, keep_empty=not is_labelled)
    return delimited_table(name, rows, is_known, options.header, form)


def _is_labelled(options: TextOptions) -> bool:
    return isinstance(options, ReadOptions)


def _looks_like_table(sample: Sequence[str], dialect: Dialect, is_known: IsKnown) -> bool:
    """Whether the lines are a table rather than texts.

    Sentences hold commas too, but not the same number in each line below a known header.
    """
    rows = list(dialect.rows(sample, strict=False))
    if not rows:
        return True
    position = header_position(rows, is_known)
    table = [cells for _, cells in rows[position:]]
    header = table[0]
    known_columns = sum(map(is_known, header))
    if len(header) == 1:
        return position == 0 and known_columns == 1
    if known_columns > 1:
        return True
    is_even = sum(len(cells) == len(header) for cells in table) >= 0.8 * len(table)
    has_tabs = dialect.delimiter == "\t" and len(rows) > 1
    return is_even and (known_columns == 1 or has_tabs)
