"""Ridge regression from a text's words to each of its labels, whatever their place in the taxonomy.

A classifier under one parent sees only that parent's rows. This one has all other rows as counter-examples, which a
label with a few examples needs.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from constrained_generation.arrays import Tokens, ranks
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.evidence.fitting.weights import BagOf, Weights, added_up, matrix_of, most_useful
from modeling_hidec.evidence.lexicon import FEATURE_BITS, LABELS
from modeling_hidec.progress import Progress

PENALTY = 0.5
BLOCK_ROWS, MOST_BLOCKS = 3000, 8
"""The exact solution needs a matrix of rows x rows, so those of random blocks of rows are averaged."""
LEAST_USE, MOST_WEIGHTS, MOST_PER_FEATURE = 0.01, 1_500_000, 32
CELLS_AT_ONCE = 2**24


def fit_regression(
    texts: Sequence[Tokens], labels: list[list[int]], bag_of: BagOf, progress: Progress
) -> Iterator[Weights]:
    """One part per block. They add up to the mean."""
    rows = np.random.default_rng(0).permutation(len(texts))[: BLOCK_ROWS * MOST_BLOCKS]
    blocks = np.array_split(rows, math.ceil(len(rows) / BLOCK_ROWS)) if len(rows) else []
    with progress.bar("Fitting labels", len(rows), "row") as bar:
        for block in blocks:
            gold = NodeSets.from_lists([labels[row] for row in block])
            parts = _solve([texts[row] for row in block], gold, bag_of)
            keys, nodes, weights, use = most_useful(parts, 2 * MOST_WEIGHTS // len(blocks))
            yield keys, nodes, weights / len(blocks), use / len(blocks)
            bar.update(len(block))


def bounded(parts: Iterable[Weights]) -> Weights:
    """A feature counts only for the labels where it weighs most, which bounds a text's work."""
    keys, nodes, weights, use = added_up([most_useful([], 0), *parts])
    kept = ranks(keys, np.abs(weights)) < MOST_PER_FEATURE
    return most_useful([(keys[kept], nodes[kept], weights[kept], use[kept])], MOST_WEIGHTS)


def _solve(texts: list[Tokens], gold: NodeSets, bag_of: BagOf) -> Iterator[Weights]:
    features, matrix, reach = matrix_of(texts, bag_of)
    matrix, reach = matrix[:, :-1].astype(np.float32), reach[:-1].astype(np.float32)
    by_feature = matrix.T.tocsr()
    kernel = (matrix @ by_feature).toarray()
    kernel[np.diag_indices(len(texts))] += PENALTY
    factor = cho_factor(kernel, overwrite_a=True, check_finite=False)
    nodes, columns = np.unique(gold.nodes.astype(np.int32), return_inverse=True)
    width = max(1, CELLS_AT_ONCE // max(matrix.shape))
    for first in range(0, len(nodes), width):
        targets = np.zeros((len(texts), min(width, len(nodes) - first)), np.float32)
        inside = (columns >= first) & (columns < first + width)
        targets[gold.rows[inside], columns[inside] - first] = 1
        weights = by_feature @ cho_solve(factor, targets, check_finite=False)
        kept = np.flatnonzero(np.abs(weights) >= (LEAST_USE / reach)[:, None])
        (used, own), weights = np.divmod(kept, targets.shape[1]), weights.ravel()[kept]
        yield (LABELS << FEATURE_BITS) | features[used], nodes[first + own], weights, np.abs(weights) * reach[used]
