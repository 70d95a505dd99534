"""Rows of cells without a header: edges, one column per level, or codes and names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import Row, refuse_faulty
from constrained_generation.files.messages import EMPTY_FILE, quoted, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers import annif
from constrained_generation.readers.edges import read_edges
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.staircase import find_staircase
from constrained_generation.readers.table import read_table

_CODE = re.compile(r"\D{0,3}\d[\w.\-–]*")
_EDGE_HEADERS = (["source", "target"], ["from", "to"])
"""Graph tools write these above their edges."""
_SAMPLE_ROWS = 2000

Cells = list[str]


def read_headerless(rows: Sequence[Row], unit: str, options: TaxonomyOptions) -> Taxonomy:
    """Read the rows as edges, or as a table with the header that their content suggests."""
    refuse_faulty(chain.from_iterable(cells for _, cells in rows))
    table = [_trimmed(cells) for _, cells in rows]
    filled = [cells for cells in table if cells]
    if not filled:
        raise HidecError(EMPTY_FILE)
    if [cell.casefold() for cell in table[0]] in _EDGE_HEADERS:
        return read_edges(filled[1:])

    header = None if options.form == "edges" else _infer_header(filled, options.form)
    holds_only_names = header is None or header[0] == "level 1"
    if holds_only_names and not options.form and _first_row_stands_apart(table):
        warn(
            f"The first {unit} ({quoted(table[0])}) is read as nodes. If it is a title, remove it; "
            "if it is a header, give --name-column with the level columns, "
            "or --id-column and --parent-column."
        )
    if header is None:
        return read_edges(filled)
    numbered = [(number, cells) for (number, _), cells in zip(rows, table, strict=True) if cells]
    return read_table(header, numbered, unit, replace(options, form=None))


def _trimmed(raw_cells: Cells) -> Cells:
    """The cleaned cells, without the empty ones at the end."""
    cells = list(map(clean, raw_cells))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _first_row_stands_apart(table: list[Cells]) -> bool:
    """The first row shares no cell with the others, while each of the next two shares one."""
    if len(table) <= 3:
        return False
    sample = [set(cells) - {""} for cells in table[:_SAMPLE_ROWS]]
    rows_with = Counter(cell for cells in sample for cell in cells)
    for cells in sample[1:3]:
        if not any(rows_with[cell] > 1 for cell in cells):
            return False
    return all(sample[0].isdisjoint(cells) for cells in table[1:])


def _infer_header(table: list[Cells], form: str | None) -> list[str] | None:
    """The header that the rows would have, or None if each is a parent and its children."""
    width = max(map(len, table))
    if width == 1:
        return ["path"]
    if annif.is_vocabulary(table[:_SAMPLE_ROWS]):
        return list(annif.HEADER[:width])
    if form is None and find_staircase(table[:_SAMPLE_ROWS]):
        return [f"(column {position})" for position in range(1, width + 1)]
    first_cells = {cells[0] for cells in table}
    first_cells_differ = len(first_cells) == len(table)
    # Among edges, some child starts a row of its own.
    are_linked = any(not first_cells.isdisjoint(cells[1:]) for cells in table)

    if first_cells_differ and not are_linked and _start_with_code_and_name(table):
        second_cells = [cells[1] for cells in table]
        if width == 2 and any(SEPARATOR in cell for cell in second_cells):
            return ["id", "path"]
        if width == 2:
            return ["code", "name"]
        if _has_repeats(second_cells):
            return ["id", *_level_names(width - 1)]
    if width == 2 and not are_linked and _are_dotted_codes([cells[-1] for cells in table]):
        return ["name", "code"]
    if form == "levels" or "" in first_cells:
        return _level_names(width)
    if width == 2:
        return None

    if not first_cells_differ:
        # Level columns repeat the path to a parent.
        starts = [tuple(cells[:2]) for cells in table if len(cells) > 1]
        if _has_repeats(starts) or not are_linked:
            return _level_names(width)
    elif _are_records(table):
        raise HidecError(
            "the table has no header that says what its columns hold. Name them, as in "
            "--header id,parent,name, or give --form edges (a parent, then its children) "
            "or --form levels (one column per level)."
        )
    return None


def _level_names(depth: int) -> list[str]:
    return [f"level {level}" for level in range(1, depth + 1)]


def _has_repeats(values: Sequence[object]) -> bool:
    return len(set(values)) < len(values)


def _start_with_code_and_name(table: list[Cells]) -> bool:
    """Each row has a code and a second cell, and the second cells are not all codes."""
    if not all(len(cells) > 1 and _CODE.fullmatch(cells[0]) for cells in table):
        return False
    return not all(_CODE.fullmatch(cells[1]) for cells in table)


def _are_dotted_codes(cells: Cells) -> bool:
    """All cells are codes, and one continues another after a dot, as `A01.236` does `A01`."""
    if not all(map(_CODE.fullmatch, cells)):
        return False
    codes = set(cells)
    return any(code.rpartition(".")[0] in codes for code in cells)


def _are_records(table: list[Cells]) -> bool:
    """Whether the rows look like records, such as `id, parent, name`, rather than lists of children."""
    if any("" in cells for cells in table):
        return True
    start_with_codes = all(_CODE.fullmatch(cells[0]) for cells in table)
    end_with_codes = all(_CODE.fullmatch(cells[-1]) for cells in table)
    if start_with_codes and not end_with_codes:
        return True
    have_one_length = len(table) > 2 and len({len(cells) for cells in table}) == 1
    return have_one_length and _has_repeats([cells[1] for cells in table])
