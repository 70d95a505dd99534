"""Qualtrics' survey export. Below its header, one row spells the questions out, and one gives their ids."""

from dataclasses import replace

from modeling_hidec.data.rows import Records

NAME = "Qualtrics export"


def recognise(table: Records) -> Records | None:
    top = [row for _, row in table.sample[:2]]
    if len(top) < 2 or not any(str(cell).startswith('{"ImportId"') for cell in top[1].values()):
        return None
    layout = replace(
        table.layout,
        name=NAME,
        reason_to_leave_out=lambda row: "further rows of the header" if row in top else "",
    )
    return replace(table, layout=layout)
