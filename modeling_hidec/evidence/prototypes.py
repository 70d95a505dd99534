"""One vector per node, from its name and its rows: the bottom-up half of the evidence. Only numpy is needed."""

from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from constrained_generation.arrays import Floats, Ints
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import UNIT

DIRECTION_UNIT = 2**15 - 1
"""Directions are stored as whole multiples of 1 / DIRECTION_UNIT, which no change of a model's dtype rounds."""
STORED_NAMES = ("text_centre", "name_centre", "directions", "lengths")
COMPARED_PER_NEIGHBOUR = 1024
"""Up to this many nodes for each that is wanted, a text is compared with all. Beyond, with its nearest blocks.

That can miss a label whose siblings are unrelated to it, as in a flat list.
"""
BLOCK_NODES = 32
NO_NODE = -1
CELLS_AT_ONCE = 2**22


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
        """Each text's `count` nearest nodes and their cosines, as two `[texts, count]` arrays in no order."""
        texts = self.centred(embeddings)
        count = min(count, len(self.directions))
        is_exact = len(self.directions) <= COMPARED_PER_NEIGHBOUR * count
        search = self._nearest_of_all if is_exact else self._nearest_in_blocks
        size = CELLS_AT_ONCE // (len(self.directions) if is_exact else len(self._blocks))
        found = [search(texts[at : at + size], count) for at in range(0, len(texts), size)]
        nodes, cosines = zip(*found, strict=True)
        return np.concatenate(nodes), np.concatenate(cosines)

    def _nearest_of_all(self, texts: Floats, count: int) -> tuple[Ints, Floats]:
        return _best(texts @ self._all_vectors.T, count)

    def _nearest_in_blocks(self, texts: Floats, count: int) -> tuple[Ints, Floats]:
        blocks, _ = _best(texts @ self._block_vectors.T, count)
        nodes = self._blocks[blocks].reshape(len(texts), -1)
        products = np.empty(nodes.shape, np.float32)
        for row, own in enumerate(nodes):
            products[row] = self.directions.take(own, 0).astype(np.float32) @ texts[row]
        products[nodes == NO_NODE] = -np.inf
        places, products = _best(products, count)
        return np.take_along_axis(nodes, places, 1), products / DIRECTION_UNIT

    @cached_property
    def _all_vectors(self) -> Floats:
        return self.vectors(slice(None))

    @cached_property
    def _blocks(self) -> Ints:
        """`[blocks, BLOCK_NODES]`. Siblings are alike, so they share a block. `NO_NODE` fills up the last."""
        by_parent = np.argsort(self.taxonomy.first_parents, kind="stable")
        return np.append(by_parent, np.full(-len(by_parent) % BLOCK_NODES, NO_NODE)).reshape(-1, BLOCK_NODES)

    @cached_property
    def _block_vectors(self) -> Floats:
        sums = np.zeros((len(self._blocks), self.directions.shape[1]), np.float32)
        for nodes in self._blocks.T:
            sums += self.directions[nodes] * (nodes != NO_NODE)[:, None]
        return unit(sums)


def _best(values: Floats, count: int) -> tuple[Ints, Floats]:
    """The columns of each row's `count` highest values, and those values."""
    columns = np.argpartition(values, -count, axis=1)[:, -count:]
    return columns, np.take_along_axis(values, columns, 1)
