"""From scored paths to answers. Every model type ends here, and only numpy is needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NotRequired, TypedDict

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, ranks
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.inference.paths import Paths
from modeling_hidec.inference.scope import Scope

NEGLIGIBLE = 1e-3
"""The `floor` of a single path, where only the answer is wanted."""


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
    calibrated: NotRequired[bool]
    """Only from a model that was never trained, or that has changed since its calibration, and then false."""
    explanation: NotRequired[list[Step]]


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
    """How answers are chosen. A model reads it too, to score the paths that it needs.

    Args:
        single_path: Choose the likeliest ending. Otherwise choose the nodes that reach `threshold`.
        threshold: The least score of an answer when `single_path` is off.
        implies_ancestors: An answer stands for its ancestors too, so these are not listed.
        top_k: List this many of the likeliest endings, whatever the threshold.
        leaves_only: Never answer with an inner node.
        max_depth: Treat the nodes at this depth as leaves.
        min_score: Cut a single path back to its deepest node with this score. Otherwise it replaces `threshold`.
        scope: The subtrees that each text may be answered from.
        curve: The calibration of multi-path scores: rising lists of the model's values and of what they become.
        floor: A path with a lower score, before the calibration, need not be followed. On single-path data it is a
            share of the best score at the same level.
    """

    single_path: bool
    threshold: float
    implies_ancestors: bool = True
    top_k: int | None = None
    leaves_only: bool = False
    max_depth: int | None = None
    min_score: float | None = None
    scope: Scope | None = None
    curve: Sequence[Sequence[float]] | None = None
    floor: float = 0.0

    def __post_init__(self) -> None:
        for name, count in (("top_k", self.top_k), ("max_depth", self.max_depth)):
            if count is not None and not (isinstance(count, Integral) and count >= 1):
                raise HidecError(f"{name} must be 1 or more, not {count}.")
        for name, score in (("The threshold", self.threshold), ("min_score", self.min_score)):
            if score is not None and not 0 <= score <= 1:
                raise HidecError(f"{name} must be between 0 and 1, not {score}.")
        if self.top_k is not None and self.min_score is not None:
            raise HidecError("top_k lists labels instead of deciding, so it takes no precision or min_score.")

    @property
    def answer_threshold(self) -> float:
        """Of a multi-path answer."""
        return self.threshold if self.min_score is None else self.min_score

    @property
    def raw_threshold(self) -> float:
        """`answer_threshold` before the calibration, rounded down."""
        raw = np.interp(self.answer_threshold, self.curve[1], self.curve[0]) if self.curve else self.answer_threshold
        return float(raw) * (1 - 1e-9)

    def for_rows(self, rows: Ints) -> "Rule":
        return self if self.scope is None else replace(self, scope=self.scope.take(rows))

    def calibrated(self, paths: Paths) -> Paths:
        """The curve rises, so it keeps every order: a child's score stays below its parent's."""
        if not self.curve:
            return paths
        raw, fitted = self.curve
        scores, endings = (np.where(x > 0, np.interp(x, raw, fitted), x) for x in (paths.scores, paths.endings))
        return paths._replace(scores=scores, endings=endings)

    def choose(self, paths: Paths, taxonomy: Taxonomy) -> Choice:
        paths, ranked = self.calibrated(paths), self.single_path or self.top_k is not None
        eligible, endings = self._eligible(paths, taxonomy)
        scores = endings if ranked else paths.scores
        keep = eligible & (scores > 0 if ranked else scores >= self.answer_threshold)
        if self.top_k is not None or not self.single_path:  # Else "no label" competes with the labels.
            keep &= paths.nodes != taxonomy.root
        chosen = paths.likeliest(keep.nonzero()[0], scores)
        rows, nodes = paths.rows[chosen], paths.nodes[chosen]
        if ranked:
            chosen = chosen[(ranks(rows, scores[chosen]) < (self.top_k or 1)) & (nodes != taxonomy.root)]
        elif self.implies_ancestors:
            chosen = chosen[NodeSets(paths.size, rows, nodes).deepest(taxonomy).contains(rows, nodes)]
        if ranked and self.min_score is not None:
            scores = paths.scores
            while (unsure := (scores[chosen] < self.min_score) & (paths.parents[chosen] >= 0)).any():
                chosen = np.where(unsure, paths.parents[chosen], chosen)
            chosen = chosen[eligible[chosen] & (paths.parents[chosen] >= 0)]
        chosen = chosen[np.lexsort((-scores[chosen], paths.rows[chosen]))]
        return Choice(paths, chosen, scores[chosen])

    def node_sets(self, paths: Paths, taxonomy: Taxonomy) -> NodeSets:
        """All nodes that the answers claim, as the metrics count them."""
        choice = self.choose(paths, taxonomy)
        chosen = NodeSets(paths.size, choice.rows, choice.nodes)
        return chosen.with_ancestors(taxonomy) if self.implies_ancestors else chosen

    def _eligible(self, paths: Paths, taxonomy: Taxonomy) -> tuple[Bools, Floats]:
        """Which paths may be answers, and their endings in the taxonomy as `max_depth` cuts it."""
        eligible, is_leaf, endings = np.ones(len(paths.rows), bool), taxonomy.is_leaf[paths.nodes], paths.endings
        if self.max_depth is not None:
            depths = paths.depths()
            eligible, is_leaf = depths <= self.max_depth, is_leaf | (depths == self.max_depth)
            endings = np.where(depths == self.max_depth, paths.scores, endings)
        if self.leaves_only:
            eligible &= is_leaf
        if self.scope is not None:
            eligible &= self.scope.answerable(paths.rows, paths.nodes)
        return eligible, endings
