"""Results as the rows of a table: the input's own columns, and then those that hidec adds."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import holds_ids, level_groups
from constrained_generation.files.messages import quoted
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.path_text import join_path
from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.decisions import Answer
from modeling_hidec.core.text import readable
from modeling_hidec.data import sheet_columns as sheet
from modeling_hidec.data.rows import Drawn, Records
from modeling_hidec.data.sheet_labels import spell_label
from modeling_hidec.tasks.output.results import SCORE_DIGITS, Contents, LikeCase, Result, json_text

DECISION = "decision"
REASON = "reason"
ANSWERED_BY = "answered_by"
ALL_SUGGESTED = "suggested_set"
"""On multi-path data: the model's whole answer, which the drop-down offers too."""
LIKE_CASE = "similar_{}"
LIKE_CASE_CHARACTERS = 200
LABEL_CHARACTERS = 70
"""A longer path is cut at its start, so that the entries of a drop-down differ where one can see it."""

_POSITION_SUFFIX = re.compile(r" ?\(column \d+\)$")
"""What was added to an empty or repeated column name when the header was read."""


class Columns:
    """
    Args:
        compact: For reading on a screen: long paths are cut, and columns that repeat others are left out.
        escaped: The sheet is to say that the input's cells are kept from being formulas by an apostrophe.

    Attributes:
        own: The header of the input's columns.
        added: The rest of the header.
        choices: The adjacent columns that a reviewer picks from.
        text_positions: Where the columns of the texts are among `own`.
    """

    def __init__(self, table: Records, contents: Contents, compact: bool = False, escaped: bool = False) -> None:
        self._table = table
        self._input_columns = set(table.columns)
        self._contents = contents
        most_characters = LABEL_CHARACTERS if compact else None
        self._spell = cache(partial(spell_label, Lookup(contents.taxonomy), most_characters=most_characters))
        self._fields = _answer_fields(contents, compact)
        self._depth = 0 if compact else contents.taxonomy.depth
        self.choices = _numbered(sheet.SUGGESTION, contents.suggestions)
        if contents.suggestions and not contents.single_path:
            self.choices.insert(0, ALL_SUGGESTED)

        fixed = self._fixed_names()
        self.renamed = keep_apart(table.columns, fixed)
        self.own = [written_name(self.renamed[column]) for column in table.columns]
        self.added = [*self._predicted_names(), *fixed]
        texts = [self.renamed[column] for column in contents.text_columns if column in self.renamed]
        self._format = cache(partial(format_cell, contents, self.renamed, escaped))
        self.text_positions = [list(self.renamed.values()).index(name) for name in texts]

    def for_reviewer(self) -> list[int]:
        """An order of all columns in which the texts, the cell to fill and the suggestions come first."""
        header = [*self.own, *self.added]
        first = [*self.text_positions, *map(header.index, [sheet.LABEL, *self.choices])]
        return list(dict.fromkeys([*first, *range(len(header))]))

    def own_cells(self, result: Result) -> list[Any]:
        return own_cells(self._table.columns, result)

    def added_cells(self, result: Result) -> list[Any]:
        contents = self._contents
        verdict = result.verdict
        notes = result.notes or {}
        cells = self._predicted_cells(verdict) if contents.answers else []
        if contents.decisions:
            cells += [verdict.decision, verdict.reason]
        if contents.has_fallback:
            cells.append(verdict.answered_by)
        if contents.suggestions:
            cells.append(notes.get(sheet.LABEL))
            if not contents.single_path:
                cells.append(self.spell([answer["id"] for answer in verdict.answers]))
            cells += _padded([self.spell([answer["id"]]) for answer in verdict.suggestions], contents.suggestions)
            scores = [round(answer["score"], SCORE_DIGITS) for answer in verdict.suggestions]
            cells += _padded(scores, contents.suggestions)
        cells += _padded([self._like_case_cell(case) for case in result.like_cases], contents.like_cases)
        cells += [notes.get(name) for name in contents.notes]
        if contents.suggestions:
            cells += [result.number, self._format(result.drawn)]
        return cells

    def spell(self, ids: Sequence[str]) -> str:
        """Labels as the sheet's reader takes them."""
        return sheet.BETWEEN_LABELS.join(self._spell(self._contents.taxonomy.index(id_)) for id_ in ids)

    def _like_case_cell(self, case: LikeCase) -> str:
        text = " ".join(readable(case["text"]).split())
        if len(text) > LIKE_CASE_CHARACTERS:
            text = text[:LIKE_CASE_CHARACTERS] + "…"
        return f"{text} → {self.spell(case['ids']) or sheet.NO_LABEL}"

    def _fixed_names(self) -> list[str]:
        """The added columns that programs find by name. One of the input's with such a name gives way."""
        contents = self._contents
        names = [DECISION, REASON] if contents.decisions else []
        if contents.has_fallback:
            names.append(ANSWERED_BY)
        if contents.suggestions:
            names += [sheet.LABEL, *self.choices, *_numbered(sheet.SCORE, contents.suggestions)]
        names += [*_numbered(LIKE_CASE, contents.like_cases), *contents.notes]
        if contents.suggestions:
            names += [sheet.ROW, sheet.FORMAT]
        return names

    def _predicted_names(self) -> list[str]:
        """A column for each field of the answers, for each level of the best answer's path, and for the source."""
        if not self._contents.answers:
            return []
        header: list[str] = []
        rule = ["rule"] if self._contents.has_rules else []
        for name in [*self._fields, *_level_names(self._table.columns, self._depth), "source", *rule]:
            column = f"predicted_{name}"
            while column in self._input_columns or column in header:
                column += "_new"
            header.append(column)
        return header

    def _predicted_cells(self, verdict: Verdict) -> list[Any]:
        answers = verdict.answers
        shown = [_as_texts(answer) for answer in answers]
        cells = [sheet.BETWEEN_LABELS.join(answer.get(field, "") for answer in shown) for field in self._fields]
        best_path = answers[0]["path"] if answers else []
        rule = [verdict.rule] if self._contents.has_rules else []
        return [*cells, *_padded(best_path, self._depth), verdict.source, *rule]


def written_name(column: str) -> str:
    return _POSITION_SUFFIX.sub("", column)


def own_cells(columns: Sequence[str], result: Result) -> list[Any]:
    place, row = result.record
    if unknown := row.keys() - columns:
        raise HidecError(
            f"{place}: the first rows lack {quoted(sorted(unknown))}. Add it to the first row, or write JSON lines."
        )
    return [flat_cell(row.get(column)) for column in columns]


def keep_apart(columns: Sequence[str], added: Sequence[str]) -> dict[str, str]:
    """A name for each of the input's columns that none of the `added` ones has."""
    taken = {*columns, *added}
    names = {}
    for column in columns:
        name = column
        if column in added:
            while name in taken:
                name += "_input"
            taken.add(name)
        names[column] = name
    return names


def format_cell(contents: Contents, renamed: Mapping[str, str], escaped: bool, drawn: Drawn | None) -> str:
    texts = [renamed.get(column, column) for column in contents.text_columns]
    details: dict[str, Any] = {"version": sheet.FORMAT_VERSION, "texts": texts}
    if contents.takes_numbers:
        details["numbers"] = True
    if escaped:
        details["escaped"] = True
    if drawn:
        details |= drawn._asdict()
    return json_text(details)


def flat_cell(cell: Any) -> Any:
    return json_text(cell) if isinstance(cell, list | dict) else cell


def _answer_fields(contents: Contents, compact: bool) -> list[str]:
    taxonomy = contents.taxonomy
    fields = ["label"]
    if not compact or any(id_ != join_path(taxonomy.path(node)) for node, id_ in enumerate(taxonomy.ids)):
        fields.append("id")
    if any(taxonomy.codes):
        fields.append("code")
    if not compact:
        fields.append("score")
    if not contents.calibrated:
        fields.append("calibrated")
    if contents.explanations:
        fields.append("words")
    return fields


def _level_names(columns: Sequence[str], depth: int) -> list[str]:
    """A name for each level: those of the input's own level columns as far as they go, then `level_N`."""
    groups_of_names = [group for group in level_groups(columns) if not holds_ids(group[0])]
    names = groups_of_names[0][:depth] if groups_of_names else []
    for level in range(len(names) + 1, depth + 1):
        names.append(f"level_{level}")
    return names


def _as_texts(answer: Answer) -> dict[str, Any]:
    """The answer, with its score as a text, and with the words that speak for its last node."""
    steps = answer.get("explanation")
    words = [word["word"] for word in steps[-1]["words"]] if steps else []
    texts = {"score": f"{answer['score']:.{SCORE_DIGITS}f}", "calibrated": str("calibrated" not in answer)}
    return {**answer, **texts, "words": ", ".join(words)}


def _numbered(pattern: str, count: int) -> list[str]:
    return [pattern.format(number) for number in range(1, count + 1)]


def _padded(cells: Sequence[Any], count: int) -> list[Any]:
    return [*cells[:count], *[None] * (count - len(cells))]
