"""A sheet from `hidec review`, `audit` or `predict` that somebody has filled in."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.excel import Workbook
from constrained_generation.files.headers import key_of, words_of
from constrained_generation.files.messages import naming
from constrained_generation.files.numbers import Number
from constrained_generation.labels.path_text import join_path, split_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import SUGGESTIONS
from modeling_hidec.data import sheet_columns as sheet
from modeling_hidec.data.options import TextOptions, named_columns
from modeling_hidec.data.rows import Cells, Drawn, Layout, Records, cell_at, is_blank
from modeling_hidec.data.sheet_labels import CUT_PATH, SUGGESTION_NUMBER, bare_labels, unescape_formula

_ADDED = re.compile(
    r"(suggestion|score|similar)_\d+|predicted_.*|suggested_set|decision|reason|given_label|suspicion|copies"
    r"|labels|ids|scores|codes|calibrated|similar"  # Those of JSON lines.
)
_FIRST_SUGGESTION = sheet.SUGGESTION.format(1)
_OWN_COLUMNS = {sheet.LABEL, sheet.CHOSEN, sheet.LABELLED_BY, sheet.ROW, sheet.FORMAT}


class _Details(NamedTuple):
    """What a row's cell in the column `FORMAT` says."""

    version: int = 1
    texts: tuple[str, ...] = ()
    is_escaped: bool = False
    drawn: Drawn | None = None
    takes_numbers: bool = False


def users_tabs(book: Workbook) -> list[str]:
    """All but the two in which hidec wrote a taxonomy."""
    own = (sheet.TAXONOMY_SHEET, sheet.DATA_SHEET) if sheet.DATA_SHEET in book.names else ()
    return [tab for tab in book.names if tab not in own]


def reviewed_tabs(book: Workbook) -> list[str]:
    """In a review sheet, the tabs with rows below the reviewer's column, whatever they are called."""
    keys = {tab: {key_of(cell) for cells in book.top_rows(tab)[:-1] for cell in cells} for tab in users_tabs(book)}
    tabs = [tab for tab in keys if key_of(sheet.LABEL) in keys[tab]]
    marks = {key_of(sheet.FORMAT), key_of(_FIRST_SUGGESTION)}
    return tabs if sheet.DATA_SHEET in book.names or any(marks & keys[tab] for tab in tabs) else []


def carried_taxonomy(book: Workbook) -> Taxonomy | None:
    """The one in a workbook that hidec wrote."""
    if sheet.DATA_SHEET not in book.names:
        return None
    rows = list(book.rows(sheet.DATA_SHEET))[1:]
    try:
        return Taxonomy.from_dict(json.loads("".join(cells[0] for _, cells in rows)))
    except (ValueError, HidecError) as error:
        raise HidecError(
            f"its hidden sheet {sheet.DATA_SHEET!r} is damaged. Save the rows alone as CSV, and give --taxonomy."
        ) from error


def recognise(table: Records, options: TextOptions) -> Records | None:
    if not _is_sheet(table.columns):
        table = _with_own_spellings(table)
        if not _is_sheet(table.columns):
            return None
    added = list(filter(_is_added, table.columns))
    with naming(table.name):
        details = [_details(row) for _, row in table.sample]
    had_escapes = any(own.is_escaped for own in details)
    if had_escapes:
        table = replace(table.map_rows(_unescaped), columns=list(map(unescape_formula, table.columns)))
    texts = next((own.texts for own in details if own.texts), ())
    layout = Layout(
        name="review sheet",
        text_columns=texts if all(column in table.columns + table.nested_keys for column in texts) else (),
        bookkeeping=added,
        unpacked=added,
        origin_of=_origin,
        drawn_as=_drawn_as,
        had_escapes=had_escapes,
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


def _is_sheet(columns: Sequence[str]) -> bool:
    return sheet.LABEL in columns and (sheet.FORMAT in columns or _FIRST_SUGGESTION in columns)


def _is_added(column: str) -> bool:
    return column in _OWN_COLUMNS or bool(_ADDED.fullmatch(column))


def _with_own_spellings(table: Records) -> Records:
    """`Reviewed Label` becomes `reviewed_label` again, and so do the other columns that hidec added."""
    spelled = {"_".join(words_of(column)): column for column in table.columns}
    names = {column: own for own, column in spelled.items() if _is_added(own) and own not in table.columns}
    if not names:
        return table
    renamed = table.map_rows(lambda row: {names.get(column, column): cell for column, cell in row.items()})
    return replace(renamed, columns=[names.get(column, column) for column in table.columns])


def _details(row: Cells) -> _Details:
    cell = row.get(sheet.FORMAT)
    return _Details() if is_blank(cell) else _parse_details(str(cell))


@lru_cache(16)  # All rows but the random ones have the same cell.
def _parse_details(cell: str) -> _Details:
    try:
        details = json.loads(cell)
        version = details["version"]
        if version in range(1, sheet.FORMAT_VERSION + 1):
            drawn = Drawn(str(details["draw"]), int(details["position"])) if "draw" in details else None
            return _Details(version, tuple(details["texts"]), bool(details.get("escaped")), drawn, "numbers" in details)
    except (ValueError, TypeError, KeyError):
        raise HidecError(f"its column {sheet.FORMAT!r} was changed. Delete that column.") from None
    raise HidecError(f"it is a sheet of format version {version!r}. Upgrade hidec.")


def _unescaped(row: Cells) -> Cells:
    return {
        unescape_formula(column): unescape_formula(cell) if isinstance(cell, str) else cell
        for column, cell in row.items()
    }


def _drawn_as(row: Cells) -> Drawn | None:
    """A sheet that was made from another has that one's marks among its cells, and they are not its own."""
    details = _details(row)
    if details.version == 1 and _is_marked_random(row) and sheet.GIVEN_LABEL not in row:
        number = str(row.get(sheet.ROW)).strip()
        return Drawn("", int(number) if number.isdecimal() else 0)
    return details.drawn


def _labels(row: Cells, column: str) -> Any:
    cell = cell_at(row, column)
    typed = [SUGGESTION_NUMBER.fullmatch(part) for part in str(cell).split("|")]
    if any(suggested := [_suggestion(row, number) if number else None for number in typed]):
        cell = sheet.BETWEEN_LABELS.join(own or part for own, part in zip(suggested, str(cell).split("|"), strict=True))
    if not isinstance(cell, str) or isinstance(cell, Number):
        return cell
    return bare_labels(unescape_formula(cell))


def _suggestion(row: Cells, typed: re.Match[str]) -> str | None:
    """None if the row has no suggestion of that number, which may then be an id."""
    mark, number = typed.groups()
    suggestion = row.get(sheet.SUGGESTION.format(number))
    if isinstance(paths := row.get("labels"), list) and _FIRST_SUGGESTION not in row:  # A line of JSON.
        suggestion = next(map(join_path, paths[int(number) - 1 :]), None)
    if is_blank(suggestion):
        if int(number) > SUGGESTIONS and not mark:
            return None
        raise HidecError(f"there is no suggestion {number}. Type the label's name or path.")
    if not (mark or _details(row).takes_numbers):
        raise HidecError(
            f"{number} may mean suggestion {number}, or a label with that id. "
            f"For the suggestion type #{number}, and for the label its name or path."
        )
    return unescape_formula(str(suggestion))


def _reason_to_leave_out(row: Cells) -> str:
    cell = row.get(sheet.LABEL)
    return "unreviewed" if is_blank(cell) and cell != [] else ""  # In JSON, an empty list says that no label fits.


def _is_marked_random(row: Cells) -> bool:
    return str(row.get(sheet.CHOSEN)).strip().casefold() == sheet.RANDOM


def _origin(row: Cells) -> str:
    """Only a row that was drawn, and is still marked as random, is taken to be so."""
    if str(row.get(sheet.LABELLED_BY) or "").strip().casefold().startswith(f"{sheet.MODEL}:"):
        return sheet.MODEL
    return sheet.RANDOM if _is_marked_random(row) and _drawn_as(row) else sheet.PICKED


def _remark(row: Cells) -> str:
    return {sheet.MODEL: "that a language model labelled", sheet.RANDOM: "drawn at random"}.get(_origin(row), "")


def _top_names(table: Records) -> frozenset[str]:
    """The top-level names that the suggestions show."""
    names: set[str] = set()
    for column in table.columns:
        if column.startswith(sheet.SUGGESTION.format("")):
            cells = [unescape_formula(str(cell)) for cell in table.values(column)]
            names.update(split_path(bare_labels(cell))[0] for cell in cells if CUT_PATH not in cell)
    for paths in table.values("labels"):
        if isinstance(paths, list):
            names.update(path[0] for path in paths if isinstance(path, list) and path)
    return frozenset(names)
