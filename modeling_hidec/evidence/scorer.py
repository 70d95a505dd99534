"""What the closed-form evidence adds to a network's logits: the lexical channel, and the prototypes' masses."""

from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Floats, Ints, offsets_of, spans
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import Bag, Lexicon
from modeling_hidec.evidence.masses import Masses
from modeling_hidec.evidence.matches import Matches

LOOK_UPS_AT_ONCE = 2**17
"""About this many features are looked up at a time, node by node, so that the work stays in the processor's cache."""


class LexicalFeatures(NamedTuple):
    """Each has one item per candidate."""

    linear: Floats
    """The score of its linear classifier under its parent."""
    best_match: Floats
    """The best match at or below a child. `[END]` has its node's own match."""
    is_child: Floats
    """1 for a child, and 0 for `[END]`."""
    parent_match: Floats
    """The best match at or below a child's parent."""
    log_share: Floats
    """Of the prototypes' mass under its parent."""


class Terms(NamedTuple):
    """Each term adds a weight times one of the bag's values to one candidate's score."""

    candidates: Ints
    items: Ints
    weights: Floats


class _Candidates(NamedTuple):
    rows: Ints
    nodes: Ints
    owners: Ints
    """For each child, its parent's position in `nodes`."""
    children: Ints


class LexicalScorer:
    """The scores for a batch of texts. Without a lexicon and masses, only the config's `child_bias` is left.

    The methods take some nodes with the row of each. The candidates are the children of these nodes, in the order of
    `taxonomy.children_of`, and then `[END]` under each node.
    """

    def __init__(
        self, taxonomy: Taxonomy, config: Any, lexicon: Lexicon | None, bag: Bag | None, masses: Masses | None = None
    ) -> None:
        self.taxonomy = taxonomy
        self.config = config
        self.masses = masses
        self.is_empty = lexicon is None or bag is None
        if lexicon is not None and bag is not None:
            self.lexicon = lexicon
            self.bag = bag
            self.matches = Matches(taxonomy, lexicon, bag, config.lexical_matches)

    def logits(self, rows: Ints, nodes: Ints) -> Floats:
        config = self.config
        weights = [
            config.lexical_weight,
            config.name_weight,
            config.child_bias,
            config.parent_weight,
            config.mass_weight,
        ]
        return np.column_stack(self.features(rows, nodes)) @ np.array(weights)

    def features(self, rows: Ints, nodes: Ints) -> LexicalFeatures:
        candidates = _Candidates(rows, nodes, *self.taxonomy.children_of(nodes))
        for_ends = np.zeros(len(nodes))
        is_child = np.append(np.ones(len(candidates.children)), for_ends)
        zeros = np.zeros(len(is_child))
        log_share = zeros if self.masses is None else self.masses.log_shares(*candidates)
        if self.is_empty:
            return LexicalFeatures(zeros, zeros, is_child, zeros, log_share)
        linear = self._linear_scores(candidates)
        own, of_parents = self._best_matches(candidates)
        scores = self.matches.scores
        parent_match = np.append(scores[of_parents], for_ends)
        return LexicalFeatures(linear, scores[own], is_child, parent_match, log_share)

    def terms(self, rows: Ints, nodes: Ints) -> Terms:
        """The part of `logits` that depends on the bag, for explanations."""
        candidates = _Candidates(rows, nodes, *self.taxonomy.children_of(nodes))
        linear = self._linear_terms(candidates)
        parts = [linear._replace(weights=self.config.lexical_weight * linear.weights)]

        hits = self.matches.hits()
        keys = pair_keys(hits.queries, hits.targets)
        order = np.argsort(keys)
        keys = keys[order]
        own, of_parents = self._best_matches(candidates)
        for weight, matches in ((self.config.name_weight, own), (self.config.parent_weight, of_parents)):
            wanted = np.append(self.matches.keys, -1)[matches]
            owners, found = spans(keys.searchsorted(wanted), keys.searchsorted(wanted, "right"))
            parts.append(Terms(owners, hits.items[order[found]], weight * hits.weights[order[found]]))
        return Terms._make(map(np.concatenate, zip(*parts, strict=True)))

    def _linear_scores(self, candidates: _Candidates) -> Floats:
        """The sums of `_linear_terms`, in fewer passes over the weights. On long texts this is most of the work."""
        rows, nodes, owners, children = candidates
        columns = self.lexicon.columns(self.taxonomy)
        # Each node has a cell for its [END], and then one for each child.
        end_cells = offsets_of(1 + np.bincount(owners, minlength=len(nodes)))[:-1]
        sums = np.zeros(len(nodes) + len(children))

        pieces = 1 + np.diff(self.bag.offsets)[rows].sum() // LOOK_UPS_AT_ONCE
        for queries in np.array_split(nodes.argsort(kind="stable"), pieces):
            ranges = self.lexicon.ranges(self.bag, rows[queries], nodes[queries])
            entries, amounts = self.lexicon.products(ranges.starts, ranges.ends, self.bag.values.take(ranges.items))
            cells = end_cells[queries].take(ranges.queries).repeat(ranges.ends - ranges.starts)
            cells += columns.take(entries)
            sums += np.bincount(cells, amounts, len(sums))
        return np.append(np.delete(sums, end_cells), sums[end_cells])

    def _linear_terms(self, candidates: _Candidates) -> Terms:
        rows, nodes, owners, children = candidates
        hits = self.lexicon.look_up(self.bag, rows, nodes)
        as_child = pair_keys(owners, children).searchsorted(pair_keys(hits.queries, hits.targets))
        is_end = hits.targets == nodes[hits.queries]
        return Terms(np.where(is_end, len(children) + hits.queries, as_child), hits.items, hits.weights)

    def _best_matches(self, candidates: _Candidates) -> tuple[Ints, Ints]:
        """The number of each candidate's best match, and of the best match of each child's parent."""
        rows, nodes, owners, children = candidates
        node_keys = pair_keys(rows, nodes)
        of_children = self.matches.best_at_or_below(pair_keys(rows[owners], children))
        of_parents = self.matches.best_at_or_below(node_keys)[owners]
        return np.concatenate([of_children, self.matches.at(node_keys)]), of_parents
