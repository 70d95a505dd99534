"""Joins several sources: which rows a later one replaces, and which random rows nobody has checked."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress

from constrained_generation.errors import HidecError
from constrained_generation.labels.path_text import split_path
from modeling_hidec.data.label_matching import Matcher, is_settled
from modeling_hidec.data.labelled_rows import LabelledRow, LabelledRows
from modeling_hidec.data.rows import Drawn
from modeling_hidec.data.sheet_columns import MODEL, RANDOM
from modeling_hidec.inference.text import readable


def text_key(text: str) -> str:
    """Two texts are the same if their keys are."""
    return readable(text).replace("\n", " ")


def corrected(parts: Sequence[LabelledRows], matcher: Matcher | None) -> list[LabelledRows]:
    """The parts without the rows that a later part replaces. Those are counted in their readings."""
    if len(parts) == 1:
        return list(parts)
    rows_by_text: dict[str, list[tuple[int, LabelledRow]]] = defaultdict(list)
    for number, part in enumerate(parts):
        for row in part.rows:
            rows_by_text[text_key(row.text)].append((number, row))
    rows_by_text.pop("", None)

    replaced = set()
    for rows in rows_by_text.values():
        numbers = sorted({number for number, _ in rows})
        for later in numbers[1:]:
            verdicts = _Verdicts([row for number, row in rows if number == later], parts[later].is_reviewed, matcher)
            for number, row in rows:
                if number < later and (number, row.number) not in replaced and verdicts.replace(row):
                    replaced.add((number, row.number))
                    parts[number].reading.left_out[f"labelled again in {parts[later].reading.name}"] += 1
    return [
        part._replace(rows=[row for row in part.rows if (number, row.number) not in replaced])
        for number, part in enumerate(parts)
    ]


class _Verdicts:
    """What one source says about one text."""

    def __init__(self, rows: Sequence[LabelledRow], is_reviewed: bool, matcher: Matcher | None) -> None:
        by_people = [row for row in rows if row.origin != MODEL]
        self._is_by_person = bool(by_people)
        self._is_reviewed = is_reviewed
        self._matcher = matcher
        self._meanings = {self._meaning(row) for row in by_people}
        self._drawn = {row.drawn for row in by_people}
        self._draws = set(map(_draw_of, by_people))

    def replace(self, earlier: LabelledRow) -> bool:
        if earlier.origin == MODEL:
            return True
        if not self._is_by_person:
            return False
        if earlier.drawn and earlier.drawn in self._drawn:  # The very same row, in a copy of its sheet.
            return True
        if _draw_of(earlier) and self._draws == {_draw_of(earlier)}:  # Another part of its own sheet.
            return False
        if self._meaning(earlier) not in self._meanings:
            return True
        # A text that recurs with the same label counts each time, unless a sheet only confirms it.
        return self._is_reviewed and earlier.origin != RANDOM

    def _meaning(self, row: LabelledRow) -> Hashable:
        """The same for two spellings of the same labels, as far as that can be told yet."""
        if self._matcher:
            with suppress(HidecError):  # It is reported with its place, if the row stays.
                matches = self._matcher.match(row.labels)
                if is_settled(matches):
                    return frozenset(nodes[0] for _, nodes in matches)
        return frozenset(tuple(split_path(label) if isinstance(label, str) else label) for label in row.labels)


def _draw_of(row: LabelledRow) -> str:
    return row.drawn.draw if row.drawn else ""


def unchecked_rows(parts: Sequence[LabelledRows]) -> list[str | None]:
    """The text of each random row that lacks a person's label, or None if the row is gone.

    A draw is in a random order, so the rows after its last labelled one bias nothing, and do not count.
    """
    checked: dict[str, set[int]] = defaultdict(set)
    for part in parts:
        for row in part.rows:
            if row.drawn and row.origin == RANDOM:
                checked[row.drawn.draw].add(row.drawn.position)
    if not checked:
        return []

    texts: dict[Drawn, str] = {}
    unordered: dict[tuple[Drawn, str], str] = {}
    made_up_for = set()
    draws_labelling: dict[str, set[str]] = defaultdict(set)  # Of each text, in the later parts.
    for part in reversed(parts):
        has_begun = any(row.origin == RANDOM for row in part.rows)
        without_person = [(row.drawn, row.text) for row in part.rows if row.drawn and row.origin != RANDOM]
        for drawn, text in part.skipped + without_person:
            later_draws = draws_labelling[text_key(text)]
            if drawn.draw:
                texts[drawn] = text
                if later_draws - {drawn.draw}:
                    made_up_for.add(drawn)
            elif has_begun and not later_draws:  # Nothing tells where the reviewer stopped, so each counts.
                unordered[drawn, text] = text
        for row in part.rows:
            if row.origin != MODEL:
                draws_labelling[text_key(row.text)].add(_draw_of(row))

    checked.pop("", None)
    missing = [Drawn(draw, at) for draw, done in checked.items() for at in range(max(done)) if at not in done]
    return [*(texts.get(drawn) for drawn in missing if drawn not in made_up_for), *unordered.values()]
