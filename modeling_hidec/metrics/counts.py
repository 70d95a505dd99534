"""How often each node is predicted, gold and both. A checkpoint reports its scores to `Trainer` from these."""

from typing import NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.labels.node_sets import NodeSets


class Counts(NamedTuple):
    """Each field is `[nodes]`: in how many rows a node is rightly predicted, is gold, and is predicted.

    Where rows have weights, these are summed.
    """

    hits: np.ndarray
    gold: np.ndarray
    predicted: np.ndarray

    @classmethod
    def of(cls, nodes: int, gold: NodeSets, predicted: NodeSets, weights: Floats | None = None) -> Self:
        def count(sets: NodeSets) -> np.ndarray:
            return np.bincount(sets.nodes, None if weights is None else weights[sets.rows], nodes)

        return cls(
            count(predicted.where(gold.contains(predicted.rows, predicted.nodes))), count(gold), count(predicted)
        )

    def grouped(self, groups: Ints) -> "Counts":
        """The sums over groups of nodes. `groups` is `[nodes]`, and holds the number of each node's group."""
        return Counts._make(np.bincount(groups, weights=counts).astype(counts.dtype) for counts in self)

    def total(self) -> "Counts":
        """The sums over all nodes, each `[1]`."""
        return Counts._make(counts.sum(keepdims=True) for counts in self)

    def precision(self) -> Floats:
        return _percent(self.hits, self.predicted)

    def recall(self) -> Floats:
        return _percent(self.hits, self.gold)

    def f1(self) -> Floats:
        return _percent(2 * self.hits, self.gold + self.predicted)

    def micro_f1(self) -> float:
        return self.total().f1().item()

    def macro_f1(self) -> float:
        """The mean F1 of the nodes that have a gold row."""
        return float(self.f1()[self.gold > 0].mean()) if self.gold.any() else 0.0


def hits_and_sizes(gold: NodeSets, predicted: NodeSets) -> tuple[Ints, Ints]:
    """Both are `[rows]`. A row's F1 is twice the first over the second."""
    hits = predicted.where(gold.contains(predicted.rows, predicted.nodes)).counts()
    return hits, gold.counts() + predicted.counts()


def exact_matches(gold: NodeSets, predicted: NodeSets) -> Bools:
    """`[rows]`: whether a row's predicted nodes are its gold ones."""
    hits, sizes = hits_and_sizes(gold, predicted)
    return 2 * hits == sizes


def mean_percent(shares: np.ndarray, weights: Floats | None, counted: Bools | slice = slice(None)) -> float:
    """Of the `counted` rows, and 0 if there is none. The arrays are `[rows]`."""
    if not len(shares[counted]):
        return 0.0
    return 100 * float(np.average(shares[counted], weights=None if weights is None else weights[counted]))


def _percent(parts: np.ndarray, wholes: np.ndarray) -> Floats:
    """0 where the whole is 0."""
    return 100 * parts / np.where(wholes > 0, wholes, 1)
