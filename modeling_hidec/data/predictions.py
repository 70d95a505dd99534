"""Writes answers as JSON lines, or as the input table with added columns."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, level_groups
from constrained_generation.files.messages import quoted
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.rows import Record, Table
from modeling_hidec.inference.decisions import Answer

_BETWEEN_ANSWERS = " | "
_BYTE_ORDER_MARK = "\ufeff"
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_POSITION_SUFFIX = re.compile(r" ?\(column \d+\)$")
"""What was added to an empty or repeated column name when the header was read."""


class JsonLinesWriter:
    def __init__(self, file: TextIO, taxonomy: Taxonomy, explain: bool) -> None:
        self._file = file
        self._has_codes = any(taxonomy.codes)
        self._explain = explain

    def write(self, number: int, record: Record, answers: list[Answer]) -> None:
        line: dict[str, Any] = {
            "row": number,
            "labels": [answer["path"] for answer in answers],
            "ids": [answer["id"] for answer in answers],
            "scores": [round(answer["score"], 6) for answer in answers],
        }
        if self._has_codes:
            line["codes"] = [answer.get("code") for answer in answers]
        if any("calibrated" in answer for answer in answers):  # The key is only ever false.
            line["calibrated"] = False
        if self._explain:
            line["explanations"] = [answer["explanation"] for answer in answers]
        print(json.dumps(line, ensure_ascii=False), file=self._file)


class TableWriter:
    """Adds a column for each field of the answers, and one for each level of the best answer's path."""

    def __init__(self, file: TextIO, taxonomy: Taxonomy, table: Table, delimiter: str, explain: bool) -> None:
        self._table = table
        self._input_columns = set(table.columns)
        self._depth = taxonomy.depth
        self._fields = ["label", "id"]
        if any(taxonomy.codes):
            self._fields.append("code")
        self._fields.append("score")
        if explain:
            self._fields.append("words")

        if table.from_spreadsheet:
            file.write(_BYTE_ORDER_MARK)
        self._writer = csv.writer(file, delimiter=delimiter)
        input_header = [self._input_cell(_POSITION_SUFFIX.sub("", column)) for column in table.columns]
        levels = _level_names(table.columns, self._depth)
        self._writer.writerow(input_header + self._added_header(self._fields + levels))

    def write(self, number: int, record: Record, answers: list[Answer]) -> None:
        place, row = record
        unknown_columns = [column for column in row if column not in self._input_columns]
        if unknown_columns:
            raise HidecError(
                f"{place}: the first rows lack {quoted(unknown_columns)}. Add it to the first row, or write JSON lines."
            )
        input_cells = [self._input_cell(row.get(column)) for column in self._table.columns]
        added_cells = [_escape_formula(cell) for cell in self._answer_cells(answers)]
        self._writer.writerow(input_cells + added_cells)

    def _added_header(self, names: Sequence[str]) -> list[str]:
        header: list[str] = []
        for name in names:
            column = f"predicted_{name}"
            while column in self._input_columns or column in header:
                column += "_new"
            header.append(column)
        return header

    def _answer_cells(self, answers: list[Answer]) -> list[str]:
        shown = [_as_texts(answer) for answer in answers]
        cells = []
        for field in self._fields:
            cells.append(_BETWEEN_ANSWERS.join(answer.get(field, "") for answer in shown))
        best_path = answers[0]["path"] if answers else []
        unreached_levels = [""] * (self._depth - len(best_path))
        return cells + best_path + unreached_levels

    def _input_cell(self, cell: Any) -> str:
        """A CSV's own cells pass unchanged. Those of other formats were no formulas, and must stay none."""
        if isinstance(cell, list | dict):
            cell = json.dumps(cell, ensure_ascii=False, default=str)
        text = "" if cell is None else str(cell)
        if self._table.is_delimited or _NUMBER.fullmatch(text):
            return text
        return _escape_formula(text)


def _level_names(columns: Sequence[str], depth: int) -> list[str]:
    """A name for each level: those of the input's own level columns as far as they go, then `level_N`."""
    groups_of_names = [group for group in level_groups(columns) if not holds_ids(group[0])]
    names = groups_of_names[0][:depth] if groups_of_names else []
    for level in range(len(names) + 1, depth + 1):
        names.append(f"level_{level}")
    return names


def _as_texts(answer: Answer) -> Mapping[str, Any]:
    """The answer, with its score as a text, and with the words that speak for its last node."""
    steps = answer.get("explanation")
    words = [word["word"] for word in steps[-1]["words"]] if steps else []
    return {**answer, "score": f"{answer['score']:.6f}", "words": ", ".join(words)}


def _escape_formula(text: str) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    return "'" + text if _FORMULA_START.match(text) else text
