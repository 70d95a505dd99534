"""Holds out validation rows when the user gives none, and sets some of them aside for the promise.

Copies of a row stay together, since a model that has learnt one of them knows them all.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from constrained_generation.arrays import Bools, Ints
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import LEAST_ROWS, ONE_ROW_IN, rows_set_aside
from modeling_hidec.core.text import text_digests
from modeling_hidec.data.sheet_columns import RANDOM

Tokenize = Callable[[Sequence[str]], list[list[int]]]

ROWS_AT_ONCE = 2048
SHARE = 0.1
LEAST = 10
MOST = 5000
SMALL_ROWS = 2000
"""Fewer rows than this, with no validation file, are calibrated by folds."""
_HOLD_OUT, _SET_ASIDE = 1, 2
"""Each draw has its own stream. The seed's plain one may undo a user's shuffle with that seed."""


def copy_groups(texts: Sequence[str], tokenize: Tokenize | None = None) -> Ints:
    """For each row, the number of the first row that it is a copy of, which may be its own.

    Copies differ only in markup, case, spacing or punctuation, or give the model the same tokens.
    """
    by_letters = _first_equal(text_digests(texts))
    if tokenize is None or not texts:
        return by_letters
    chunks = (tokenize(texts[start : start + ROWS_AT_ONCE]) for start in range(0, len(texts), ROWS_AT_ONCE))
    by_tokens = _first_equal([hash(tuple(ids)) for chunk in chunks for ids in chunk])
    rows = np.tile(np.arange(len(texts)), 2)
    links = coo_matrix((np.ones(len(rows), bool), (rows, np.append(by_letters, by_tokens))), (len(texts), len(texts)))
    return _first_equal(connected_components(links, directed=False)[1])


def is_learnt(model: Predictor, texts: Sequence[str], groups: Ints) -> Bools:
    """Marks the rows whose group holds a training text of the model."""
    return np.isin(groups, groups[model.has_learnt(texts)])


def is_first_copy(groups: Ints) -> Bools:
    """Marks one row of each group."""
    return _first_equal(groups) == np.arange(len(groups))


def _first_equal(keys: Sequence[int] | Ints) -> Ints:
    _, firsts, inverse = np.unique(np.array(keys, np.int64), return_index=True, return_inverse=True)
    return firsts[inverse]


class ValidationRoles(NamedTuple):
    """What the validation rows are used for."""

    tests: Bools
    """The row is evidence for the promise."""
    groups: Ints
    """Each row's group of copies."""
    unchecked: Sequence[str | None] = ()
    """The texts of further rows that were drawn for the promise, but that nobody labelled. None for a deleted row."""

    @property
    def fits(self) -> Bools:
        """The other rows choose the epoch and fit the calibration."""
        return ~self.tests


def hold_out(groups: Ints, is_new: Bools, seed: int, is_small: bool = False, origins: Sequence[str] = ()) -> Bools:
    """Which rows to validate on: a tenth, or none if fewer than `LEAST` can be spared.

    They are like the new rows that the model will get. Rows are drawn in a random order, whatever their labels, and
    one counts once no copy of it is left to train on. So a text that recurs often stays in training.

    Small data spares only the rows that a promise needs, and none if those would be too few. A sheet's random rows
    are meant for the promise, and are held out besides, up to half of all rows.

    Args:
        groups: Each row's group of copies.
        is_new: Marks the rows that the model has not learnt in an earlier training.
    """
    count = len(groups)
    is_random = _is_random(origins, count)
    is_eligible = may_promise(origins, count)
    room = min(MOST, int(is_new.sum() * SHARE))
    if is_small:
        usual = int((is_eligible & is_new).sum() * SHARE)
        room = usual // ONE_ROW_IN if usual >= LEAST_ROWS else 0

    turns = _last_in_group(groups, np.random.default_rng([seed, _HOLD_OUT]).permutation(count))
    is_drawn = is_new & _last_in_group(groups, is_random)
    is_ordinary = is_new & ~is_drawn
    if is_small:
        is_ordinary &= ~_last_in_group(groups, ~is_eligible)
    held = _earliest(turns, is_drawn, min(MOST, count // 2)) | _earliest(turns, is_ordinary, room)
    return held if held.sum() >= LEAST else np.zeros(count, bool)


def set_aside(groups: Ints, seed: int, origins: Sequence[str] = ()) -> Bools:
    """The validation rows to keep from all tuning: a third, more if they are many, and none if few are distinct.

    Each row is drawn by itself, so that a text which recurs is among them as often as it comes. A sheet's random rows
    are all kept, as far as a fifth of the rows is left. Its other rows never are.
    """
    count = len(groups)
    order = np.random.default_rng([seed, _SET_ASIDE]).permutation(count)
    is_random = _is_random(origins, count)[order]
    ordinary = order[may_promise(origins, count)[order] & ~is_random]
    distinct = len(np.unique(groups[ordinary]))
    wanted = len(ordinary) * rows_set_aside(distinct) // max(1, distinct)
    chosen = np.append(order[is_random], ordinary[:wanted])
    most = count - max(LEAST, count // 5)
    return np.isin(np.arange(count), chosen[: max(0, most)])


def may_promise(origins: Sequence[str], rows: int) -> Bools:
    """Rows that were picked, or that a model labelled, are no evidence of how often answers are right."""
    return np.isin(origins, ["", RANDOM]) if len(origins) else np.ones(rows, bool)


def _is_random(origins: Sequence[str], rows: int) -> Bools:
    return np.isin(origins, [RANDOM]) if len(origins) else np.zeros(rows, bool)


def _last_in_group(groups: Ints, values: np.ndarray) -> np.ndarray:
    """For each row, the highest of its group's `values`."""
    highest = np.zeros(groups.max(initial=0) + 1, values.dtype)
    np.maximum.at(highest, groups, values)
    return highest[groups]


def _earliest(turns: Ints, candidates: Bools, most: int) -> Bools:
    """Up to `most` of the candidates. Rows with the same turn are taken together."""
    waiting = np.sort(turns[candidates])
    return candidates & (turns < waiting[most]) if most < len(waiting) else candidates
