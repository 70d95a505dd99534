"""The flat model's paths, from one logit per node. Only numpy is needed."""

import warnings
from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Floats, sigmoid
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths, along_fixed_routes

MOST_NODES = 4096
"""A text keeps at most this many nodes for reaching the threshold."""


def flat_paths(taxonomy: Taxonomy, config: Any, rule: Rule, logits: Floats, may_end: Bools) -> Paths:
    """`logits` is `[rows, nodes]`. The arrays in this module are `[nodes + 1, rows]`."""
    logits = np.pad(config.logit_scale * logits.T.astype(np.float64) + config.child_bias, ((0, 1), (0, 0)))
    below_start = np.ones(logits.shape, bool)
    if rule.scope is not None:
        below_start = np.tile(rule.scope.starts == taxonomy.root, (len(logits), 1))
        below_start[rule.scope.starts, np.arange(logits.shape[1])] = True
        for layer in taxonomy.layers:
            below_start[layer] |= below_start[taxonomy.first_parents[layer]]
    if rule.single_path:
        sums = np.where(may_end[:, None] & below_start, sum_routes(taxonomy, logits), -np.inf)
        scores, endings = _one_path(taxonomy, sums)
    else:
        scores, endings = _many_paths(taxonomy, logits, config.ancestor_repair)
        if rule.scope is not None:
            given = np.maximum(scores[rule.scope.starts, np.arange(logits.shape[1])], 1e-300)
            scores, endings = np.minimum(scores / given, 1), np.minimum(endings / given, 1)

    eligible, is_last = np.ones(logits.shape, bool), taxonomy.is_leaf
    if rule.scope is not None:
        nodes, rows = np.indices(logits.shape).reshape(2, -1)
        eligible = rule.scope.answerable(rows, nodes).reshape(logits.shape)
    if rule.max_depth is not None:
        eligible[taxonomy.levels > rule.max_depth] = False
        endings = np.where((taxonomy.levels == rule.max_depth)[:, None], scores, endings)
        is_last = is_last | (taxonomy.levels == rule.max_depth)
    keep = _worth_keeping(config.beam * taxonomy.depth, rule, scores * eligible, endings * eligible, is_last)
    keep[taxonomy.root] = True
    kept = NodeSets(logits.shape[1], *keep.T.nonzero()).with_ancestors(taxonomy, one_route=True)  # For their scores.
    places = kept.nodes, kept.rows
    return along_fixed_routes(taxonomy, kept.size, kept.rows, kept.nodes, scores[places], endings[places])


def sum_routes(taxonomy: Taxonomy, logits: Floats) -> Floats:
    """The log-odds that the independent sigmoids spell each node's route and nothing else."""
    sums = logits.copy()
    for layer in taxonomy.layers:
        sums[layer] += sums[taxonomy.first_parents[layer]]
    return sums


def _one_path(taxonomy: Taxonomy, sums: Floats) -> tuple[Floats, Floats]:
    """Scores and endings, given that the sigmoids spell one valid path."""
    endings = np.exp(sums - np.maximum(sums.max(0), -1e300))
    endings /= np.maximum(endings.sum(0), 1)
    scores = endings.copy()
    for layer in reversed(taxonomy.layers):
        np.add.at(scores, taxonomy.first_parents[layer], scores[layer])
    return scores, endings


def _many_paths(taxonomy: Taxonomy, logits: Floats, repair: bool) -> tuple[Floats, Floats]:
    """As `_one_path`. Repair raises each node to the best score below it."""
    scores = sigmoid(logits)
    scores[taxonomy.root] = 1
    best_child = np.zeros_like(scores)
    for layer in reversed(taxonomy.layers):
        if repair:
            scores[layer] = np.maximum(scores[layer], best_child[layer])
        owners, parents = taxonomy.parents_of(layer)
        np.maximum.at(best_child, parents, scores[layer[owners]])
    return scores, np.maximum(scores - best_child, 0)


def _worth_keeping(runners_up: int, rule: Rule, scores: Floats, endings: Floats, is_last: Bools) -> Bools:
    """The nodes that reach the threshold, and the best by each measure."""

    def best(values: Floats, count: int) -> Bools:
        marks, count = np.zeros(values.shape, bool), min(count, len(values))
        np.put_along_axis(marks, np.argpartition(-values, count - 1, axis=0)[:count], True, axis=0)
        return marks

    keep = scores >= max(rule.floor, 0.01)
    if keep.sum(0).max() > MOST_NODES:
        keep &= best(scores, MOST_NODES)
        if (scores >= rule.raw_threshold).sum(0).max() > MOST_NODES:
            warnings.warn(f"Some texts have more than {MOST_NODES:,} nodes, and only the best are kept.", stacklevel=3)
    for values in (scores, endings, endings * is_last[:, None]):
        keep |= best(values, max(runners_up, (rule.top_k or 0) + 1))
    return keep
