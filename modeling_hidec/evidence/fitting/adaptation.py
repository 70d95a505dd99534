"""Moves the prototypes of bare names towards a user's unlabelled texts."""

import numpy as np
from scipy.sparse import csr_matrix

from constrained_generation.arrays import Floats
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.masses import SHARPNESS
from modeling_hidec.evidence.prototypes import Prototypes

ROUNDS = 3
NEIGHBOURS = 64
GUESS_WEIGHT = 0.3
"""A text whose label is guessed counts as this share of a labelled row."""
MOST_ROWS = 3.0
"""All guesses for a leaf count as fewer rows than this, so that its name still steers it."""


def adapted(prototypes: Prototypes, embeddings: Floats) -> Prototypes:
    """`embeddings` is `[texts, hidden]`. Each round shares the texts anew among the leaves of the round before."""
    texts = prototypes.centred(embeddings)
    names = prototypes.sums()
    centres = (prototypes.text_centre / UNIT, prototypes.name_centre / UNIT)
    for _ in range(ROUNDS):
        guesses = GUESS_WEIGHT * _shares(prototypes, embeddings)
        rows = guesses @ np.ones((len(texts), 1), np.float32)
        sums = names + guesses @ texts / (1 + rows / MOST_ROWS)
        prototypes = Prototypes.from_sums(prototypes.taxonomy, *centres, sums)
    return prototypes


def _shares(prototypes: Prototypes, embeddings: Floats) -> csr_matrix:
    """`[nodes + 1, texts]`: how each text is shared among its nearest leaves.

    A leaf that attracts many texts gets less of each. Otherwise a vague name would take more with every round.
    """
    nodes, cosines = prototypes.nearest(embeddings, NEIGHBOURS)
    is_leaf = prototypes.taxonomy.is_leaf[nodes]
    texts, _ = is_leaf.nonzero()
    leaves = nodes[is_leaf]
    shares = np.exp(SHARPNESS * cosines[is_leaf])
    shares /= np.bincount(texts, shares)[texts]
    shares /= 1 + np.bincount(leaves, shares)[leaves]  # Without the 1, a leaf that no text is about would get as much.
    shares /= np.bincount(texts, shares)[texts]
    return csr_matrix((shares, (leaves, texts)), (len(prototypes.directions), len(embeddings)))
