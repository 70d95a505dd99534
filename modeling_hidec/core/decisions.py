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
from modeling_hidec.core.limits import Limits, Scope
from modeling_hidec.core.paths import BY_MODEL, BY_PERSON, NO_PARENT, Paths

NEGLIGIBLE = 1e-3
"""A rule's `floor` on single-path data, when only the best answer is wanted."""
MULTI_PATH_FLOOR = 0.005
"""A rule's `floor` on multi-path data, when the scores of the nodes that are no answers matter too."""
KNOWN = "known"
BY_RULE = "rule"
MODEL = "model"


def default_beam(single_path: bool) -> int:
    """How many paths a search keeps per text and level."""
    return 4 if single_path else 16


class Word(TypedDict):
    """A word of the text, with its character offsets."""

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
    source: str
    """`known` if a person has given the text this label, `rule` if a rule fixed or narrowed it, or else `model`."""
    rule: NotRequired[int]
    """The row of the rules that matched."""
    code: NotRequired[str]
    """Only where the node has a code besides its id."""
    calibrated: NotRequired[bool]
    """False if the model was never calibrated, or has changed since. Otherwise it is absent."""
    explanation: NotRequired[list[Step]]
    decision: NotRequired[str]
    """With `automate`: `auto` or `review`. All answers of a text have the same."""
    reason: NotRequired[str]
    """Why the text is for review."""


def answer_for(taxonomy: Taxonomy, route: Sequence[int], score: float, source: str = MODEL) -> Answer:
    """`route` is the nodes from the top level down."""
    node = route[-1]
    names = [taxonomy.names[step] for step in route]
    answer = Answer(id=taxonomy.ids[node], label=join_path(names), path=names, score=score, source=source)
    if taxonomy.codes[node]:
        answer["code"] = taxonomy.codes[node][0]
    return answer


@dataclass(frozen=True)
class Choice:
    """The paths that a rule chose as answers, by text and then best first."""

    paths: Paths
    positions: Ints
    """`[answers]`: where each is in `paths`."""
    scores: Floats
    """`[answers]`"""

    @property
    def rows(self) -> Ints:
        return self.paths.rows[self.positions]

    @property
    def nodes(self) -> Ints:
        return self.paths.nodes[self.positions]

    @property
    def answered(self) -> NodeSets:
        return NodeSets(self.paths.size, self.rows, self.nodes)

    def where(self, keep: Bools) -> "Choice":
        """`keep` is `[answers]`."""
        return Choice(self.paths, self.positions[keep], self.scores[keep])

    def routes(self) -> list[list[list[int]]]:
        """Per text and answer, the nodes from the top level down."""
        result: list[list[list[int]]] = [[] for _ in range(self.paths.size)]
        for row, position in zip(self.rows.tolist(), self.positions.tolist(), strict=True):
            result[row].append(self._route(position))
        return result

    def answers(self, taxonomy: Taxonomy) -> list[list[Answer]]:
        """Each text's answers, as `predict` returns them."""
        result: list[list[Answer]] = [[] for _ in range(self.paths.size)]
        sources = np.where(self.paths.is_by(BY_PERSON)[self.positions], KNOWN, MODEL)
        chosen = zip(self.rows.tolist(), self.positions.tolist(), self.scores.tolist(), sources.tolist(), strict=True)
        for row, position, score, source in chosen:
            result[row].append(answer_for(taxonomy, self._route(position), score, source))
        return result

    def _route(self, position: int) -> list[int]:
        upwards = []
        while self.paths.parents[position] != NO_PARENT:
            upwards.append(int(self.paths.nodes[position]))
            position = self.paths.parents[position]
        return upwards[::-1]


@dataclass(frozen=True)
class Rule:
    """How answers are chosen. A model's search reads it too, to score only the paths that it needs.

    Args:
        single_path: Choose the likeliest ending. Otherwise choose the nodes that reach `threshold`.
        threshold: The lowest score of an answer when `single_path` is off.
        implies_ancestors: An answer stands for its ancestors too, so these are not listed.
        top_k: List this many of the likeliest endings, whatever the threshold.
        leaves_only: Never answer with an inner node.
        max_depth: Treat the nodes at this depth as leaves.
        min_score: Cut a single path back to its deepest node with this score. When `single_path` is off, it
            replaces `threshold`.
        scope: The subtrees that each text may be answered from.
        curve: The calibration of multi-path scores, as two rising lists: raw scores, and what they become.
        floor: A search need not follow a path whose raw score is lower. On single-path data it is a share of
            the text's best score at the same level.
        shared: The nodes that all texts belong to. They say nothing about a text, and so are no answers.
        with_embeddings: The paths come with their texts' embeddings.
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
    shared: Sequence[int] = ()
    with_embeddings: bool = False

    def __post_init__(self) -> None:
        _check_count("top_k", self.top_k)
        _check_count("max_depth", self.max_depth)
        _check_score("The threshold", self.threshold)
        _check_score("min_score", self.min_score)
        if self.top_k is not None and self.min_score is not None:
            raise HidecError("top_k lists labels instead of deciding, so it takes no precision or min_score.")

    @property
    def answer_threshold(self) -> float:
        """The calibrated score that a multi-path answer must reach."""
        return self.threshold if self.min_score is None else self.min_score

    @property
    def raw_threshold(self) -> float:
        """`answer_threshold` before the calibration. It is a little low, so that rounding loses no answer."""
        threshold = self.answer_threshold
        if self.curve:
            raw, fitted = self.curve
            threshold = np.interp(threshold, fitted, raw)
        return float(threshold) * (1 - 1e-9)

    @property
    def has_limits(self) -> bool:
        return self.leaves_only or self.max_depth is not None or self.scope is not None

    def must_keep(self, scores: Floats) -> Bools:
        """Which raw scores reach the threshold of an answer. No floor and no bound of a search may drop these."""
        return (scores >= self.raw_threshold) & (not self.single_path and self.top_k is None)

    def limits(self, taxonomy: Taxonomy) -> Limits:
        """Where paths may go and end under `max_depth`, `leaves_only` and the scope."""
        return Limits(taxonomy, self.max_depth, self.leaves_only, self.scope)

    def for_search(self, with_confidence: bool = False) -> "Rule":
        """With the highest `floor` that leaves the answers as they are, and if asked their confidence too."""
        if self.top_k is not None:
            return replace(self, floor=0.0)
        if self.single_path:
            return replace(self, floor=NEGLIGIBLE if self.scope is None else 0.0)
        return replace(self, floor=min(self.raw_threshold, MULTI_PATH_FLOOR if with_confidence else 1.0))

    def listing(self, count: int) -> "Rule":
        """The rule for each text's `count` likeliest labels, under the same limits."""
        return replace(self, top_k=count, min_score=None, floor=0.0)

    def for_rows(self, rows: Ints) -> "Rule":
        """The rule for a batch of some of the texts."""
        if self.scope is None:
            return self
        return replace(self, scope=self.scope.take(rows))

    def calibrated(self, paths: Paths) -> Paths:
        """The paths with the curve applied. It rises, so a child's score stays below its parent's."""
        if not self.curve:
            return paths
        raw, fitted = self.curve

        def on_curve(values: Floats) -> Floats:
            return np.where((values > 0) & paths.is_by(BY_MODEL), np.interp(values, raw, fitted), values)

        return paths._replace(scores=on_curve(paths.scores), endings=on_curve(paths.endings))

    def choose(self, paths: Paths, taxonomy: Taxonomy) -> Choice:
        """The answers among `paths`, which have the model's raw scores."""
        choice = self._choose(paths, taxonomy)
        if not self.shared:
            return choice
        return choice.where(~np.isin(choice.nodes, self.shared) | ~paths.is_by(BY_MODEL)[choice.positions])

    def _choose(self, paths: Paths, taxonomy: Taxonomy) -> Choice:
        paths = self.calibrated(paths)
        may_answer, endings = self.limits(taxonomy).apply_to(paths)
        is_label = paths.nodes != taxonomy.root
        if self.top_k is not None:
            chosen = _best_endings(paths, may_answer & is_label, endings, self.top_k)
            return _best_first(paths, chosen, endings)
        if not self.single_path:
            chosen = self._reaching_threshold(paths, may_answer & is_label, taxonomy)
            return _best_first(paths, chosen, paths.scores)

        # The ending at the root means "no label". It competes with the labels, but is not listed.
        chosen = _best_endings(paths, may_answer, endings, 1)
        chosen = chosen[is_label[chosen]]
        if self.min_score is None:
            return _best_first(paths, chosen, endings)
        chosen = _cut_back(paths, chosen, self.min_score)
        chosen = chosen[may_answer[chosen] & is_label[chosen]]
        return _best_first(paths, chosen, paths.scores)

    def node_sets(self, paths: Paths, taxonomy: Taxonomy) -> NodeSets:
        """All nodes that the answers claim, as the metrics count them."""
        chosen = self.choose(paths, taxonomy).answered
        return chosen.with_ancestors(taxonomy) if self.implies_ancestors else chosen

    def _reaching_threshold(self, paths: Paths, may_answer: Bools, taxonomy: Taxonomy) -> Ints:
        """The positions of the multi-path answers. `may_answer` is `[paths]`."""
        reaches = may_answer & (paths.scores >= self.answer_threshold)
        chosen = paths.likeliest(reaches.nonzero()[0], paths.scores)
        if not self.implies_ancestors:
            return chosen
        rows = paths.rows[chosen]
        nodes = paths.nodes[chosen]
        deepest = NodeSets(paths.size, rows, nodes).deepest(taxonomy)
        return chosen[deepest.contains(rows, nodes)]


def _best_endings(paths: Paths, may_answer: Bools, endings: Floats, count: int) -> Ints:
    """The positions of each text's `count` likeliest endings, one per node. Both arrays are `[paths]`."""
    possible = (may_answer & (endings > 0)).nonzero()[0]
    distinct = paths.likeliest(possible, endings)
    return distinct[ranks(paths.rows[distinct], endings[distinct]) < count]


def _cut_back(paths: Paths, positions: Ints, min_score: float) -> Ints:
    """The paths at `positions`, each shortened until it scores `min_score` or only the root is left."""
    while True:
        parents = paths.parents[positions]
        is_unsure = (paths.scores[positions] < min_score) & (parents != NO_PARENT)
        if not is_unsure.any():
            return positions
        positions = np.where(is_unsure, parents, positions)


def _best_first(paths: Paths, positions: Ints, scores: Floats) -> Choice:
    """The paths at `positions` in the order of a `Choice`. `scores` is `[paths]`."""
    positions = positions[np.lexsort((-scores[positions], paths.rows[positions]))]
    return Choice(paths, positions, scores[positions])


def _check_count(name: str, count: int | None) -> None:
    if count is not None and not (isinstance(count, Integral) and count >= 1):
        raise HidecError(f"{name} must be 1 or more, not {count}.")


def _check_score(name: str, score: float | None) -> None:
    if score is not None and not 0 <= score <= 1:
        raise HidecError(f"{name} must be between 0 and 1, not {score}.")
