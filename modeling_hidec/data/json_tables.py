"""Tables from JSON lines, which are streamed, or from one JSON document."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import is_json_object, parse_json
from constrained_generation.files.limits import MAX_CELL
from constrained_generation.files.rows import BrokenRows
from constrained_generation.files.table import distinct_names
from constrained_generation.files.text import lines_of, open_text, read_to_filled_line, whole_text
from modeling_hidec.data.column_names import Role, is_column_name, role_of
from modeling_hidec.data.objects import object_table
from modeling_hidec.data.rows import Layout, Record, Records

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*([{"\]]|\[\s*("|$)|$))')
_JSON_FILE_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_SPLITS = ("train", "dev", "val", "valid", "validation", "test")


def is_json(first_line: str, file_name: str) -> bool:
    return bool(_JSON_START.match(first_line) or _JSON_FILE_NAME.search(file_name))


def pairs_in(source: object) -> list[tuple[str, str]]:
    """Those of a mapping from texts to texts, or of a JSON file that is one. As a table it would be a single row."""
    if isinstance(source, str | os.PathLike) and os.fspath(source).lower().endswith(".json"):
        with suppress(HidecError), open_text(source) as text:  # Opening it as a table then names any fault.
            source = parse_json(whole_text(text))
    if isinstance(source, Mapping) and all(isinstance(value, str) for value in source.values()):
        return list(source.items())
    return []


def json_table(name: str, text: TextIO, head: list[str], skip_broken_rows: bool, split: str) -> Records:
    """`head` holds the lines already read from `text`, and ends with the first that is not blank."""
    first_line = head[-1]
    if len(first_line) > MAX_CELL:  # Only a whole document may be on so long a line.
        head = [*head[:-1], *(first_line + whole_text(text)).partition("\n")]
        first_line, has_more_lines = head[-3], bool(head[-1].strip())
    else:
        has_more_lines = bool(read_to_filled_line(text, head))
    if not (has_more_lines and is_json_object(first_line)):
        document = parse_json("".join(head) + whole_text(text))
        if (rows := _rows_in(document, split)) is not None or not is_json_object(first_line):
            return object_table([document] if rows is None else rows, name, "item", "JSON")
    broken = BrokenRows("line", skip_broken_rows)
    records = _line_records(name, lines_of(text, head), broken)
    return Records.of(name, records, broken=broken, layout=Layout("JSON lines"))


def _line_records(name: str, lines: Iterable[str], broken: BrokenRows) -> Iterator[Record]:
    for number, line in enumerate(lines, 1):
        try:
            row = parse_json(line.strip(), number) if line.strip() else ()
        except HidecError as error:
            problem, _, remedy = str(error).removeprefix(f"line {number}: ").partition(". ")
            broken.add(number, problem.removesuffix("."), remedy)
            continue
        if isinstance(row, dict):
            yield f"{name}, line {number}", row
        elif row != ():
            broken.add(number, 'this is no object such as {"text": ...}', "Write it like the first line.")


def _rows_in(document: Any, split: str) -> Any:
    """The rows or the columns that a document holds, or None if it is itself a row."""
    if isinstance(document, list):
        return _as_objects(document)
    if not isinstance(document, dict) or not document:
        return None
    values = list(document.values())
    splits = [key for key in document if key in (split, *_SPLITS) and isinstance(document[key], list)]
    if len(splits) > 1:
        if split not in splits:
            raise HidecError(f"it has no split {split!r}. Choose one with --split: {', '.join(splits)}.")
        return _as_objects(document[split])
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _as_objects(document["data"], document["columns"])
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        if all(map(str.isdecimal, values[0])):  # pandas writes `{column: {row number: cell}}`, or the reverse.
            return {column: [cells[key] for key in values[0]] for column, cells in document.items()}
        if all(map(str.isdecimal, document)) or (len(values) > 2 and not any(map(is_column_name, document))):
            return values

    # A `title` or a `description` may be that of the whole data set.
    own = {key for key, value in document.items() if isinstance(value, str)} - {"id", "title", "description"}
    inner = values + [each for value in values if isinstance(value, dict) for each in value.values()]
    lists = [value for value in inner if isinstance(value, list) and value and isinstance(value[0], dict)]
    if lists and not any(map(is_column_name, own)):
        rows = _as_objects(max(lists, key=lambda rows: len(str(rows[:100]))))
        has_texts = any(isinstance(cell, str) and len(cell) > 8 for cell in rows[0].values())
        if (has_texts and len(rows) > 1) or any(map(is_column_name, rows[0])):
            return rows
    if not all(isinstance(value, list) for value in values):
        return None
    if len(set(map(len, values))) > 1:  # Each label with its texts, or one row of tokens.
        by_label = [{"text": text, "label": label} for label, texts in document.items() for text in texts]
        return None if any(map(is_column_name, document)) else by_label

    # Without a space in any text, `{"text": [...], "label": [...]}` is one row of tokens.
    texts = [cells for key, cells in document.items() if role_of(key) is not Role.LABEL]
    return document if any(isinstance(cell, str) and " " in cell for cells in texts for cell in cells) else None


def _as_objects(rows: list[Any], names: Sequence[Any] = ()) -> list[Any]:
    """Cells in a list go by `names`, a header or number. A chatbot's intent gives a row for each of its patterns."""
    if not names and rows and isinstance(rows[0], list) and sum(is_column_name(str(cell)) for cell in rows[0]) > 1:
        names, *rows = rows
    objects = []
    for row in rows:
        if isinstance(row, list):
            objects.append(dict(zip(distinct_names([*map(str, names), *[""] * len(row)]), row, strict=False)))
        elif isinstance(row, dict) and isinstance(row.get("patterns"), list) and row.keys() & {"tag", "responses"}:
            others = {key: cell for key, cell in row.items() if key != "patterns"}
            objects += [{"text": text} | others for text in row["patterns"]]
        else:
            objects.append(row)
    return objects
