"""Metrics that read the scores and not only the answers. Only numpy is needed."""

from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Ints, offsets_of, ranks
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.metrics.counts import mean_percent

PRECISION_AT = (1, 3, 5)
RELIABILITY_BINS = 10
MIN_RELIABILITY_SCORE = 0.05
"""Nodes with a lower score do not count in the calibration error. They are so many that they would hide the rest."""

Scored = tuple[Ints, Ints, Floats]
"""Rows, nodes and scores, each `[pairs]`. No (row, node) pair comes twice."""


def ranking_scores(
    labels: NodeSets, gold: NodeSets, endings: Scored, nodes: Scored, weights: Floats | None = None
) -> dict[str, float]:
    """Precision at k, top-k accuracy, R-precision and hierarchical AUPRC in percent, and the calibration error.

    Args:
        labels: Each row's deepest labels. Rows without any are left out of the means.
        gold: The labels with their ancestors.
        endings: The candidates, each with the probability that it is a label itself.
        nodes: The candidates, each with the probability that it is a label or an ancestor of one.
        weights: How much each row counts in the means. The calibration error counts each once.
    """
    label_counts = labels.counts()
    rows, candidates, values = endings
    places = ranks(rows, values)
    is_label = labels.contains(rows, candidates)

    per_row: dict[str, Floats] = {}
    for k in PRECISION_AT:
        hits = np.bincount(rows[is_label & (places < k)], minlength=labels.size)
        per_row[f"precision_at_{k}"] = hits / k
        per_row[f"top_{k}_accuracy"] = np.minimum(hits, 1.0)
    hits = np.bincount(rows[is_label & (places < label_counts[rows])], minlength=labels.size)
    per_row["r_precision"] = hits / np.maximum(label_counts, 1)
    per_row["hierarchical_auprc"] = _average_precisions(gold, nodes)

    scores = {name: mean_percent(shares, weights, label_counts > 0) for name, shares in per_row.items()}
    scores["calibration_error"] = _calibration_error(gold, nodes)
    return scores


def counted(gold: NodeSets, scored: Scored) -> Scored:
    """Without the many nodes that change no metric: they score too low for `reliability`, and below all gold ones."""
    rows, nodes, scores = scored
    is_gold = gold.contains(rows, nodes)
    floors = np.full(gold.size, MIN_RELIABILITY_SCORE)
    np.minimum.at(floors, rows[is_gold], scores[is_gold])
    kept = scores >= floors[rows]
    return rows[kept], nodes[kept], scores[kept]


def reliability(gold: NodeSets, scored: Scored) -> list[dict[str, Any]]:
    """For each bin of scores that has any nodes: their number, their mean score, and the share that is right."""
    rows, nodes, scores = scored
    is_counted = scores >= MIN_RELIABILITY_SCORE
    is_right = gold.contains(rows[is_counted], nodes[is_counted])
    scores = scores[is_counted]
    bins = np.minimum((scores * RELIABILITY_BINS).astype(np.int64), RELIABILITY_BINS - 1)
    counts = np.bincount(bins).tolist()
    score_sums = np.bincount(bins, weights=scores).tolist()
    right_counts = np.bincount(bins, weights=is_right).tolist()
    return [
        {"nodes": count, "score": score_sum / count, "right": right / count}
        for count, score_sum, right in zip(counts, score_sums, right_counts, strict=True)
        if count
    ]


def _calibration_error(gold: NodeSets, scored: Scored) -> float:
    bins = reliability(gold, scored)
    summed_gaps = sum(each["nodes"] * abs(each["score"] - each["right"]) for each in bins)
    nodes = sum(each["nodes"] for each in bins)
    return summed_gaps / max(1, nodes)


def _average_precisions(gold: NodeSets, scored: Scored) -> Floats:
    """`[rows]`: the area under each row's precision-recall curve. Equal scores enter the curve together."""
    rows, nodes, scores = scored
    order = np.lexsort((-scores, rows))
    rows = rows[order]
    scores = scores[order]
    is_gold = gold.contains(rows, nodes[order])

    # A candidate's precision is that of the range from its row's best candidate to the last one that ties with it.
    starts = rows.searchsorted(rows)
    is_last_of_tie = (np.diff(rows, append=-1) != 0) | (np.diff(scores, append=-1) != 0)
    lasts = np.flatnonzero(is_last_of_tie)
    ends = lasts[lasts.searchsorted(np.arange(len(rows)))] + 1
    gold_before = offsets_of(is_gold.astype(np.int64))
    precisions = (gold_before[ends] - gold_before[starts]) / (ends - starts)

    sums = np.bincount(rows[is_gold], weights=precisions[is_gold], minlength=gold.size)
    return sums / np.maximum(gold.counts(), 1)
