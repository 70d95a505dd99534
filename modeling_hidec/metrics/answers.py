"""How often answers are right, how many rows get one, and how deep they go."""

from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import confidences, foreign_rows
from modeling_hidec.core.decisions import Choice, Rule
from modeling_hidec.core.paths import BY_PERSON, Paths
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import THRESHOLDS
from modeling_hidec.metrics.counts import exact_matches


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


def answer_scores(choice: Choice, gold: NodeSets) -> dict[str, float]:
    """The mean share of right answers in the rows that get any, the share of such rows, and the answers' mean depth."""
    counts = outcomes(choice, gold)
    is_answered = counts.answers > 0
    precisions = 1 - counts.wrong[is_answered] / counts.answers[is_answered]
    return {
        "answer_precision": 100 * float(precisions.mean()) if len(precisions) else 0.0,
        "coverage": 100 * len(precisions) / gold.size,
        "mean_depth": float(counts.summed_depth.sum() / max(1, counts.answers.sum())),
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
        claimed = NodeSets(paths.size, choice.rows, choice.nodes).with_ancestors(taxonomy)
        may_automate = ((claimed.counts() > 0) | paths.rows_by(BY_PERSON)) & ~foreign_rows(paths, model.calibration)
        return cls(np.where(may_automate, confidences(rule, choice, taxonomy), 0.0), exact_matches(gold, claimed))

    def counts(self) -> tuple[Ints, Ints]:
        """Both are `[THRESHOLDS, rows]`: 1 where a row is accepted, and where it is accepted and wrong."""
        is_accepted = self.confidences >= np.array(THRESHOLDS)[:, None]
        return is_accepted.astype(np.int64), (is_accepted & ~self.is_right).astype(np.int64)

    def scores(self, min_confidence: float) -> dict[str, float]:
        """In percent: the rows that are automated, and those of them that are right."""
        is_accepted = self.confidences >= min_confidence
        right = int((is_accepted & self.is_right).sum())
        return {
            "automated": 100 * float(is_accepted.mean()),
            "automated_precision": 100 * right / max(1, int(is_accepted.sum())),
        }

    def share_in_hindsight(self, precision: float) -> float:
        """In percent: the most rows that any threshold accepts at this precision. It promises nothing."""
        order = np.argsort(-self.confidences, kind="stable")
        falling = self.confidences[order]
        accepted = np.arange(1, len(order) + 1)
        is_precise = self.is_right[order].cumsum() >= precision * accepted - 1e-9
        is_threshold = falling > np.append(falling[1:], 0)  # Rows that tie are accepted together.
        return 100 * int(accepted[is_precise & is_threshold].max(initial=0)) / len(order)
