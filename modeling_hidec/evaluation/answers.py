"""How often answers are right, how many rows get one, and how deep they go."""

from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.inference.decisions import Choice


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
