"""Metrics that read the scores and not only the answers. Only numpy is needed."""

from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Ints, ranks

from ..decisions import Choice
from ..node_sets import NodeSets

PRECISION_AT = (1, 3, 5)
LEAST_CALIBRATED, BINS = 0.05, 10

Scored = tuple[Ints, Ints, Floats]
"""Distinct (row, node) pairs with a score each."""


def ranking_scores(labels: NodeSets, gold: NodeSets, endings: Scored, nodes: Scored) -> dict[str, float]:
    """
    Args:
        labels: Each row's deepest labels. Rows without any are left out of the means.
        gold: The same with their ancestors.
        endings: The candidates, scored as whole answers.
        nodes: The candidates, scored as part of an answer.
    """
    counts = labels.counts()

    def mean(rows: Ints, amounts: Floats, wholes: Ints | int) -> float:
        shares = np.bincount(rows, amounts, labels.size) / np.maximum(wholes, 1)
        return 100 * float(shares[counts > 0].mean()) if counts.any() else 0.0

    rows, places, hits = endings[0], ranks(endings[0], endings[2]), labels.contains(*endings[:2])
    scores = {f"precision_at_{k}": mean(rows, hits & (places < k), k) for k in PRECISION_AT}
    scores["r_precision"] = mean(rows, hits & (places < counts[rows]), counts)

    order = np.lexsort((-nodes[2], nodes[0]))
    rows, values, hits = nodes[0][order], nodes[2][order], gold.contains(*nodes[:2])[order]
    ends = ((np.diff(rows, append=-1) != 0) | (np.diff(values, append=-1) != 0)).nonzero()[0]
    last, first, found = (
        ends[ends.searchsorted(np.arange(len(rows)))],
        rows.searchsorted(rows),
        np.append(0, hits.cumsum()),
    )
    precisions = (found[last + 1] - found[first]) / (last + 1 - first)  # Equal scores enter the curve together.
    scores["hierarchical_auprc"] = mean(rows, hits * precisions, gold.counts())

    bins = reliability(gold, nodes)
    gaps = sum(bin_["nodes"] * abs(bin_["score"] - bin_["right"]) for bin_ in bins)
    return scores | {"calibration_error": gaps / max(1, sum(bin_["nodes"] for bin_ in bins))}


def reliability(gold: NodeSets, scored: Scored) -> list[dict[str, Any]]:
    """Per tenth of the score's range: its nodes, their mean score, and the share of them that is right."""
    rows, nodes, scores = (column[scored[2] >= LEAST_CALIBRATED] for column in scored)
    bins = np.minimum((scores * BINS).astype(np.int64), BINS - 1)
    sums = zip(
        *(np.bincount(bins, amounts).tolist() for amounts in (None, scores, gold.contains(rows, nodes))), strict=True
    )
    return [{"nodes": count, "score": total / count, "right": right / count} for count, total, right in sums if count]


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
