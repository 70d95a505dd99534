"""A set of nodes for each row of a table, stored as (row, node) pairs and never as rows x nodes."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Self

import numpy as np

from constrained_generation.arrays import Bools, Ints, ranks, run_starts
from constrained_generation.labels.taxonomy import Taxonomy

PADDING = -100
"""Fills the unused places of a `[rows, width]` array of nodes."""
NODE_BITS = 32
"""A pair's key holds the node in this many low bits, and the row above them."""
NODE_MASK = 2**NODE_BITS - 1


def pair_keys(rows: Ints, nodes: Ints) -> Ints:
    """`[pairs]`: one integer per (row, node) pair, which sorts as the pairs do."""
    return (rows.astype(np.int64) << NODE_BITS) | nodes


class NodeSets:
    """The distinct (row, node) pairs of `size` rows, sorted. A row may have none.

    `rows`, `nodes` and `keys` are `[pairs]`.
    """

    def __init__(self, size: int, rows: Ints, nodes: Ints) -> None:
        keys = np.sort(pair_keys(rows, nodes))
        self.size = size
        self.keys = keys[run_starts(keys)]
        self.rows = self.keys >> NODE_BITS
        self.nodes = self.keys & NODE_MASK

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        """From one list of nodes per row."""
        lengths = [len(nodes) for nodes in lists]
        rows = np.repeat(np.arange(len(lists)), lengths).astype(np.int64)
        nodes = np.fromiter(chain.from_iterable(lists), np.int64)
        return cls(len(lists), rows, nodes)

    @classmethod
    def from_padded(cls, nodes: Ints) -> Self:
        """From a `[rows, width]` array filled with `PADDING`."""
        is_used = nodes != PADDING
        rows = is_used.nonzero()[0]
        return cls(len(nodes), rows, nodes[is_used])

    def to_lists(self) -> list[list[int]]:
        """One list of nodes per row."""
        nodes = self.nodes.tolist()
        offsets = np.searchsorted(self.rows, np.arange(self.size + 1))
        return [nodes[start:end] for start, end in pairwise(offsets)]

    def counts(self) -> Ints:
        """`[size]`: how many nodes each row has."""
        return np.bincount(self.rows, minlength=self.size)

    def contains(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether each (row, node) is one of the pairs. All three arrays are `[queries]`."""
        if not len(self.keys):
            return np.zeros(len(rows), bool)
        keys = pair_keys(rows, nodes)
        positions = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return self.keys[positions] == keys

    def where(self, keep: Bools) -> "NodeSets":
        """The pairs that the `[pairs]` mask keeps."""
        return NodeSets(self.size, self.rows[keep], self.nodes[keep])

    def ancestors(self, taxonomy: Taxonomy, one_route: bool = False) -> "NodeSets":
        """The nodes above each row's nodes, without the root.

        With `one_route`, only those on the nodes' fixed routes.
        """
        return self._walked_up(taxonomy, one_route, first_step=1)

    def with_ancestors(self, taxonomy: Taxonomy, one_route: bool = False) -> "NodeSets":
        return self._walked_up(taxonomy, one_route, first_step=0)

    def deepest(self, taxonomy: Taxonomy) -> "NodeSets":
        """Without the nodes that are ancestors of another node of the same row."""
        is_ancestor = self.ancestors(taxonomy).contains(self.rows, self.nodes)
        return self.where(~is_ancestor)

    def union(self, *others: "NodeSets") -> "NodeSets":
        parts = (self, *others)
        rows = np.concatenate([part.rows for part in parts])
        nodes = np.concatenate([part.nodes for part in parts])
        return NodeSets(self.size, rows, nodes)

    def _walked_up(self, taxonomy: Taxonomy, one_route: bool, first_step: int) -> "NodeSets":
        rows, nodes = self.rows, self.nodes
        steps = [(rows, nodes), (rows[:0], nodes[:0])]
        while len(nodes):
            if one_route or taxonomy.is_tree:
                nodes = taxonomy.first_parents[nodes]
            else:  # Routes part and meet again.
                owners, parents = taxonomy.parents_of(nodes)
                reached = NodeSets(self.size, rows[owners], parents)
                rows, nodes = reached.rows, reached.nodes
            is_label = nodes != taxonomy.root
            rows, nodes = rows[is_label], nodes[is_label]
            steps.append((rows, nodes))
        return NodeSets(self.size, *map(np.concatenate, zip(*steps[first_step:], strict=True)))


def pad_rows(size: int, rows: Ints, values: np.ndarray, fill: float) -> np.ndarray:
    """`[size, width]`: each row's values in their order, then `fill`. The width is at least 1.

    `rows` and `values` are `[pairs]`.
    """
    columns = ranks(rows)
    width = columns.max(initial=0) + 1
    padded = np.full((size, width), fill, values.dtype)
    padded[rows, columns] = values
    return padded
