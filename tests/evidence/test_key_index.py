"""The hash index against a binary search."""

import numpy as np
import pytest

from modeling_hidec.evidence.key_index import KeyIndex

BITS = 39


@pytest.mark.parametrize("size", [0, 1, 7, 64, 5000])
def test_it_finds_the_runs_that_a_binary_search_finds(size):
    random = np.random.default_rng(size)
    all_groups = np.array([0, 1, 5, 6, 2**24 - 1])
    pool = np.append(random.integers(0, 2**BITS, size + 3), [*range(size), 2**BITS - 1])
    stored = np.sort(random.choice(all_groups[[0, 2, 4]], size) << BITS | random.choice(pool, size))
    groups = random.choice(all_groups, 20)
    counts = random.integers(0, len(pool), 20)
    members = random.choice(pool, counts.sum())
    wanted = groups.repeat(counts) << BITS | members
    starts, ends = stored.searchsorted(wanted), stored.searchsorted(wanted, "right")
    known = (starts < ends).nonzero()[0]
    results = KeyIndex(stored, BITS).find(groups, counts, members)
    for found, expected in zip(results, (known, starts[known], ends[known]), strict=True):
        np.testing.assert_array_equal(found, expected)
