"""Surveys' exports, whose header has further rows: Qualtrics' questions and ids, or SurveyMonkey's kinds of answer."""

from dataclasses import replace

from modeling_hidec.data.rows import Cells, Records

NAMES = ("SurveyMonkey export", "Qualtrics export")
_MARKS = ("Open-Ended Response", '{"ImportId"')
"""What starts a cell in the last row of each one's header. That is the first row below the names, or the second."""


def recognise(table: Records) -> Records | None:
    top = [row for _, row in table.sample[:2]]

    def reason_to_leave_out(row: Cells) -> str:
        return "further rows of the header" if row in header else ""

    for position, (name, mark, row) in enumerate(zip(NAMES, _MARKS, top, strict=False)):
        if any(str(cell).startswith(mark) for cell in row.values()):
            header = top[: position + 1]
            return replace(table, layout=replace(table.layout, name=name, reason_to_leave_out=reason_to_leave_out))
    return None
