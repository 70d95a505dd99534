"""From scored paths to answers. Every model type ends here, and only numpy is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from constrained_generation.arrays import Floats, Ints, offsets_of, ranks
from constrained_generation.errors import HidecError
from constrained_generation.path_text import join_path
from constrained_generation.taxonomy import Taxonomy

from .node_sets import NodeSets, pair_keys


class Word(TypedDict):
    word: str
    start: int
    end: int
    weight: float


class Step(TypedDict):
    """A node on an answer's path, and the words that speak for it, strongest first."""

    id: str
    name: str
    words: list[Word]


class Answer(TypedDict):
    id: str
    label: str
    path: list[str]
    score: float
    code: NotRequired[str]
    """Only where the node has a code besides its id."""
    explanation: NotRequired[list[Step]]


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


@dataclass(frozen=True)
class Choice:
    """The chosen paths, by row and then best first."""

    paths: Paths
    positions: Ints
    scores: Floats

    @property
    def rows(self) -> Ints:
        return self.paths.rows[self.positions]

    @property
    def nodes(self) -> Ints:
        return self.paths.nodes[self.positions]

    def routes(self) -> list[list[list[int]]]:
        """Per text and answer, the nodes from the top level down."""
        result: list[list[list[int]]] = [[] for _ in range(self.paths.size)]
        for row, position in zip(self.rows.tolist(), self.positions.tolist(), strict=True):
            route = []
            while self.paths.parents[position] >= 0:
                route.append(int(self.paths.nodes[position]))
                position = self.paths.parents[position]
            result[row].append(route[::-1])
        return result

    def answers(self, taxonomy: Taxonomy) -> list[list[Answer]]:
        result: list[list[Answer]] = [[] for _ in range(self.paths.size)]
        routes = [iter(own) for own in self.routes()]
        for row, node, score in zip(self.rows.tolist(), self.nodes.tolist(), self.scores.tolist(), strict=True):
            names = [taxonomy.names[step] for step in next(routes[row])]
            answer = Answer(id=taxonomy.ids[node], label=join_path(names), path=names, score=score)
            if taxonomy.codes[node]:
                answer["code"] = taxonomy.codes[node][0]
            result[row].append(answer)
        return result


@dataclass(frozen=True)
class Rule:
    """How answers are chosen.

    Args:
        single_path: Choose the likeliest ending. Otherwise choose the nodes that reach `threshold`.
        threshold: The least score of an answer when `single_path` is off.
        implies_ancestors: An answer stands for its ancestors too, so these are not listed.
        top_k: List this many of the likeliest endings, whatever the threshold.
        leaves_only: Never answer with an inner node.
    """

    single_path: bool
    threshold: float
    implies_ancestors: bool = True
    top_k: int | None = None
    leaves_only: bool = False

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise HidecError(f"top_k must be 1 or more, not {self.top_k}.")
        if not 0 <= self.threshold <= 1:
            raise HidecError(f"The threshold must be between 0 and 1, not {self.threshold}.")

    def choose(self, paths: Paths, taxonomy: Taxonomy) -> Choice:
        ranked = self.single_path or self.top_k is not None
        scores = paths.endings if ranked else paths.scores
        keep = scores > 0 if ranked else scores >= self.threshold
        if self.leaves_only:
            keep &= taxonomy.is_leaf[paths.nodes]
        if self.top_k is not None or not self.single_path:  # Else "no label" competes with the labels.
            keep &= paths.nodes != taxonomy.root
        chosen = keep.nonzero()[0]
        chosen = chosen[ranks(pair_keys(paths.rows[chosen], paths.nodes[chosen]), scores[chosen]) == 0]
        rows, nodes = paths.rows[chosen], paths.nodes[chosen]
        if ranked:
            chosen = chosen[(ranks(rows, scores[chosen]) < (self.top_k or 1)) & (nodes != taxonomy.root)]
        elif self.implies_ancestors:
            chosen = chosen[NodeSets(paths.size, rows, nodes).deepest(taxonomy).contains(rows, nodes)]
        chosen = chosen[np.lexsort((-scores[chosen], paths.rows[chosen]))]
        return Choice(paths, chosen, scores[chosen])

    def node_sets(self, paths: Paths, taxonomy: Taxonomy) -> NodeSets:
        """All nodes that the answers claim, as the metrics count them."""
        choice = self.choose(paths, taxonomy)
        chosen = NodeSets(paths.size, choice.rows, choice.nodes)
        return chosen.with_ancestors(taxonomy) if self.implies_ancestors else chosen
