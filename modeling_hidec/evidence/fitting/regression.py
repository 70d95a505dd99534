"""Ridge regression from a text's words to each of its labels, whatever their place in the taxonomy.

A classifier under one parent sees only that parent's rows. This one has all other rows as counter-examples, which a
label with a few examples needs.
"""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from constrained_generation.arrays import Floats, Tokens
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.evidence.fitting.weights import BagOf, Weights, added_up, matrix_of, most_important
from modeling_hidec.evidence.lexicon import LABELS, feature_keys
from modeling_hidec.progress import Progress

PENALTY = 0.5
BLOCK_ROWS = 3000
"""The exact solution needs a matrix of rows x rows, so the solutions for random blocks of rows are averaged."""
MOST_BLOCKS = 8
LEAST_IMPORTANCE = 0.01
MOST_WEIGHTS = 1_500_000
MOST_PER_FEATURE = 32
CELLS_AT_ONCE = 2**24


def fit_regression(
    texts: Sequence[Tokens], labels: list[list[int]], bag_of: BagOf, progress: Progress, counts: Floats | None = None
) -> Weights:
    """`counts` says how much each text counts."""
    return bounded(_by_block(texts, labels, np.ones(len(texts)) if counts is None else counts, bag_of, progress))


def bounded(parts: Iterable[Weights]) -> Weights:
    """The sum of the parts, without the weights that matter least."""
    return most_important([added_up(parts).strongest(MOST_PER_FEATURE)], MOST_WEIGHTS)


def _by_block(
    texts: Sequence[Tokens], labels: list[list[int]], counts: Floats, bag_of: BagOf, progress: Progress
) -> Iterator[Weights]:
    """One part per block. They add up to the mean."""
    if not len(texts):
        return
    rows = np.random.default_rng(0).permutation(len(texts))[: BLOCK_ROWS * MOST_BLOCKS]
    count = math.ceil(len(rows) / BLOCK_ROWS)
    with progress.bar("Fitting labels", len(rows), "row") as bar:
        for block in np.array_split(rows, count):
            gold = NodeSets.from_lists([labels[row] for row in block])
            parts = _solve([texts[row] for row in block], gold, counts[block], bag_of)
            weights = most_important(parts, 2 * MOST_WEIGHTS // count)
            yield weights.scaled(1 / count)
            bar.update(len(block))


def _solve(texts: list[Tokens], gold: NodeSets, counts: Floats, bag_of: BagOf) -> Iterator[Weights]:
    """In the dual form, for as many labels at a time as fit in `CELLS_AT_ONCE`."""
    features, matrix, reach = matrix_of(texts, bag_of)
    matrix = matrix[:, :-1].astype(np.float32)  # The regression has no intercept.
    reach = reach[:-1].astype(np.float32)
    by_feature = matrix.T.tocsr()
    kernel = (matrix @ by_feature).toarray()
    kernel[np.diag_indices(len(texts))] += PENALTY / counts
    factor = cho_factor(kernel, overwrite_a=True, check_finite=False)

    nodes, columns = np.unique(gold.nodes.astype(np.int32), return_inverse=True)
    width = max(1, CELLS_AT_ONCE // max(matrix.shape))
    for first in range(0, len(nodes), width):
        targets = np.zeros((len(texts), min(width, len(nodes) - first)), np.float32)
        inside = (columns >= first) & (columns < first + width)
        targets[gold.rows[inside], columns[inside] - first] = 1
        solution = by_feature @ cho_solve(factor, targets, check_finite=False)
        kept = np.flatnonzero(np.abs(solution) >= (LEAST_IMPORTANCE / reach)[:, None])
        kept_features, kept_labels = np.divmod(kept, targets.shape[1])
        values = solution.ravel()[kept]
        keys = feature_keys(LABELS, features[kept_features])
        yield Weights(keys, nodes[first + kept_labels], values, np.abs(values) * reach[kept_features])
