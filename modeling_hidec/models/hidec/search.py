"""Recursive hierarchy decoding: all texts' paths grow by one level per step. Only numpy is needed.

The three searches share one `SearchTree`. They differ only in which paths they expand and which children they keep.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, best_in_groups, offsets_of, ranks, sigmoid, spans
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import NO_PARENT, Paths, ScoredNodes
from modeling_hidec.evidence.scorer import LexicalScorer

MOST_EXPANSIONS = 1024
"""A best-first search gives up on a text after expanding this many of its paths, plus some for each answer."""
EXPANSIONS_PER_ANSWER = 4
BLOCK = 64
"""Very many siblings are sifted in blocks of this size."""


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


Steps = Callable[[Ints, Floats], tuple[Floats, Bools]]
"""From some steps' parents and logits, their probabilities given the path so far, and which the paper's rule takes."""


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
        self.rule = rule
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

    def expand(self, depth: int, inner: Ints, leaves: int) -> Expansion:
        """Score `[END]` and the children of the paths at the positions `inner` of one level.

        A leaf may be left out if it is no answer, and as many as `leaves` of its sibling leaves are likelier.
        """
        level = self.levels[depth]
        rows = level.rows[inner]
        nodes = level.nodes[inner]
        scores = level.scores[inner]
        counts = self.taxonomy.child_counts[nodes]
        owners, child_nodes = self.taxonomy.children_of(nodes)

        logits = self.step(level, inner, owners, child_nodes).astype(np.float32, copy=False)
        logits *= self.logit_scale
        logits += self.scorer.logits(rows, nodes)
        logits, end_logits = logits[: len(owners)], logits[len(owners) :]
        steps_of = _softmax(counts, logits, end_logits) if self.rule.single_path else _sigmoids
        if counts.max() > BLOCK * leaves and self.rule.scope is None:
            kept = self._sifted(counts, logits, self.limits.is_leaf(child_nodes, depth + 1), leaves)
            owners, child_nodes, logits = owners[kept], child_nodes[kept], logits[kept]
        ends, end_accepted = steps_of(np.arange(len(nodes)), end_logits)
        probabilities, accepted = steps_of(owners, logits)
        if self.rule.single_path:
            accepted &= ~end_accepted[owners]
        child_rows = rows[owners]
        is_known = self.limits.is_known(child_rows, child_nodes)
        probabilities[is_known] = 1.0

        children = Children(
            rows=child_rows,
            nodes=child_nodes,
            owners=owners,
            scores=scores[owners] * probabilities,
            accepted=level.accepted[inner][owners] & (accepted | is_known),
            is_leaf=self.limits.is_leaf(child_nodes, depth + 1),
            is_open=self.limits.may_enter(child_rows, child_nodes, depth + 1),
        )
        return Expansion(depth, inner, rows, nodes, scores * ends, end_accepted, children)

    def _sifted(self, counts: Ints, logits: Floats, is_leaf: Bools, leaves: int) -> Ints:
        """The children in each parent's best blocks, `leaves` in number, or in one with an inner node or an answer."""
        parents, numbers = spans(np.zeros_like(counts), -(-counts // BLOCK))
        starts = offsets_of(counts)[parents] + BLOCK * numbers
        best = np.maximum.reduceat(logits, starts)
        has_only_leaves = np.logical_and.reduceat(is_leaf, starts)
        is_kept = ~has_only_leaves | self.rule.must_keep(sigmoid(best.astype(np.float64)))
        is_kept[best_in_groups(parents, np.where(has_only_leaves, best, -np.inf), leaves)] = True
        return spans(starts[is_kept], np.append(starts[1:], len(logits))[is_kept])[1]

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


def _sigmoids(owners: Ints, logits: Floats) -> tuple[Floats, Bools]:
    """For multi-path data: each step stands alone, and the paper's rule takes those that reach 0.5."""
    return sigmoid(logits.astype(np.float64)), logits >= 0


def _softmax(counts: Ints, child_logits: Floats, end_logits: Floats) -> Steps:
    """For single-path data: a node's children and `[END]` exclude each other. The paper's rule takes the best."""
    firsts = offsets_of(counts)[:-1]
    best = np.maximum(end_logits, np.maximum.reduceat(child_logits, firsts))
    weights = best.repeat(counts)
    np.subtract(child_logits, weights, out=weights)
    totals = np.add.reduceat(np.exp(weights, out=weights), firsts) + np.exp(end_logits - best)

    def steps(owners: Ints, logits: Floats) -> tuple[Floats, Bools]:
        behind = logits - best[owners]
        return np.exp(behind, dtype=np.float64) / totals[owners], behind == 0

    return steps


def search_paths(
    taxonomy: Taxonomy, config: Any, rule: Rule, size: int, step: NetworkStep, scorer: LexicalScorer
) -> Paths:
    """Score the paths that `rule` needs to answer `size` texts."""
    tree = SearchTree(taxonomy, rule, size, step, config.logit_scale, scorer)
    width = max(config.beam, rule.top_k or 0)
    search: Search
    if config.paper_rule:
        search = PaperSearch(tree, rule, width)
    elif rule.top_k is not None and config.hierarchy_mask:
        # Without the mask a node sees its siblings, so a level cannot be returned to.
        search = BestFirstSearch(tree, rule.top_k, width)
    else:
        search = BeamSearch(tree, rule, width)
    search.run()
    if search.warning:
        warnings.warn(search.warning, stacklevel=2)
    return tree.paths()


class Search(ABC):
    """A strategy for growing a `SearchTree`, in sweeps from the top level down."""

    tree: SearchTree
    leaves: int
    """How many of a parent's leaves it may keep, besides the answers."""
    warning = ""
    """Set if a bound on the work may have cost an answer."""

    @abstractmethod
    def pick(self, level: Level) -> Ints:
        """The positions of the paths to expand, sorted by text."""

    @abstractmethod
    def grow(self, expansion: Expansion) -> None:
        """Add the children that are worth keeping to the tree."""

    def run(self) -> None:
        self.sweep()

    def sweep(self) -> bool:
        """Visit each level once. Returns whether any path was expanded."""
        before = self.tree.expanded
        for depth, level in enumerate(self.tree.levels):  # The list grows on the way.
            inner = self.pick(level)
            if len(inner):
                self.grow(self.tree.expand(depth, inner, self.leaves))
        return self.tree.expanded > before


class BeamSearch(Search):
    """One sweep, in which each text keeps its `width` best inner nodes and as many leaves per level.

    It also keeps every path that reaches the threshold. No path is likelier than its parent, so no answer is lost.
    """

    def __init__(self, tree: SearchTree, rule: Rule, width: int) -> None:
        self.tree = tree
        self.rule = rule
        self.width = self.leaves = width

    def pick(self, level: Level) -> Ints:
        floors: Floats | float = self.rule.floor
        if self.rule.single_path:
            best_scores = np.zeros(self.tree.size)
            np.maximum.at(best_scores, level.rows, level.scores)
            floors = self.rule.floor * best_scores[level.rows]
        is_worth_following = (level.scores >= floors) | self.rule.must_keep(level.scores)
        return (level.waiting & is_worth_following).nonzero()[0]

    def grow(self, expansion: Expansion) -> None:
        children = expansion.children
        self.tree.grow(expansion, self.in_beam(children, children.is_open))

    def in_beam(self, children: Children, may_enter: Bools) -> Ints:
        """The positions of the marked children that fit in the beam, or reach the threshold."""
        scores = children.scores if may_enter.all() else np.where(may_enter, children.scores, -1)
        is_kept = self.rule.must_keep(scores)
        is_kept[best_in_groups(2 * children.rows + children.is_leaf, scores, self.width)] = True  # Two beams a text.
        return (is_kept & may_enter).nonzero()[0]


class PaperSearch(BeamSearch):
    """The paper's rule, within a beam: follow only the children whose conditional probability reaches 0.5.

    On single-path data it follows the likeliest child, and a path ends only where `[END]` is likelier still.
    """

    def grow(self, expansion: Expansion) -> None:
        if self.rule.single_path:
            endings = np.where(expansion.end_accepted, expansion.endings, 0.0)
            expansion = expansion._replace(endings=endings)
        children = expansion.children
        self.tree.grow(expansion, self.in_beam(children, children.is_open & children.accepted))


class BestFirstSearch(Search):
    """Finds each text's `top_k` endings exactly.

    Each sweep expands the `width` best paths that still wait at each level, and the next sweep twice as many.
    An ending is never likelier than its path, so the search is over when no waiting path beats the k-th ending.
    """

    def __init__(self, tree: SearchTree, top_k: int, width: int) -> None:
        self.tree = tree
        self.top_k = self.leaves = top_k
        self.width = width
        self.expansions = np.zeros(tree.size, np.int64)
        """`[texts]`: how many of each text's paths have been expanded."""
        self.best = ScoredNodes(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        """Each text's `top_k` endings so far."""
        self.bounds = np.zeros(tree.size)
        """`[texts]`: each text's k-th best ending, or 0 while it has fewer."""

    def run(self) -> None:
        while self.sweep():
            self.width = min(2 * self.width, MOST_EXPANSIONS // 8)

    def pick(self, level: Level) -> Ints:
        hopeful = (level.waiting & (level.scores > self.bounds[level.rows])).nonzero()[0]
        rows = level.rows[hopeful]
        gives_up = self.expansions[rows] >= MOST_EXPANSIONS + EXPANSIONS_PER_ANSWER * self.top_k
        if gives_up.any():
            self.warning = "Some texts have so many equally likely paths that their top_k is the best found, not exact."
        is_among_best = ranks(rows, level.scores[hopeful]) < self.width
        inner = hopeful[is_among_best & ~gives_up]
        return inner[np.argsort(level.rows[inner], kind="stable")]

    def grow(self, expansion: Expansion) -> None:
        self.expansions += np.bincount(expansion.rows, minlength=self.tree.size)
        if expansion.depth > 0:  # The ending at the root, "no label", is never listed.
            may_stop = self.tree.limits.may_stop(expansion.rows, expansion.nodes, expansion.depth)
            self._offer(expansion.rows[may_stop], expansion.nodes[may_stop], expansion.endings[may_stop])
        children = expansion.children
        leaves = (children.is_open & children.is_leaf).nonzero()[0]
        leaves = leaves[best_in_groups(children.owners[leaves], children.scores[leaves], self.top_k)]
        self._offer(children.rows[leaves], children.nodes[leaves], children.scores[leaves])
        is_hopeful = children.is_open & (children.scores >= self.bounds[children.rows])
        self.tree.grow(expansion, is_hopeful.nonzero()[0])

    def _offer(self, rows: Ints, nodes: Ints, endings: Floats) -> None:
        """Let some endings compete with the best so far, and raise the bounds. Each array is `[endings]`."""
        beats_bound = endings > self.bounds[rows]
        if not beats_bound.any():
            return
        rows = np.append(self.best.rows, rows[beats_bound])
        nodes = np.append(self.best.nodes, nodes[beats_bound])
        endings = np.append(self.best.scores, endings[beats_bound])

        # In a graph, only the likeliest path to a node counts.
        distinct = (ranks(pair_keys(rows, nodes), endings) == 0).nonzero()[0]
        places = ranks(rows[distinct], endings[distinct])
        kept = distinct[places < self.top_k]
        self.best = ScoredNodes(rows[kept], nodes[kept], endings[kept])
        kth = distinct[places == self.top_k - 1]
        self.bounds[rows[kth]] = endings[kth]
