"""Tables from JSON lines, which are streamed, or from one JSON document."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json
from constrained_generation.files.headers import key_of
from constrained_generation.files.limits import MAX_BYTES, MAX_CELL, check_limit
from constrained_generation.files.text import lines_of, read_to_filled_line, whole_text
from modeling_hidec.data.column_names import is_column_name
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.rows import Layout, Record, Table

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([{"\]]|\[\s*("|$)|$))')
_JSON_FILE_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)

JsonObject = dict[str, Any]


def is_json(first_line: str, file_name: str) -> bool:
    return bool(_JSON_START.match(first_line) or _JSON_FILE_NAME.search(file_name))


def json_table(name: str, text: TextIO, head: list[str]) -> Table:
    """`head` holds the lines already read from `text`, and ends with the first that is not blank."""
    is_too_long_for_row = len(head[-1]) > MAX_CELL
    if is_too_long_for_row and not head[-1].endswith(("\n", "\r")):
        head[-1] += text.readline(MAX_BYTES)  # It may be a whole document on one line.
        check_limit(len(head[-1]), MAX_BYTES, "its size in bytes")
    first_line = head[-1]
    has_more_lines = bool(read_to_filled_line(text, head))

    if has_more_lines:
        is_json_lines = is_json_object(first_line)
    else:
        is_json_lines = not is_too_long_for_row and _is_single_row(first_line)
    if is_json_lines:
        return Table.of(name, _line_records(name, lines_of(text, head)), layout=Layout("JSON lines"))
    return _document_table(name, "".join(head) + whole_text(text))


def _is_single_row(line: str) -> bool:
    return is_json_object(line) and _inner_rows(parse_json(line)) is None


def _line_records(name: str, lines: Iterable[str]) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        line = line.strip()
        if not line:
            continue
        row = parse_json(line, number)
        if not isinstance(row, dict):
            raise HidecError(f'line {number}: expected an object such as {{"text": ...}}, as on the first line.')
        yield f"{name}, line {number}", row


def _document_table(name: str, text: str) -> Table:
    document = parse_json(text)
    rows = _inner_rows(document) if isinstance(document, dict) else document
    if rows is None or isinstance(rows, str):
        rows = [document]
    return object_table(rows, name, "item", "JSON")


def _inner_rows(document: JsonObject) -> list[Any] | JsonObject | None:
    """The rows or the columns that an object holds, or None if it is itself a row."""
    if _holds_like_objects(document):
        return _pandas_rows(document)
    if _has_cell_of_row(document):
        return None
    row_lists = [value for value in document.values() if _is_list_of_objects(value)]
    if len(row_lists) == 1:
        [rows] = row_lists
        if any(map(is_column_name, rows[0])):
            return rows
    if _holds_columns(document):
        return document
    return None


def _holds_like_objects(document: JsonObject) -> bool:
    """Whether the values are objects that all have the same keys."""
    values = list(document.values())
    if not values or not all(isinstance(value, dict) for value in values):
        return False
    return all(value.keys() == values[0].keys() for value in values)


def _pandas_rows(document: JsonObject) -> list[Any] | JsonObject | None:
    """pandas writes `{column: {row number: cell}}` by default, or else `{row number: {column: cell}}`."""
    inner_keys = list(next(iter(document.values())))
    if all(key.isdecimal() for key in inner_keys):
        return {column: [cells[key] for key in inner_keys] for column, cells in document.items()}
    if all(key.isdecimal() for key in document):
        return list(document.values())
    return None


def _has_cell_of_row(document: JsonObject) -> bool:
    """Whether a known column's name holds a text. A `description` may be that of the whole data set."""
    text_keys = [key for key, value in document.items() if isinstance(value, str)]
    return any(is_column_name(key) and key != "description" for key in text_keys)


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _holds_columns(document: JsonObject) -> bool:
    """Whether the values are lists of one length, with texts among them.

    Without a space in any text, `{"text": [...], "label": [...]}` is one row of tokens.
    """
    values = document.values()
    if not all(isinstance(value, list) for value in values) or len(set(map(len, values))) != 1:
        return False
    text_columns = [cells for key, cells in document.items() if key_of(key) in ("text", "texts")]
    return any(isinstance(cell, str) and " " in cell for cells in text_columns for cell in cells)
