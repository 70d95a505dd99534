"""Metrics that read the scores and not only the answers. Only numpy is needed."""

from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Ints, ranks
from constrained_generation.labels.node_sets import NodeSets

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

    def mean(rows: Ints, amounts: np.ndarray, wholes: Ints | int) -> float:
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
    counted = scored[2] >= LEAST_CALIBRATED
    rows, nodes, scores = scored[0][counted], scored[1][counted], scored[2][counted]
    bins = np.minimum((scores * BINS).astype(np.int64), BINS - 1)
    sums = zip(
        *(np.bincount(bins, amounts).tolist() for amounts in (None, scores, gold.contains(rows, nodes))), strict=True
    )
    return [{"nodes": count, "score": total / count, "right": right / count} for count, total, right in sums if count]
