"""Where a batch's scores for the next step stand, and how a few nodes reach theirs without a search among all."""

from typing import NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Ints, offsets_of, runs, spans
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy


class Cells(NamedTuple):
    """A query is a text's row and a node. It has a cell for the node's `[END]`, and then one for each child."""

    rows: Ints
    nodes: Ints
    ends: Ints
    """`[queries]`: the cell of each `[END]`."""
    sizes: Ints
    """`[queries]`: how many cells each has."""

    @classmethod
    def of(cls, taxonomy: Taxonomy, rows: Ints, nodes: Ints) -> Self:
        sizes = 1 + taxonomy.child_counts[nodes]
        return cls(rows, nodes, offsets_of(sizes)[:-1], sizes)

    def in_order(self, values: np.ndarray) -> np.ndarray:
        """A value per cell, in the order of the candidates: all the children, and then each `[END]`."""
        starts = np.concatenate([self.ends + 1, self.ends])
        [ordered] = runs(starts, np.concatenate([self.ends + self.sizes, self.ends + 1]), values)
        return ordered

    def candidates(self, queries: Ints, cells: Ints) -> Ints:
        """Where `in_order` puts each of these cells."""
        children = self.sizes.sum() - len(self.ends)
        return np.where(cells == self.ends[queries], children + queries, cells - queries - 1)


class Reached(NamedTuple):
    """Each array has one item per pair of a cell and a source, in the order of the cells."""

    queries: Ints
    cells: Ints
    sources: Ints


class Routes:
    """Each source is a text's row and a node. It counts for that node's `[END]`, and for all nodes at or above it."""

    def __init__(self, taxonomy: Taxonomy, rows: Ints, nodes: Ints) -> None:
        sources = np.arange(len(nodes))
        passed = NodeSets(len(nodes), sources, nodes).with_ancestors(taxonomy)
        owners, parents, numbers = taxonomy.links_to(passed.nodes)
        sources = np.concatenate([sources, passed.rows[owners]])
        keys = pair_keys(rows[sources], np.concatenate([nodes, parents]))
        columns = np.concatenate([np.zeros_like(nodes), 1 + numbers])
        order = np.lexsort((columns, keys))
        self._keys = keys[order]
        self._sources = sources[order]
        self._columns = columns[order]

    def reaching(self, cells: Cells) -> Reached:
        wanted = pair_keys(cells.rows, cells.nodes)
        queries, found = spans(self._keys.searchsorted(wanted), self._keys.searchsorted(wanted, "right"))
        return Reached(queries, cells.ends[queries] + self._columns[found], self._sources[found])
