"""The lexical channel's data: texts as TF-IDF vectors of tokens and token pairs, and sparse weights for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Floats, Ints, Tokens, least_per_key, offsets_of, run_starts, runs, spans
from constrained_generation.labels.node_sets import pair_keys
from constrained_generation.labels.taxonomy import Taxonomy

FEATURE_BITS = 39
"""A weight's key holds its feature in this many low bits, and its parent node above them."""
MOST_TOKENS = 741_000
"""The pairs of a larger vocabulary would not fit in those bits."""
LABELS = 2**24 - 2
"""A reserved parent id, under which the labels' regressions are kept."""
NAMES = 2**24 - 1
"""A reserved parent id, under which the TF-IDF vectors of the labels' names are kept."""
CONSTANT = 2**FEATURE_BITS - 1
"""The feature that every text has, with the value 1."""
UNIT = 2**16
"""Weights and IDFs are stored as whole multiples of 1 / UNIT, which no change of a model's dtype rounds."""
PAIR_WEIGHT = 0.4
"""A pair's IDF is this share of the mean of its two tokens'."""
LEAD_TOKENS = 64
"""The scale, in tokens, on which late features fade."""
STORED_NAMES = ("rarities", "keys", "targets", "weights")
"""What checkpoints and exports call the fields of a `Lexicon`."""


def faded(positions: Any, fading: float) -> Any:
    """What a token counts at each position, from 1 at the first. It takes arrays and tensors alike."""
    return (1 + positions / LEAD_TOKENS) ** -fading


def to_units(values: Floats) -> np.ndarray:
    return np.rint(values * UNIT).astype(np.int32)


def feature_keys(owners: Ints | int, features: Ints | int) -> Ints:
    """One sortable integer for each feature under its owner, which is a parent node or a row."""
    return (np.asarray(owners, np.int64) << FEATURE_BITS) | features


def owners_of(keys: Ints) -> Ints:
    return keys >> FEATURE_BITS


def features_of(keys: Ints) -> Ints:
    return keys & CONSTANT


def idf_of_features(features: Ints, idf: Ints) -> Floats:
    """`idf` has that of each token. No feature may be `CONSTANT`."""
    first, last = np.divmod(features, len(idf))
    of_last = idf[last].astype(np.float64)
    return np.where(first > 0, PAIR_WEIGHT * (of_last + idf[first - 1]) / 2, of_last)


class Bag(NamedTuple):
    """The TF-IDF vectors of some texts, as sparse rows of length 1, each followed by `CONSTANT`."""

    offsets: Ints
    """`[texts + 1]`: where each text's items start."""
    features: Ints
    """Sorted within a row. A token's feature is its id, and a pair's `(first + 1) * vocabulary + second`."""
    values: Floats

    @classmethod
    def of(cls, texts: Sequence[Tokens], idf: Ints, fading: float = 0.0) -> Self:
        """`idf` has each token's inverse document frequency. A token with 0 counts only in pairs.

        A feature that first occurs at token `n` is multiplied by `faded(n, fading)`.
        """
        size = len(texts)
        keys, pair_ends = _occurrences(texts, len(idf))
        keys = np.append(keys, feature_keys(np.arange(size), CONSTANT))
        _, positions = spans(np.zeros(size, np.int64), np.array([len(ids) for ids in texts]))
        positions = np.concatenate([positions, positions[pair_ends], np.zeros(size, np.int64)])
        keys, first_positions, counts = least_per_key(keys, positions)
        rows = owners_of(keys)
        features = features_of(keys)

        is_constant = features == CONSTANT
        weights = idf_of_features(np.where(is_constant, 0, features), idf)
        values = (1 + np.log(counts)) * weights * faded(first_positions, fading)
        values[is_constant] = 0
        values /= np.sqrt(np.bincount(rows, values**2, size) + 1e-12)[rows]
        values[is_constant] = 1

        used = values > 0
        return cls(offsets_of(np.bincount(rows[used], minlength=size)), features[used], values[used])

    @property
    def size(self) -> int:
        """The number of texts."""
        return len(self.offsets) - 1

    def item_rows(self) -> Ints:
        """The text that each item belongs to."""
        return np.repeat(np.arange(self.size), np.diff(self.offsets))

    def take(self, rows: Ints) -> "Bag":
        _, items = spans(self.offsets[rows], self.offsets[rows + 1])
        return Bag(offsets_of(np.diff(self.offsets)[rows]), self.features[items], self.values[items])

    def spread(self, texts: Sequence[Tokens], vocabulary: int, amounts: Floats) -> Floats:
        """`[texts, longest]`: an amount per item of the bag, shared among the tokens that make up the item."""
        keys, pair_ends = _occurrences(texts, vocabulary)
        item_keys = feature_keys(self.item_rows(), self.features)
        items = item_keys.searchsorted(keys)  # Never past the end, as a row's last item is the constant.
        _, groups, repeats = np.unique(keys, return_inverse=True, return_counts=True)
        shares = np.where(item_keys[items] == keys, amounts[items], 0) / repeats[groups]

        lengths = np.array([len(ids) for ids in texts])
        by_token = shares[: lengths.sum()]
        half_by_pair = shares[lengths.sum() :] / 2
        by_token[pair_ends] += half_by_pair
        by_token[pair_ends - 1] += half_by_pair
        result = np.zeros((len(texts), lengths.max()))
        result[np.arange(lengths.max()) < lengths[:, None]] = by_token
        return result


def _occurrences(texts: Sequence[Tokens], vocabulary: int) -> tuple[Ints, Ints]:
    """The (row, feature) key of every token and then of every pair, and the position of each pair's second token."""
    tokens = np.concatenate(texts).astype(np.int64)
    tokens[tokens >= vocabulary] = 0  # These were added to the tokenizer after training.
    rows = np.repeat(np.arange(len(texts)), [len(ids) for ids in texts])
    pair_ends = 1 + (rows[1:] == rows[:-1]).nonzero()[0]
    pairs = (tokens[pair_ends - 1] + 1) * vocabulary + tokens[pair_ends]
    return np.concatenate([feature_keys(rows, tokens), feature_keys(rows[pair_ends], pairs)]), pair_ends


class LexiconShape(NamedTuple):
    """What a config records of a lexicon."""

    vocabulary: int
    weights: int
    rows: int
    """How many training rows the weights were fitted to."""


class Ranges(NamedTuple):
    """The features of some texts that have weights under a parent. Each array has one item per such feature."""

    queries: Ints
    """Which of the (text, parent) queries it answers."""
    items: Ints
    """Its position in the bag."""
    starts: Ints
    """Where its weights start in the lexicon."""
    ends: Ints


class Hits(NamedTuple):
    """The weights in some `Ranges`, one by one."""

    queries: Ints
    items: Ints
    targets: Ints
    weights: Floats


class CellWeights(NamedTuple):
    """The weights under the parents as `Cells` has them: a parent's `[END]`, and then each of its children."""

    columns: np.ndarray
    """Each weight's cell among those of its parent."""
    intercepts: Floats
    """The weights of `CONSTANT`, for all cells of all parents."""
    offsets: Ints
    """`[nodes + 2]`: where each parent's `intercepts` start."""


@dataclass(frozen=True, eq=False)
class Lexicon:
    """A weight per (parent, feature, child), sorted by the first two. A parent's `[END]` is the parent itself."""

    idf: Ints
    """`[vocabulary]`"""
    keys: Ints
    targets: Ints
    """The children."""
    weights: Ints
    _by_cell: list[CellWeights] = field(default_factory=list, init=False, repr=False)

    def stored(self) -> dict[str, np.ndarray]:
        return dict(zip(STORED_NAMES, (self.idf, self.keys, self.targets, self.weights), strict=True))

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(*(arrays[name] for name in STORED_NAMES))

    def ranges(self, bag: Bag, rows: Ints, parents: Ints) -> Ranges:
        """Each query is one of the bag's `rows` under one of the `parents`. `CONSTANT` is left to `by_cell`."""
        queries, items = spans(bag.offsets[rows], bag.offsets[rows + 1] - 1)
        wanted = feature_keys(parents, 0).take(queries) | bag.features.take(items)
        keys, starts = self._index
        places = keys.searchsorted(wanted)
        known = (keys.take(places) == wanted).nonzero()[0]
        places = places.take(known)
        return Ranges(queries.take(known), items.take(known), starts.take(places), starts.take(places + 1))

    def look_up(self, bag: Bag, rows: Ints, parents: Ints) -> Hits:
        ranges = self.ranges(bag, rows, parents)
        found, entries = spans(ranges.starts, ranges.ends)
        targets = self.targets[entries].astype(np.int64)
        return Hits(ranges.queries[found], ranges.items[found], targets, self.weights[entries] / UNIT)

    def products(self, starts: Ints, ends: Ints, values: Floats, owners: Ints) -> tuple[Ints, Floats]:
        """For the weights in some ranges: their items of `owners`, and each weight times its range's value."""
        found, weights = runs(starts, ends, owners, self.weights)
        amounts = weights.astype(np.float32)
        amounts *= (values / UNIT).astype(np.float32).repeat(ends - starts)
        return found, amounts

    @cached_property
    def matches_labels(self) -> bool:
        """Whether it has any weights under `LABELS` or `NAMES`."""
        return bool((owners_of(self.keys[-1:]) >= LABELS).any())

    def by_cell(self, taxonomy: Taxonomy) -> CellWeights:
        """It is worked out once, as a lexicon serves one taxonomy."""
        if not self._by_cell:
            keys = self.keys[: self.keys.searchsorted(feature_keys(LABELS, 0))]
            parents = owners_of(keys)
            targets = self.targets[: len(keys)]
            owners, children = taxonomy.children_of(np.arange(taxonomy.root + 1))
            links = pair_keys(owners, children).searchsorted(pair_keys(parents, targets))
            firsts = offsets_of(taxonomy.child_counts)
            columns = np.where(targets == parents, 0, 1 + links - firsts[parents]).astype(np.int32)
            offsets = offsets_of(1 + taxonomy.child_counts)
            constants = (features_of(keys) == CONSTANT).nonzero()[0]
            intercepts = np.zeros(offsets[-1], np.float32)
            intercepts[offsets[parents[constants]] + columns[constants]] = self.weights[constants] / UNIT
            self._by_cell.append(CellWeights(columns, intercepts, offsets))
        return self._by_cell[0]

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        """The distinct keys, and where the weights of each start. One more is above all that can be looked up."""
        starts = run_starts(self.keys)
        return np.append(self.keys[starts], np.iinfo(np.int64).max), np.append(starts, len(self.keys))
