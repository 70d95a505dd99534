"""The flat model's paths, from one logit per node. Only numpy is needed.

Unless a function says otherwise, its arrays are `[nodes + 1, texts]`, and the last node is the root.
"""

from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, sigmoid
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import Paths, along_fixed_routes

MOST_NODES = 4096
"""Beside its answers and a few runners-up, a text keeps at most this many nodes for reaching the floor."""
LOWEST_FLOOR = 0.01
"""A node with a lower score is kept only as an answer or a runner-up, whatever the rule's floor."""


def flat_paths(taxonomy: Taxonomy, config: Any, rule: Rule, logits: Floats, may_end: Bools) -> Paths:
    """The paths that `rule` needs.

    Args:
        logits: `[texts, nodes]`, from the network.
        may_end: `[nodes + 1]`: where a single path may end.
    """
    size = len(logits)
    limits = rule.limits(taxonomy)
    logits = config.logit_scale * logits.T.astype(np.float64) + config.child_bias
    logits = np.pad(logits, ((0, 1), (0, 0)))  # The root's logit is 0.
    if rule.single_path:
        is_possible = may_end[:, None] & limits.passes_start(size)
        log_odds = np.where(is_possible, sum_routes(taxonomy, logits), -np.inf)
        scores, endings = _single_path_scores(taxonomy, log_odds)
    else:
        scores, endings = _multi_path_scores(taxonomy, logits, config.ancestor_repair)
        _condition_on_starts(taxonomy, limits.starts(size), scores, endings)

    all_nodes = np.arange(len(logits))[:, None]
    depths = taxonomy.levels[:, None]
    endings = limits.cut_endings(depths, scores, endings)
    is_inside = limits.contains(np.arange(size), all_nodes, depths)
    keep = _worth_keeping(
        rule,
        scores=np.where(is_inside, scores, 0.0),
        endings=np.where(is_inside, endings, 0.0),
        is_leaf=limits.is_leaf(all_nodes, depths),
        runners_up=config.beam * taxonomy.depth,
    )
    keep[taxonomy.root] = True

    rows, nodes = keep.T.nonzero()
    kept = NodeSets(size, rows, nodes).with_ancestors(taxonomy, one_route=True)  # So that ancestors have scores.
    kept_scores = scores[kept.nodes, kept.rows]
    kept_endings = endings[kept.nodes, kept.rows]
    return along_fixed_routes(taxonomy, size, kept.rows, kept.nodes, kept_scores, kept_endings)


def sum_routes(taxonomy: Taxonomy, logits: Floats) -> Floats:
    """The sum of the logits along each node's fixed route.

    With one independent sigmoid per node, that is the log-odds of exactly this route against no node at all.
    """
    sums = logits.copy()
    for layer in taxonomy.layers:
        sums[layer] += sums[taxonomy.first_parents[layer]]
    return sums


def _single_path_scores(taxonomy: Taxonomy, log_odds: Floats) -> tuple[Floats, Floats]:
    """Scores and endings. The endings are a softmax over the routes, and a score is their sum in a subtree."""
    # The two lower bounds give zeros, and not NaN, to a text that has no possible ending.
    endings = np.exp(log_odds - np.maximum(log_odds.max(0), -1e300))
    endings /= np.maximum(endings.sum(0), 1)
    scores = endings.copy()
    for layer in reversed(taxonomy.layers):
        np.add.at(scores, taxonomy.first_parents[layer], scores[layer])
    return scores, endings


def _multi_path_scores(taxonomy: Taxonomy, logits: Floats, ancestor_repair: bool) -> tuple[Floats, Floats]:
    """Scores and endings. A score is the node's sigmoid, and an ending is its lead over its best child.

    `ancestor_repair` raises each node to the best score below it.
    """
    scores = sigmoid(logits)
    scores[taxonomy.root] = 1
    best_child = np.zeros_like(scores)
    for layer in reversed(taxonomy.layers):
        if ancestor_repair:
            scores[layer] = np.maximum(scores[layer], best_child[layer])
        owners, parents = taxonomy.parents_of(layer)
        np.maximum.at(best_child, parents, scores[layer[owners]])
    return scores, np.maximum(scores - best_child, 0)


def _condition_on_starts(taxonomy: Taxonomy, starts: Ints, scores: Floats, endings: Floats) -> None:
    """Divide each text's scores and endings, in place, by the score of its start. `starts` is `[texts]`."""
    rows = (starts != taxonomy.root).nonzero()[0]
    start_scores = np.maximum(scores[starts[rows], rows], 1e-300)
    scores[:, rows] = np.minimum(scores[:, rows] / start_scores, 1)
    endings[:, rows] = np.minimum(endings[:, rows] / start_scores, 1)


def _worth_keeping(rule: Rule, scores: Floats, endings: Floats, is_leaf: Bools, runners_up: int) -> Bools:
    """The nodes that reach the threshold or the floor, and the best by score, by ending, and by a leaf's ending.

    `is_leaf` is `[nodes + 1, 1]`.
    """
    keep = scores >= max(rule.floor, LOWEST_FLOOR)
    if keep.sum(0).max() > MOST_NODES:
        keep &= _among_best(scores, MOST_NODES)
    keep |= rule.must_keep(scores)
    count = max(runners_up, (rule.top_k or 0) + 1)  # One of the best may be the root.
    keep |= _among_best(scores, count)
    keep |= _among_best(endings, count)
    keep |= _among_best(np.where(is_leaf, endings, 0.0), count)
    return keep


def _among_best(values: Floats, count: int) -> Bools:
    """Marks each text's `count` highest values."""
    count = min(count, len(values))
    best_nodes = np.argpartition(-values, count - 1, axis=0)[:count]
    marks = np.zeros(values.shape, bool)
    np.put_along_axis(marks, best_nodes, True, axis=0)
    return marks
