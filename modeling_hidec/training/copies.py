"""Finds rows that are copies of each other. A model that has learnt one of them knows them all."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from constrained_generation.arrays import Bools, Ints
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.text import text_digests

Tokenize = Callable[[Sequence[str]], list[list[int]]]

ROWS_AT_ONCE = 2048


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
