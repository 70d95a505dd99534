"""The quick ways through large arrays, against plain sorts and loops."""

import numpy as np
import pytest

from constrained_generation.arrays import best_in_groups, ranks, runs


@pytest.mark.parametrize("longest", [3, 2000])
def test_runs_are_the_slices_one_after_another(longest):
    random = np.random.default_rng(0)
    values = random.random(3000)
    starts = random.integers(1000, size=20)
    ends = starts + random.integers(longest, size=20)
    [found] = runs(starts, ends, values)
    assert found.tolist() == [value for start, end in zip(starts, ends, strict=True) for value in values[start:end]]


@pytest.mark.parametrize("distinct_scores", [3, 10**6])
@pytest.mark.parametrize("size", [0, 30, 5000])
def test_the_best_in_groups_are_those_that_a_sort_finds(size, distinct_scores):
    random = np.random.default_rng(size)
    groups = random.choice(5, size, p=[0.6, 0.001, 0, 0.3, 0.099])
    scores = random.integers(distinct_scores, size=size).astype(float)
    for count in (1, 4):
        assert best_in_groups(groups, scores, count).tolist() == (ranks(groups, scores) < count).nonzero()[0].tolist()
