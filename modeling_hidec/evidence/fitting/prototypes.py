"""Fits the prototypes. A name counts as one more row, so no rows, a new label and a correction are all one case.

Beside the per-parent SVMs, a linear ridge regression on the embeddings was less accurate with few rows, and a kernel
one needs every row at prediction. The price is that held-out scores come from folds, and not from a formula.
"""

from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Floats
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.prototypes import Prototypes, unit

CENTRING = 0.8
"""Texts and names each lose this share of their mean, which says nothing of a label."""
PRIOR_ROWS = 20
"""The texts' mean starts from a guess that counts as this many rows."""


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
    vectors = centred_sums(names, name_centre) + centred_sums(sums, text_centre)
    return Prototypes.from_sums(taxonomy, text_centre, name_centre, vectors)


def with_rows(prototypes: Prototypes, sums: RowSums) -> Prototypes:
    """The centres stay, so that a few rows change only their own labels."""
    text_centre = prototypes.text_centre / UNIT
    vectors = prototypes.sums() + centred_sums(sums, text_centre)
    return Prototypes.from_sums(prototypes.taxonomy, text_centre, prototypes.name_centre / UNIT, vectors)


def subtree_vectors(prototypes: Prototypes) -> Floats:
    """`[nodes, hidden]`: the direction of all names and rows at or below each node, for texts that are not centred."""
    sums = prototypes.sums()
    for layer in reversed(prototypes.taxonomy.layers):
        owners, parents = prototypes.taxonomy.parents_of(layer)
        np.add.at(sums, parents, sums[layer[owners]])
    mean = (prototypes.text_centre / UNIT / CENTRING).astype(np.float32)
    return unit(sums[:-1] - np.outer(sums[:-1] @ mean, mean))


def centred_sums(sums: RowSums, centre: Floats) -> Floats:
    """Scaled so that a centred row has the length 1 on average."""
    mean_square = 1 - 2 * centre @ sums.total / max(sums.rows, 1) + centre @ centre
    vectors = sums.by_node - np.outer(sums.counts, centre).astype(np.float32)
    return vectors / np.float32(np.sqrt(mean_square))
