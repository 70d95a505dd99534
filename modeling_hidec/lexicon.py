"""HiDEC's lexical channel: sparse linear scores over a text's tokens and token pairs. Only numpy is needed."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Floats, Ints, offsets_of, ranks, spans
from constrained_generation.taxonomy import Taxonomy

from .node_sets import NODE_MASK, pair_keys

FEATURE_BITS = 39
"""A weight's key is its parent's number above this many bits of its feature's."""
MOST_TOKENS = 741_000
"""A larger vocabulary would not fit in a key."""
NAMES = 2**24 - 1
"""The last parent that does."""
CONSTANT = 2**FEATURE_BITS - 1
"""The feature that every text has, with the value 1."""
UNIT = 2**16
"""Weights and rarities are stored as whole multiples of 1 / UNIT, which no change of a model's dtype rounds."""
PAIR_WEIGHT = 0.4
MOST_NAMES = 64
"""So many of the names that fit a text count for their ancestors."""

Tokens = Sequence[int] | np.ndarray


def to_units(values: Floats) -> np.ndarray:
    return np.rint(values * UNIT).astype(np.int32)


class Bag(NamedTuple):
    """The TF-IDF vectors of some texts, as sparse rows of length 1, each followed by `CONSTANT`."""

    offsets: Ints
    features: Ints
    """Sorted within a row. A token's feature is its id, and a pair's `(first + 1) * vocabulary + second`."""
    values: Floats

    @classmethod
    def of(cls, texts: Sequence[Tokens], rarities: Ints) -> Self:
        """`rarities` has each token's inverse document frequency. A token with 0 counts only in pairs."""
        size, vocabulary = len(texts), len(rarities)
        constants = (np.arange(size) << FEATURE_BITS) | CONSTANT
        keys, counts = np.unique(np.append(_occurrences(texts, vocabulary)[0], constants), return_counts=True)
        rows, features = keys >> FEATURE_BITS, keys & CONSTANT
        is_constant = features == CONSTANT
        first, last = np.divmod(np.where(is_constant, 0, features), vocabulary)
        weights = rarities[last].astype(np.float64)
        weights = np.where(first > 0, PAIR_WEIGHT * (weights + rarities[first - 1]) / 2, weights)
        values = (1 + np.log(counts)) * weights * ~is_constant
        values = values / np.sqrt(np.bincount(rows, values**2, size) + 1e-12)[rows] + is_constant
        used = values > 0
        return cls(offsets_of(np.bincount(rows[used], minlength=size)), features[used], values[used])

    def take(self, rows: Ints) -> "Bag":
        places = spans(self.offsets[rows], self.offsets[rows + 1])[1]
        return Bag(offsets_of(np.diff(self.offsets)[rows]), self.features[places], self.values[places])

    def spread(self, texts: Sequence[Tokens], vocabulary: int, amounts: Floats) -> Floats:
        """`[texts, longest]`: an amount per item of the bag, shared among the tokens that make up the item."""
        keys, seconds = _occurrences(texts, vocabulary)
        own = (np.repeat(np.arange(len(texts)), np.diff(self.offsets)) << FEATURE_BITS) | self.features
        items = own.searchsorted(keys)  # Never past the end, as a row's last item is the constant.
        _, groups, repeats = np.unique(keys, return_inverse=True, return_counts=True)
        shares = np.where(own[items] == keys, amounts[items], 0) / repeats[groups]
        lengths = np.array([len(ids) for ids in texts])
        sums, halves = shares[: lengths.sum()], shares[lengths.sum() :] / 2
        sums[seconds] += halves
        sums[seconds - 1] += halves
        result = np.zeros((len(texts), lengths.max()))
        result[np.arange(lengths.max()) < lengths[:, None]] = sums
        return result


def _occurrences(texts: Sequence[Tokens], vocabulary: int) -> tuple[Ints, Ints]:
    """The row and feature, in one key, of every token and then of every pair; and where each pair's second token is."""
    tokens = np.concatenate(texts).astype(np.int64)
    tokens[tokens >= vocabulary] = 0  # Added to the tokenizer after training.
    rows = np.repeat(np.arange(len(texts)) << FEATURE_BITS, [len(ids) for ids in texts])
    seconds = 1 + (rows[1:] == rows[:-1]).nonzero()[0]
    pairs = (tokens[seconds - 1] + 1) * vocabulary + tokens[seconds]
    return np.concatenate([rows | tokens, rows[seconds] | pairs]), seconds


class Lexicon(NamedTuple):
    """A weight per (parent, feature, child), sorted by the first two.

    A parent's `[END]` is the parent itself. Under the parent `NAMES` is an index of the labels' own TF-IDF vectors.
    """

    rarities: Ints
    keys: Ints
    targets: Ints
    """The children."""
    weights: Ints

    def look_up(self, bag: Bag, rows: Ints, parents: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """Each weight that a text's features have under a parent: (position in `rows`, in `bag`, child, weight)."""
        asked, items = spans(bag.offsets[rows], bag.offsets[rows + 1])
        keys = (parents[asked] << FEATURE_BITS) | bag.features[items]
        starts = self.keys.searchsorted(keys)
        known = (self.keys.take(starts, mode="clip") == keys).nonzero()[0] if len(self.keys) else starts[:0]
        found, entries = spans(starts[known], self.keys.searchsorted(keys[known], "right"))
        return (
            asked[known[found]],
            items[known[found]],
            self.targets[entries].astype(np.int64),
            self.weights[entries] / UNIT,
        )


Terms = tuple[Ints, Ints, Floats]
"""For each term of some sums: the sum's position, the position in the bag, and the weight."""


class Words:
    """The lexical channel's two scores for a batch of texts.

    A child's first score is its linear classifier's. The second is the cosine between the text and the name that
    fits it best, at the child or anywhere below, so that a label without examples can be found from the top.

    The methods take the text of each of `nodes`, and the result of `taxonomy.children_of(nodes)`. Their scores are
    those of the children, and then of `[END]` under each node.
    """

    def __init__(self, lexicon: Lexicon, taxonomy: Taxonomy, bag: Bag) -> None:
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
        self._below = self._best(*map(np.concatenate, zip(*found, strict=True)))
        """(Row, node) keys, and for each the place in `_named` of the best name at the node or below it."""

    def scores(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> tuple[Floats, Floats]:
        places, items, weights = self.linear_terms(rows, nodes, owners, children)
        linear = np.bincount(places, weights * self.bag.values[items], len(children) + len(nodes))
        return linear, self._cosines[self._best_names(rows, nodes, owners, children)]

    def linear_terms(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Terms:
        asked, items, child, weights = self.lexicon.look_up(self.bag, rows, nodes)
        places = pair_keys(owners, children).searchsorted(pair_keys(asked, child))
        return np.where(child == nodes[asked], len(children) + asked, places), items, weights

    def name_terms(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Terms:
        names, order = self._best_names(rows, nodes, owners, children), np.argsort(self._groups)
        places, terms = spans(*(self._groups[order].searchsorted(names, side) for side in ("left", "right")))
        return places, self._items[order[terms]], self._weights[order[terms]]

    def _best_names(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Ints:
        """Places in `_named`, or -1. `[END]` has the node's own name."""
        keys, sources = self._below
        own = _find(self._named, pair_keys(rows, nodes))
        return np.concatenate([np.append(sources, -1)[_find(keys, pair_keys(rows[owners], children))], own])

    def _best(self, keys: Ints, sources: Ints) -> tuple[Ints, Ints]:
        """Each key once and in order, with the best of its sources."""
        order = np.lexsort((-self._cosines[sources], keys))
        keys, first = keys[order], np.ones(len(keys), bool)
        first[1:] = keys[1:] != keys[:-1]
        return keys[first], sources[order[first]]


def _find(known: Ints, keys: Ints) -> Ints:
    """Each key's position among the sorted `known`, or -1."""
    places = known.searchsorted(keys)
    return np.where(known.take(places, mode="clip") == keys, places, -1) if len(known) else places - 1
