"""Writes answers as JSON lines, or as the input table with added columns."""

import csv
import json
import re
from collections.abc import Mapping
from typing import Any, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, level_groups
from constrained_generation.files.messages import quoted
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.rows import Record, Table
from modeling_hidec.inference.decisions import Answer

BETWEEN_ANSWERS = " | "
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


class JsonLinesWriter:
    def __init__(self, file: TextIO, taxonomy: Taxonomy, explain: bool) -> None:
        self._file, self._has_codes, self._explain = file, any(taxonomy.codes), explain

    def write(self, number: int, record: Record, answers: list[Answer]) -> None:
        line: dict[str, Any] = {
            "row": number,
            "labels": [answer["path"] for answer in answers],
            "ids": [answer["id"] for answer in answers],
            "scores": [round(answer["score"], 6) for answer in answers],
        }
        if self._has_codes:
            line["codes"] = [answer.get("code") for answer in answers]
        if any("calibrated" in answer for answer in answers):
            line["calibrated"] = False
        if self._explain:
            line["explanations"] = [answer["explanation"] for answer in answers]
        print(json.dumps(line, ensure_ascii=False), file=self._file)


class TableWriter:
    """The level columns hold the best answer, and are named after the input's own if it has any."""

    def __init__(self, file: TextIO, taxonomy: Taxonomy, table: Table, delimiter: str, explain: bool) -> None:
        self._table, self._known, self._depth = table, set(table.columns), taxonomy.depth
        self._fields = ["label", "id", *["code"] * any(taxonomy.codes), "score", *["words"] * explain]
        levels = next((group for group in level_groups(table.columns) if not holds_ids(group[0])), [])[: self._depth]
        levels += [f"level_{level}" for level in range(len(levels) + 1, self._depth + 1)]
        added: list[str] = []
        for name in (f"predicted_{name}" for name in self._fields + levels):
            while name in self._known or name in added:
                name += "_new"
            added.append(name)
        if table.from_spreadsheet:
            file.write("\ufeff")
        self._writer = csv.writer(file, delimiter=delimiter)
        header = [re.sub(r" ?\(column \d+\)$", "", column) for column in table.columns]
        self._writer.writerow([self._kept(name) for name in header] + added)

    def write(self, number: int, record: Record, answers: list[Answer]) -> None:
        place, row = record
        if extra := [column for column in row if column not in self._known]:
            raise HidecError(
                f"{place}: the first rows lack {quoted(extra)}. Add it to the first row, or write JSON lines."
            )
        shown: list[Mapping[str, Any]] = [
            {**answer, "score": f"{answer['score']:.6f}", "words": _words(answer)} for answer in answers
        ]
        added = [BETWEEN_ANSWERS.join(answer.get(field, "") for answer in shown) for field in self._fields]
        path = answers[0]["path"] if answers else []
        added += path + [""] * (self._depth - len(path))
        self._writer.writerow([*(self._kept(row.get(column)) for column in self._table.columns), *map(_inert, added)])

    def _kept(self, cell: Any) -> str:
        """A CSV's own cells pass unchanged. Those from other formats were no formulas, and must not become any."""
        if isinstance(cell, list | dict):
            cell = json.dumps(cell, ensure_ascii=False, default=str)
        text = "" if cell is None else str(cell)
        return text if self._table.is_delimited or _NUMBER.fullmatch(text) else _inert(text)


def _words(answer: Answer) -> str:
    """Those behind the answer's last node."""
    return ", ".join(word["word"] for step in answer.get("explanation", [])[-1:] for word in step["words"])


def _inert(text: str) -> str:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    return "'" + text if _FORMULA.match(text) else text
