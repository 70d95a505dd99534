"""Leaves out the rows of a taxonomy table that have no node: spacers, titles, notes, obsolete terms."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, dropwhile, groupby, islice, pairwise, takewhile

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, key_of, level_of
from constrained_generation.files.messages import some
from constrained_generation.files.profile import MOST, Column, Profile, is_code
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows, FaultyCell, Row, is_empty, is_rule
from constrained_generation.files.table import PROFILE_ROWS
from constrained_generation.readers.cells import cleaned_columns
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import NO_NODES
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.rdf import is_built_in
from constrained_generation.readers.roles import is_note, role_of

_OBSOLETE_KEYS = {"obsolete", "isobsolete", "deprecated", "isdeprecated"}
_TOTAL = re.compile(r"^(sub)?total | (sub)?total$|(^gesamt| )ergebnis$", re.IGNORECASE)
_MOST_NOTES = 30
"""At either end."""

_Rows = dict[int, tuple[str, ...]]
"""The cleaned cells, by the number of their row in the file."""


def tidy_columns(header: list[str], all_rows: Iterable[Row], broken: BrokenRows, options: TaxonomyOptions) -> Columns:
    filled: dict[int, list[str]] = {}
    after_gap, is_gap = set(), False
    for number, cells in all_rows:
        if is_gap:
            after_gap.add(number)
        if not (is_gap := is_empty(cells) or is_rule(cells)):
            filled[number] = cells
    if not filled:
        raise HidecError("the table has a header but no rows. Check that the file is whole.")
    footer = _footer(filled, after_gap)
    for number in footer:
        del filled[number]
    written: dict[str, Sequence[str]] = dict(zip(header, zip(*filled.values(), strict=True), strict=True))
    cleaned = cleaned_columns(written)
    table = Columns(Profile(cleaned), list(filled), broken, options)

    rows = dict(zip(filled, zip(*cleaned.values(), strict=True), strict=True))
    if table[header[0]].counts_rows and len(header) > 2:  # A spacer has nothing but its number.
        rows = {number: cells for number, cells in rows.items() if any(cells[1:])}
    notes, loners = _odd_rows(rows, table.profile, after_gap)
    table.loners = {number: "".join(rows[number]) for number in loners}
    notes += footer + _total_rows(table)
    obsolete = _obsolete_rows(table)
    left_out = {"Totals, and titles and notes around the table": notes, "Obsolete rows and links to them": obsolete}
    for what, numbers in left_out.items():
        if numbers:
            table.notes.append(f"{what} are left out of the taxonomy: {some([f'{broken.unit} {n}' for n in numbers])}.")

    kept = rows.keys() - {*notes, *loners, *obsolete}
    if not kept:
        raise HidecError(NO_NODES)
    is_kept = [number in kept for number in filled]
    if not all(is_kept):
        table.numbers = list(compress(filled, is_kept))
        table.profile = Profile({name: list(compress(cells, is_kept)) for name, cells in cleaned.items()})
    for name, column in written.items():
        if FaultyCell in set(map(type, column)):
            table.faults[name] = next(cell.fault for cell in column if isinstance(cell, FaultyCell))
        if list(column) != cleaned[name] and any(cell[:1].isspace() for cell in set(column)):
            table.padded[name] = list(compress(column, is_kept))
    return table


def _footer(rows: dict[int, list[str]], after_gap: set[int]) -> list[int]:
    """The last rows, if each is a lone text or a numbered note. They start after a gap, or at one that is a note."""
    first = list(islice(rows.values(), min(8, len(rows) // 2 + 1)))
    margin = min(next(index for index, cell in enumerate(cells) if cell.strip()) for cells in first)
    has_sentences = any(is_note(cell) for cells in first for cell in cells[margin + 1 : margin + 2])

    def is_odd(number: int) -> bool:
        text, second, *others = [*map(str.strip, rows[number][margin:]), "", ""]
        is_short = not any(others) and is_empty(rows[number][:margin])
        return is_short and (is_note(second) and not has_sentences if second else not is_code(text))

    last = sorted(takewhile(is_odd, islice(reversed(rows), min(_MOST_NOTES, len(rows) - 1))))
    notes = [number for number in last if any(map(is_note, rows[number]))]
    others = [number for number in islice(rows, SAMPLE_ROWS) if number not in last]
    gaps = after_gap if notes or (after_gap.isdisjoint(others[1:]) and not any(map(is_odd, others))) else set()
    alone = [number for number in notes if not "".join(rows[number][margin + 1 :]).strip()]
    return list(dropwhile(lambda number: number not in gaps and number not in alone, last))


def _obsolete_rows(table: Columns) -> list[int]:
    """A table that is exported from an ontology marks obsolete terms, and may list OWL's own classes."""
    keys = [column.cells for column in table.profile if role_of(column.name) in ("id", "code", "name")]
    numbers = []
    for marks in [column.cells for column in table.profile if key_of(column.name) in _OBSOLETE_KEYS]:
        for number, mark, *own in zip(table.numbers, marks, *keys, strict=True):
            if mark.casefold() in ("true", "yes", "1") or any(map(is_built_in, own)):
                numbers.append(number)
                table.retired.update(own)
    return numbers


def _total_rows(table: Columns) -> list[int]:
    """A pivot table closes the group `Food` with `Food Total`, which has nothing below it."""
    numbers = []
    for column, lower in pairwise(table.profile):
        totals = set() if column.is_key else set(filter(_TOTAL.search, column.counts))
        if sum(_TOTAL.sub("", cell) in column.counts for cell in totals) > 1:
            rows = zip(table.numbers, column.cells, lower.cells, strict=True)
            numbers += [number for number, cell, below in rows if cell in totals and not below]
    return numbers


def _odd_rows(rows: _Rows, profile: Profile, after_gap: set[int]) -> tuple[list[int], list[int]]:
    """(Titles above the rest, notes below it, and what each page repeats; texts alone between rows that have codes)"""
    # A column of a few sections may hold as many titles and notes.
    shared = [cells for cells in islice(rows.values(), PROFILE_ROWS) if sum(map(bool, cells)) > 1]
    code_columns = [
        index
        for index, column in enumerate(profile)
        if _has_codes(column) or _has_codes(Column(column.name, [cells[index] for cells in shared]))
    ]
    uncoded = set(rows)
    for index in code_columns:
        uncoded = {row for row in uncoded if not _is_code_like(rows[row][index])}
    if code_columns:  # Where pairs step to the right, a column may have few codes.
        uncoded = {row for row in uncoded if not _is_pair(*filter(None, rows[row]))}
    loners = _loners(rows, uncoded, profile, code_columns)
    top = list(takewhile(uncoded.__contains__, islice(rows, _MOST_NOTES)))
    bottom = sorted(takewhile(uncoded.__contains__, islice(reversed(rows), _MOST_NOTES)))
    body = [row for row in list(rows)[len(top) : len(rows) - len(bottom)] if row not in loners]
    if not (body and uncoded) or len(uncoded.intersection(body)) > (1 - MOST) * len(body):
        return [], []

    # Where the rows have codes, one without is a note, unless it is filled like them or another refers to it.
    patterns = {tuple(map(bool, rows[row])) for row in body}
    mentioned = {cell for row in body for cell in rows[row] if cell}
    all_have_codes = len(body) > 4 and uncoded.isdisjoint(body)  # So a second header stands out.

    def is_unlike(row: int) -> bool:
        return tuple(map(bool, rows[row])) not in patterns or any(map(is_note, rows[row]))

    def is_footer(row: int) -> bool:
        has_words_for_code = any(" " in rows[row][index] for index in code_columns[:1])
        return row in after_gap or is_unlike(row) or has_words_for_code or any(map(str.isdecimal, rows[row]))

    notes = {row for row in top if (is_unlike(row) or all_have_codes) and mentioned.isdisjoint(rows[row])}
    notes.update(dropwhile(lambda row: not is_footer(row), bottom))
    texts = Counter(rows[row] for row in loners)
    notes.update(row for row in loners if texts[rows[row]] > 1 or "".join(rows[row]).startswith("("))
    headings = loners - notes
    stacks = [len(list(run)) for is_heading, run in groupby(rows, headings.__contains__) if is_heading]
    if stacks:  # The first headings are no titles.
        headings |= loners.intersection(top[-max(stacks) :])
    return sorted(notes - headings), sorted(headings)


def _has_codes(column: Column) -> bool:
    """Under `Level 1`, even codes may be names."""
    is_level = level_of(column.name) and not holds_ids(column.name) and column.name[-1].isdigit()
    return column.holds_codes and not is_level


def _is_pair(*cells: str) -> bool:
    return len(cells) == 2 and is_code(cells[0]) and not is_code(cells[1])


def _is_code_like(cell: str) -> bool:
    """`TOTAL` is, but not `Total`."""
    return (" " not in cell and (cell[:1].isdigit() or cell.isupper())) or is_code(cell)


def _loners(rows: _Rows, uncoded: set[int], profile: Profile, code_columns: list[int]) -> set[int]:
    """The rows with one text, in a column of codes or of the rows' own names. In a column of a level it is a node."""
    alone = [row for row in uncoded if sum(map(bool, rows[row])) == 1] if len(uncoded) <= 0.6 * len(rows) else []
    loners = set()
    for index, column in enumerate(profile if alone else ()):
        is_indented = sum(cell[0] in "-–—" or " > " in cell for cell in column.counts) * 3 > len(column.counts)
        if index in code_columns or (column.filled_share > MOST and column.distinct_share > 0.7 and not is_indented):
            loners |= {row for row in alone if rows[row][index]}
    return loners
