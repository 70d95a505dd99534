"""Chooses rows: a random sample, and those whose labels would teach the most. Only numpy is needed.

A labelled row covers each of its neighbours by their similarity. Each pick is the row that adds the most cover, with
every neighbour weighted by how unsure the model is of it. So a pick is typical of many unsure rows, and unlike the rows
that are labelled or already picked. The rows that are least sure themselves are often odd ones, which teach less.
"""

import heapq
import random
from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from constrained_generation.arrays import Floats
from modeling_hidec.evidence.prototypes import nearest, unit

NEIGHBOURS = 16
Item = TypeVar("Item")


def pick_rows(vectors: Floats, doubts: Floats, labelled: Floats, count: int) -> list[int]:
    """The positions of up to `count` rows, the most useful first.

    Args:
        vectors: `[rows, width]`: the candidates' embeddings.
        doubts: `[rows]`: the probability that the model's answer is wrong.
        labelled: `[labelled rows, width]`
    """
    if not count or not len(vectors):
        return []
    centre = vectors.mean(0)  # What all texts have in common.
    vectors = unit(vectors - centre)
    neighbours, reach = nearest(vectors, vectors, NEIGHBOURS)
    cover: Floats = np.zeros(len(vectors))
    if len(labelled):
        _, cosines = nearest(vectors, unit(labelled - centre), 1)
        cover = cosines[:, 0].clip(min=0)

    def gain(row: int) -> float:
        own = neighbours[row]
        return float(doubts[own] @ np.maximum(reach[row] - cover[own], 0))

    # A gain only ever falls, so it is computed again only when its row comes to the top.
    queue = [(-gain(row), row) for row in range(len(vectors))]
    heapq.heapify(queue)
    picked: list[int] = []
    while queue and len(picked) < count:
        _, row = heapq.heappop(queue)
        entry = (-gain(row), row)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
            continue
        picked.append(row)
        cover[neighbours[row]] = np.maximum(cover[neighbours[row]], reach[row])
    return picked


def sample_stream(items: Iterable[Item], size: int, seed: int) -> tuple[list[Item], int]:
    """Up to `size` of the items in a random order, and how many items there were. This is reservoir sampling."""
    generator = random.Random(seed)
    kept: list[Item] = []
    count = 0
    for count, item in enumerate(items, 1):
        if len(kept) < size:
            kept.append(item)
        elif (place := generator.randrange(count)) < size:
            kept[place] = item
    generator.shuffle(kept)
    return kept, count
