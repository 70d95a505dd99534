"""A set of nodes for each row of a table, in memory that grows with the pairs and not with rows x nodes."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Self

import numpy as np

from constrained_generation.arrays import Bools, Ints, ranks
from constrained_generation.labels.taxonomy import Taxonomy

PADDING = -100
"""Fills the unused places of a `[rows, width]` array of nodes."""
NODE_MASK = 0xFFFFFFFF


def pair_keys(rows: Ints, nodes: Ints) -> Ints:
    """One integer per (row, node) pair, which sorts as the pairs do."""
    return (rows.astype(np.int64) << 32) | nodes


class NodeSets:
    """The distinct (row, node) pairs of `size` rows, sorted. A row may have none."""

    def __init__(self, size: int, rows: Ints, nodes: Ints) -> None:
        keys = np.sort(pair_keys(rows, nodes))
        self.size = size
        self.keys = keys[np.diff(keys, prepend=-1) > 0]
        self.rows = self.keys >> 32
        self.nodes = self.keys & NODE_MASK

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        rows = np.repeat(np.arange(len(lists)), [len(nodes) for nodes in lists]).astype(np.int64)
        return cls(len(lists), rows, np.fromiter(chain.from_iterable(lists), np.int64))

    @classmethod
    def from_padded(cls, nodes: Ints) -> Self:
        """From a `[rows, width]` array filled with `PADDING`."""
        used = nodes != PADDING
        return cls(len(nodes), used.nonzero()[0], nodes[used])

    def to_lists(self) -> list[list[int]]:
        nodes = self.nodes.tolist()
        return [nodes[start:end] for start, end in pairwise(np.searchsorted(self.rows, np.arange(self.size + 1)))]

    def counts(self) -> Ints:
        """`[size]`: how many nodes each row has."""
        return np.bincount(self.rows, minlength=self.size)

    def contains(self, rows: Ints, nodes: Ints) -> Bools:
        if not len(self.keys):
            return np.zeros(len(rows), bool)
        keys = pair_keys(rows, nodes)
        return self.keys[np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)] == keys

    def where(self, keep: Bools) -> "NodeSets":
        return NodeSets(self.size, self.rows[keep], self.nodes[keep])

    def ancestors(self, taxonomy: Taxonomy, one_route: bool = False) -> "NodeSets":
        """The nodes above each row's nodes, by any route or by the fixed one. The root is left out."""
        step = self
        found: list[NodeSets] = []
        while True:
            if one_route:
                rows, nodes = step.rows, taxonomy.first_parents[step.nodes]
            else:
                owners, nodes = taxonomy.parents_of(step.nodes)
                rows = step.rows[owners]
            step = NodeSets(self.size, rows[nodes != taxonomy.root], nodes[nodes != taxonomy.root])
            if not len(step.keys):
                return step.union(*found)
            found.append(step)

    def with_ancestors(self, taxonomy: Taxonomy, one_route: bool = False) -> "NodeSets":
        return self.union(self.ancestors(taxonomy, one_route))

    def deepest(self, taxonomy: Taxonomy) -> "NodeSets":
        """Without the nodes that another node of the same row implies."""
        return self.where(~self.ancestors(taxonomy).contains(self.rows, self.nodes))

    def union(self, *others: "NodeSets") -> "NodeSets":
        parts = (self, *others)
        return NodeSets(self.size, np.concatenate([p.rows for p in parts]), np.concatenate([p.nodes for p in parts]))


def pad_rows(size: int, rows: Ints, values: np.ndarray, fill: float) -> np.ndarray:
    """`[size, width]`: each row's values in their order, then `fill`. The width is at least 1."""
    places = ranks(rows)
    padded = np.full((size, places.max(initial=0) + 1), fill, values.dtype)
    padded[rows, places] = values
    return padded
