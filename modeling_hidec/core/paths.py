"""The scored paths of a batch: what every model type hands to the decision rule. Only numpy is needed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, ranks
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy

NO_PARENT = -1
"""The parent of the empty path."""
UNSCORED = -1.0
"""The score and the ending of an ancestor that a model did not score."""
BY_MODEL, BY_PERSON, BY_CORRECTION = range(3)
"""A path is the model's, a known answer, or the answer to a corrected text that is very like this one."""
IN_DISPUTE = 3
"""The source of the empty path of a text whose labelled rows disagree. No promise was measured on such a text."""


class ScoredNodes(NamedTuple):
    """Each array has one item per (text, node) pair."""

    rows: Ints
    nodes: Ints
    scores: Floats


class Paths(NamedTuple):
    """The paths that a model scored for `size` texts. Each array has one item per path.

    Every readable text has the empty path, at the root. In a graph, several paths may end at one node.
    """

    size: int
    rows: Ints
    """The path's text."""
    nodes: Ints
    """The path's last node."""
    parents: Ints
    """The position of the path that is one node shorter, or `NO_PARENT` at the root."""
    scores: Floats
    """The probability that the text belongs to the node, or to one below it."""
    endings: Floats
    """The probability that the text belongs to the node and to none below it."""
    familiarity: Floats | None = None
    """`[size]`: each text's cosine with its nearest prototype, if the model has any."""
    embeddings: Floats | None = None
    """`[size, hidden]`: if the rule asks for them, and from `score_batch` also if the model has `corrections`."""
    sources: Ints | None = None
    """None if all paths are `BY_MODEL`."""

    def is_by(self, source: int) -> Bools:
        """`[paths]`"""
        return np.full(len(self.rows), source == BY_MODEL) if self.sources is None else self.sources == source

    def rows_by(self, source: int) -> Bools:
        """`[size]`: the texts that have such a path."""
        return np.bincount(self.rows[self.is_by(source)], minlength=self.size) > 0

    @property
    def has_text(self) -> Bools:
        """`[size]`"""
        return np.bincount(self.rows, minlength=self.size) > 0

    def of_rows(self, keep: Bools) -> "Paths":
        """Only the paths of the texts marked in `keep`, which is `[size]`. The texts keep their numbers."""
        if keep.all():
            return self
        is_kept = keep[self.rows]
        new_positions = is_kept.cumsum() - 1
        parents = np.where(self.parents == NO_PARENT, NO_PARENT, new_positions[self.parents])
        return Paths(
            size=self.size,
            rows=self.rows[is_kept],
            nodes=self.nodes[is_kept],
            parents=parents[is_kept],
            scores=self.scores[is_kept],
            endings=self.endings[is_kept],
            familiarity=self.familiarity,
            embeddings=self.embeddings,
            sources=None if self.sources is None else self.sources[is_kept],
        )

    def depths(self, positions: Ints | slice = slice(None)) -> Ints:
        """The number of nodes on the paths at `positions`, not counting the root."""
        above = self.parents[positions]
        depths = np.zeros(len(above), np.int64)
        while (goes_on := above != NO_PARENT).any():
            depths += goes_on
            above = np.where(goes_on, self.parents[above], NO_PARENT)
        return depths

    def likeliest(self, positions: Ints, values: Floats) -> Ints:
        """Of the paths at `positions` that share a text and a node, the one with the highest of `values`.

        `values` has one item for each of all paths.
        """
        pairs = pair_keys(self.rows[positions], self.nodes[positions])
        return positions[ranks(pairs, values[positions]) == 0]

    def scored_nodes(self, above: float = 0.0, endings: bool = False) -> ScoredNodes:
        """Each text's labels that score more than `above`, by their likeliest paths.

        With `endings`, a label's ending stands in for its score.
        """
        values = self.endings if endings else self.scores
        is_wanted = (values > above) & (self.parents != NO_PARENT)
        best = self.likeliest(is_wanted.nonzero()[0], values)
        return ScoredNodes(self.rows[best], self.nodes[best], values[best])


def along_fixed_routes(
    taxonomy: Taxonomy, size: int, rows: Ints, nodes: Ints, scores: Floats, endings: Floats
) -> Paths:
    """`Paths` for a model that scores nodes and not paths: each node is reached by its fixed route.

    The arrays have one item per (text, node) pair, and must include each text's root. An ancestor that they
    lack is added as `UNSCORED`.
    """
    pairs = NodeSets(size, rows, nodes).with_ancestors(taxonomy, one_route=True)
    parents = pairs.keys.searchsorted(pair_keys(pairs.rows, taxonomy.first_parents[pairs.nodes]))
    parents[pairs.nodes == taxonomy.root] = NO_PARENT

    scored = pairs.keys.searchsorted(pair_keys(rows, nodes))
    all_scores = np.full(len(parents), UNSCORED)
    all_scores[scored] = np.minimum(scores, 1)
    all_endings = np.full(len(parents), UNSCORED)
    all_endings[scored] = np.minimum(endings, 1)
    return Paths(size, pairs.rows, pairs.nodes, parents, all_scores, all_endings)


def join_batches(size: int, batches: Sequence[tuple[Ints, Paths]]) -> Paths:
    """One `Paths` for `size` texts from those of several batches, each given with its texts' row numbers."""
    parts = []
    start = 0
    for row_numbers, paths in batches:
        parents = np.where(paths.parents == NO_PARENT, NO_PARENT, paths.parents + start)
        sources = np.full(len(parents), BY_MODEL) if paths.sources is None else paths.sources
        parts.append(paths._replace(rows=row_numbers[paths.rows], parents=parents, sources=sources))
        start += len(paths.rows)
    return Paths(
        size=size,
        rows=np.concatenate([part.rows for part in parts]),
        nodes=np.concatenate([part.nodes for part in parts]),
        parents=np.concatenate([part.parents for part in parts]),
        scores=np.concatenate([part.scores for part in parts]),
        endings=np.concatenate([part.endings for part in parts]),
        familiarity=_by_text(size, [(rows, paths.familiarity) for rows, paths in batches]),
        embeddings=_by_text(size, [(rows, paths.embeddings) for rows, paths in batches]),
        sources=np.concatenate([part.sources for part in parts if part.sources is not None]),
    )


def _by_text(size: int, batches: list[tuple[Ints, Floats | None]]) -> Floats | None:
    """`[size, ...]`, from those batches that have values for their texts."""
    joined = None
    for rows, values in batches:
        if values is not None:
            if joined is None:
                joined = np.zeros((size, *values.shape[1:]), values.dtype)
            joined[rows] = values
    return joined
