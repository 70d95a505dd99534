"""Prodigy's annotations. Only a row whose answer is `accept` says that its labels are right."""

from dataclasses import replace
from typing import Any

from modeling_hidec.data.label_cells import OneLabel
from modeling_hidec.data.rows import Cells, Layout, Records

_LEFT_OUT = {"reject": "rejected", "ignore": "ignored by the annotator"}


def recognise(table: Records) -> Records | None:
    answers = table.values("answer")
    if not answers or not all(answer in ("accept", *_LEFT_OUT) for answer in answers):
        return None
    layout = Layout(
        name="Prodigy annotations",
        text_columns=table.with_keys("title", "text") if "text" in table.columns else (),  # `tokens` repeats it.
        label_columns=[column for column in ("accept", "label") if column in table.columns][:1],
        bookkeeping=["answer", "options", "config", "meta", *(name for name in table.columns if name.startswith("_"))],
        label_cell=_chosen,
        reason_to_leave_out=_reason_to_leave_out,
    )
    return replace(table, layout=layout)


def _reason_to_leave_out(row: Cells) -> str:
    answer = str(row.get("answer"))
    return "" if answer == "accept" else _LEFT_OUT.get(answer, "without an answer")


def _chosen(row: Cells, column: str) -> Any:
    """`accept` lists the ids of the chosen options. An id that is only a number gives way to its option's text."""
    cell = row.get(column)
    if column != "accept" or not isinstance(cell, list):
        return cell
    options = row.get("options")
    texts = {}
    for option in options if isinstance(options, list) else []:
        if isinstance(option, dict) and str(option.get("id")).lstrip("-").isdecimal() and option.get("text"):
            texts[str(option["id"])] = option["text"]
    return [OneLabel(texts.get(str(id_), id_)) for id_ in cell]
