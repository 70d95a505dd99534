"""Finds a table's header by how it differs from the rows below it. Known names only add to that evidence."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from constrained_generation.files.profile import Column, Kind, is_code, kind_of

IsKnown = Callable[[str], bool]
"""Tells whether a cell is a column name that the caller knows."""

TITLE_ROWS = 30
"""The header is sought within this many rows."""
_SINGLE_TITLE_ROWS = 4
"""In a table of one column it is sought within this many, since a text further down may read like a column's name."""
_LONGEST_NAME = 60
_YEAR = re.compile(r"(19|20)\d\d")
_ROMAN = re.compile(r"[IVX]+")


class Header(NamedTuple):
    position: int
    """The row that is most like a header, counted from 0."""
    evidence: float
    """From 1 up, it is the header. Below 0, the table has none. In between, the cells do not settle it."""


def find_header(rows: Sequence[Sequence[str]], is_known: IsKnown) -> Header:
    """`rows` are the table's first rows that are not empty, without padding."""
    filled = [sum(map(bool, cells)) for cells in rows]
    if max(filled) == 1 and all(cells[0] for cells in rows):
        known = [position for position, cells in enumerate(rows[:_SINGLE_TITLE_ROWS]) if is_known(cells[0])]
        return Header(known[0], 1) if known else Header(0, 0)

    # `cat2` may name a column, but not where many rows have a cell like it.
    shapes = Counter(
        shape for cells in set(map(tuple, rows[:TITLE_ROWS])) for shape in {_shape(cell[:40]) for cell in cells}
    )
    names = {cell for cells in rows[:TITLE_ROWS] for cell in cells if is_known(cell)}
    names = {name for name in names if "9" not in _shape(name) or shapes[_shape(name[:40])] < 3}
    is_known = names.__contains__
    frequency = Counter(filled)
    usual = max(frequency, key=lambda count: (frequency[count], count))
    candidates = []
    for position, cells in enumerate(rows[:TITLE_ROWS]):
        # Titles and notes fill fewer cells than the header. pandas and R leave the row numbers unnamed.
        has_row_numbers = not cells[0] and all(row[0] for row in rows[position + 1 :])
        is_wide = filled[position] * 2 > usual or (has_row_numbers and filled[position] == usual - 1)
        is_widest = filled[position] > max(filled[:position], default=0)
        # No title starts with a code and is as wide as the rows. Below such a row, a stray comma makes no header.
        follows_data = any(is_code(rows[above][0]) and filled[above] >= max(usual, 2) for above in range(position))
        has_names = sum(map(is_known, set(cells))) > 1 and position < len(rows) - 1
        if is_wide and ((is_widest and not follows_data) or has_names):
            candidates.append(Header(position, _evidence(cells, rows[position + 1 :], is_known)))
            if candidates[-1].evidence < 1 and _recurs(cells, rows[position + 2 :]):  # A header may have two rows.
                break
    if not candidates:
        return Header(0, -1)
    # A row of one cell is a title if a wider row can be the header, or is plainly data.
    wide = [header for header in candidates if filled[header.position] > 1 or not rows[header.position][0]]
    return max(wide or candidates, key=lambda header: header.evidence)


def _recurs(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether most of the cells come again. Such a row is no title, so no header follows it."""
    names = set(cells) - {""}
    again = {cell for row in below for cell in row if cell in names}
    return len(again) > 1 and len(again) * 2 > len(names)


def _evidence(cells: Sequence[str], below: Sequence[Sequence[str]], is_known: IsKnown) -> float:
    """Each cell votes on whether its row is a header."""
    below = [row for row in below if row != cells]  # A long export may repeat its header.
    elsewhere = {cell for row in below for cell in row}
    names = list(filter(None, cells))
    if any(map(is_code, names)) and not any(map(is_known, names)) and _form(cells) in map(_form, below):
        return -1
    votes = 0.0
    for index, cell in enumerate(cells):
        column = Column(cell, [row[index] for row in below if index < len(row)])
        if not cell:
            votes -= 0.25 * bool(index and column.filled)
            continue
        if cell in column.counts:
            votes -= 1
        elif is_known(cell):
            votes += 2 if len(names) > 2 or sum(map(is_known, names)) > 1 else 1
        elif cell not in elsewhere:
            votes += _vote(cell, column)
        elif not (column.holds_codes and _vote(cell, column) > 0):  # A column may name each row's level.
            votes -= 1
    is_widest = len(below) > 2 and all(sum(map(bool, row)) < len(names) for row in below)
    return votes + (is_widest and elsewhere.isdisjoint(names))


def _vote(cell: str, column: Column) -> float:
    """For a cell that comes nowhere else: 1 if it is unlike the cells below, and -1 if it is plainly one of them."""
    kind = kind_of(cell)
    if _YEAR.fullmatch(cell) and any(len(value) != len(cell) for value in column.counts):
        return 0
    if kind not in (Kind.WORDS, Kind.CODE) or " > " in cell:
        return -2
    if not column.filled or (column.filled == 1 and all(map(str.isalpha, column.counts))):
        return 0
    if column.kind is not Kind.WORDS:
        if _shape(cell) in set(map(_shape, column.counts)):
            return -1
        if kind is Kind.WORDS and sum(kind_of(value) is kind for value in column.counts) > max(2, column.filled / 10):
            return 0  # Where pairs step to the right, a column has names too.
        if sum(map(str.isalpha, cell)) > 1 or kind is Kind.WORDS:
            return 0 if _ROMAN.fullmatch(cell) else 1
        return 0 if cell[0].isalpha() else -1
    if column.filled > 1 and all(value[0].isdigit() for value in column.counts):  # Such as `01 Food`.
        return -1 if cell[0].isdigit() else 1
    if len(cell) > _LONGEST_NAME and column.mean_length > _LONGEST_NAME / 2:
        return -1
    if column.mean_length > 25 and len(cell) * 2 < min(map(len, column.counts)):
        return 1
    # Where nearly every value recurs, one that does not is hardly a value.
    lone = sum(count == 1 for count in column.counts.values())
    if (lone + 1) * 5 <= column.filled + 2:
        return 1
    return 0.5 if lone * 2 < column.filled else 0


def _form(cells: Sequence[str]) -> dict[int, str]:
    """Where a row has names, and where it has codes of which shape."""
    return {index: _shape(cell) if is_code(cell) else "" for index, cell in enumerate(cells) if cell}


def _shape(cell: str) -> str:
    """`A01.2` gives `A9.9`. Each letter counts, so that `ID` is unlike `A`."""
    letters = re.sub(r"[^\W\d]", "A", cell)
    return re.sub(r"\d+", "9", letters)
