"""Opens any source of rows as a `Table`. A file's format is told from its content, and text formats are streamed.

CSV and JSON do not go through `datasets`: it would turn the code `01` into a number and the label `NA` into nothing,
and could not name a faulty line.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.readers.documents import is_json_object, parse_json
from constrained_generation.readers.excel import is_workbook, workbook_rows
from constrained_generation.readers.grid import Dialect, Known, Row, detect_dialect, header_position, split_header
from constrained_generation.readers.headers import key_of, level_groups
from constrained_generation.readers.limits import MAX_CELL
from constrained_generation.readers.text import STANDARD_INPUT, File, lines_of, open_file, whole_text

from .columns import is_column_name
from .data_sets import ParquetRows, is_data_set, split_table
from .objects import object_table
from .options import ReadOptions, TextOptions, named_columns
from .rows import SAMPLE_ROWS, Record, Table

Source = str | os.PathLike[str] | Iterable[Any]
"""A file, `-` for standard input, a folder, a Hub data set's name, a `Dataset`, a DataFrame, columns or rows."""

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([{"\]]|\[\s*("|$)|$))')


@contextmanager
def open_table(source: Source, options: TextOptions, split: str) -> Iterator[Table]:
    """`split` is read from a data set that has several, unless the options name another."""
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

    if is_workbook(file):
        return _grid_table(file.name, workbook_rows(file, options.sheet, known), known, "row", from_spreadsheet=True)
    if file.head.startswith(b"PAR1") and b"\0" in file.head:
        return object_table(ParquetRows(file), file.name)
    text = file.text(options.encoding)
    head: list[str] = []
    first = _next_line(text, head)
    if not first:
        raise HidecError("the file is empty. Check that it was saved or copied whole.")
    is_json = _JSON_START.match(first) or re.search(r"\.(jsonl?|ndjson)(\.gz)?$", file.name, re.IGNORECASE)
    if options.format == "json" or (options.format is None and is_json):
        if is_json_object(first) and (_next_line(text, head) or _inner_rows(parse_json(first)) is None):
            return Table.of(file.name, _json_lines(file.name, chain(head, lines_of(text, len(head) + 1))))
        return _json_document(file.name, "".join(head) + whole_text(text))
    lines = chain(head, lines_of(text, len(head) + 1))
    head = list(islice(lines, SAMPLE_ROWS))
    dialect, lines = detect_dialect(head, known, options.delimiter), chain(head, lines)
    is_table = options.format or options.delimiter or isinstance(options, ReadOptions)  # Labels need a column.
    if options.format == "lines" or not (is_table or _is_table(file, head, dialect, known)):
        texts = ((f"{file.name}, line {n}", {"text": line.rstrip("\r\n")}) for n, line in enumerate(lines, 1))
        return Table.of(file.name, texts)
    facts = {"is_delimited": True, "from_spreadsheet": text.encoding != "utf-8"}
    return _grid_table(file.name, dialect.rows(lines), known, "line", **facts)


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


def _grid_table(name: str, rows: Iterator[Row], known: Known, unit: str, **facts: bool) -> Table:
    columns, below = split_header(rows, known, name, unit)
    least = len(columns) if facts.get("is_delimited") else 0
    deeper = {column for levels in level_groups(columns) for column in levels[1:]}
    while least > 1 and (columns[least - 1] in deeper or columns[least - 1].startswith("(column")):
        least -= 1  # People leave out the delimiters of blank levels at the end of a row.

    def records() -> Iterator[Record]:
        for number, cells in below:
            if len(cells) < least:
                raise HidecError(
                    f"{unit} {number}: the row has {len(cells)} of the header's {len(columns)} cells. Check its quotes "
                    "and line breaks, and that the file is whole."
                )
            yield (
                f"{name}, {unit} {number}",
                dict(zip(columns, cells + [""] * (len(columns) - len(cells)), strict=True)),
            )

    return Table.of(name, records(), columns, **facts)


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
