"""Finds the rows of a taxonomy table that are unlike its nodes: spacers, titles, notes and headings."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import dropwhile, islice, takewhile
from typing import NamedTuple

from constrained_generation.files.headers import holds_ids, level_of
from constrained_generation.files.profile import MOST, Column, Profile, is_code
from constrained_generation.files.rows import SAMPLE_ROWS

_MOST_NOTES = 30
"""At either end."""
_NOTE = re.compile(r"(?=.{15})(.*\w: \S.*|.*©.*|[*(].*|(\S+ ){3}.*\.)|\(\w.*\)", re.DOTALL)
"""`Source: the office`, `* Provisional figures`, a sentence, or `(continued)`."""


class OddRows(NamedTuple):
    spacers: list[int]
    """They have nothing but their number."""
    notes: list[int]
    """Titles above the rest, notes below it, and what each page repeats."""
    loners: list[int]
    """A text alone between rows that have codes. It may be a heading."""


def find_odd_rows(cells: Mapping[str, Sequence[str]], profile: Profile, after_gap: set[int]) -> OddRows:
    """`after_gap` has the rows that follow an empty row."""
    rows = dict(enumerate(zip(*cells.values(), strict=True)))
    spacers = []
    if next(iter(profile)).counts_rows and len(cells) > 2:
        spacers = [row for row, own in rows.items() if not any(own[1:])]
        for row in spacers:
            del rows[row]
    code_columns = [index for index, column in enumerate(profile) if _has_codes(column)]

    uncoded = {row for row, own in rows.items() if not any(_is_code_like(own[index]) for index in code_columns)}
    loners = _loners(rows, uncoded, profile)
    top, bottom = _ends(rows, uncoded.__contains__)
    body = [row for row in list(rows)[len(top) : len(rows) - len(bottom)] if row not in loners]
    if not body or len(uncoded.intersection(body)) > (1 - MOST) * len(body):
        return OddRows(spacers, _notes_among_names(rows, after_gap), [])

    # Where the rows have codes, one without is a note, unless it is filled like them or another refers to it.
    patterns = {tuple(map(bool, rows[row])) for row in body}
    mentioned = {cell for row in body for cell in rows[row] if cell} if top else set()
    all_have_codes = len(body) > 4 and uncoded.isdisjoint(body)  # So a second header stands out.

    def is_unlike(row: int) -> bool:
        return tuple(map(bool, rows[row])) not in patterns or any(map(_NOTE.fullmatch, rows[row]))

    def is_footer(row: int) -> bool:
        has_words_for_code = any(" " in rows[row][index] for index in code_columns)
        return row in after_gap or is_unlike(row) or has_words_for_code or any(map(str.isdecimal, rows[row]))

    notes = [row for row in top if (is_unlike(row) or all_have_codes) and mentioned.isdisjoint(rows[row])]
    notes += dropwhile(lambda row: not is_footer(row), bottom)
    texts = Counter(rows[row] for row in loners)
    notes += [row for row in loners if texts[rows[row]] > 1 or "".join(rows[row]).startswith("(")]
    inside = sorted(loners.difference(notes))
    if inside and top and top[-1] in loners:  # The first heading is no title.
        inside.insert(0, top[-1])
    return OddRows(spacers, sorted(set(notes).difference(inside)), inside)


def _has_codes(column: Column) -> bool:
    """Where pairs step to the right, a column has names too. Under `Level 1`, even codes may be names."""
    if level_of(column.name) and not holds_ids(column.name):
        return False
    values = list(islice(column.counts, SAMPLE_ROWS))
    return column.holds_codes or sum(value[0].isdigit() and is_code(value) for value in values) * 3 > len(values)


def _is_code_like(cell: str) -> bool:
    """`TOTAL` is, but not `Total`."""
    return (" " not in cell and (cell[:1].isdigit() or cell.isupper())) or is_code(cell)


def _ends(rows: Mapping[int, Sequence[str]], is_odd: Callable[[int], bool]) -> tuple[list[int], list[int]]:
    """The odd rows at the top, and those at the bottom."""
    top = takewhile(is_odd, islice(rows, _MOST_NOTES))
    bottom = takewhile(is_odd, islice(reversed(list(rows)), _MOST_NOTES))
    return list(top), sorted(bottom)


def _loners(rows: Mapping[int, Sequence[str]], uncoded: set[int], profile: Profile) -> set[int]:
    """The rows with one text, in a column of codes or of the rows' own names. In a column of a level it is a node."""
    if len(uncoded) > 0.6 * len(rows):
        return set()
    loners = set()
    for index, column in enumerate(profile):
        is_indented = sum(cell[0] in "-–—" or " > " in cell for cell in column.counts) * 3 > len(column.counts)
        if column.holds_codes or (column.filled_share > MOST and column.distinct_share > 0.7 and not is_indented):
            loners |= {row for row in uncoded if rows[row][index] and sum(map(bool, rows[row])) == 1}
    return loners


def _notes_among_names(rows: Mapping[int, Sequence[str]], after_gap: set[int]) -> list[int]:
    """A name may stand alone in its row, so a note must be set apart, or be written like one."""
    top, bottom = _ends(rows, lambda row: not any(rows[row][1:]))
    body = list(rows)[len(top) : len(rows) - len(bottom)]
    if not body:
        return []
    gaps = after_gap if after_gap.isdisjoint(body[1:]) else set()
    title_end = max((row + 1 for row in top if row + 1 in gaps or _NOTE.fullmatch(rows[row][0])), default=0)
    footers = [row for row in bottom if row in gaps or _NOTE.fullmatch(rows[row][0])]
    return [row for row in top if row < title_end] + [row for row in bottom if footers and row >= footers[0]]
