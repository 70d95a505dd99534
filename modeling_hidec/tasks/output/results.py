"""What is written for a row, and its form as a line of JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypedDict

from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import SUGGESTIONS, Verdict
from modeling_hidec.data.rows import Drawn, Record

SCORE_DIGITS = 6


class LikeCase(TypedDict):
    """A labelled row whose text is near the one in question."""

    row: int
    place: str
    text: str
    labels: list[list[str]]
    ids: list[str]
    similarity: float


class Result(NamedTuple):
    number: int
    """The input's data row, from 0."""
    record: Record
    verdict: Verdict
    like_cases: Sequence[LikeCase] = ()
    notes: Mapping[str, Any] | None = None
    """Further cells, by column."""
    drawn: Drawn | None = None
    is_skipped: bool = False
    """Whether the row needs no answer: it is a product's variant, or has its label already."""


@dataclass(frozen=True)
class Contents:
    """Which parts of the results an output has."""

    taxonomy: Taxonomy
    single_path: bool
    text_columns: Sequence[str]
    answers: bool = True
    """Whether a table has the `predicted_` columns."""
    calibrated: bool = True
    explanations: bool = False
    decisions: bool = False
    has_fallback: bool = False
    has_rules: bool = False
    has_one_answer: bool = False
    """Whether no row has several."""
    suggestions: int = 0
    """A table with any is a sheet that can be filled in."""
    like_cases: int = 0
    notes: Sequence[str] = ()

    @cached_property
    def has_codes(self) -> bool:
        return any(self.taxonomy.codes)

    @cached_property
    def takes_numbers(self) -> bool:
        """Whether the numbers of the suggestions are no labels, also not with leading zeros."""
        taxonomy = self.taxonomy
        numbers = {str(number) for number in range(1, max(self.suggestions, SUGGESTIONS) + 1)}
        return numbers.isdisjoint(text.lstrip("0") for text in chain(taxonomy.ids, taxonomy.names, *taxonomy.codes))


def json_line(result: Result, contents: Contents) -> dict[str, Any]:
    verdict = result.verdict
    answers = verdict.listed if contents.answers else verdict.suggestions
    line: dict[str, Any] = {
        "row": result.number,
        "labels": [answer["path"] for answer in answers],
        "ids": [answer["id"] for answer in answers],
        "scores": [round(answer["score"], SCORE_DIGITS) for answer in answers],
    }
    if contents.answers:
        line["source"] = verdict.source
    if verdict.rule is not None:
        line["rule"] = verdict.rule
    if contents.has_codes:
        line["codes"] = [answer.get("code") for answer in answers]
    if any("calibrated" in answer for answer in answers):  # The key is only ever false.
        line["calibrated"] = False
    if verdict.decision:
        line["decision"] = verdict.decision
        if verdict.reason:
            line["reason"] = verdict.reason
        line["confidence"] = round(verdict.confidence or 0.0, SCORE_DIGITS)
        if verdict.familiarity is not None:
            line["familiarity"] = round(verdict.familiarity, SCORE_DIGITS)
    if verdict.answered_by:
        line["answered_by"] = verdict.answered_by
    if contents.explanations:
        line["explanations"] = [answer["explanation"] for answer in answers]
    if contents.like_cases:
        line["similar"] = list(result.like_cases)
    return line | dict(result.notes or {})


def json_text(value: Any) -> str:
    """A cell of a table in memory may hold any object, such as a date."""
    return json.dumps(value, ensure_ascii=False, default=str)
