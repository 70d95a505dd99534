"""The scored paths of a batch: what every model type hands to the decision rule. Only numpy is needed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, offsets_of, ranks
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy


class Paths(NamedTuple):
    """The paths that a model scored for `size` texts. Each array has one item per path.

    Every text has the empty path, at the root. In a graph, several paths may end at one node.
    """

    size: int
    rows: Ints
    nodes: Ints
    parents: Ints
    """The position of the path that is one node shorter, or -1 at the root."""
    scores: Floats
    """The probability that the text belongs to the node, or to one below it."""
    endings: Floats
    """The probability that the text belongs to the node and to none below it."""

    def of_rows(self, keep: Bools) -> "Paths":
        """Only the paths of some texts, which keep their numbers."""
        kept = keep[self.rows]
        parents = np.where(self.parents < 0, -1, (kept.cumsum() - 1)[self.parents])
        return Paths(self.size, self.rows[kept], self.nodes[kept], parents[kept], self.scores[kept], self.endings[kept])

    def depths(self, positions: Ints | slice = slice(None)) -> Ints:
        above = self.parents[positions]
        depths = np.zeros(len(above), np.int64)
        while (going := above >= 0).any():
            depths += going
            above = np.where(going, self.parents[above], -1)
        return depths

    def likeliest(self, positions: Ints, values: Floats) -> Ints:
        """Of the paths at `positions` that share a text and a node, the one with the highest of `values`."""
        return positions[ranks(pair_keys(self.rows[positions], self.nodes[positions]), values[positions]) == 0]

    def scored_nodes(self, above: float = 0.0, endings: bool = False) -> tuple[Ints, Ints, Floats]:
        """(row, node, score or ending) of each label for which that is `above` a value, once."""
        values = self.endings if endings else self.scores
        best = self.likeliest(((values > above) & (self.parents >= 0)).nonzero()[0], values)
        return self.rows[best], self.nodes[best], values[best]


def along_fixed_routes(
    taxonomy: Taxonomy, size: int, rows: Ints, nodes: Ints, scores: Floats, endings: Floats
) -> Paths:
    """`Paths` for a model that scores nodes. The pairs include the roots; an ancestor that they lack gets -1."""
    kept = NodeSets(size, rows, nodes).with_ancestors(taxonomy, one_route=True)
    parents = np.searchsorted(kept.keys, pair_keys(kept.rows, taxonomy.first_parents[kept.nodes]))
    parents[kept.nodes == taxonomy.root] = -1
    values = np.full((2, len(parents)), -1.0)
    values[:, np.searchsorted(kept.keys, pair_keys(rows, nodes))] = np.minimum([scores, endings], 1)
    return Paths(size, kept.rows, kept.nodes, parents, *values)


def join_batches(size: int, batches: Sequence[tuple[Ints, Paths]]) -> Paths:
    """One `Paths` from those of several batches, each given with its texts' row numbers."""
    starts = offsets_of(np.array([len(paths.rows) for _, paths in batches]))
    parts = [
        (rows[p.rows], p.nodes, np.where(p.parents < 0, -1, p.parents + start), p.scores, p.endings)
        for (rows, p), start in zip(batches, starts, strict=False)
    ]
    return Paths(size, *(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))
