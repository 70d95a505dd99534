"""What the lexical channel adds to a network's logits. Only numpy is needed."""

from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Ints, ranks, spans
from constrained_generation.taxonomy import Taxonomy

from .lexicon import NAMES, Bag, Lexicon
from .node_sets import NODE_MASK, pair_keys

MOST_NAMES = 64
"""So many of the names that fit a text count for their ancestors."""

Terms = tuple[Ints, Ints, Floats]
"""For each term of some sums: the sum's position, the position in the bag, and the weight."""


class Words:
    """The channel's scores for a batch of texts. Without a lexicon they are 0.

    A child's first score is its linear classifier's. The second is the cosine between the text and the name that
    fits it best, at the child or anywhere below, so that a label without examples can be found from the top.

    The methods take some nodes with the row of each. They score the children of these nodes, in the order of
    `taxonomy.children_of`, and then `[END]` under each node.
    """

    def __init__(self, taxonomy: Taxonomy, lexicon: Lexicon | None, bag: Bag | None) -> None:
        self.taxonomy, self.is_empty = taxonomy, lexicon is None or bag is None
        if lexicon is None or bag is None:
            return
        self.lexicon, self.bag = lexicon, bag
        everyone = np.arange(len(bag.offsets) - 1)
        rows, self._items, named, self._weights = lexicon.look_up(bag, everyone, np.full(len(everyone), NAMES))
        self._named, self._groups = np.unique(pair_keys(rows, named), return_inverse=True)
        self._cosines = np.append(np.bincount(self._groups, self._weights * bag.values[self._items]), 0)
        sources = (ranks(self._named >> 32, self._cosines[:-1]) < MOST_NAMES).nonzero()[0]
        keys = self._named[sources]
        found = [(keys, sources)]
        while len(keys):
            owners, parents = taxonomy.parents_of(keys & NODE_MASK)
            keys, sources = self._best(keys[owners] & ~NODE_MASK | parents, sources[owners])
            found.append((keys, sources))
        self._below, sources = self._best(*map(np.concatenate, zip(*found, strict=True)))
        self._best_below = np.append(sources, -1)

    def logits(self, config: Any, rows: Ints, nodes: Ints) -> Floats:
        return self.features(rows, nodes) @ [config.lexical_weight, config.name_weight, config.child_bias]

    def features(self, rows: Ints, nodes: Ints) -> Floats:
        """`[candidates, 3]`: the two scores, and 1 for a child."""
        owners, children = self.taxonomy.children_of(nodes)
        features = np.zeros((len(children) + len(nodes), 3))
        features[: len(children), 2] = 1
        if not self.is_empty:
            places, items, weights = self._linear_terms(rows, nodes, owners, children)
            features[:, 0] = np.bincount(places, weights * self.bag.values[items], len(features))
            features[:, 1] = self._cosines[self._best_names(rows, nodes, owners, children)]
        return features

    def terms(self, config: Any, rows: Ints, nodes: Ints) -> Terms:
        """The part of `logits` that depends on the bag."""
        asked = rows, nodes, *self.taxonomy.children_of(nodes)
        places, items, weights = self._linear_terms(*asked)
        order, names = np.argsort(self._groups), self._best_names(*asked)
        named, terms = spans(self._groups[order].searchsorted(names), self._groups[order].searchsorted(names, "right"))
        weights = np.append(config.lexical_weight * weights, config.name_weight * self._weights[order[terms]])
        return np.append(places, named), np.append(items, self._items[order[terms]]), weights

    def _linear_terms(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Terms:
        asked, items, child, weights = self.lexicon.look_up(self.bag, rows, nodes)
        places = pair_keys(owners, children).searchsorted(pair_keys(asked, child))
        return np.where(child == nodes[asked], len(children) + asked, places), items, weights

    def _best_names(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Ints:
        """Places in `_named`, or -1. `[END]` has the node's own name."""
        below = self._best_below[_find(self._below, pair_keys(rows[owners], children))]
        return np.concatenate([below, _find(self._named, pair_keys(rows, nodes))])

    def _best(self, keys: Ints, sources: Ints) -> tuple[Ints, Ints]:
        """Each (row, node) key once and in order, with the best of its sources, which are places in `_named`."""
        order = np.lexsort((-self._cosines[sources], keys))
        keys, first = keys[order], np.ones(len(keys), bool)
        first[1:] = keys[1:] != keys[:-1]
        return keys[first], sources[order[first]]


def _find(known: Ints, keys: Ints) -> Ints:
    """Each key's position among the sorted `known`, or -1."""
    places = known.searchsorted(keys)
    return np.where(known.take(places, mode="clip") == keys, places, -1) if len(known) else places - 1
