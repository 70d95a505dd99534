"""Scores each labelled row by the other rows alone, so that a wrong label cannot speak for itself.

A row's neighbours are the other rows and label names with the nearest embeddings. A small ridge regression rebuilds the
row from them, by their embeddings and their words. Its weights are the neighbours' votes, which unlike plain
similarities give a crowd of near copies no more say than one of them.

Prototypes would do as well on single paths, but a label's mean says little where rows have many labels. Static token
vectors would be far quicker than a transformer, but find about ten points fewer of the errors planted in naics.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from constrained_generation.arrays import Floats, Ints, ranks
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.prototypes import nearest

NEIGHBOURS = 24
WORD_WEIGHT = 0.5
"""Of the words' cosine, beside 1 for that of the embeddings."""
PENALTY = 0.5
ANCESTOR_WEIGHT = 0.5
"""A label's score is a mean of the votes for it and for each of its ancestors, which count this much."""


class Features(NamedTuple):
    """Each row of either field has the length 1, or 0."""

    vectors: Floats
    """`[texts, hidden]`: centred embeddings."""
    words: sparse.csr_array
    """`[texts, tokens]`: TF-IDF."""


class Votes(NamedTuple):
    """Each field is `[rows, neighbours]`, the nearest first."""

    voters: Ints
    similarities: Floats
    weights: Floats
    """They sum to 1, and some may be negative."""


def find_votes(rows: Features, voters: Features, own: Ints) -> Votes:
    """`own` is `[rows]`: each row's own place among the voters, or -1. There must be two voters at least."""
    found, _ = nearest(rows.vectors, voters.vectors, NEIGHBOURS + 1)
    own_last = np.argsort(found == own[:, None], kind="stable")
    found = np.take_along_axis(found, own_last[:, :-1], 1)

    count, size = found.shape
    vectors = np.concatenate([rows.vectors[:, None], voters.vectors[found]], 1)
    words = sparse.vstack([rows.words, voters.words[found.ravel()]], "csr")
    groups = np.column_stack([np.arange(count), count + np.arange(found.size).reshape(count, size)])
    similarities = (vectors @ vectors.mT + WORD_WEIGHT * _word_cosines(words, groups)) / (1 + WORD_WEIGHT)
    kernel = np.square(similarities)
    weights = np.linalg.solve(kernel[:, 1:, 1:] + PENALTY * np.eye(size), kernel[:, 1:, :1])[:, :, 0]
    return Votes(found, similarities[:, 0, 1:], weights / weights.sum(1, keepdims=True).clip(min=1e-6))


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


class Rivals(NamedTuple):
    """Each field but the first is `[rows, count]`, best first. An unused place has the node -1."""

    suspicions: Floats
    """`[rows]`: the score of the best label that a row lacks, less that of the worst that it has."""
    nodes: Ints
    scores: Floats


class Judge:
    """Weighs a row's labels against those that its neighbours vote for. The root stands for "no label"."""

    def __init__(self, taxonomy: Taxonomy, voter_labels: Sequence[Sequence[int]]) -> None:
        self._taxonomy = taxonomy
        labels = self._node_sets(voter_labels)
        self._voter_labels = self._matrix(labels)
        self._voter_nodes = self._matrix(labels.with_ancestors(taxonomy))

        nodes = np.arange(taxonomy.root + 1)
        ancestors = self._matrix(NodeSets(len(nodes), nodes[:-1], nodes[:-1]).ancestors(taxonomy))
        weights = sparse.eye_array(len(nodes)) + ANCESTOR_WEIGHT * ancestors
        self._label_weights = sparse.csr_array(weights / weights.sum(1)[:, None])

    def judge(self, votes: Votes, labels: Sequence[Sequence[int]], count: int) -> Rivals:
        """`nodes` are each row's `count` best labels, whether it has them or not."""
        size, neighbours = votes.voters.shape
        starts = np.arange(size + 1) * neighbours
        shape = (size, self._voter_labels.shape[0])
        weights = sparse.csr_array((votes.weights.ravel(), votes.voters.ravel(), starts), shape)
        is_neighbour = sparse.csr_array((np.ones(votes.voters.size), votes.voters.ravel(), starts), shape)

        given = self._node_sets(labels)
        offered = (is_neighbour @ self._voter_labels).tocoo()
        pairs = given.union(NodeSets(size, offered.row, offered.col))
        node_votes = weights @ self._voter_nodes
        scores = node_votes[pairs.rows].multiply(self._label_weights[pairs.nodes]).sum(1).clip(0, 1)

        is_given = given.contains(pairs.rows, pairs.nodes)
        worst_given = np.ones(size)
        np.minimum.at(worst_given, pairs.rows[is_given], scores[is_given])
        best_other = np.zeros(size)
        np.maximum.at(best_other, pairs.rows[~is_given], scores[~is_given])

        places = ranks(pairs.rows, scores)
        is_listed = (places < count) & (scores > 0)
        rivals = Rivals(best_other - worst_given, np.full((size, count), -1), np.zeros((size, count)))
        rivals.nodes[pairs.rows[is_listed], places[is_listed]] = pairs.nodes[is_listed]
        rivals.scores[pairs.rows[is_listed], places[is_listed]] = scores[is_listed]
        return rivals

    def _node_sets(self, labels: Sequence[Sequence[int]]) -> NodeSets:
        return NodeSets.from_lists([nodes or [self._taxonomy.root] for nodes in labels])

    def _matrix(self, sets: NodeSets) -> sparse.csr_array:
        """`[rows, nodes + 1]`"""
        shape = (sets.size, self._taxonomy.root + 1)
        return sparse.csr_array((np.ones(len(sets.rows)), (sets.rows, sets.nodes)), shape)
