"""One vector per node, from its name and its rows: the bottom-up half of the evidence. Only numpy is needed."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from constrained_generation.arrays import PILES_PER_PLACE, Floats, Ints
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import UNIT

DIRECTION_UNIT = 2**15 - 1
"""Directions are stored as whole multiples of 1 / DIRECTION_UNIT, which no change of a model's dtype rounds."""
STORED_NAMES = ("text_centre", "name_centre", "directions", "lengths")
CELLS_AT_ONCE = 2**22
LEAST_AT_ONCE = 32
"""A product with fewer queries waits for memory most of the time."""


def unit(vectors: Floats) -> Floats:
    """Scaled to length 1 along the last axis. A zero vector stays zero."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


class Prototypes:
    """Per node, the sum of the centred embeddings of its name and of the rows that end there.

    The last node is the root, whose rows have no label. All arrays hold integers.

    Args:
        text_centre: `[hidden]`: what is taken from a text's embedding before it is scaled to length 1 again.
        name_centre: `[hidden]`: the same for a name.
        directions: `[nodes + 1, hidden]`: each sum at length 1.
        lengths: `[nodes + 1]`: each sum's length, so that rows can be added later.
    """

    def __init__(
        self, taxonomy: Taxonomy, text_centre: Ints, name_centre: Ints, directions: np.ndarray, lengths: Ints
    ) -> None:
        self.taxonomy = taxonomy
        self.text_centre = text_centre
        self.name_centre = name_centre
        self.directions = directions
        self.lengths = lengths

    @classmethod
    def from_sums(cls, taxonomy: Taxonomy, text_centre: Floats, name_centre: Floats, sums: Floats) -> Self:
        return cls(
            taxonomy,
            text_centre=np.rint(text_centre * UNIT).astype(np.int64),
            name_centre=np.rint(name_centre * UNIT).astype(np.int64),
            directions=np.rint(unit(sums) * DIRECTION_UNIT).astype(np.int16),
            lengths=np.rint(np.linalg.norm(sums, axis=1) * UNIT).astype(np.int64),
        )

    @classmethod
    def from_stored(cls, taxonomy: Taxonomy, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(taxonomy, *(arrays[name] for name in STORED_NAMES))

    def stored(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in STORED_NAMES}

    def sums(self) -> Floats:
        return self.vectors(slice(None)) * (self.lengths[:, None] / UNIT).astype(np.float32)

    def vectors(self, nodes: Ints | slice) -> Floats:
        return np.divide(self.directions[nodes], DIRECTION_UNIT, dtype=np.float32)

    def centred(self, embeddings: Floats) -> Floats:
        """Static vectors give a zero embedding to a text without a known token, and that is near nothing."""
        centred = unit(embeddings - (self.text_centre / UNIT).astype(np.float32))
        return np.where(embeddings.any(-1, keepdims=True), centred, 0)

    def nearest(self, embeddings: Floats, count: int) -> tuple[Ints, Floats]:
        """Each text's `count` nearest nodes and their cosines, as two `[texts, count]` arrays."""
        return nearest(self.centred(embeddings), self._all_vectors, count)

    @cached_property
    def _all_vectors(self) -> Floats:
        return np.asfortranarray(self.vectors(slice(None)))  # A few texts are multiplied far quicker with these.


def nearest(queries: Floats, vectors: Floats, count: int) -> tuple[Ints, Floats]:
    """Each query's nearest vectors, best first, and their products. Both are `[queries, count or fewer]`."""
    count = min(count, len(vectors))
    step = max(LEAST_AT_ONCE, CELLS_AT_ONCE // len(vectors))
    found = [_best_columns(queries[at : at + step] @ vectors.T, count) for at in range(0, max(1, len(queries)), step)]
    positions, products = zip(*found, strict=True)
    return np.concatenate(positions), np.concatenate(products)


def _best_columns(values: Floats, count: int) -> tuple[Ints, Floats]:
    """The columns of each row's `count` highest values, best first, and those values, as in `best_in_groups`."""
    size, width = values.shape
    piles = min(width, max(PILES_PER_PLACE * count, math.isqrt(width * count)))
    tops = values[:, : width - width % piles].reshape(size, width // piles, piles).max(1)
    tops.sort()
    rows, columns = np.divmod(np.flatnonzero(values >= tops[:, -count, None]), width)
    order = np.lexsort((-values[rows, columns], rows))
    best = columns[order[rows.searchsorted(np.arange(size))[:, None] + np.arange(count)]]
    return best, np.take_along_axis(values, best, 1)
