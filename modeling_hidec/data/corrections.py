"""Joins several sources: which rows a later one replaces, and which labels stand for the rows drawn at random."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from itertools import combinations, cycle, islice

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import some
from constrained_generation.labels.path_text import split_path
from modeling_hidec.core.text import readable
from modeling_hidec.data.label_matching import Matcher, is_settled
from modeling_hidec.data.labelled_rows import LabelledRow, LabelledRows
from modeling_hidec.data.rows import Drawn
from modeling_hidec.data.sheet_columns import MODEL, PICKED, RANDOM

_ByPart = dict[int, list[LabelledRow]]
"""The rows with one text, under the numbers of their parts, in order."""


def text_key(text: str) -> str:
    """Two texts are the same if their keys are."""
    return readable(text).replace("\n", " ")


def corrected(parts: Sequence[LabelledRows], matcher: Matcher | None) -> list[LabelledRows]:
    """The parts without the rows that a later part replaces. Those are counted in their reports.

    A text that a person labelled in any part is then `RANDOM` exactly as often as it was drawn.
    """
    _refuse_tabs_that_disagree([part for part in parts if part.tab_of], matcher)
    times_drawn = Counter(text_key(text) for text in _drawn_texts(parts) if text is not None)
    if len(parts) == 1 and not times_drawn:
        return list(parts)
    texts: dict[str, _ByPart] = defaultdict(lambda: defaultdict(list))
    for number, part in enumerate(parts):
        for row in part.rows:
            texts[text_key(row.text)][number].append(row)

    kept: list[list[LabelledRow]] = [[] for _ in parts]
    for key, by_part in texts.items():
        if key and len(by_part) > 1:
            _drop_replaced(by_part, parts, matcher)
        for number, row in _as_drawn(by_part, times_drawn[key]):
            kept[number].append(row)
    return [
        part._replace(rows=sorted(rows, key=lambda row: row.number)) for part, rows in zip(parts, kept, strict=True)
    ]


def unchecked_rows(parts: Sequence[LabelledRows]) -> list[str | None]:
    """Each random row's text that no person labelled in any part, or None if the row is gone."""
    if not (drawn := _drawn_texts(parts)):
        return []
    labelled = {text_key(row.text) for part in parts for row in part.rows if row.origin != MODEL}
    return [text for text in drawn if text is None or text_key(text) not in labelled]


def _drawn_texts(parts: Sequence[LabelledRows]) -> list[str | None]:
    """The text of each random row, once however many copies of its sheet there are. None if the row is gone.

    A draw is in a random order, so the rows after its last labelled one bias nothing, and do not count.
    Where a sheet does not record the order, all count once one is labelled.
    """
    texts: dict[Drawn, str] = {}
    ends: Counter[str] = Counter()
    unordered: dict[tuple[Drawn, str], str] = {}
    for part in parts:
        has_begun = any(row.origin == RANDOM for row in part.rows)
        for drawn, text in part.drawn:
            if drawn.draw:
                texts.setdefault(drawn, text)
            elif has_begun:
                unordered[drawn, text_key(text)] = text
        for row in part.rows:
            if row.origin == RANDOM and row.drawn and row.drawn.draw:
                texts[row.drawn] = row.text
                ends[row.drawn.draw] = max(ends[row.drawn.draw], row.drawn.position + 1)
    ordered = [texts.get(Drawn(draw, position)) for draw, end in ends.items() for position in range(end)]
    return [*ordered, *unordered.values()]


def _as_drawn(by_part: _ByPart, times: int) -> list[tuple[int, LabelledRow]]:
    """One text's rows, of which `times` are random: those that were so, then the latest, then repeats of them."""
    rows = [(number, row) for number in reversed(by_part) for row in by_part[number]]
    by_model = [(number, row) for number, row in rows if row.origin == MODEL]
    by_people = sorted((pair for pair in rows if pair[1].origin != MODEL), key=lambda pair: pair[1].origin != RANDOM)
    drawn = [(number, row._replace(origin=RANDOM)) for number, row in islice(cycle(by_people), times)]
    spare = [
        (number, row._replace(origin=PICKED) if row.origin == RANDOM else row) for number, row in by_people[times:]
    ]
    return drawn + spare + by_model


def _drop_replaced(by_part: _ByPart, parts: Sequence[LabelledRows], matcher: Matcher | None) -> None:
    for earlier, later in combinations(by_part, 2):
        staying = _not_replaced(by_part[earlier], by_part[later], parts[later].is_reviewed, matcher)
        if replaced := len(by_part[earlier]) - len(staying):
            parts[earlier].report.left_out[f"labelled again in {parts[later].report.name}"] += replaced
        by_part[earlier] = staying


def _not_replaced(
    earlier: list[LabelledRow], later: list[LabelledRow], is_reviewed: bool, matcher: Matcher | None
) -> list[LabelledRow]:
    verdicts = [row for row in later if row.origin != MODEL]
    meanings = {_meaning(row, matcher) for row in verdicts}
    places = {row.drawn for row in verdicts}
    draws = {place and place.draw for place in places}

    def stays(row: LabelledRow) -> bool:
        if row.drawn and row.drawn.draw and draws == {row.drawn.draw}:  # Both are copies or parts of one sheet.
            return row.drawn not in places
        # A text that recurs with the same label counts each time, unless a sheet only confirms it.
        return not verdicts or (not is_reviewed and _meaning(row, matcher) in meanings)

    return [row for row in earlier if row.origin != MODEL and stays(row)]


def _refuse_tabs_that_disagree(tabs: Sequence[LabelledRows], matcher: Matcher | None) -> None:
    """The order of a workbook's tabs does not tell which is the newer."""
    copies: dict[Hashable, _ByPart] = defaultdict(lambda: defaultdict(list))
    for number, tab in enumerate(tabs):
        for row in tab.rows:
            copies[tab.tab_of, text_key(row.text), row.drawn][number].append(row)
    disputes = []
    for by_tab in copies.values():
        if len({frozenset(_meaning(row, matcher) for row in rows) for rows in by_tab.values()}) > 1:
            disputes.append(f"({' and '.join(rows[0].place for rows in by_tab.values())})")
    if disputes:
        raise HidecError(
            f"Two tabs give the same row different labels, and nothing tells which is the newer: {some(disputes)}. "
            "Make them agree, or delete the older tab, or read one tab alone with --sheet."
        )


def _meaning(row: LabelledRow, matcher: Matcher | None) -> Hashable:
    """The same for two spellings of the same labels, as far as that can be told yet."""
    if matcher:
        with suppress(HidecError):  # It is reported with its place, if the row stays.
            matches = matcher.match(row.labels)
            if is_settled(matches):
                return frozenset(nodes[0] for _, nodes in matches)
    return frozenset(tuple(split_path(label) if isinstance(label, str) else label) for label in row.labels)
