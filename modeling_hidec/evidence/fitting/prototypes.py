"""Fits the prototypes. A name counts as one more row, so no rows, a new label and a correction are all one case.

Beside the per-parent SVMs, a linear ridge regression on the embeddings was less accurate with few rows, and a kernel
one needs every row at prediction. The price is that held-out scores come from folds, and not from a formula.
"""

from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Floats, Ints
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.prototypes import Prototypes, unit

CENTRING = 0.8
"""Texts and names each lose this share of their mean, which says nothing of a label."""
FAMILY_SHARE = 0.3
"""A name such as "Other" says little without the names around it."""
PRIOR_ROWS = 20
"""The texts' mean starts from a guess that counts as this many rows."""
LEAST_SPREAD = 0.3
"""A bound on `name_spread`, by which weights are divided. Names that are all alike would give 0."""


class RowSums(NamedTuple):
    """All that the fit needs of some labelled rows' embeddings. The last node is the root."""

    by_node: Floats
    """`[nodes + 1, hidden]`: the sum over the rows that end at each node."""
    counts: Floats
    """`[nodes + 1]`"""
    total: Floats
    """`[hidden]`: the sum over all rows."""
    rows: int


def fit_prototypes(taxonomy: Taxonomy, names: RowSums, sums: RowSums) -> Prototypes:
    """`names` are those of the `label_entries`."""
    name_mean = names.total / names.rows
    # A long mean is a direction that the encoder gives to any text. A short one is only the taxonomy's subject.
    guess = name_mean * (name_mean @ name_mean)
    text_centre = CENTRING * (sums.total + PRIOR_ROWS * guess) / (sums.rows + PRIOR_ROWS)
    name_centre = CENTRING * name_mean
    vectors = centred_sums(names, name_centre)
    vectors += family_terms(taxonomy, vectors, np.arange(len(vectors)))
    vectors += centred_sums(sums, text_centre)
    return Prototypes.from_sums(taxonomy, text_centre, name_centre, vectors)


def with_rows(prototypes: Prototypes, sums: RowSums) -> Prototypes:
    """The centres stay, so that a few rows change only their own labels."""
    text_centre = prototypes.text_centre / UNIT
    vectors = prototypes.sums() + centred_sums(sums, text_centre)
    return Prototypes.from_sums(prototypes.taxonomy, text_centre, prototypes.name_centre / UNIT, vectors)


def family_terms(taxonomy: Taxonomy, vectors: Floats, nodes: Ints) -> Floats:
    """`[nodes, hidden]`: what each node's prototype takes from its family, which is all at or below its parent.

    `vectors` is `[all nodes + 1, hidden]`. A top-level node takes nothing.
    """
    families = unit(_subtree_sums(taxonomy, vectors))
    families[taxonomy.root] = 0
    return FAMILY_SHARE * families[taxonomy.first_parents[nodes]]


def subtree_vectors(prototypes: Prototypes) -> Floats:
    """`[nodes, hidden]`: the direction of all names and rows at or below each node, for texts that are not centred."""
    sums = _subtree_sums(prototypes.taxonomy, prototypes.sums())
    mean = (prototypes.text_centre / UNIT / CENTRING).astype(np.float32)
    return unit(sums[:-1] - np.outer(sums[:-1] @ mean, mean))


def name_spread(prototypes: Prototypes) -> float:
    """How far the names' embeddings lie from their mean. It is 1 if they share no direction."""
    count = len(prototypes.taxonomy)
    if count == 1:
        return 1.0
    mean = prototypes.name_centre / UNIT / CENTRING
    return max(LEAST_SPREAD, float(np.sqrt(abs(1 - mean @ mean) * count / (count - 1))))


def _subtree_sums(taxonomy: Taxonomy, vectors: Floats) -> Floats:
    """Both are `[nodes + 1, hidden]`."""
    sums = vectors.copy()
    for layer in reversed(taxonomy.layers):
        owners, parents = taxonomy.parents_of(layer)
        np.add.at(sums, parents, sums[layer[owners]])
    return sums


def centred_sums(sums: RowSums, centre: Floats) -> Floats:
    """Scaled so that a centred row has the length 1 on average."""
    mean_square = 1 - 2 * centre @ sums.total / max(sums.rows, 1) + centre @ centre
    vectors = sums.by_node - np.outer(sums.counts, centre).astype(np.float32)
    return vectors / np.float32(np.sqrt(mean_square))
