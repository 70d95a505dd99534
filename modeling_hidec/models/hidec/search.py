"""Recursive hierarchy decoding: all texts' paths grow by one level per step. Only numpy is needed."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, offsets_of, ranks, sigmoid
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths

MOST_EXPANSIONS = 1024
"""An exact search stops after it has expanded this many of a text's paths, plus four for each answer asked for."""


class Level(NamedTuple):
    """Paths of one length. Those that one step adds are sorted by row."""

    rows: Ints
    nodes: Ints
    parents: Ints
    """Positions in the level before."""
    accepted: Bools
    """Whether the paper's rule takes every step of the path."""
    ancestors: Ints
    """`[paths, depth]`: each ancestor's place among all paths that were expanded, in the order of the steps."""
    scores: Floats
    endings: Floats
    waiting: Bools
    """Whether the path could be expanded, and has not been."""


Step = Callable[[Level, Ints, Ints, Ints], Floats]
"""(level, the positions to expand, each candidate's parent among these, the candidates) -> the network's logits
of the candidates, and then of `[END]` under each expanded path."""


def search_paths(taxonomy: Taxonomy, config: Any, rule: Rule, size: int, step: Step, scorer: LexicalScorer) -> Paths:
    return Search(taxonomy, config, rule, size, step, scorer).run()


class Search:
    """Scores the likeliest paths of `size` texts, in sweeps from the top level down.

    A beam search is one sweep, in which a text keeps `beam_size` inner nodes and as many leaves per level. With the
    rule's `top_k` it is best-first instead: each sweep expands the best paths that still wait at each level, until
    none can beat the k-th best ending. An ending is never likelier than its path, so that result is exact.

    With `paper_rule`, only the children whose conditional probability reaches 0.5 are followed, or on single-path
    data the likeliest. That, and a decoder without the hierarchy mask, allow only the one sweep.
    """

    def __init__(
        self, taxonomy: Taxonomy, config: Any, rule: Rule, size: int, step: Step, words: LexicalScorer
    ) -> None:
        self.taxonomy, self.rule, self.size, self.step = taxonomy, rule, size, step
        self.config, self.words = config, words
        self.paper_rule, self.width = config.paper_rule, max(config.beam, rule.top_k or 0)
        self.exact = rule.top_k is not None and config.hierarchy_mask and not config.paper_rule
        rows, yes, roots = np.arange(size), np.ones(size, bool), np.full(size, taxonomy.root)
        none = np.empty((size, 0), np.int64)
        self.levels = [Level(rows, roots, np.full(size, -1), yes, none, np.ones(size), np.zeros(size), yes.copy())]
        self.expansions = np.zeros(size, np.int64)
        self.best = rows[:0], rows[:0], np.zeros(0)
        """The rows, nodes and endings of each text's `top_k` so far."""
        self.bars = np.zeros(size)
        """What a path must beat to join them."""
        self.cut = ""

    def run(self) -> Paths:
        while self._sweep() and self.exact:
            self.width = min(2 * self.width, MOST_EXPANSIONS // 8)
        if self.cut:
            warnings.warn(self.cut, stacklevel=2)
        rows, nodes, parents, _, _, scores, endings, _ = zip(*self.levels, strict=True)
        starts = [0, *offsets_of(np.array([len(own) for own in rows]))]
        parents = tuple(own + start for own, start in zip(parents, starts, strict=False))
        return Paths(self.size, *map(np.concatenate, (rows, nodes, parents, scores, endings)))

    def _sweep(self) -> bool:
        """Whether any path was expanded."""
        before = self.expansions.sum()
        for depth, level in enumerate(self.levels):  # The list grows on the way.
            if len(inner := self._pick(level)):
                self._expand(depth, inner)
        return self.expansions.sum() > before

    def _pick(self, level: Level) -> Ints:
        rule, rows, scores = self.rule, level.rows, level.scores
        if self.exact:
            inner = (level.waiting & (scores > self.bars[rows])).nonzero()[0]
            spent = self.expansions[rows[inner]] >= MOST_EXPANSIONS + 4 * (rule.top_k or 0)
            if spent.any():
                self.cut = "Some texts have so many equally likely paths that their top_k is the best found, not exact."
            inner = inner[~spent & (ranks(rows[inner], scores[inner]) < self.width)]
            return inner[np.argsort(rows[inner], kind="stable")]
        best = np.full(self.size, 0.0 if rule.single_path else 1.0)
        np.maximum.at(best, rows, scores)
        return (level.waiting & (scores >= rule.floor * best[rows])).nonzero()[0]

    def _expand(self, depth: int, inner: Ints) -> None:
        level, rule, scope = self.levels[depth], self.rule, self.rule.scope
        owners, children = self.taxonomy.children_of(level.nodes[inner])
        logits = self.config.logit_scale * self.step(level, inner, owners, children).astype(np.float64)
        logits += self.words.logits(level.rows[inner], level.nodes[inner])
        decide = _softmax if rule.single_path else _sigmoids
        go, stop, goes, stops = decide(owners, logits[: len(children)], logits[len(children) :])
        level.endings[inner] = level.scores[inner] * (stop * stops if self.paper_rule and rule.single_path else stop)
        level.waiting[inner] = False

        sources = inner[owners]
        rows = level.rows[sources]
        if scope is not None:
            known = scope.known(rows, children)
            go, goes = np.where(known, 1.0, go), goes | known
        scores, accepted = level.scores[sources] * go, level.accepted[sources] & goes
        is_last = self.taxonomy.is_leaf[children] | (depth + 1 == rule.max_depth)
        keep = (accepted if self.paper_rule else np.ones_like(accepted)).nonzero()[0]
        if scope is not None:
            open_ = scope.passable(rows, children) & (~is_last | scope.answerable(rows, children))
            keep = keep[open_[keep]]
        if self.exact:
            if depth and not rule.leaves_only:
                self._offer(level.rows[inner], level.nodes[inner], level.endings[inner])
            last = keep[is_last[keep]]
            self._offer(rows[last], children[last], scores[last])
            keep = keep[scores[keep] >= self.bars[rows[keep]]]
        else:
            keep = keep[self._in_beam(2 * rows[keep] + is_last[keep], scores[keep])]

        ancestors = np.column_stack([level.ancestors[sources[keep]], self.expansions.sum() + owners[keep]])
        self.expansions += np.bincount(level.rows[inner], minlength=self.size)
        scores, is_last = scores[keep], is_last[keep]
        new = Level(
            rows[keep], children[keep], sources[keep], accepted[keep], ancestors, scores, scores * is_last, ~is_last
        )
        if depth + 1 < len(self.levels):
            self.levels[depth + 1] = Level._make(map(np.concatenate, zip(self.levels[depth + 1], new, strict=True)))
        else:
            self.levels.append(new)

    def _in_beam(self, groups: Ints, scores: Floats) -> Bools:
        kept, rule = ranks(groups, scores) < self.width, self.rule
        if not rule.single_path and rule.top_k is None and (scores[~kept] >= rule.raw_threshold).any():
            self.cut = (
                f"Some texts have more than {self.width} answers at one level, and only the best are kept. "
                "Raise the config's beam_size to get them all."
            )
        return kept

    def _offer(self, rows: Ints, nodes: Ints, endings: Floats) -> None:
        """Let these endings compete for the `top_k`, and raise the bars."""
        fit = endings > self.bars[rows]
        if self.rule.scope is not None:
            fit &= self.rule.scope.answerable(rows, nodes)
        rows, nodes = np.append(self.best[0], rows[fit]), np.append(self.best[1], nodes[fit])
        endings = np.append(self.best[2], endings[fit])
        once = (ranks(pair_keys(rows, nodes), endings) == 0).nonzero()[0]
        places, count = ranks(rows[once], endings[once]), self.rule.top_k or 1
        kept, last = once[places < count], once[places == count - 1]
        self.best = rows[kept], nodes[kept], endings[kept]
        self.bars[rows[last]] = endings[last]


def _sigmoids(owners: Ints, child_logits: Floats, end_logits: Floats) -> tuple[Floats, Floats, Bools, Bools]:
    """The conditional probabilities of the children and of `[END]`, and which of each the paper's rule takes."""
    return sigmoid(child_logits), sigmoid(end_logits), child_logits >= 0, end_logits >= 0


def _softmax(owners: Ints, child_logits: Floats, end_logits: Floats) -> tuple[Floats, Floats, Bools, Bools]:
    """As `_sigmoids`, where a node's children and its `[END]` exclude each other."""
    best = end_logits.copy()
    np.maximum.at(best, owners, child_logits)
    go, stop = np.exp(child_logits - best[owners]), np.exp(end_logits - best)
    totals = np.bincount(owners, go, len(stop)) + stop
    stops = end_logits == best
    return go / totals[owners], stop / totals, (child_logits == best[owners]) & ~stops[owners], stops
