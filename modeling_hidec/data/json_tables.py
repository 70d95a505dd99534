"""Tables from JSON lines, which are streamed, or from one JSON document."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json
from constrained_generation.files.limits import MAX_BYTES, MAX_CELL, check_limit
from constrained_generation.files.rows import BrokenRows
from constrained_generation.files.text import lines_of, read_to_filled_line, whole_text
from modeling_hidec.data.column_names import Role, is_column_name, role_of
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.rows import Layout, Record, Records

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([{"\]]|\[\s*("|$)|$))')
_JSON_FILE_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)

JsonObject = dict[str, Any]


def is_json(first_line: str, file_name: str) -> bool:
    return bool(_JSON_START.match(first_line) or _JSON_FILE_NAME.search(file_name))


def json_table(name: str, text: TextIO, head: list[str], skip_broken_rows: bool) -> Records:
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
        broken = BrokenRows("line", skip_broken_rows)
        records = _line_records(name, lines_of(text, head), broken)
        return Records.of(name, records, broken=broken, layout=Layout("JSON lines"))
    return _document_table(name, "".join(head) + whole_text(text))


def _is_single_row(line: str) -> bool:
    return is_json_object(line) and _inner_rows(parse_json(line)) is None


def _line_records(name: str, lines: Iterable[str], broken: BrokenRows) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        line = line.strip()
        if not line:
            continue
        try:
            row = parse_json(line, number)
        except HidecError as error:
            problem, _, remedy = str(error).removeprefix(f"line {number}: ").partition(". ")
            broken.add(number, problem.removesuffix("."), remedy)
            continue
        if isinstance(row, dict):
            yield f"{name}, line {number}", row
        else:
            broken.add(number, 'this is no object such as {"text": ...}', "Write it like the first line.")


def _document_table(name: str, text: str) -> Records:
    document = parse_json(text)
    rows = _inner_rows(document) if isinstance(document, dict) else document
    if rows is None or isinstance(rows, str):
        rows = [document]
    return object_table(rows, name, "item", "JSON")


def _inner_rows(document: JsonObject) -> list[Any] | JsonObject | None:
    """The rows or the columns that an object holds, or None if it is itself a row."""
    if _holds_like_objects(document):
        return _pandas_rows(document)
    row_lists = [value for value in document.values() if _is_list_of_objects(value)]
    if row_lists:
        rows = max(row_lists, key=lambda rows: len(str(rows[:100])))
        own_texts = [value for key, value in document.items() if isinstance(value, str) and _is_about_row(key)]
        has_texts = any(isinstance(cell, str) and len(cell) > 8 for cell in rows[0].values())
        if not own_texts and ((has_texts and len(rows) > 1) or any(map(is_column_name, rows[0]))):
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


def _is_about_row(key: str) -> bool:
    """A `title` or a `description` may be that of the whole data set."""
    return is_column_name(key) and key not in ("id", "title", "description")


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _holds_columns(document: JsonObject) -> bool:
    """Whether the values are lists of one length, with texts among them.

    Without a space in any text, `{"text": [...], "label": [...]}` is one row of tokens.
    """
    values = document.values()
    if not all(isinstance(value, list) for value in values) or len(set(map(len, values))) != 1:
        return False
    texts = [cells for key, cells in document.items() if role_of(key) is not Role.LABEL]
    return any(isinstance(cell, str) and " " in cell for cells in texts for cell in cells)
