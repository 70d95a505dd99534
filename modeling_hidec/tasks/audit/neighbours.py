"""Scores each labelled row by the other rows alone, so that a wrong label cannot speak for itself.

Two texts are compared by their embeddings and by their words. A small ridge regression then rebuilds a row from its
nearest other rows and label names. Its weights are the neighbours' votes, which unlike plain similarities give a
crowd of near copies no more say than one of them.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from constrained_generation.arrays import Floats, Ints
from modeling_hidec.tasks.predict.like_cases import best_columns

NEIGHBOURS = 24
WORD_WEIGHT = 0.5
"""Of the words' cosine, beside 1 for that of the embeddings."""
PENALTY = 0.5


class Features(NamedTuple):
    """Each row of either field has the length 1, or 0."""

    vectors: Floats
    """`[texts, hidden]`: centred embeddings."""
    words: sparse.csr_array
    """`[texts, tokens]`: TF-IDF."""

    def take(self, rows: Ints) -> "Features":
        return Features(self.vectors[rows], self.words[rows])

    def similarities(self, others: "Features") -> Floats:
        """`[texts, other texts]`, at most 1."""
        cosines = self.vectors @ others.vectors.T + WORD_WEIGHT * (self.words @ others.words.T).toarray()
        return cosines / (1 + WORD_WEIGHT)


class Votes(NamedTuple):
    """Each field is `[rows, neighbours]`, the nearest first."""

    voters: Ints
    similarities: Floats
    weights: Floats
    """They sum to 1, and some may be negative."""


def find_votes(rows: Features, voters: Features, own: Ints) -> Votes:
    """`own` is `[rows]`: each row's own place among the voters, or -1. There must be two voters at least."""
    similarities = rows.similarities(voters)
    is_voter = own >= 0
    similarities[is_voter, own[is_voter]] = -np.inf
    nearest, similarities = best_columns(similarities, min(NEIGHBOURS, len(voters.vectors) - 1))

    vectors = voters.vectors[nearest]
    among = vectors @ vectors.transpose(0, 2, 1) + WORD_WEIGHT * _word_cosines(voters.words, nearest)
    kernel = _kernel(among / (1 + WORD_WEIGHT)) + PENALTY * np.eye(nearest.shape[1])
    weights = np.linalg.solve(kernel, _kernel(similarities)[:, :, None])[:, :, 0]
    return Votes(nearest, similarities, weights / weights.sum(1, keepdims=True).clip(min=1e-6))


def _kernel(similarities: Floats) -> Floats:
    return np.square(similarities)


def _word_cosines(words: sparse.csr_array, groups: Ints) -> Floats:
    """`[groups, size, size]`: the cosines within each group. Each gets its own columns, so one product serves all."""
    count, size = groups.shape
    members = words[groups.ravel()].tocoo()
    keys = members.row.astype(np.int64) // size * words.shape[1] + members.col
    distinct, columns = np.unique(keys, return_inverse=True)
    apart = sparse.csr_array((members.data, (members.row, columns)), shape=(count * size, len(distinct)))
    products = (apart @ apart.T).tocoo()
    cosines = np.zeros((count, size, size), np.float32)
    cosines[products.row // size, products.row % size, products.col % size] = products.data
    return cosines
