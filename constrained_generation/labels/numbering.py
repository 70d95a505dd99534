"""Tells siblings of the same name apart in written paths: `Other`, `(2) Other`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from constrained_generation.labels.taxonomy import Taxonomy


def numbered(name: str, mark: int) -> str:
    """The mark 0 leaves a name as it is."""
    return f"({mark + 1}) {name}" if mark else name


def distinct_names(taxonomy: Taxonomy, names: Sequence[str], leaves_only: bool = False) -> list[str]:
    """`names`, which has a text per node, with a number before each that an earlier sibling has too.

    Args:
        leaves_only: Paths end only at leaves. So a leaf and an inner node cannot be confused, and may share a name.
    """
    parents, children = taxonomy.children_of(np.arange(len(taxonomy) + 1))
    links = list(zip(parents.tolist(), children.tolist(), strict=True))
    is_leaf = taxonomy.is_leaf.tolist()
    marks = [0] * len(taxonomy)
    while True:  # A numbered name may clash again: under another parent, or with a name that starts with a number.
        texts = list(map(numbered, names, marks))
        alike = defaultdict(list)
        for parent, child in links:
            alike[parent, texts[child], leaves_only and is_leaf[child]].append(child)
        if len(alike) == len(links):
            return texts
        highest = max(marks)
        for siblings in alike.values():
            for rank, node in enumerate(siblings[1:], 1):
                marks[node] = max(marks[node], highest + rank)
