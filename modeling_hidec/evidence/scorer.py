"""What the closed-form evidence adds to a network's logits: the lexical channel, and the prototypes' masses."""

from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Floats, Ints, runs, spans
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.cells import Cells
from modeling_hidec.evidence.lexicon import UNIT, Bag, Lexicon
from modeling_hidec.evidence.masses import Masses
from modeling_hidec.evidence.matches import NO_MATCH, Matches

LOOK_UPS_AT_ONCE = 2**17
"""About this many features are looked up at a time, node by node, so that the work stays in the processor's cache."""


class FeatureWeights(NamedTuple):
    """By their names in a config, where `ScoreWeights` explains them."""

    lexical_weight: float
    name_weight: float
    child_bias: float
    parent_weight: float
    mass_weight: float


class Terms(NamedTuple):
    """Each term adds a weight times one of the bag's values to one candidate's score."""

    candidates: Ints
    items: Ints
    weights: Floats


class LexicalScorer:
    """The scores for a batch of texts. Without a lexicon and masses, only the config's `child_bias` is left.

    The methods take some nodes with the row of each. The candidates are the children of these nodes, in the order of
    `taxonomy.children_of`, and then `[END]` under each node.
    """

    def __init__(
        self, taxonomy: Taxonomy, config: Any, lexicon: Lexicon | None, bag: Bag | None, masses: Masses | None = None
    ) -> None:
        self.taxonomy = taxonomy
        self.weights = FeatureWeights._make(getattr(config, name) for name in FeatureWeights._fields)
        self.masses = masses
        self.words = (lexicon, bag) if lexicon and bag else None
        self.matches = None
        if lexicon and bag and lexicon.matches_labels:
            self.matches = Matches(taxonomy, lexicon, bag, config.lexical_matches)

    def logits(self, rows: Ints, nodes: Ints) -> Floats:
        return self._weighted(Cells.of(self.taxonomy, rows, nodes), self.weights)

    def features(self, rows: Ints, nodes: Ints) -> Floats:
        """`[candidates, weights]`: what each of the `FeatureWeights` is multiplied with."""
        cells = Cells.of(self.taxonomy, rows, nodes)
        return np.column_stack([self._weighted(cells, FeatureWeights(*own)) for own in np.eye(len(self.weights))])

    def terms(self, rows: Ints, nodes: Ints) -> Terms:
        """The part of `logits` that depends on the bag, for explanations."""
        assert self.words is not None
        lexicon, bag = self.words
        cells = Cells.of(self.taxonomy, rows, nodes)
        ranges = lexicon.ranges(bag, rows, nodes)
        found, entries = spans(ranges.starts, ranges.ends)
        queries = ranges.queries[found]
        candidates = cells.candidates(queries, cells.ends[queries] + lexicon.by_cell(self.taxonomy).columns[entries])
        parts = [Terms(candidates, ranges.items[found], self.weights.lexical_weight / UNIT * lexicon.weights[entries])]
        if self.matches:
            hits = self.matches.hits()
            keys = pair_keys(hits.queries, hits.targets)
            order = np.argsort(keys)
            keys = keys[order]
            own, of_nodes = self.matches.best_of(cells)
            of_parents = of_nodes.repeat(cells.sizes)
            of_parents[cells.ends] = NO_MATCH
            for weight, matches in ((self.weights.name_weight, own), (self.weights.parent_weight, of_parents)):
                wanted = np.append(self.matches.keys, -1)[cells.in_order(matches)]
                owners, found = spans(keys.searchsorted(wanted), keys.searchsorted(wanted, "right"))
                parts.append(Terms(owners, hits.items[order[found]], weight * hits.weights[order[found]]))
        return Terms._make(map(np.concatenate, zip(*parts, strict=True)))

    def _weighted(self, cells: Cells, weights: FeatureWeights) -> Floats:
        """What a node's children share is worked out once, so that very many of them cost little."""
        if self.words and weights.lexical_weight:
            sums = self._linear_scores(cells, *self.words)
            sums *= weights.lexical_weight
        else:
            sums = np.zeros(cells.sizes.sum(), np.float32)
        of_children = np.full(len(cells.ends), weights.child_bias, np.float32)
        of_all = np.zeros_like(of_children)
        if self.matches and (weights.name_weight or weights.parent_weight):
            own, of_nodes = self.matches.best_of(cells)
            sums += (weights.name_weight * self.matches.scores)[own]
            of_children += weights.parent_weight * self.matches.scores[of_nodes]
        if self.masses and weights.mass_weight:
            reached, log_masses, log_totals = self.masses.log_masses(cells)
            sums[reached] += weights.mass_weight * log_masses
            of_all -= weights.mass_weight * log_totals
        at_ends = sums[cells.ends] + of_all
        sums += (of_children + of_all).repeat(cells.sizes)
        sums[cells.ends] = at_ends
        return cells.in_order(sums)

    def _linear_scores(self, cells: Cells, lexicon: Lexicon, bag: Bag) -> Floats:
        """On long texts this is most of the work."""
        columns, intercepts, offsets = lexicon.by_cell(self.taxonomy)
        [sums] = runs(offsets[cells.nodes], offsets[cells.nodes + 1], intercepts)
        by_node = cells.nodes.argsort(kind="stable")
        at_once = 1 + LOOK_UPS_AT_ONCE * bag.size // len(bag.values)
        for first in range(0, len(by_node), at_once):
            queries = by_node[first : first + at_once]
            ranges = lexicon.ranges(bag, cells.rows[queries], cells.nodes[queries])
            found, amounts = lexicon.products(ranges.starts, ranges.ends, bag.values.take(ranges.items), columns)
            targets = cells.ends[queries].take(ranges.queries).repeat(ranges.ends - ranges.starts)
            targets += found
            np.add.at(sums, targets, amounts)
        return sums
