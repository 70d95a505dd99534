"""Weighs a row's labels against those that its neighbours vote for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from constrained_generation.arrays import Floats, Ints, ranks
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.tasks.audit.neighbours import Votes

ANCESTOR_WEIGHT = 0.5
"""A label's score is a mean of the votes for it and for each of its ancestors, which count this much."""


class Rivals(NamedTuple):
    """Each field but the first is `[rows, count]`, best first. An unused place has the node -1."""

    suspicions: Floats
    """`[rows]`: the score of the best label that a row lacks, less that of the worst that it has."""
    nodes: Ints
    scores: Floats


class Judge:
    """The root stands for "no label"."""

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
