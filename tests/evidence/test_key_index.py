"""The hash index against a binary search."""

import numpy as np
import pytest

from modeling_hidec.evidence.key_index import KeyIndex


@pytest.mark.parametrize("size", [0, 1, 7, 64, 5000])
def test_it_finds_the_runs_that_a_binary_search_finds(size):
    random = np.random.default_rng(size)
    pool = np.append(random.integers(0, 2**63, size + 3), np.arange(size + 3))
    stored = np.sort(random.choice(pool, size))
    wanted = random.choice(pool, 3 * len(pool))
    starts, ends = stored.searchsorted(wanted), stored.searchsorted(wanted, "right")
    known = (starts < ends).nonzero()[0]
    for found, expected in zip(KeyIndex(stored).find(wanted), (known, starts[known], ends[known]), strict=True):
        np.testing.assert_array_equal(found, expected)
