"""The lexical channel's data: texts as tokens and token pairs, and sparse weights for them. Only numpy is needed."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Floats, Ints, Tokens, offsets_of, spans

FEATURE_BITS = 39
"""A weight's key is its parent's number above this many bits of its feature's."""
MOST_TOKENS = 741_000
"""A larger vocabulary would not fit in a key."""
LABELS, NAMES = 2**24 - 2, 2**24 - 1
"""The last two parents that do."""
CONSTANT = 2**FEATURE_BITS - 1
"""The feature that every text has, with the value 1."""
UNIT = 2**16
"""Weights and rarities are stored as whole multiples of 1 / UNIT, which no change of a model's dtype rounds."""
PAIR_WEIGHT, LEAD_TOKENS = 0.4, 64


def to_units(values: Floats) -> np.ndarray:
    return np.rint(values * UNIT).astype(np.int32)


class Bag(NamedTuple):
    """The TF-IDF vectors of some texts, as sparse rows of length 1, each followed by `CONSTANT`."""

    offsets: Ints
    features: Ints
    """Sorted within a row. A token's feature is its id, and a pair's `(first + 1) * vocabulary + second`."""
    values: Floats

    @classmethod
    def of(cls, texts: Sequence[Tokens], rarities: Ints, fading: float = 0.0) -> Self:
        """`rarities` has each token's inverse document frequency. A token with 0 counts only in pairs.

        A feature that first occurs at token `n` is divided by `(1 + n / LEAD_TOKENS) ** fading`.
        """
        size, vocabulary = len(texts), len(rarities)
        constants = (np.arange(size) << FEATURE_BITS) | CONSTANT
        keys, seconds = _occurrences(texts, vocabulary)
        places = np.concatenate([np.arange(len(ids)) for ids in texts])
        keys, firsts, counts = np.unique(np.append(keys, constants), return_index=True, return_counts=True)
        places = np.concatenate([places, places[seconds], np.zeros(size, np.int64)])[firsts]
        rows, features = keys >> FEATURE_BITS, keys & CONSTANT
        is_constant = features == CONSTANT
        first, last = np.divmod(np.where(is_constant, 0, features), vocabulary)
        weights = rarities[last].astype(np.float64)
        weights = np.where(first > 0, PAIR_WEIGHT * (weights + rarities[first - 1]) / 2, weights)
        values = (1 + np.log(counts)) * weights * ~is_constant / (1 + places / LEAD_TOKENS) ** fading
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

    A parent's `[END]` is the parent itself. Under the parent `NAMES` is an index of the labels' own TF-IDF vectors,
    and under `LABELS` are their regressions.
    """

    rarities: Ints
    keys: Ints
    targets: Ints
    """The children."""
    weights: Ints

    def ranges(self, bag: Bag, rows: Ints, parents: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """A text's features that have weights under a parent: (position in `rows`, in `bag`, their start, end)."""
        asked, items = spans(bag.offsets[rows], bag.offsets[rows + 1])
        keys = (parents[asked] << FEATURE_BITS) | bag.features[items]
        order = keys.argsort(kind="stable")  # Searches in order find most of their way in the processor's cache.
        starts, ends = np.zeros((2, len(keys)), np.int64)
        starts[order] = self.keys.searchsorted(keys[order])
        is_known = self.keys.take(starts, mode="clip") == keys if len(self.keys) else ends > 0
        order, known = order[is_known[order]], is_known.nonzero()[0]
        ends[order] = self.keys.searchsorted(keys[order], "right")
        return asked[known], items[known], starts[known], ends[known]

    def look_up(self, bag: Bag, rows: Ints, parents: Ints) -> tuple[Ints, Ints, Ints, Floats]:
        """Each weight in the `ranges`: (position in `rows`, in `bag`, child, weight)."""
        asked, items, starts, ends = self.ranges(bag, rows, parents)
        found, entries = spans(starts, ends)
        return asked[found], items[found], self.targets[entries].astype(np.int64), self.weights[entries] / UNIT
