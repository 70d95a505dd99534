"""A sheet from `hidec review`, `audit` or `predict` that somebody has filled in."""

import json
import re
import zipfile
from dataclasses import replace
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.excel import workbook_rows
from constrained_generation.files.text import File
from constrained_generation.labels.path_text import split_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data import sheet_columns as sheet
from modeling_hidec.data.options import TextOptions, named_columns
from modeling_hidec.data.rows import Cells, Layout, Table, cell_at, is_blank
from modeling_hidec.data.sheet_labels import CUT_PATH, bare_labels

_ADDED = re.compile(
    r"(suggestion|score|similar)_\d+|predicted_.*|suggested_set|decision|reason|given_label|suspicion"
    r"|labels|ids|scores|codes|calibrated|similar"  # Those of JSON lines.
)
_ESCAPED_FORMULA = re.compile(r"^'(?=\s*[=+\-@＝＋－＠])")
_FIRST_SUGGESTION = sheet.SUGGESTION.format(1)


def carried_taxonomy(file: File) -> Taxonomy | None:
    """The one in a workbook that hidec wrote."""
    if not file.stream.seekable() or not _has_data_sheet(file):
        return None
    _, *rows = workbook_rows(file, sheet.DATA_SHEET, lambda cell: False)
    try:
        return Taxonomy.from_dict(json.loads("".join(cells[0] for _, cells in rows)))
    except (ValueError, HidecError) as error:
        raise HidecError(
            f"its hidden sheet {sheet.DATA_SHEET!r} is damaged. Save the rows alone as CSV, and give --taxonomy."
        ) from error


def _has_data_sheet(file: File) -> bool:
    try:
        with zipfile.ZipFile(file.stream) as archive, archive.open("xl/workbook.xml") as index:
            return f' name="{sheet.DATA_SHEET}"'.encode() in index.read(2**20)
    except Exception:  # The workbook's reader says what is wrong with it.
        return False
    finally:
        file.stream.seek(0)


def recognise(table: Table, options: TextOptions) -> Table | None:
    if sheet.LABEL not in table.columns or not {sheet.FORMAT, _FIRST_SUGGESTION} & set(table.columns):
        return None
    own_columns = {sheet.LABEL, sheet.CHOSEN, sheet.LABELLED_BY, sheet.ROW, sheet.FORMAT}
    added = [column for column in table.columns if column in own_columns or _ADDED.fullmatch(column)]
    layout = Layout(
        name="review sheet",
        text_columns=_text_columns(table),
        bookkeeping=added,
        unpacked=added,
        origin_of=_origin,
        taxonomy=table.layout.taxonomy,
    )
    label_column = getattr(options, "label_column", None)
    if label_column and sheet.LABEL not in named_columns(options):  # The user's own labels, and not the reviewer's.
        return replace(table, layout=layout)
    layout = replace(
        layout,
        label_columns=[sheet.LABEL],
        label_cell=_labels,
        reason_to_leave_out=_reason_to_leave_out,
        remark=_remark,
        is_reviewed=True,
        top_names=_top_names(table),
    )
    return replace(table, layout=layout)


def _text_columns(table: Table) -> list[str]:
    """Those that the sheet was made from, if it still has them."""
    cells = table.values(sheet.FORMAT)
    if not cells:
        return []
    try:
        details = json.loads(cells[0])
        version = details["version"]
        texts = list(details["texts"])
    except (ValueError, TypeError, KeyError):
        raise HidecError(f"{table.name}: its column {sheet.FORMAT!r} was changed. Delete that column.") from None
    if version != sheet.FORMAT_VERSION:
        raise HidecError(f"{table.name} is a sheet of format version {version!r}. Upgrade hidec.")
    return texts if all(column in table.columns + table.nested_keys for column in texts) else []


def _labels(row: Cells, column: str) -> Any:
    cell = cell_at(row, column)
    if not isinstance(cell, str):
        return cell
    if cell.strip().casefold() == sheet.NO_LABEL:
        return []
    return bare_labels(_ESCAPED_FORMULA.sub("", cell))


def _reason_to_leave_out(row: Cells) -> str:
    cell = row.get(sheet.LABEL)
    if cell == [] or not is_blank(cell):  # In JSON, an empty list says that no label fits.
        return ""
    return "random but unreviewed, which can bias a promise" if _origin(row) == sheet.RANDOM else "unreviewed"


def _origin(row: Cells) -> str:
    """Only a row that is marked as random is taken to be so."""
    if str(row.get(sheet.LABELLED_BY) or "").strip().casefold().startswith(f"{sheet.MODEL}:"):
        return sheet.MODEL
    return sheet.RANDOM if str(row.get(sheet.CHOSEN)).strip().casefold() == sheet.RANDOM else sheet.PICKED


def _remark(row: Cells) -> str:
    return {sheet.MODEL: "that a language model labelled", sheet.RANDOM: "drawn at random"}.get(_origin(row), "")


def _top_names(table: Table) -> frozenset[str]:
    """The top-level names that the suggestions show."""
    names: set[str] = set()
    for column in table.columns:
        if column.startswith(sheet.SUGGESTION.format("")):
            cells = [_ESCAPED_FORMULA.sub("", str(cell)) for cell in table.values(column)]
            names.update(split_path(bare_labels(cell))[0] for cell in cells if CUT_PATH not in cell)
    for paths in table.values("labels"):
        if isinstance(paths, list):
            names.update(path[0] for path in paths if isinstance(path, list) and path)
    return frozenset(names)
