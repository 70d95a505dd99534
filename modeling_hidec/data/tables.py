"""Opens any source of rows as a `Table`. A file's format is told from its content, and text formats are streamed.

CSV and JSON do not go through `datasets`: it would turn the code `01` into a number and the label `NA` into nothing,
and could not name a faulty line.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice, zip_longest
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json
from constrained_generation.files.excel import is_workbook, workbook_rows
from constrained_generation.files.grid import (
    Dialect,
    Known,
    Row,
    detect_dialect,
    header_position,
    is_empty,
    split_header,
)
from constrained_generation.files.headers import key_of, level_groups
from constrained_generation.files.limits import MAX_BYTES, MAX_CELL, check_limit
from constrained_generation.files.messages import warn
from constrained_generation.files.text import (
    STANDARD_INPUT,
    File,
    join_at_carriage_returns,
    lines_of,
    open_file,
    whole_text,
)
from modeling_hidec.data.columns import is_column_name
from modeling_hidec.data.data_sets import ParquetRows, is_data_set, split_table
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.options import ReadOptions, TextOptions, named_columns
from modeling_hidec.data.rows import SAMPLE_ROWS, Record, Table

Source = str | os.PathLike[str] | Iterable[Any]
"""A file, `-` for standard input, a folder, a Hub data set's name, a `Dataset`, a DataFrame, columns or rows."""

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([{"\]]|\[\s*("|$)|$))')
_FIRST_LINE_FEED = re.compile(r"[^\r\n]*\r*\n")
"""A table whose first line ends in LF. Later lines do not tell, as a quoted cell may hold any line end."""


@contextmanager
def open_table(source: Source, options: TextOptions, split: str) -> Iterator[Table]:
    """`split` is read from a data set that has several, unless the options name another.

    A file's empty records are rows with blank cells, unless `options` are `ReadOptions`, which are for labelled rows.
    """
    if is_data_set(source):
        yield split_table(source, options, options.split or split)
    elif not isinstance(source, str | os.PathLike):
        yield object_table(source)
    elif source != STANDARD_INPUT and not os.path.exists(source):
        raise HidecError(f"There is no file {source}. Give a file, or a Hub data set as owner/name.")
    else:
        items = _read_file(source, options)
        try:
            table = next(items)
            table.rest = items
            yield table
        finally:
            items.close()


def _read_file(path: str | os.PathLike[str], options: TextOptions) -> Any:
    """The table, and then its other rows. As a generator it adds the file's name to its own errors only."""
    with open_file(path) as file:
        table = _file_table(file, options)
        rest = table.rest
        yield table
        yield from rest


def _file_table(file: File, options: TextOptions) -> Table:
    named = {key_of(column) or column for column in named_columns(options)}

    def known(cell: str) -> bool:
        return is_column_name(cell) or (key_of(cell) or cell) in named

    is_labelled = isinstance(options, ReadOptions)
    keep_empty = not is_labelled  # Each row to classify gets an answer, or later answers would shift.
    if is_workbook(file):
        rows = workbook_rows(file, options.sheet, known, keep_empty)
        return _grid_table(file.name, rows, known, "row", from_spreadsheet=True)
    if file.head.startswith(b"PAR1") and b"\0" in file.head:
        return object_table(ParquetRows(file), file.name)
    text = file.text(options.encoding)
    head: list[str] = []
    first = _next_line(text, head)
    if not first:
        raise HidecError("the file is empty. Check that it was saved or copied whole.")
    is_json = _JSON_START.match(first) or re.search(r"\.(jsonl?|ndjson)(\.gz)?$", file.name, re.IGNORECASE)
    if options.format == "json" or (options.format is None and is_json):
        return _json_table(file.name, text, head)
    lines = lines_of(text, head)
    head = list(islice(lines, SAMPLE_ROWS))
    lines = chain(head, lines)
    dialect = detect_dialect(head, known, options.delimiter)
    is_table = options.format or options.delimiter or is_labelled  # Labels need a column.
    if options.format == "lines" or not (is_table or _is_table(file, head, dialect, known)):
        return Table.of(file.name, _text_lines(file.name, lines, head))
    if not is_labelled and _FIRST_LINE_FEED.match("".join(head).lstrip()):
        lines = join_at_carriage_returns(lines)
    rows = dialect.rows(lines, keep_empty=keep_empty)
    return _grid_table(file.name, rows, known, "line", is_delimited=True, from_spreadsheet=text.encoding != "utf-8")


def _text_lines(name: str, lines: Iterator[str], head: list[str]) -> Iterator[Record]:
    """One text a line. A lone CR ends a line only if no line in `head`, the first of `lines`, ends in LF."""
    if any(line.endswith("\n") for line in head):
        lines = join_at_carriage_returns(lines)
    else:
        lines = _warn_of_line_feed(name, lines)
    for number, line in enumerate(lines, 1):
        yield f"{name}, line {number}", {"text": line.rstrip("\r\n")}


def _warn_of_line_feed(name: str, lines: Iterator[str]) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        yield line
        if line.endswith("\n"):
            warn(
                f"{name}: line {number} ends in a line feed, and those above it in a carriage return. Both are read "
                "as line ends. If the carriage returns belong to a text, give JSON lines or CSV."
            )
            break
    yield from lines


def _next_line(text: TextIO, head: list[str]) -> str:
    """The next line that is not blank, or nothing at the end. All that is read is added to `head`."""
    while line := text.readline(MAX_CELL + 1):
        head.append(line)
        if line.strip():
            break
    return line


def _is_table(file: File, head: list[str], dialect: Dialect, known: Known) -> bool:
    """As opposed to one text a line. Sentences also hold commas, but not the same number below a known header."""
    rows = list(dialect.rows(head, strict=False))
    if re.search(r"\.[ct]sv(\.gz)?$", file.name, re.IGNORECASE) or not rows:
        return True
    start = header_position(rows, known)
    header, is_named = rows[start][1], any(map(known, rows[start][1]))
    if len(header) == 1:
        return start == 0 and is_named
    is_even = sum(len(cells) == len(header) for _, cells in rows[start:]) >= 0.8 * len(rows[start:])
    return sum(map(known, header)) > 1 or (is_even and (is_named or (dialect.delimiter == "\t" and len(rows) > 1)))


def _grid_table(
    name: str, rows: Iterator[Row], known: Known, unit: str, is_delimited: bool = False, from_spreadsheet: bool = False
) -> Table:
    columns, below, has_title = split_header(rows, known, name, unit)
    if is_delimited and len(columns) > 1:
        below = (row for row in below if row[1])  # An empty record would have delimiters, unlike a blank line.
    least = len(columns) if is_delimited else 0
    deeper = {column for levels in level_groups(columns) for column in levels[1:]}
    while least > 1 and (columns[least - 1] in deeper or columns[least - 1].startswith("(column")):
        least -= 1  # People leave out the delimiters of blank levels at the end of a row.

    def records() -> Iterator[Record]:
        for number, cells in _without_blank_end(below):
            if len(cells) < least and not is_empty(cells):
                raise HidecError(
                    f"{unit} {number}: the row has {len(cells)} of the header's {len(columns)} cells. Check its quotes "
                    "and line breaks, and that the file is whole."
                )
            yield f"{name}, {unit} {number}", dict(zip_longest(columns, cells, fillvalue=""))

    return Table.of(
        name, records(), columns, is_delimited=is_delimited, from_spreadsheet=from_spreadsheet, has_title=has_title
    )


def _without_blank_end(rows: Iterable[Row]) -> Iterator[Row]:
    """Rows without cells count only before a later row."""
    blanks = 0
    for number, cells in rows:
        if not cells:
            blanks += 1
            continue
        for blank in range(number - blanks, number):
            yield blank, []
        blanks = 0
        yield number, cells


def _json_table(name: str, text: TextIO, head: list[str]) -> Table:
    """JSON lines or one document. `head` was already read, and ends with the first line that is not blank."""
    is_long = len(head[-1]) > MAX_CELL
    if is_long and not head[-1].endswith(("\n", "\r")):  # A document on one line may be longer than a row.
        head[-1] += text.readline(MAX_BYTES)
        check_limit(len(head[-1]), MAX_BYTES, "its size in bytes")
    first = head[-1]
    if _next_line(text, head):
        is_lines = is_json_object(first)
    else:
        is_lines = not is_long and is_json_object(first) and _inner_rows(parse_json(first)) is None
    if is_lines:
        return Table.of(name, _json_lines(name, lines_of(text, head)))
    return _json_document(name, "".join(head) + whole_text(text))


def _json_lines(name: str, lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            row = parse_json(line.strip(), number)
            if not isinstance(row, dict):
                raise HidecError(f'line {number}: expected an object such as {{"text": ...}}, as on the first line.')
            yield f"{name}, line {number}", row


def _json_document(name: str, text: str) -> Table:
    value = parse_json(text)
    rows = _inner_rows(value) if isinstance(value, dict) else value
    return object_table([value] if rows is None or isinstance(rows, str) else rows, name, "item")


def _inner_rows(document: dict[str, Any]) -> list[Any] | Mapping[str, Any] | None:
    """The rows or columns that an object holds, or None if it is itself a row."""
    values = list(document.values())
    if values and all(isinstance(cells, dict) and cells.keys() == values[0].keys() for cells in values):
        if all(key.isdecimal() for key in values[0]):  # What pandas writes by default.
            return {column: [cells[key] for key in values[0]] for column, cells in document.items()}
        return values if all(key.isdecimal() for key in document) else None
    if any(is_column_name(key) and isinstance(value, str) for key, value in document.items() if key != "description"):
        return None
    lists = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) == 1 and any(map(is_column_name, lists[0][0])):
        return lists[0]
    are_columns = values and all(isinstance(cells, list) and len(cells) == len(values[0]) for cells in values)
    has_texts = any(
        isinstance(cell, str) and " " in cell
        for key in document
        if are_columns and key_of(key) in ("text", "texts")
        for cell in document[key]
    )
    return document if has_texts else None
