"""How often answers are right, how many rows get one, and how deep they go."""

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.inference.decisions import Choice


def outcomes(choice: Choice, gold: NodeSets) -> tuple[Ints, Ints, Ints]:
    """Per row its answers, the wrong ones among them, and their summed depth. `gold` includes the ancestors."""
    amounts = None, ~gold.contains(choice.rows, choice.nodes), choice.paths.depths(choice.positions)
    answers, wrong, depths = (np.bincount(choice.rows, own, gold.size).astype(np.int64) for own in amounts)
    return answers, wrong, depths


def answer_scores(choice: Choice, gold: NodeSets) -> dict[str, float]:
    """The precision as it is promised, the share of rows with an answer, and the answers' mean depth."""
    answers, wrong, depths = outcomes(choice, gold)
    right = 1 - wrong[answers > 0] / answers[answers > 0]
    return {
        "answer_precision": 100 * float(right.mean()) if len(right) else 0.0,
        "coverage": 100 * len(right) / gold.size,
        "mean_depth": float(depths.sum() / max(1, answers.sum())),
    }
