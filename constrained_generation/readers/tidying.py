"""Cleans a taxonomy table's cells, and leaves out the rows without a node: spacers, titles, notes, obsolete terms."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, dropwhile, groupby, islice, takewhile

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, key_of, level_of
from constrained_generation.files.markup import without_brackets
from constrained_generation.files.messages import some
from constrained_generation.files.profile import MOST, Column, Profile, is_code
from constrained_generation.files.rows import SAMPLE_ROWS, BrokenRows, FaultyCell, Row, is_empty, is_rule
from constrained_generation.files.table import PROFILE_ROWS
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import join_path
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import NO_NODES
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.rdf import is_built_in
from constrained_generation.readers.roles import is_note, role_of

_FLOAT_OR_BLANK = re.compile(r"(-?\d+\.0)?")
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'(.*?) *'|'(\d.*)|"(.*)"|""")
"""How people keep a spreadsheet from turning `01` into 1."""
_WRITTEN_LIST = re.compile(r"(\[[^\[\]]*\])?")
_LIST_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))""")
_FOR_BLANK = {"-", "–", "na", "NA", "n/a", "N/A", "null", "NULL", "nan", "NaN", "\\N"}
_OBSOLETE_KEYS = {"obsolete", "isobsolete", "deprecated", "isdeprecated"}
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
    written = dict(zip(header, zip(*filled.values(), strict=True), strict=True))
    cleaned = {name: _cleaned(name, cells) for name, cells in written.items()}
    _blank_marks(cleaned)
    table = Columns(Profile(cleaned), list(filled), broken, options)

    rows = dict(zip(filled, zip(*cleaned.values(), strict=True), strict=True))
    if table[header[0]].counts_rows and len(header) > 2:  # A spacer has nothing but its number.
        rows = {number: cells for number, cells in rows.items() if any(cells[1:])}
    notes, loners = _odd_rows(rows, table.profile, after_gap)
    table.loners = {number: "".join(rows[number]) for number in loners}
    obsolete = _obsolete_rows(table)
    for what, numbers in (
        ("Titles and notes around the table", notes + footer),
        ("Obsolete rows and links to them", obsolete),
    ):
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
    """The last rows, if a gap sets them apart and each is a lone text or a numbered note. One must read like a note."""
    body_notes = Counter(index for cells in islice(rows.values(), 8) for index in _notes_in(cells))
    last = []
    for number in islice(reversed(rows), min(_MOST_NOTES, len(rows) // 2)):
        texts = [cell for cell in rows[number] if cell.strip()]
        if (len(texts) > 1 and not (len(texts) == 2 and _notes_in(rows[number]) - body_notes.keys())) or is_code(
            texts[-1]
        ):
            break
        last.insert(0, number)
    footer = list(dropwhile(lambda number: number not in after_gap, last))
    return footer if any(_notes_in(rows[number]) for number in footer) else []


def _notes_in(cells: Sequence[str]) -> set[int]:
    return {index for index, cell in enumerate(cells) if is_note(cell.strip())}


def _cleaned(name: str, written: Sequence[str]) -> list[str]:
    cells = list(dict.fromkeys(written))
    texts = list(map(clean, cells))
    if "<" in "".join(texts):
        texts = list(map(without_brackets, texts))
    if all(map(_KEPT_AS_TEXT.fullmatch, texts)):
        texts = [_KEPT_AS_TEXT.sub(r"\1\2\3\4", text) for text in texts]
    elif role_of(name) != "name" and not level_of(name) and all(map(_FLOAT_OR_BLANK.fullmatch, texts)):
        texts = [text.removesuffix(".0") for text in texts]  # Whole numbers are often saved as 1.0.
    elif all(map(_WRITTEN_LIST.fullmatch, texts)) and any("," in text for text in texts):
        texts = list_cells(name, [list(map("".join, _LIST_ITEM.findall(text[1:-1]))) for text in texts])
    return list(written if texts == cells else map(dict(zip(cells, texts, strict=True)).__getitem__, written))


def list_cells(name: str, lists: Sequence[Sequence[str]]) -> list[str]:
    """Lists that start alike and end differently are paths. Others get a line for each item."""
    starts, ends = ({items[index] for items in lists if items} for index in (0, -1))
    are_paths = role_of(name) == "path" or (role_of(name) is None and len(starts) * 3 < len(ends) > 0.7 * len(lists))
    return [join_path(items) if are_paths else "\n".join(items) for items in lists]


def _blank_marks(columns: dict[str, list[str]]) -> None:
    """Some files write `-`, `na` or `<blank>` for a blank. Such a mark recurs, or is the only word among codes."""
    counts = {name: Counter(cells[:: 1 + len(cells) // PROFILE_ROWS]) for name, cells in columns.items()}
    among_codes: Counter[str] = Counter()
    for count in counts.values():
        [(commonest, times), *others] = count.most_common(SAMPLE_ROWS)
        if times > 2 and others and not is_code(commonest) and all(is_code(cell) for cell, _ in others):
            among_codes[commonest] += 1
    unusual = {cell for cell, times in among_codes.items() if times > 1}
    for index, (name, cells) in enumerate(columns.items()):
        marks = (_FOR_BLANK | unusual if index else unusual) & counts[name].keys()
        mark = max(sorted(marks), key=counts[name].__getitem__, default="")
        are_indents = not any(cell.strip("-– ") for cell in counts[name])
        is_own = role_of(name) in ("id", "code", "parent", "name") and mark not in unusual
        if counts[name][mark] > counts[name][""] and not are_indents and not is_own:
            blanked = ["" if cell == mark else cell for cell in cells]
            recurs = mark != "NA" and sum(count[mark] for count in counts.values()) > 1  # `NA` may be North America.
            if recurs or (Column(name, blanked).holds_codes and not level_of(name)):
                cells[:] = blanked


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
    top, body, bottom = _ends(rows, uncoded.__contains__)
    body = [row for row in body if row not in loners]
    if not body or len(uncoded.intersection(body)) > (1 - MOST) * len(body):
        return _notes_among_names(rows, after_gap), []
    if not uncoded:
        return [], []

    # Where the rows have codes, one without is a note, unless it is filled like them or another refers to it.
    patterns = {tuple(map(bool, rows[row])) for row in body}
    mentioned = {cell for row in body for cell in rows[row] if cell}
    all_have_codes = len(body) > 4 and uncoded.isdisjoint(body)  # So a second header stands out.

    def is_unlike(row: int) -> bool:
        return tuple(map(bool, rows[row])) not in patterns or any(map(is_note, rows[row]))

    def is_footer(row: int) -> bool:
        has_words_for_code = any(" " in rows[row][index] for index in code_columns)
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
    """Where pairs step to the right, a column has names too. Under `Level 1`, even codes may be names."""
    if level_of(column.name) and not holds_ids(column.name) and column.name[-1].isdigit():
        return False
    values = list(islice(column.counts, SAMPLE_ROWS))
    return column.holds_codes or sum(value[0].isdigit() and is_code(value) for value in values) * 3 > len(values)


def _is_pair(*cells: str) -> bool:
    return len(cells) == 2 and is_code(cells[0]) and not is_code(cells[1])


def _is_code_like(cell: str) -> bool:
    """`TOTAL` is, but not `Total`."""
    return (" " not in cell and (cell[:1].isdigit() or cell.isupper())) or is_code(cell)


def _ends(rows: _Rows, is_odd: Callable[[int], bool]) -> tuple[list[int], list[int], list[int]]:
    """(The odd rows at the top, the rows in between, the odd rows at the bottom)"""
    top = list(takewhile(is_odd, islice(rows, _MOST_NOTES)))
    bottom = sorted(takewhile(is_odd, islice(reversed(rows), _MOST_NOTES)))
    return top, list(rows)[len(top) : len(rows) - len(bottom)], bottom


def _loners(rows: _Rows, uncoded: set[int], profile: Profile, code_columns: list[int]) -> set[int]:
    """The rows with one text, in a column of codes or of the rows' own names. In a column of a level it is a node."""
    alone = [row for row in uncoded if sum(map(bool, rows[row])) == 1] if len(uncoded) <= 0.6 * len(rows) else []
    loners = set()
    for index, column in enumerate(profile if alone else ()):
        is_indented = sum(cell[0] in "-–—" or " > " in cell for cell in column.counts) * 3 > len(column.counts)
        if index in code_columns or (column.filled_share > MOST and column.distinct_share > 0.7 and not is_indented):
            loners |= {row for row in alone if rows[row][index]}
    return loners


def _notes_among_names(rows: _Rows, after_gap: set[int]) -> list[int]:
    """A name may stand alone in its row, so a note must be set apart, or be written like one. A margin is blank."""
    first = next((index for index, cells in enumerate(zip(*rows.values(), strict=True)) if any(cells)), 0)
    top, body, bottom = _ends(rows, lambda row: not any(rows[row][first + 1 :]))
    if not body:
        return []
    gaps = after_gap if after_gap.isdisjoint(body[1:]) else set()
    pairs = list(zip(top, [*top[1:], body[0]], strict=False))
    titles = dropwhile(lambda pair: pair[1] not in gaps and not is_note(rows[pair[0]][first]), reversed(pairs))
    footers = dropwhile(lambda row: row not in gaps and not is_note(rows[row][first]), bottom)
    return [*sorted(row for row, _ in titles), *footers]
