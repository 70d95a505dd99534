"""The scores that a checkpoint reports to `Trainer`, where the package's full metrics are not installed."""

import numpy as np

from constrained_generation.labels.node_sets import NodeSets


def trainer_metrics(nodes: int, gold: NodeSets, predicted: NodeSets) -> dict[str, float]:
    """In percent, and as `hierarchical_metrics` counts them. `gold` includes the ancestors."""
    hits = predicted.where(gold.contains(predicted.rows, predicted.nodes))
    hits_by_node = np.bincount(hits.nodes, minlength=nodes)
    sizes_by_node = np.bincount(np.append(gold.nodes, predicted.nodes), minlength=nodes)
    gold_nodes = np.unique(gold.nodes)
    f1_by_node = 2 * hits_by_node[gold_nodes] / sizes_by_node[gold_nodes]
    return {
        "micro_f1": float(100 * 2 * hits_by_node.sum() / max(1, sizes_by_node.sum())),
        "macro_f1": float(100 * f1_by_node.sum() / max(1, len(gold_nodes))),
        "exact_match": float(100 * np.mean(2 * hits.counts() == gold.counts() + predicted.counts())),
    }
