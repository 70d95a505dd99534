"""The step that all of HiDEC's searches share: score the children of some paths. Only numpy is needed."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, sigmoid
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import NO_PARENT, Paths
from modeling_hidec.evidence.scorer import LexicalScorer


class Level(NamedTuple):
    """The paths of one length, with one item per path in each array. Those added together are sorted by text."""

    rows: Ints
    nodes: Ints
    parents: Ints
    """Positions in the level before."""
    accepted: Bools
    """Whether the paper's rule takes every step of the path."""
    ancestors: Ints
    """`[paths, depth]`: each ancestor's number. Paths are numbered in the order in which they are expanded."""
    scores: Floats
    endings: Floats
    waiting: Bools
    """Whether the path could be expanded, and has not been."""


NetworkStep = Callable[[Level, Ints, Ints, Ints], Floats]
"""Runs the network, as `step(level, inner, owners, children)`.

`inner` has the positions in `level` of the paths to expand, and `owners` each child's parent as a position in
`inner`. It returns the logits of the children, and then of `[END]` under each of `inner`.
"""


class Conditionals(NamedTuple):
    """The probabilities of the next step, given the path so far, and which steps the paper's rule takes."""

    children: Floats
    """`[children]`"""
    ends: Floats
    """`[parents]`"""
    child_accepted: Bools
    end_accepted: Bools


class Children(NamedTuple):
    """The paths that go one node further than some expanded paths. Each array has one item per child."""

    rows: Ints
    nodes: Ints
    owners: Ints
    """The parent's position among the expanded paths."""
    scores: Floats
    accepted: Bools
    is_leaf: Bools
    """In the taxonomy as `max_depth` cuts it."""
    is_open: Bools
    """Whether the limits let the path go there."""


class Expansion(NamedTuple):
    """What the model says about some paths of one level, the parents, and about their children."""

    depth: int
    inner: Ints
    """`[parents]`: their positions in the level."""
    rows: Ints
    nodes: Ints
    endings: Floats
    end_accepted: Bools
    children: Children


class SearchTree:
    """The paths found so far for `size` texts, by level. At first each text has only its empty path."""

    def __init__(
        self, taxonomy: Taxonomy, rule: Rule, size: int, step: NetworkStep, logit_scale: float, scorer: LexicalScorer
    ) -> None:
        self.taxonomy = taxonomy
        self.limits = rule.limits(taxonomy)
        self.size = size
        self.step = step
        self.logit_scale = logit_scale
        self.scorer = scorer
        self.conditionals = _softmax if rule.single_path else _sigmoids
        self.expanded = 0
        """How many paths have been expanded."""
        roots = Level(
            rows=np.arange(size),
            nodes=np.full(size, taxonomy.root),
            parents=np.full(size, NO_PARENT),
            accepted=np.ones(size, bool),
            ancestors=np.empty((size, 0), np.int64),
            scores=np.ones(size),
            endings=np.zeros(size),
            waiting=np.ones(size, bool),
        )
        self.levels = [roots]

    def expand(self, depth: int, inner: Ints) -> Expansion:
        """Score `[END]` and all children of the paths at the positions `inner` of one level."""
        level = self.levels[depth]
        rows = level.rows[inner]
        nodes = level.nodes[inner]
        scores = level.scores[inner]
        owners, child_nodes = self.taxonomy.children_of(nodes)
        child_rows = rows[owners]

        logits = self.logit_scale * self.step(level, inner, owners, child_nodes).astype(np.float64)
        logits += self.scorer.logits(rows, nodes)
        count = len(child_nodes)
        conditionals = self.conditionals(owners, logits[:count], logits[count:])
        is_known = self.limits.is_known(child_rows, child_nodes)
        conditionals.children[is_known] = 1.0
        conditionals.child_accepted[is_known] = True

        children = Children(
            rows=child_rows,
            nodes=child_nodes,
            owners=owners,
            scores=scores[owners] * conditionals.children,
            accepted=level.accepted[inner][owners] & conditionals.child_accepted,
            is_leaf=self.limits.is_leaf(child_nodes, depth + 1),
            is_open=self.limits.may_enter(child_rows, child_nodes, depth + 1),
        )
        endings = scores * conditionals.ends
        return Expansion(depth, inner, rows, nodes, endings, conditionals.end_accepted, children)

    def grow(self, expansion: Expansion, kept: Ints) -> None:
        """Record the parents' endings, and add the children at the positions `kept` to the next level."""
        level = self.levels[expansion.depth]
        level.endings[expansion.inner] = expansion.endings
        level.waiting[expansion.inner] = False

        children = expansion.children
        owners = children.owners[kept]
        parents = expansion.inner[owners]
        scores = children.scores[kept]
        is_leaf = children.is_leaf[kept]
        added = Level(
            rows=children.rows[kept],
            nodes=children.nodes[kept],
            parents=parents,
            accepted=children.accepted[kept],
            ancestors=np.column_stack([level.ancestors[parents], self.expanded + owners]),
            scores=scores,
            endings=np.where(is_leaf, scores, 0.0),
            waiting=~is_leaf,
        )
        self.expanded += len(expansion.inner)

        below = expansion.depth + 1
        if below == len(self.levels):
            self.levels.append(added)
        else:
            fields = zip(self.levels[below], added, strict=True)
            self.levels[below] = Level._make(np.concatenate(pair) for pair in fields)

    def paths(self) -> Paths:
        """All levels, one after another."""
        parents = [self.levels[0].parents]
        start_above = 0
        for above, level in pairwise(self.levels):
            parents.append(start_above + level.parents)
            start_above += len(above.rows)
        return Paths(
            size=self.size,
            rows=np.concatenate([level.rows for level in self.levels]),
            nodes=np.concatenate([level.nodes for level in self.levels]),
            parents=np.concatenate(parents),
            scores=np.concatenate([level.scores for level in self.levels]),
            endings=np.concatenate([level.endings for level in self.levels]),
            familiarity=None if self.scorer.masses is None else self.scorer.masses.familiarity,
        )


def _sigmoids(owners: Ints, child_logits: Floats, end_logits: Floats) -> Conditionals:
    """For multi-path data: each step stands alone, and the paper's rule takes those that reach 0.5."""
    return Conditionals(
        children=sigmoid(child_logits),
        ends=sigmoid(end_logits),
        child_accepted=child_logits >= 0,
        end_accepted=end_logits >= 0,
    )


def _softmax(owners: Ints, child_logits: Floats, end_logits: Floats) -> Conditionals:
    """For single-path data: a node's children and `[END]` exclude each other. The paper's rule takes the best."""
    best_logits = end_logits.copy()
    np.maximum.at(best_logits, owners, child_logits)
    best_of_siblings = best_logits[owners]
    child_weights = np.exp(child_logits - best_of_siblings)
    end_weights = np.exp(end_logits - best_logits)
    totals = np.bincount(owners, child_weights, len(end_logits)) + end_weights
    end_accepted = end_logits == best_logits
    return Conditionals(
        children=child_weights / totals[owners],
        ends=end_weights / totals,
        child_accepted=(child_logits == best_of_siblings) & ~end_accepted[owners],
        end_accepted=end_accepted,
    )
