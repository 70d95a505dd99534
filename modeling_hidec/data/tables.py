"""Opens any source of rows as a `Records`. A file's format is told from its content.

CSV and JSON do not go through `datasets`: it would turn the code `01` into a number and the label
`NA` into nothing, and could not name a faulty line. Text formats are streamed.
"""

import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.excel import is_workbook
from constrained_generation.files.messages import EMPTY_FILE, warn
from constrained_generation.files.table import PROFILE_ROWS
from constrained_generation.files.text import STANDARD_INPUT, File, open_file, read_to_filled_line, whole_text
from constrained_generation.files.xml_documents import is_xml
from modeling_hidec.core.table_cells import has_splits, is_frame
from modeling_hidec.data.data_sets import ParquetRows, is_data_set, is_parquet, split_table
from modeling_hidec.data.formats import annif, as_known_format, google_merchant, review_sheet, woocommerce
from modeling_hidec.data.grid_tables import plain_text_table, workbook_table
from modeling_hidec.data.json_tables import is_json, json_table
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import ReadOptions, TextOptions
from modeling_hidec.data.rows import Records

Source = str | os.PathLike[str] | Iterable[Any]
"""A file, `-` for standard input, a folder, a Hub name, a `Dataset`, a DataFrame, columns or rows."""


def sources_in(source: Source) -> list[Source]:
    """The sources of labelled rows that a list holds. Anything else, a list of rows too, is one source."""
    if isinstance(source, list | tuple) and source and all(map(_is_whole_source, source)):
        return list(source)
    return [source]


def _is_whole_source(item: Any) -> bool:
    """A text alone is no labelled row, so it names a file."""
    if isinstance(item, list):
        return bool(item) and isinstance(item[0], Mapping | tuple)
    is_table = is_frame(item) or hasattr(item, "features") or has_splits(item)
    return is_table or isinstance(item, str | os.PathLike)


def can_read_twice(source: Source) -> bool:
    if isinstance(source, str | os.PathLike):
        return source != STANDARD_INPUT and (os.path.isdir(source) or os.path.isfile(source) or is_data_set(source))
    return not isinstance(source, Iterator)


@contextmanager
def open_table(source: Source, options: TextOptions, split: str) -> Iterator[Records]:
    """`split` is read from a data set that has several, unless the options name another.

    A file's empty records are rows with blank cells, since each row to classify gets an answer.
    With `ReadOptions`, which are for labelled rows, they are left out.
    """
    with _open_source(source, options, options.split or split) as table:
        if isinstance(options, ReadOptions):
            table = table.with_sample_of(PROFILE_ROWS)
        first, *further = [_recognised(tab, options) for tab in (table, *table.further_tabs)]
        yield replace(first, further_tabs=further)


def _recognised(table: Records, options: TextOptions) -> Records:
    """A sheet that was made from WooCommerce's export still has that format's escapes in its texts."""
    decoded = replace(woocommerce.recognise(table) or table, layout=table.layout)
    return review_sheet.recognise(decoded, options) or as_known_format(table)


@contextmanager
def _open_source(source: Source, options: TextOptions, split: str) -> Iterator[Records]:
    if is_data_set(source):
        yield split_table(source, options, split)
    elif not isinstance(source, str | os.PathLike):
        yield object_table(source)
    elif annif.is_corpus_folder(source):
        yield annif.folder_table(source, options.encoding)
    elif source != STANDARD_INPUT and not os.path.exists(source):
        raise HidecError(f"There is no file {source}. Give a file, or a Hub data set as owner/name.")
    else:
        with closing(_table_then_rest(source, options, split)) as items:
            table = next(items)
            table.rest = items
            yield table


def _table_then_rest(path: str | os.PathLike[str], options: TextOptions, split: str) -> Generator[Any, None, None]:
    """The table, and then its rows after the sample.

    `open_file` puts the file's name before each error raised inside it. Within a generator, these
    are only the errors of reading, and not those of the code that uses the rows.
    """
    with open_file(path) as file:
        table = _file_table(file, options, split)
        rest = table.rest
        yield table
        yield from rest
        if table.broken and table.broken.problems and not isinstance(options, ReadOptions):
            warn(f"{file.name}: {table.broken.describe()}")


def _file_table(file: File, options: TextOptions, split: str) -> Records:
    if is_workbook(file):
        return workbook_table(file, options)
    if is_parquet(file):
        return object_table(ParquetRows(file), file.name, format="Parquet")

    text = file.text(options.encoding)
    head: list[str] = []
    first_line = read_to_filled_line(text, head)
    if not first_line:
        raise HidecError(EMPTY_FILE)
    if options.format == "json" or (options.format is None and is_json(first_line, file.name)):
        return json_table(file.name, text, head, options.skip_broken_rows, split)
    if options.format is None and is_xml(first_line):
        if google_merchant.NAMESPACE in file.head.replace(b"\0", b"").decode("latin-1"):
            return google_merchant.feed_table(file.name, "".join(head) + whole_text(text))
        if first_line.lstrip().startswith("<?xml"):  # Other markup may be the first of many texts.
            raise HidecError("of XML, only Google Merchant feeds are read. Export the rows as CSV or JSON lines.")
    return plain_text_table(file.name, text, head, options)
