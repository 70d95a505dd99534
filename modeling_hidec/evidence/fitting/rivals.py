"""Groups the children of a wide parent by their words, so that each is fitted against its likely rivals."""

import math

import numpy as np
from scipy.sparse import csr_matrix

from constrained_generation.arrays import Ints

ROUNDS = 8


def similar_groups(vectors: csr_matrix, most: int) -> list[Ints]:
    """The rows' numbers, in groups of nearly equal size and at most `most`, by balanced two-means."""
    random = np.random.default_rng(0)
    groups = []
    pending = [np.arange(vectors.shape[0])]
    while pending:
        rows = pending.pop()
        count = math.ceil(len(rows) / most)
        if count == 1:
            groups.append(np.sort(rows))
            continue
        cut = len(rows) * (count // 2) // count
        sides = np.where(np.arange(len(rows)) < cut, -1 / cut, 1 / (len(rows) - cut))
        own = vectors[rows]
        order = random.permutation(len(rows))
        for _ in range(ROUNDS):
            difference_of_means = own.T @ sides[order.argsort()]
            order = np.argsort(own @ difference_of_means, kind="stable")
        pending += [rows[order[:cut]], rows[order[cut:]]]
    return groups
