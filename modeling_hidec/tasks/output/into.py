"""Fills the blank cells of one of the user's own columns, and adds none."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from constrained_generation.files.headers import find_columns, holds_ids
from constrained_generation.files.messages import naming
from constrained_generation.files.numbers import Number
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.rule_table import bare_code
from modeling_hidec.data import sheet_columns as sheet
from modeling_hidec.data.formats import woocommerce
from modeling_hidec.data.rows import Cells, Records, is_blank, number_in
from modeling_hidec.tasks.output import workbook
from modeling_hidec.tasks.output.columns import own_cells, written_name
from modeling_hidec.tasks.output.formats import DelimitedWriter, Format, WorkbookFormat, added_cell, waiting_rows
from modeling_hidec.tasks.output.results import Result, json_text
from modeling_hidec.tasks.output.workbook_copy import copy_with_cells

OTHER_SEPARATORS = (" / ", "/", "|", " - ", " -> ", " » ", "::", "\\")
Spelling = Callable[[int], str]


class Into:
    """A column to fill. Labels are spelled as in its filled cells, or else as its format or its name asks."""

    def __init__(self, table: Records, column: str, taxonomy: Taxonomy) -> None:
        with naming(table.name):
            [self.column] = find_columns([column], table.columns, "--into")
        self.position = table.columns.index(self.column)
        self._layout = table.layout
        self._taxonomy = taxonomy
        is_woocommerce = table.layout.name == woocommerce.NAME and self.column in table.layout.label_columns
        self._join = woocommerce.spell_categories if is_woocommerce else sheet.BETWEEN_LABELS.join
        filled = set(map(bare_code, table.values(self.column)))
        spellings = _spellings(taxonomy, prefers_codes=holds_ids(self.column))
        self._spell = spellings[0]
        if filled and not is_woocommerce:
            nodes = range(len(taxonomy))
            self._spell = max(spellings, key=lambda spell: len(filled & {bare_code(spell(node)) for node in nodes}))
        self.example = self._spell(len(taxonomy) - 1)

    def is_filled(self, row: Cells) -> bool:
        """A shop's word for a product without a category is a blank."""
        layout = self._layout
        is_labels = self.column in layout.label_columns and not layout.is_reviewed
        return not is_blank(layout.label_cell(row, self.column) if is_labels else row.get(self.column))

    def cell(self, result: Result) -> str | None:
        """None leaves the cell as it is, also for a row that is for review."""
        verdict = result.verdict
        if result.is_skipped or verdict.decision == "review" or not verdict.answers:
            return None
        return self._join([self._spell(self._taxonomy.index(answer["id"])) for answer in verdict.answers])

    def row(self, result: Result) -> dict[str, Any]:
        _, cells = result.record
        cell = self.cell(result)
        return dict(cells) if cell is None else {**cells, self.column: cell}


def _spellings(taxonomy: Taxonomy, prefers_codes: bool) -> list[Spelling]:
    """The likeliest first."""
    lookup = Lookup(taxonomy)

    def path(separator: str) -> Spelling:
        return lambda node: separator.join(taxonomy.path(node))

    def name(node: int) -> str:
        is_clear = lookup.matches(taxonomy.names[node]) == [node]
        return taxonomy.names[node] if is_clear else path(SEPARATOR)(node)

    codes: list[Spelling] = [lambda node: (*taxonomy.codes[node], taxonomy.ids[node])[0], taxonomy.ids.__getitem__]
    paths = [path(SEPARATOR), name, *map(path, OTHER_SEPARATORS)]
    return codes + paths if prefers_codes else paths + codes


class FilledJson(Format):
    def __init__(self, table: Records, into: Into) -> None:
        self._into = into
        self._is_grid = table.grid is not None

    def line(self, result: Result) -> dict[str, Any]:
        row = self._into.row(result)
        return row if self._is_grid else _with_numbers(row)


def _with_numbers(cell: Any) -> Any:
    """JSON's numbers were read as texts."""
    if isinstance(cell, dict):
        return {key: _with_numbers(own) for key, own in cell.items()}
    if isinstance(cell, list):
        return list(map(_with_numbers, cell))
    return json.loads(cell) if isinstance(cell, Number) else cell


class FilledDelimited(Format):
    def __init__(self, table: Records, into: Into, delimiter: str) -> None:
        self._into = into
        self._names = table.columns
        self._writer = DelimitedWriter(table, delimiter)
        self.header = self._writer.header([self._writer.own_cell(written_name(name)) for name in table.columns])

    def text(self, results: Iterable[Result]) -> str:
        return self._writer.lines(map(self._cells, results))

    def _cells(self, result: Result) -> list[str]:
        cells = [self._writer.own_cell(cell) for cell in own_cells(self._names, result)]
        cells[self._into.position] = added_cell(self._into.cell(result)) or cells[self._into.position]
        return cells


class FilledWorkbook(WorkbookFormat):
    """`original` is the user's workbook, of which all else is kept."""

    def __init__(self, table: Records, into: Into, original: str | os.PathLike[str] | None) -> None:
        self._table = table
        self._into = into
        self._original = original

    def text(self, results: Iterable[Result]) -> str:
        return "".join(json_text(self._waiting(result)) + "\n" for result in results)

    def _waiting(self, result: Result) -> list[Any]:
        place, _ = result.record
        if self._original:
            return [number_in(place), self._into.cell(result)]
        return own_cells(self._table.columns, result._replace(record=(place, self._into.row(result))))

    def _write(self, texts: Iterable[str], path: Path) -> None:
        if self._original:
            cells = {row: cell for row, cell in waiting_rows(texts) if cell is not None}
            copy_with_cells(self._original, path, self._table.tab, self._into.position + 1, cells)
        else:
            workbook.write_table(path, list(map(written_name, self._table.columns)), waiting_rows(texts))
