"""What the lexical channel adds to a network's logits. Only numpy is needed."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, spans
from constrained_generation.labels.node_sets import NODE_MASK, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import LABELS, NAMES, UNIT, Bag, Lexicon

FACTORS = ("lexical_weight", "name_weight", "child_bias", "parent_weight")
"""The config's factor on each of the features."""

Terms = tuple[Ints, Ints, Floats]
"""For each term of some sums: the sum's position, the position in the bag, and the weight."""


class LexicalScorer:
    """The channel's scores for a batch of texts. Without a lexicon they are 0.

    A child's first score is its linear classifier's. The second is the best match at the child or anywhere below, so
    that a rare label can be found from the top. A label's match is the cosine between its name and the text, plus
    its regression on the text, and at least 0. Only a text's `lexical_matches` best count for their ancestors.

    The methods take some nodes with the row of each. They score the children of these nodes, in the order of
    `taxonomy.children_of`, and then `[END]` under each node.
    """

    def __init__(self, taxonomy: Taxonomy, config: Any, lexicon: Lexicon | None, bag: Bag | None) -> None:
        self.taxonomy, self.is_empty = taxonomy, lexicon is None or bag is None
        self.factors = np.array([getattr(config, name) for name in FACTORS])
        if lexicon is None or bag is None:
            return
        self.lexicon, self.bag, size = lexicon, bag, len(bag.offsets) - 1
        self._match_queries = np.arange(2 * size) // 2, np.array([LABELS, NAMES] * size)
        by_row = [
            ((row << 32) | nodes, matches, _among_best(matches, config.lexical_matches))
            for row, (nodes, matches) in enumerate(self._all_matches())
        ]
        self._matched, matches, is_best = map(np.concatenate, zip(*by_row, strict=True))
        self._matches, sources = np.append(matches, 0), is_best.nonzero()[0]
        keys = self._matched[sources]
        found = [(keys, sources)]
        while len(keys):
            owners, parents = taxonomy.parents_of(keys & NODE_MASK)
            keys, sources = self._best(keys[owners] & ~NODE_MASK | parents, sources[owners])
            found.append((keys, sources))
        self._below, sources = self._best(*map(np.concatenate, zip(*found, strict=True)))
        self._best_below = np.append(sources, -1)

    def logits(self, rows: Ints, nodes: Ints) -> Floats:
        return self.features(rows, nodes) @ self.factors

    def features(self, rows: Ints, nodes: Ints) -> Floats:
        """`[candidates, 4]`: the two scores; and for a child 1, and its parent's second score."""
        owners, children = self.taxonomy.children_of(nodes)
        features = np.zeros((len(children) + len(nodes), len(FACTORS)))
        features[: len(children), 2] = 1
        if not self.is_empty:
            places, items, weights = self._linear_terms(rows, nodes, owners, children)
            features[:, 0] = np.bincount(places, weights * self.bag.values[items], len(features))
            own, parents = self._best_matches(rows, nodes, owners, children)
            features[:, 1], features[: len(children), 3] = self._matches[own], self._matches[parents]
        return features

    def terms(self, rows: Ints, nodes: Ints) -> Terms:
        """The part of `logits` that depends on the bag."""
        asked = rows, nodes, *self.taxonomy.children_of(nodes)
        places, items, weights = self._linear_terms(*asked)
        parts = [(places, items, self.factors[0] * weights)]
        queries, items, matched, weights = self.lexicon.look_up(self.bag, *self._match_queries)
        order = np.argsort(keys := pair_keys(queries // 2, matched))
        for factor, best in zip(self.factors[[1, 3]], self._best_matches(*asked), strict=True):
            wanted = np.append(self._matched, -1)[best]
            places, terms = spans(keys[order].searchsorted(wanted), keys[order].searchsorted(wanted, "right"))
            parts.append((places, items[order[terms]], factor * weights[order[terms]]))
        places, items, weights = map(np.concatenate, zip(*parts, strict=True))
        return places, items, weights

    def _all_matches(self) -> Iterator[tuple[Ints, Floats]]:
        """Each text's nodes with a match above 0, in order, and these matches.

        One text's terms fit in the processor's cache, and a batch's do not.
        """
        lexicon, (rows, parents) = self.lexicon, self._match_queries
        asked, items, starts, ends = lexicon.ranges(self.bag, rows, parents)
        values, counts = self.bag.values[items] / UNIT, ends - starts
        for first, last in pairwise(asked.searchsorted(np.arange(0, len(rows) + 1, 2)).tolist()):
            sizes = counts[first:last]
            entries = (ends[first:last] - sizes.cumsum()).repeat(sizes)
            entries += np.arange(len(entries))
            amounts = values[first:last].repeat(sizes)
            amounts *= lexicon.weights.take(entries)
            yield _positive_sums(lexicon.targets.take(entries), amounts, self.taxonomy.root)

    def _linear_terms(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Terms:
        asked, items, child, weights = self.lexicon.look_up(self.bag, rows, nodes)
        places = pair_keys(owners, children).searchsorted(pair_keys(asked, child))
        return np.where(child == nodes[asked], len(children) + asked, places), items, weights

    def _best_matches(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> tuple[Ints, Ints]:
        """Places in `_matched`, or -1: of the candidates, and of each child's parent. `[END]` has the node's own."""
        keys = pair_keys(rows, nodes)
        below = self._best_below[_find(self._below, np.concatenate([pair_keys(rows[owners], children), keys]))]
        return np.concatenate([below[: len(children)], _find(self._matched, keys)]), below[len(children) :][owners]

    def _best(self, keys: Ints, sources: Ints) -> tuple[Ints, Ints]:
        """Each (row, node) key once and in order, with the best of its sources, which are places in `_matched`."""
        order = np.lexsort((-self._matches[sources], keys))
        keys, first = keys[order], np.ones(len(keys), bool)
        first[1:] = keys[1:] != keys[:-1]
        return keys[first], sources[order[first]]


def _positive_sums(nodes: Ints, amounts: Floats, width: int) -> tuple[Ints, Floats]:
    """The nodes whose amounts add up to more than 0, in order, and these sums."""
    if width <= 8 * len(nodes):  # A table that small is quicker than a sort.
        sums: Floats = np.bincount(nodes, amounts).astype(np.float64, copy=False)
        kept = (sums > 0).nonzero()[0]
        return kept, sums[kept]
    packed = np.sort(pair_keys(nodes, np.arange(len(nodes))))  # Quicker than `argsort`.
    nodes, sums = packed >> 32, amounts.take(packed & NODE_MASK)
    repeats = 1 + (nodes[1:] == nodes[:-1]).nonzero()[0]  # Most nodes occur once.
    np.add.at(sums, nodes.searchsorted(nodes[repeats]), sums[repeats])
    sums[repeats] = 0
    kept = (sums > 0).nonzero()[0]
    return nodes[kept], sums[kept]


def _among_best(scores: Floats, count: int) -> Bools:
    """Of equal scores, the first are taken."""
    if not 0 < count < len(scores):
        return np.full(len(scores), count > 0)
    bar = np.partition(scores, -count)[-count]
    taken = scores > bar
    taken[(scores == bar).nonzero()[0][: count - np.count_nonzero(taken)]] = True
    return taken


def _find(known: Ints, keys: Ints) -> Ints:
    """Each key's position among the sorted `known`, or -1."""
    places = known.searchsorted(keys)
    return np.where(known.take(places, mode="clip") == keys, places, -1) if len(known) else places - 1
