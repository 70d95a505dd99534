"""Holds out validation rows when the user gives none, and sets some of them aside for the promise."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints
from modeling_hidec.inference.promise import LEAST_ROWS, ONE_ROW_IN
from modeling_hidec.training.copies import is_first_copy

SHARE = 0.1
LEAST = 10
MOST = 5000
SMALL_ROWS = 2000
"""Fewer rows than this, with no validation file, are calibrated by folds."""


class ValidationRoles(NamedTuple):
    """What each validation row is used for. Further copies of a row that tests have neither role."""

    fits: Bools
    """The row chooses the epoch and fits the calibration."""
    tests: Bools
    """The row is evidence for the promised precision."""


def hold_out(groups: Ints, labels: list[list[int]], seed: int, is_small: bool = False) -> Bools:
    """Which rows to validate on: a tenth, or none if fewer than `LEAST` can be spared.

    Small data spares only the rows that a promise needs, and none if those would be too few.
    No label loses its last training row, and the copies in one of the `groups` stay on one side.
    """
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    candidates = list(members.values())
    outcomes = [nodes or [-1] for nodes in labels]  # "No label" needs an example too.
    left = Counter(node for nodes in outcomes for node in nodes)
    held = np.zeros(len(groups), bool)
    room = min(MOST, int(len(groups) * SHARE))
    if is_small:
        room = room // ONE_ROW_IN if room >= LEAST_ROWS else 0
    for index in np.random.default_rng(seed).permutation(len(candidates)):
        rows = candidates[index]
        taken = Counter(node for row in rows for node in outcomes[row])
        if len(rows) <= room and all(left[node] > count for node, count in taken.items()):
            held[rows] = True
            left.subtract(taken)
            room -= len(rows)
    return held if held.sum() >= LEAST else np.zeros(len(groups), bool)


def assign_roles(texts: list[str], groups: Ints, seed: int) -> ValidationRoles:
    """Keep a third of the distinct rows from all tuning, or none if they are few."""
    distinct, numbers = np.unique(groups, return_inverse=True)
    count = len(distinct) // ONE_ROW_IN if len(distinct) >= LEAST_ROWS else 0
    is_chosen = np.random.default_rng(seed).permutation(len(distinct)) < count
    return roles_of(texts, groups, is_chosen[numbers])


def roles_of(texts: list[str], groups: Ints, is_chosen: Bools) -> ValidationRoles:
    """Copies are no independent evidence, so one of them tests. A blank text is never answered under a promise."""
    has_text = np.array([bool(text.strip()) for text in texts], bool)
    is_set_aside = is_chosen & has_text
    return ValidationRoles(fits=~is_set_aside, tests=is_set_aside & is_first_copy(groups))
