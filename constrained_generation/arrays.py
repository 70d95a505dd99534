"""Helpers for numpy, mostly for ragged data in flat arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating]
Bools = NDArray[np.bool_]
Tokens = Sequence[int] | np.ndarray


def sigmoid(logits: Floats) -> Floats:
    return np.exp(-np.logaddexp(0.0, -logits))


def offsets_of(sizes: Ints) -> Ints:
    """Where each of several consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Every position in the ranges `starts[i]:ends[i]`, as (the range's number, the position)."""
    sizes = ends - starts
    owners = np.arange(len(sizes)).repeat(sizes)
    return owners, np.arange(len(owners)) + (ends - sizes.cumsum())[owners]


def ranks(groups: Ints, scores: Floats | None = None) -> Ints:
    """Each item's place in its group, from 0: by falling score if given, and then by position."""
    order = np.argsort(groups, kind="stable") if scores is None else np.lexsort((-scores, groups))
    ordered = groups[order]
    result = np.empty(len(groups), np.int64)
    result[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return result
