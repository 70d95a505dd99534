"""Recursive hierarchy decoding: all texts' paths grow by one level per step. Only numpy is needed.

The three searches differ only in which paths they expand, and in which of the children they keep.
"""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Ints, ranks
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import Paths, ScoredNodes
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.models.hidec.expansion import Children, Expansion, Level, NetworkStep, SearchTree

MOST_EXPANSIONS = 1024
"""A best-first search gives up on a text after expanding this many of its paths, plus some for each answer."""
EXPANSIONS_PER_ANSWER = 4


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
                self.grow(self.tree.expand(depth, inner))
        return self.tree.expanded > before


class BeamSearch(Search):
    """One sweep, in which each text keeps its `width` best inner nodes and as many leaves per level.

    It also keeps every path that reaches the threshold. No path is likelier than its parent, so no answer is lost.
    """

    def __init__(self, tree: SearchTree, rule: Rule, width: int) -> None:
        self.tree = tree
        self.rule = rule
        self.width = width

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
        self.tree.grow(expansion, self.in_beam(children, children.is_open.nonzero()[0]))

    def in_beam(self, children: Children, positions: Ints) -> Ints:
        """Those of the children at `positions` that fit in the beam, or reach the threshold."""
        scores = children.scores[positions]
        beams = 2 * children.rows[positions] + children.is_leaf[positions]  # Each text has two.
        fits = ranks(beams, scores) < self.width
        return positions[fits | self.rule.must_keep(scores)]


class PaperSearch(BeamSearch):
    """The paper's rule, within a beam: follow only the children whose conditional probability reaches 0.5.

    On single-path data it follows the likeliest child, and a path ends only where `[END]` is likelier still.
    """

    def grow(self, expansion: Expansion) -> None:
        if self.rule.single_path:
            endings = np.where(expansion.end_accepted, expansion.endings, 0.0)
            expansion = expansion._replace(endings=endings)
        children = expansion.children
        followed = (children.is_open & children.accepted).nonzero()[0]
        self.tree.grow(expansion, self.in_beam(children, followed))


class BestFirstSearch(Search):
    """Finds each text's `top_k` endings exactly.

    Each sweep expands the `width` best paths that still wait at each level, and the next sweep twice as many.
    An ending is never likelier than its path, so the search is over when no waiting path beats the k-th ending.
    """

    def __init__(self, tree: SearchTree, top_k: int, width: int) -> None:
        self.tree = tree
        self.top_k = top_k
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
