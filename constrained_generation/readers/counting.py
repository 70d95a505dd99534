"""Refuses a taxonomy with too many nodes before any is built, which would take gigabytes.

Distinct lines of paths, or distinct cells of one column, cannot be the same node. Their number is
only a lower bound, so `Nodes` still checks the files that pass.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from constrained_generation.files.limits import MAX_NODES, check_limit


def has_many_lines(text: str) -> bool:
    """Whether the text has enough lines to break the limit, and so is worth counting."""
    return len(text) > MAX_NODES and text.count("\n") >= MAX_NODES


def check_distinct(texts: Iterator[str]) -> None:
    """Count the distinct texts that are not blank, by their hashes, until the limit is passed."""
    hashes = map(hash, filter(None, map(str.strip, texts)))
    distinct = np.empty(0, np.int64)
    while True:
        # Enough to pass the limit, and never only a few, since each round sorts everything again.
        batch_size = max(MAX_NODES + 1 - len(distinct), MAX_NODES // 10)
        batch = np.fromiter(islice(hashes, batch_size), np.int64)
        if not len(batch):
            return
        distinct = np.concatenate([distinct, batch])
        distinct.sort()
        is_first_of_its_value = np.append(True, distinct[1:] != distinct[:-1])
        distinct = distinct[is_first_of_its_value]
        check_limit(len(distinct), MAX_NODES, "the number of nodes")
