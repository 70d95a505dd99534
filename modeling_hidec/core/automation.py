"""Which rows may be accepted unseen, and why the others go to a person. Only numpy is needed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.decisions import KNOWN, MODEL, MULTI_PATH_FLOOR, Answer, Choice, Rule
from modeling_hidec.core.paths import BY_CORRECTION, BY_PERSON, IN_DISPUTE, Paths

SUGGESTIONS = 3
"""How many labels a row for review lists by default."""
FOREIGN_SHARE = 0.05
"""About this share of ordinary texts is taken for foreign."""

BLANK = "blank text"
"""Or one in which the model can read nothing."""
DISPUTED = "labelled in different ways"
FOREIGN = "unlike the training texts"
NO_LABEL = "no label fits"
UNSURE = "not sure enough"
UNMEASURED = "no promise with these rules"
REASONS = (UNSURE, UNMEASURED, FOREIGN, NO_LABEL, DISPUTED, BLANK)


class Verdict(NamedTuple):
    """What a model makes of one text."""

    answers: list[Answer]
    familiarity: float | None
    """The cosine between the text and the nearest label's prototype, if the model has prototypes."""
    is_foreign: bool
    suggestions: Sequence[Answer] = ()
    """The likeliest labels, if any were asked for."""
    confidence: float | None = None
    """The probability that the answers are exactly the text's labels. It comes with suggestions, or on request."""
    source: str = MODEL
    """`known` if a person has answered the text, if only with "no label"."""
    decision: str | None = None
    """`auto` or `review`, if automation was asked for."""
    reason: str | None = None
    """Why the row is for review."""
    answered_by: str | None = None
    """Which of two models answered, if there is a fallback."""
    embedding: Floats | None = None
    rule: int | None = None
    """The row of the user's rules that matched."""

    @property
    def listed(self) -> list[Answer]:
        """What `predict` gives for the text."""
        return list(self.suggestions) if self.decision == "review" else self.answers


def confidences(rule: Rule, choice: Choice, taxonomy: Taxonomy) -> Floats:
    """`[rows]`: the probability that a row's answers, which may be none, are exactly its labels.

    On multi-path data this takes the nodes as independent: each answer must be right, and each branch that leaves
    the answers' paths must be wrong. No promise was measured on the answers that follow a correction, nor on a
    text whose rows disagree, so these have 0.
    """
    paths = choice.paths
    is_measured = ~paths.rows_by(BY_CORRECTION) & ~paths.rows_by(IN_DISPUTE)
    if rule.single_path:
        result = np.zeros(paths.size)
        is_root = paths.nodes == taxonomy.root
        result[paths.rows[is_root]] = paths.endings[is_root].clip(0)
        result[choice.rows] = choice.scores
        return result * is_measured

    result = paths.has_text.astype(np.float64)
    np.multiply.at(result, choice.rows, choice.scores)
    claimed = choice.answered.with_ancestors(taxonomy)
    rows, nodes, scores = paths.scored_nodes(MULTI_PATH_FLOOR)
    parents = taxonomy.first_parents[nodes]
    has_claimed_parent = (parents == taxonomy.root) | claimed.contains(rows, parents)
    is_branch = has_claimed_parent & ~claimed.contains(rows, nodes)
    np.multiply.at(result, rows[is_branch], 1 - scores[is_branch])
    return result * is_measured


def min_familiarity(ordinary: Floats) -> float | None:
    """A new text like the `ordinary` ones falls below this with a chance of up to `FOREIGN_SHARE`."""
    rank = int(FOREIGN_SHARE * (len(ordinary) + 1))
    if not rank:
        return None
    return math.ceil(1e6 * np.sort(ordinary)[rank - 1]) / 1e6


def foreign_rows(paths: Paths, calibration: Calibration) -> Bools:
    """`[rows]`: the texts that are unlike all training rows. A stale calibration cannot tell."""
    if paths.familiarity is None or calibration.min_familiarity is None or calibration.status != "fitted":
        return np.zeros(paths.size, bool)
    return paths.has_text & ~paths.rows_by(BY_PERSON) & (paths.familiarity < calibration.min_familiarity)


def decided(verdicts: Sequence[Verdict], paths: Paths, min_confidence: float, is_unmeasured: Bools) -> list[Verdict]:
    """The verdicts with their decisions. `is_unmeasured` marks the rows that the promise does not speak of."""
    bars = np.where(is_unmeasured, math.inf, min_confidence).tolist()
    reasons = map(_reason_for_review, verdicts, paths.has_text.tolist(), paths.rows_by(IN_DISPUTE).tolist(), bars)
    return list(map(_with_decision, verdicts, reasons))


def _with_decision(verdict: Verdict, reason: str | None) -> Verdict:
    """Each listed answer repeats it."""
    verdict = verdict._replace(decision="review" if reason else "auto", reason=reason)
    for answer in verdict.listed:
        answer["decision"] = "review" if reason else "auto"
        if reason:
            answer["reason"] = reason
    return verdict


def _reason_for_review(verdict: Verdict, has_text: bool, is_disputed: bool, min_confidence: float) -> str | None:
    if verdict.source == KNOWN:
        return None
    if not has_text:
        return BLANK
    if is_disputed:
        return DISPUTED
    if verdict.is_foreign:
        return FOREIGN
    if not verdict.answers:
        return NO_LABEL
    if (verdict.confidence or 0.0) < min_confidence:
        return UNMEASURED if min_confidence == math.inf else UNSURE
    return None
