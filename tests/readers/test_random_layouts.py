"""A random tree in a random layout, under headers that mean nothing, comes back the same or is refused."""

import os
from collections import Counter

import pytest
from random_taxonomies import Case, write_case

from constrained_generation import HidecError, Taxonomy

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CASES = int(os.environ.get("HIDEC_TEST_LAYOUTS", 400))


def paths(taxonomy):
    return sorted(tuple(taxonomy.path(node)) for node in range(len(taxonomy)))


def test_most_files_need_no_flag_and_none_is_misread(tmp_path):
    outcomes = Counter()
    for seed in range(CASES):
        case = Case(seed)
        file = write_case(case, tmp_path)
        try:
            assert paths(Taxonomy.from_file(file)) == case.expected(), f"seed {seed}"
            outcomes["read"] += 1
        except HidecError as refusal:
            offered = [paths(Taxonomy.from_file(file, **each.options)) for each in getattr(refusal, "readings", [])]
            outcomes["offered" if case.expected() in offered else "refused"] += 1
    print(dict(outcomes))
    assert outcomes["read"] >= 0.9 * CASES
    assert outcomes["read"] + outcomes["offered"] >= 0.99 * CASES
