"""Holds out validation rows when the user gives none, and sets some of them aside for the promise."""

from collections import Counter, defaultdict

import numpy as np

from constrained_generation.arrays import Bools

from ..promise import LEAST_ROWS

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


def promise_rows(texts: list[str], seed: int) -> Bools:
    """Which validation rows to keep from all tuning: a third, or none of few. The rows with one text stay together.

    A blank text is never answered under a promise, so it is no evidence.
    """
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    chosen = np.random.default_rng(seed).permutation(len(numbers)) < len(numbers) // 3 * (len(texts) >= LEAST_ROWS)
    return np.array([chosen[numbers[text]] and bool(text.strip()) for text in texts], bool)
