"""Holds out validation rows when the user gives none."""

from collections import Counter, defaultdict

import numpy as np

from constrained_generation.arrays import Bools

SHARE, LEAST, MOST = 0.1, 10, 5000


def hold_out(texts: list[str], labels: list[list[int]], seed: int) -> Bools:
    """Which rows to validate on: a tenth, or none if fewer than `LEAST` can be spared.

    No label loses its last training row, and the rows with one text stay on one side.
    """
    groups = defaultdict(list)
    for row, text in enumerate(texts):
        groups[text].append(row)
    outcomes = [nodes or [-1] for nodes in labels]  # "No label" needs an example too.
    left = Counter(node for nodes in outcomes for node in nodes)
    held, room = np.zeros(len(texts), bool), min(MOST, int(len(texts) * SHARE))
    candidates = list(groups.values())
    for index in np.random.default_rng(seed).permutation(len(candidates)):
        rows = candidates[index]
        taken = Counter(node for row in rows for node in outcomes[row])
        if len(rows) <= room and all(left[node] > count for node, count in taken.items()):
            held[rows] = True
            left.subtract(taken)
            room -= len(rows)
    return held if held.sum() >= LEAST else np.zeros(len(texts), bool)
