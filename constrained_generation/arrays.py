"""Helpers for numpy, mostly for ragged data in flat arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
Bools = NDArray[np.bool_]
Tokens = Sequence[int] | np.ndarray

LONG_RUN = 256
"""From this mean length on, runs are copied whole and not item by item."""
PILES_PER_PLACE = 4
"""To find the best few items, all are dealt into this many piles for each one that is wanted."""


def sigmoid(logits: Floats) -> Floats:
    """The logistic function, in a form that cannot overflow."""
    return np.exp(-np.logaddexp(0.0, -logits))


def offsets_of(sizes: Ints) -> Ints:
    """`[runs] -> [runs + 1]`: where each consecutive run starts, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=offsets[1:])
    return offsets


def run_starts(keys: Ints) -> Ints:
    """Where each run of equal keys starts."""
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return is_first.nonzero()[0]


def spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Every position in the ranges `starts[i]:ends[i]`, as (its owner `i`, the position).

    `starts` and `ends` are `[ranges]`. For the ranges 5:7 and 2:3, the owners are `[0, 0, 1]` and
    the positions are `[5, 6, 2]`.
    """
    sizes = ends - starts
    owners = np.arange(len(sizes)).repeat(sizes)
    shifts = ends - sizes.cumsum()
    positions = np.arange(len(owners)) + shifts[owners]
    return owners, positions


def runs(starts: Ints, ends: Ints, *arrays: np.ndarray) -> list[np.ndarray]:
    """Of each array, the items in the ranges `starts[i]:ends[i]`, one range after another."""
    sizes = ends - starts
    if sizes.sum() > LONG_RUN * len(sizes):
        slices = list(map(slice, starts.tolist(), ends.tolist()))
        return [np.concatenate([array[run] for run in slices]) for array in arrays]
    positions = (ends - sizes.cumsum()).repeat(sizes)
    positions += np.arange(len(positions))
    return [array.take(positions) for array in arrays]


def least_per_key(keys: Ints, values: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct keys in order, the least value of each, and how often each occurs."""
    order = keys.argsort()  # Several times as quick as the stable sort in `np.unique`.
    keys = keys[order]
    firsts = run_starts(keys)
    return keys[firsts], np.minimum.reduceat(values[order], firsts), np.diff(firsts, append=len(keys))


def ranks(groups: Ints, scores: Floats | None = None) -> Ints:
    """Each item's rank in its group, from 0: by falling score if given, and then by position.

    `groups`, `scores` and the result are `[items]`.
    """
    order = np.argsort(groups, kind="stable") if scores is None else np.lexsort((-scores, groups))
    sorted_groups = groups[order]
    group_starts = np.searchsorted(sorted_groups, sorted_groups)
    result = np.empty(len(groups), np.int64)
    result[order] = np.arange(len(groups)) - group_starts
    return result


def best_in_groups(groups: Ints, scores: Floats, count: int) -> Ints:
    """The positions at which `ranks(groups, scores) < count`. Groups are numbered from 0.

    Large groups are not sorted whole. Items are dealt into piles, and the piles' best give a bound that few reach.
    """
    group_count = int(groups.max(initial=0)) + 1
    if len(groups) <= group_count * count:
        return (ranks(groups, scores) < count).nonzero()[0]
    piles = PILES_PER_PLACE * count
    tops = np.full((group_count, piles), -np.inf, scores.dtype)
    np.maximum.at(tops.ravel(), groups * piles + np.arange(len(groups)) % piles, scores)
    tops.sort()
    hopeful = (scores >= tops[groups, -count]).nonzero()[0]
    return hopeful[ranks(groups[hopeful], scores[hopeful]) < count]
