"""What the lexicon's fits share: texts as a sparse matrix, and lists of weights to prune and join."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from constrained_generation.arrays import Bools, Floats, Ints, Tokens, offsets_of, ranks
from modeling_hidec.evidence.lexicon import (
    CONSTANT,
    LABELS,
    NAMES,
    UNIT,
    Bag,
    Lexicon,
    features_of,
    owners_of,
    to_units,
)

ROWS_AT_ONCE = 2048
PARENTS = range(LABELS)
"""The parent ids of the linear classifiers."""
REGRESSION = range(LABELS, NAMES)
NAME_INDEX = range(NAMES, NAMES + 1)


class BagOf(NamedTuple):
    """Makes bags as one model's lexical channel does."""

    idf: Ints
    fading: float = 0.0

    def __call__(self, texts: Sequence[Tokens]) -> Bag:
        return Bag.of(texts, self.idf, self.fading)


class Weights(NamedTuple):
    """Part of a lexicon, in any order and before rounding."""

    keys: Ints
    targets: NDArray[np.integer]
    values: Floats
    importance: Floats
    """How much each weight touches the training rows. Pruning drops the least important."""

    def take(self, kept: Ints | Bools) -> "Weights":
        return Weights._make(array[kept] for array in self)

    def strongest(self, count: int) -> "Weights":
        """A feature counts only for the targets where it weighs most, which bounds a text's work. Intercepts stay."""
        return self.take((ranks(self.keys, np.abs(self.values)) < count) | (features_of(self.keys) == CONSTANT))

    def scaled(self, factor: Floats | float) -> "Weights":
        return self._replace(values=factor * self.values, importance=factor * self.importance)


class TextMatrix(NamedTuple):
    features: Ints
    """The feature of each column. The last is `CONSTANT`."""
    rows: csr_matrix
    reach: Floats
    """Per column, the square root of the number of rows that have it."""


def matrix_of(texts: Sequence[Tokens], bag_of: BagOf) -> TextMatrix:
    bags = [bag_of(texts[start : start + ROWS_AT_ONCE]) for start in range(0, len(texts), ROWS_AT_ONCE)]
    features = np.unique(np.concatenate([np.unique(bag.features) for bag in bags]))
    columns = np.concatenate([features.searchsorted(bag.features).astype(np.int32) for bag in bags])
    offsets = offsets_of(np.concatenate([np.diff(bag.offsets) for bag in bags])).astype(np.int32)
    values = np.concatenate([bag.values for bag in bags])
    rows = csr_matrix((values, columns, offsets), (len(texts), len(features)))
    return TextMatrix(features, rows, np.sqrt(np.bincount(columns)))


def weights_of(lexicon: Lexicon, parents: range) -> Weights:
    """A lexicon's weights under some parent ids."""
    start, stop = owners_of(lexicon.keys).searchsorted([parents.start, parents.stop])
    values = lexicon.weights[start:stop] / UNIT
    return Weights(lexicon.keys[start:stop], lexicon.targets[start:stop], values, 2 * np.abs(values))


def added_up(parts: Iterable[Weights]) -> Weights:
    """Sorted, with one weight for each key and target."""
    weights = joined(parts)
    weights = weights.take(np.lexsort((weights.targets, weights.keys)))
    if not len(weights.keys):
        return weights
    is_first = (np.diff(weights.keys, prepend=-1) != 0) | (np.diff(weights.targets, prepend=-1) != 0)
    firsts = is_first.nonzero()[0]
    return Weights(
        weights.keys[firsts],
        weights.targets[firsts],
        np.add.reduceat(weights.values, firsts),
        np.add.reduceat(weights.importance, firsts),
    )


def join_weights(idf: Ints, parts: Iterable[Weights]) -> Lexicon:
    weights = added_up(parts)
    return Lexicon(idf, weights.keys, weights.targets.astype(np.int32), to_units(weights.values))


def most_important(parts: Iterable[Weights], count: int) -> Weights:
    """At most `count` weights. Besides one part, never more than twice as many are in memory."""
    held: list[Weights] = []
    size = 0
    for part in parts:
        held.append(part)
        size += len(part.keys)
        if size > count:
            held = [_pruned(joined(held), count)]
            size = 0
    return _pruned(joined(held), count)


def joined(parts: Iterable[Weights]) -> Weights:
    empty = Weights(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0), np.zeros(0))
    return Weights._make(map(np.concatenate, zip(empty, *parts, strict=True)))


def _pruned(weights: Weights, count: int) -> Weights:
    weights.importance[features_of(weights.keys) == CONSTANT] = np.inf  # Intercepts always stay.
    if len(weights.keys) <= count:
        return weights
    return weights.take(np.argpartition(-weights.importance, count)[:count])
