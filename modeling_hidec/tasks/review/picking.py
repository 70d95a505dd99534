"""Picks the rows whose labels would teach the most. Only numpy is needed.

A labelled row covers each of its neighbours by their similarity. Each pick is the row that adds the most cover, with
every neighbour weighted by how unsure the model is of it. So a pick is typical of many unsure rows, and unlike the rows
that are labelled or already picked. The rows that are least sure themselves are often odd ones, which teach less.
"""

import heapq

import numpy as np

from constrained_generation.arrays import Floats
from modeling_hidec.tasks.predict.like_cases import nearest

NEIGHBOURS = 16


def pick_rows(vectors: Floats, doubts: Floats, labelled: Floats, count: int) -> list[int]:
    """The positions of up to `count` rows, the most useful first.

    Args:
        vectors: `[rows, width]`: the candidates' embeddings.
        doubts: `[rows]`: the probability that the model's answer is wrong.
        labelled: `[labelled rows, width]`
    """
    if not count or not len(vectors):
        return []
    centre = vectors.mean(0)
    vectors = _around(centre, vectors)
    neighbours, reach = nearest(vectors, vectors, NEIGHBOURS)
    cover: Floats = np.zeros(len(vectors))
    if len(labelled):
        _, cosines = nearest(vectors, _around(centre, labelled), 1)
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


def _around(centre: Floats, vectors: Floats) -> Floats:
    """Without what all texts have in common, and of length 1 again."""
    centred = vectors - centre
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-9)
