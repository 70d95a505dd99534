"""Finds rows that are copies of each other. A model that has learnt one of them knows them all."""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from constrained_generation.arrays import Bools, Ints

Tokenize = Callable[[Sequence[str]], list[list[int]]]

COMPARED_LETTERS = 8192
ROWS_AT_ONCE = 2048


class _LettersOnly(dict[int, int | None]):
    """A table for `str.translate` that drops punctuation, spaces and control characters."""

    def __missing__(self, code: int) -> int | None:
        self[code] = None if unicodedata.category(chr(code))[0] in "PZC" else code
        return self[code]


def copy_groups(texts: Sequence[str], tokenize: Tokenize | None = None) -> Ints:
    """For each row, the number of the first row that it is a copy of, which may be its own.

    Copies differ only in case, spacing or punctuation, or give the model the same tokens.
    """
    letters_only = _LettersOnly()
    beginnings = (unicodedata.normalize("NFKC", text[: 4 * COMPARED_LETTERS]) for text in texts)
    by_letters = _first_equal([hash(text.casefold().translate(letters_only)[:COMPARED_LETTERS]) for text in beginnings])
    if tokenize is None or not texts:
        return by_letters
    chunks = (tokenize(texts[start : start + ROWS_AT_ONCE]) for start in range(0, len(texts), ROWS_AT_ONCE))
    by_tokens = _first_equal([hash(tuple(ids)) for chunk in chunks for ids in chunk])
    rows = np.tile(np.arange(len(texts)), 2)
    links = coo_matrix((np.ones(len(rows), bool), (rows, np.append(by_letters, by_tokens))), (len(texts), len(texts)))
    return _first_equal(connected_components(links, directed=False)[1])


def is_first_copy(groups: Ints) -> Bools:
    """Marks one row of each group."""
    return _first_equal(groups) == np.arange(len(groups))


def _first_equal(keys: Sequence[int] | Ints) -> Ints:
    _, firsts, inverse = np.unique(np.array(keys, np.int64), return_index=True, return_inverse=True)
    return firsts[inverse]
