"""Holds out validation rows when the user gives none, and sets some of them aside for the promise."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints
from modeling_hidec.data.sheet_columns import RANDOM
from modeling_hidec.inference.promise import LEAST_ROWS, ONE_ROW_IN, rows_set_aside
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


def hold_out(
    groups: Ints, labels: list[list[int]], seed: int, is_small: bool = False, origins: Sequence[str] = ()
) -> Bools:
    """Which rows to validate on: a tenth, or none if fewer than `LEAST` can be spared.

    Small data spares only the rows that a promise needs, and none if those would be too few.
    No label loses its last training row, and the copies in one of the `groups` stay on one side.
    A sheet's random rows are meant for the promise, and are held out besides, up to half of all rows.
    """
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    candidates = list(members.values())
    outcomes = [nodes or [-1] for nodes in labels]  # "No label" needs an example too.
    left = Counter(node for nodes in outcomes for node in nodes)
    held = np.zeros(len(groups), bool)
    room = min(MOST, int(len(groups) * SHARE))
    is_eligible = may_promise(origins, len(groups))
    if is_small:
        usual = int(is_eligible.sum() * SHARE)
        room = usual // ONE_ROW_IN if usual >= LEAST_ROWS else 0
    is_random = _is_random(origins, len(groups))
    random_room = min(MOST, len(groups) // 2)
    for index in np.random.default_rng(seed).permutation(len(candidates)):
        rows = candidates[index]
        if is_random[rows].any():  # Sparing a label's last row would bias the sample.
            held[rows] = random_room > 0
            random_room -= len(rows)
            left.subtract(node for row in rows if held[row] for node in outcomes[row])
            continue
        if is_small and not is_eligible[rows].all():
            continue
        taken = Counter(node for row in rows for node in outcomes[row])
        if len(rows) <= room and all(left[node] > count for node, count in taken.items()):
            held[rows] = True
            left.subtract(taken)
            room -= len(rows)
    return held if held.sum() >= LEAST else np.zeros(len(groups), bool)


def assign_roles(texts: list[str], groups: Ints, seed: int, origins: Sequence[str] = ()) -> ValidationRoles:
    """Keep some of the distinct rows from all tuning: a third, more if they are many, and none if they are few.

    A sheet's random rows are all kept, as far as a fifth of the rows is left. Its other rows never are.
    """
    distinct, numbers = np.unique(groups, return_inverse=True)
    order = np.random.default_rng(seed).permutation(len(distinct)).argsort()
    is_random = np.bincount(numbers, _is_random(origins, len(texts)), len(distinct)) > 0
    is_barred = np.bincount(numbers, ~may_promise(origins, len(texts)), len(distinct)) > 0
    ordinary = order[~is_random[order] & ~is_barred[order]]
    chosen = np.append(order[is_random[order] & ~is_barred[order]], ordinary[: rows_set_aside(len(ordinary))])
    most = len(distinct) - max(LEAST, len(distinct) // 5)
    return roles_of(texts, groups, np.isin(numbers, chosen[: max(0, most)]))


def may_promise(origins: Sequence[str], rows: int) -> Bools:
    """Rows that were picked, or that a model labelled, are no evidence of how often answers are right."""
    return np.isin(origins, ["", RANDOM]) if len(origins) else np.ones(rows, bool)


def _is_random(origins: Sequence[str], rows: int) -> Bools:
    return np.isin(origins, [RANDOM]) if len(origins) else np.zeros(rows, bool)


def roles_of(texts: list[str], groups: Ints, is_chosen: Bools) -> ValidationRoles:
    """Copies are no independent evidence, so one of them tests. A blank text is never answered under a promise."""
    has_text = np.array([bool(text.strip()) for text in texts], bool)
    is_set_aside = is_chosen & has_text
    return ValidationRoles(fits=~is_set_aside, tests=is_set_aside & is_first_copy(groups))
