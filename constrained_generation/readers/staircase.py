"""Staircase tables: one column of codes per level, and one column with the name of each row's last code.

    Section  Division  Group  Activity
    A                         Making food
             01               Drinks
                       01.1   Hot drinks

Statistical offices call the levels what they like, so such a table is told by its cells and not by its header.
"""

import re
from collections.abc import Sequence
from itertools import groupby

_CODE = re.compile(r"(?=\S*\d)[\w.:/#–-]+|[A-Z]{1,5}")
_MOST = 0.9
"""The share of a column's cells that must be codes, and of the rows that must bring one new code."""


def is_code(cell: str) -> bool:
    """`01.1`, `11-1000`, `t:200` and `A` are codes, but no word is."""
    return bool(_CODE.fullmatch(cell))


def find_staircase(rows: Sequence[Sequence[str]]) -> list[int]:
    """The positions of the code columns, from the top level down. Empty if the rows are no staircase."""
    rows = [cells for cells in rows if not _is_note(cells)]
    width = max(map(len, rows), default=0)
    columns = [[cells[index].strip() if index < len(cells) else "" for cells in rows] for index in range(width)]
    if not any(map(_holds_names, columns)):
        return []
    in_use = [index for index in range(width) if any(columns[index])]
    for holds_codes, run in groupby(in_use, key=lambda index: _holds_codes(columns[index])):
        positions = list(run)
        # Columns of ids may stand on either side of the stairs. They have a new code in every row.
        positions = [index for index in positions if len(set(columns[index]) - {""}) < len(rows)]
        if holds_codes and len(positions) > 1 and _descends([columns[index] for index in positions]):
            return positions
    return []


def _is_note(cells: Sequence[str]) -> bool:
    """A heading or a footnote stands alone in its row."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return len(filled) == 1 and not is_code(filled[0])


def _holds_codes(column: Sequence[str]) -> bool:
    filled = list(filter(None, column))
    return sum(map(is_code, filled)) >= _MOST * len(filled)


def _holds_names(column: Sequence[str]) -> bool:
    return sum(bool(cell) and not is_code(cell) for cell in column) * 2 > len(column)


def _descends(columns: Sequence[Sequence[str]]) -> bool:
    """Whether the first row holds only a top-level code, and nearly every other row brings one new code.

    The codes to its left are blank, or repeat those above.
    """
    rows = [cells for cells in zip(*columns, strict=True) if any(cells)]
    ends_in_letters = all(cell.isalpha() for cell in columns[-1] if cell)  # Such as states below countries.
    if ends_in_letters or not rows[0][0] or any(rows[0][1:]):
        return False
    path: list[str] = []
    steps = 0
    for cells in rows:
        last = max(level for level, cell in enumerate(cells) if cell)
        above = (path + [""] * last)[:last]
        steps += all(cell in ("", upper) for cell, upper in zip(cells, above, strict=False))
        path = [cell or upper for cell, upper in zip(cells, above, strict=False)] + [cells[last]]
    return steps >= _MOST * len(rows)
