"""How each row's answers fare: whether they are right, how deep they go, and how sure the model is of them."""

from typing import NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import confidences, foreign_rows
from modeling_hidec.core.decisions import Choice, Rule
from modeling_hidec.core.paths import BY_PERSON, Paths
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import THRESHOLDS
from modeling_hidec.metrics.counts import exact_matches, hits_and_sizes, mean_percent

STEPS = 1000
"""`RowScores` are recorded as whole multiples of 1 / STEPS."""


class Outcomes(NamedTuple):
    """Each field is `[rows]`."""

    answers: Ints
    wrong: Ints
    summed_depth: Ints


def outcomes(choice: Choice, gold: NodeSets) -> Outcomes:
    """Count each row's answers. `gold` includes the ancestors, so an ancestor of a label is a right answer."""
    rows = choice.rows
    is_wrong = ~gold.contains(rows, choice.nodes)
    depths = choice.paths.depths(choice.positions)
    return Outcomes(
        answers=np.bincount(rows, minlength=gold.size),
        wrong=np.bincount(rows[is_wrong], minlength=gold.size),
        summed_depth=np.bincount(rows, weights=depths, minlength=gold.size).astype(np.int64),
    )


def answer_scores(choice: Choice, gold: NodeSets, weights: Floats | None = None) -> dict[str, float]:
    """The mean share of right answers in the rows that get any, the share of such rows, and the answers' mean depth."""
    counts = outcomes(choice, gold)
    is_answered = counts.answers > 0
    answers = mean_percent(counts.answers, weights)
    return {
        "answer_precision": mean_percent(1 - counts.wrong / counts.answers.clip(1), weights, is_answered),
        "coverage": mean_percent(is_answered, weights),
        "mean_depth": mean_percent(counts.summed_depth, weights) / answers if answers else 0.0,
    }


def shared_nodes(taxonomy: Taxonomy, labels: NodeSets) -> list[int]:
    """Those that are above a label of every row."""
    rows_below = np.bincount(labels.ancestors(taxonomy).nodes)
    return np.flatnonzero(rows_below == labels.size).tolist()


class WholeAnswers(NamedTuple):
    """How each row's answers fare when they are taken as one. Each field is `[rows]`."""

    confidences: Floats
    """0 for a row that is never automated."""
    is_right: Bools

    @classmethod
    def of(cls, model: Predictor, rule: Rule, paths: Paths, gold: NodeSets) -> "WholeAnswers":
        """`gold` includes the ancestors."""
        taxonomy = model.taxonomy
        choice = rule.choose(paths, taxonomy)
        claimed = choice.answered.with_ancestors(taxonomy)
        may_automate = ((claimed.counts() > 0) | paths.rows_by(BY_PERSON)) & ~foreign_rows(paths, model.calibration)
        return cls(np.where(may_automate, confidences(rule, choice, taxonomy), 0.0), exact_matches(gold, claimed))

    def counts(self) -> tuple[Ints, Ints]:
        """Both are `[THRESHOLDS, rows]`: 1 where a row is accepted, and where it is accepted and wrong."""
        is_accepted = self.confidences >= np.array(THRESHOLDS)[:, None]
        return is_accepted.astype(np.int64), (is_accepted & ~self.is_right).astype(np.int64)

    def scores(self, min_confidence: float, weights: Floats | None = None) -> dict[str, float]:
        """In percent: the rows that are automated, and those of them that are right."""
        is_accepted = self.confidences >= min_confidence
        return {
            "automated": mean_percent(is_accepted, weights),
            "automated_precision": mean_percent(self.is_right, weights, is_accepted),
        }

    def share_in_hindsight(self, precision: float, weights: Floats | None = None) -> float:
        """In percent: the most rows that any threshold accepts at this precision. It promises nothing."""
        order = np.argsort(-self.confidences, kind="stable")
        falling = self.confidences[order]
        sizes = np.ones(len(order)) if weights is None else weights[order]
        accepted = sizes.cumsum()
        is_precise = (self.is_right[order] * sizes).cumsum() >= precision * accepted - 1e-9
        is_threshold = falling > np.append(falling[1:], 0)  # Rows that tie are accepted together.
        return 100 * float(accepted[is_precise & is_threshold].max(initial=0) / accepted[-1])


class RowScores(NamedTuple):
    """How a model fared on each validation row, so that two models can be compared row by row. It holds no text.

    Each field is `[rows]`, from 0 to 1.
    """

    confidences: Floats
    f1: Floats

    @classmethod
    def of(cls, confidences: Floats, gold: NodeSets, claimed: NodeSets) -> Self:
        """The sets are as the metrics count them. A row with no label and no answer has an F1 of 1."""
        hits, sizes = hits_and_sizes(gold, claimed)
        return cls(confidences, np.where(sizes > 0, 2 * hits / sizes.clip(1), 1.0))

    def to_record(self) -> dict[str, str]:
        """As a list, each value would take a line of `training.json`."""
        return {name: " ".join(map(str, (values * STEPS).astype(int))) for name, values in self._asdict().items()}

    @classmethod
    def from_record(cls, record: dict[str, str]) -> Self:
        return cls(*(np.array(record[name].split(), int) / STEPS for name in cls._fields))
