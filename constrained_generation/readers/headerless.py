"""Rows of cells without a header: edges, one column per level, or codes and names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from constrained_generation.errors import HidecError
from constrained_generation.files.grid import Row
from constrained_generation.files.messages import quoted, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.edges import read_edges
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.table import read_table

_CODE = re.compile(r"\D{0,3}\d[\w.\-–]*")


def read_headerless(rows: Sequence[Row], unit: str, options: TaxonomyOptions) -> Taxonomy:
    table = [list(map(clean, cells)) for _, cells in rows]
    for cells in table:
        while cells and not cells[-1]:
            cells.pop()
    if not any(table):
        raise HidecError("the file is empty. Check that it was saved or copied whole.")
    if [cell.casefold() for cell in table[0]] in (["source", "target"], ["from", "to"]):
        return read_edges(cells for cells in table[1:] if cells)
    header = None if options.form == "edges" else _header([cells for cells in table if cells], options.form == "levels")
    if len(table) > 3 and not options.form and (header is None or header[0] == "level 1") and _stands_apart(table):
        warn(
            f"The first {unit} ({quoted(table[0])}) is read as nodes. If it is a title, remove it; if it is a header, "
            "give --name-column with the level columns, or --id-column and --parent-column."
        )
    if header is None:
        return read_edges(cells for cells in table if cells)
    numbered = [(number, cells) for (number, _), cells in zip(rows, table, strict=True) if cells]
    return read_table(header, numbered, unit, replace(options, form=None))


def _stands_apart(table: list[list[str]]) -> bool:
    """The first row shares no cell with the others, while each of the next few shares one."""
    sample = [set(cells) - {""} for cells in table[:2000]]
    counts = Counter(cell for cells in sample for cell in cells)
    shares = [any(counts[cell] > 1 for cell in cells) for cells in sample[:3]]
    return shares == [False, True, True] and not any(sample[0].intersection(cells) for cells in table[1:])


def _header(table: list[list[str]], are_levels: bool) -> list[str] | None:
    """The header that the rows would have, or None if each is a parent and its children."""
    width = max(map(len, table))
    if width == 1:
        return ["path"]
    firsts = {cells[0] for cells in table}
    are_unique, are_linked = len(firsts) == len(table), any(not firsts.isdisjoint(cells[1:]) for cells in table)
    has_ids = are_unique and all(_CODE.fullmatch(cells[0]) and len(cells) > 1 for cells in table)
    if has_ids and not are_linked and not all(_CODE.fullmatch(cells[1]) for cells in table):
        if width == 2:
            return ["id", "path"] if any(SEPARATOR in cells[1] for cells in table) else ["code", "name"]
        if len({cells[1] for cells in table}) < len(table):
            return ["id", *(f"level {level}" for level in range(1, width))]
    if width == 2 and not are_linked and _are_dotted_codes([cells[-1] for cells in table]):
        return ["name", "code"]
    if are_levels or "" in firsts or (width > 2 and not are_unique and _repeat_their_start(table)):
        return [f"level {level}" for level in range(1, width + 1)]
    if width > 2 and are_unique and _are_records(table):
        raise HidecError(
            "the table has no header that says what its columns hold. Add one, such as id, parent, name, or give "
            "--form edges (a parent, then its children) or --form levels (one column per level)."
        )
    return None


def _are_dotted_codes(cells: list[str]) -> bool:
    return all(map(_CODE.fullmatch, cells)) and not set(cells).isdisjoint(code.rpartition(".")[0] for code in cells)


def _repeat_their_start(table: list[list[str]]) -> bool:
    """Level columns repeat the path to a parent. In lists of children, a child starts a row of its own."""
    starts = [tuple(cells[:2]) for cells in table if len(cells) > 1]
    firsts = {cells[0] for cells in table}
    return len(set(starts)) < len(starts) or all(firsts.isdisjoint(cells[1:]) for cells in table)


def _are_records(table: list[list[str]]) -> bool:
    """Lists of children have no gaps, and hardly all have one length or repeat a child in one column."""
    seconds = [cells[1] for cells in table if len(cells) > 1]
    is_even = len({len(cells) for cells in table}) == 1 and len(table) > 2
    has_ids = all(_CODE.fullmatch(cells[0]) for cells in table) and not all(_CODE.fullmatch(c[-1]) for c in table)
    return any("" in cells for cells in table) or has_ids or (is_even and len(set(seconds)) < len(seconds))
