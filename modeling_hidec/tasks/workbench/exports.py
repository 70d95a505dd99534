"""What leaves a project: the table with its answers, and review sheets. The model is trained on such a sheet too."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from constrained_generation.errors import HidecError
from modeling_hidec.core.automation import BLANK, UNSURE, Verdict
from modeling_hidec.core.decisions import KNOWN, MODEL, Answer, answer_for
from modeling_hidec.data import sheet_columns as sheet
from modeling_hidec.data.rows import Drawn, Records
from modeling_hidec.tasks.output.formats import WORKBOOK, DelimitedFormat, Format, format_for
from modeling_hidec.tasks.output.results import Contents, Result
from modeling_hidec.tasks.workbench.labelling import in_line, upcoming
from modeling_hidec.tasks.workbench.project import Project
from modeling_hidec.tasks.workbench.quality import AUTOMATED, promised

SHEET_SUGGESTIONS = 3
ROWS_TO_FILL = 200
_BYTE_ORDER_MARK = "\ufeff"
_REASONS = {"blank": BLANK, "skipped": "skipped"}
_COLUMNS = "texts.*, number, cells, suggestions"
_ADVICE = "LEFT JOIN advice ON advice.text = id"
_TEXTS = f"""SELECT {_COLUMNS} FROM texts {_ADVICE}
    LEFT JOIN rows ON number = (SELECT min(number) FROM rows WHERE rows.text = id)"""


def write_answers(project: Project, path: Path) -> None:
    """Every row as it came, with a person's labels or the model's, and whether it needs a review."""
    query = f"SELECT {_COLUMNS}, {AUTOMATED} AS is_automated FROM rows JOIN texts ON id = rows.text {_ADVICE}"
    rows = project.db.execute(f"{query} ORDER BY number", promised(project)).fetchall()
    labels = project.unpacked([row["labels"] or row["answer"] for row in rows])

    def results() -> Iterator[Result]:
        for row, nodes in zip(rows, labels, strict=True):
            is_known = row["labels"] is not None
            suggestions = [] if is_known else _suggestions(project, row)
            scores = {answer["id"]: answer["score"] for answer in suggestions}
            source = KNOWN if is_known else MODEL
            answers = [_answer(project, node, scores.get(project.taxonomy.ids[node], 1.0), source) for node in nodes]
            verdict = Verdict(answers, None, False, suggestions, source=source, decision="auto")
            if not (is_known or row["is_automated"]):
                reason = _REASONS.get(row["state"], UNSURE if row["model"] else "not answered yet")
                verdict = verdict._replace(decision="review", reason=reason)
            yield Result(row["number"], ("", json.loads(row["cells"])), verdict)

    offered = SHEET_SUGGESTIONS if path.suffix == WORKBOOK else 0  # A workbook can always be filled in.
    writer = _format(
        project, path, decisions=True, suggestions=offered, calibrated=project.get("model")["is_calibrated"]
    )
    writer.save([writer.text(results())], path)


def write_labels(project: Project, path: Path) -> None:
    """A filled sheet with all labels. Its random rows are the drawn ones."""
    drawn = project.all(f"{_TEXTS} WHERE drawn_from ORDER BY turn")
    _write_sheet(project, path, drawn, project.all(f"{_TEXTS} WHERE labels IS NOT NULL AND NOT drawn_from"))


def write_blank_sheet(project: Project, path: Path) -> None:
    """The rows that would be asked about next, for somebody else to fill in. They are drawn when it comes back."""
    query = f"{_TEXTS} WHERE state = 'open' AND id IN (SELECT value FROM json_each(?)) ORDER BY"
    random = in_line(project, ROWS_TO_FILL // 2)
    others = list(set(upcoming(project, ROWS_TO_FILL)).difference(random))
    drawn = project.all(f"{query} turn", json.dumps(random))
    picked = project.all(f"{query} pick NULLS LAST LIMIT ?", json.dumps(others), ROWS_TO_FILL - len(drawn))
    _write_sheet(project, path, drawn, picked, first=project.value("SELECT count(*) FROM texts WHERE drawn_from"))
    project.set(last_turn_sent=max(project.get("last_turn_sent", -1), *(row["turn"] for row in drawn), -1))


def _write_sheet(project: Project, path: Path, drawn: Sequence[Any], others: Sequence[Any], first: int = 0) -> None:
    """A drawn row whose label was not checked by itself is marked like a model's, and so is no evidence."""
    if not (rows := [*others, *drawn]):
        raise HidecError("There are no such rows yet.")
    table = project.get("table")
    notes = [sheet.CHOSEN, sheet.LABELLED_BY]
    writer = _format(project, path, answers=False, suggestions=SHEET_SUGGESTIONS, notes=notes)
    labels = project.unpacked([row["labels"] for row in rows])
    answers = project.unpacked([row["answer"] for row in rows])
    results = []
    for at, row in enumerate(rows):
        is_random = at >= len(others)
        note: dict[str, Any] = {sheet.CHOSEN: sheet.RANDOM if is_random else sheet.PICKED, sheet.LABELLED_BY: None}
        if row["labels"] is not None:
            ids = [project.taxonomy.ids[node] for node in labels[at]]
            note[sheet.LABEL] = ids if path.suffix == ".jsonl" else writer.spell(ids) or sheet.NO_LABEL
            writer.is_blank_sheet = False
            if is_random and row["state"] != "checked":
                note[sheet.LABELLED_BY] = f"{sheet.MODEL}: accepted in bulk"
        suggestions = _suggestions(project, row)[:SHEET_SUGGESTIONS]
        verdict = Verdict([_answer(project, node, 0.0) for node in answers[at]], None, False, suggestions)
        cells = dict.fromkeys(table["text_columns"], "") | {table["text_columns"][0]: row["text"]}
        record = ("", json.loads(row["cells"]) if row["cells"] else cells)
        place = Drawn(table["draw"], first + at - len(others)) if is_random else None
        results.append(Result(row["number"], record, verdict, (), note, place))
    writer.save([writer.text(results)], path)


def _format(project: Project, path: Path, **contents: Any) -> Format:
    table = project.get("table")
    records = Records(table["name"], table["columns"], [], iter(()))
    wanted = Contents(project.taxonomy, not project.get("several", False), table["text_columns"], **contents)
    if path.suffix != ".csv":
        return format_for(path.suffix, records, wanted)
    writer = DelimitedFormat(records, wanted, table["delimiter"])
    writer.header = _BYTE_ORDER_MARK + writer.header.removeprefix(_BYTE_ORDER_MARK)  # Excel needs it to read UTF-8.
    return writer


def _suggestions(project: Project, row: Any) -> list[Answer]:
    return [_answer(project, node, score) for node, score, _ in json.loads(row["suggestions"] or "[]")]


def _answer(project: Project, node: int, score: float, source: str = MODEL) -> Answer:
    return answer_for(project.taxonomy, project.taxonomy.route(node), score, source)
