"""Cuts a taxonomy down to some of its branches."""

from collections.abc import Callable, Sequence

import numpy as np

from constrained_generation.arrays import Bools, Ints
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.taxonomy import Taxonomy


def branches_of(taxonomy: Taxonomy, labels: Sequence[Label]) -> Taxonomy:
    """The labels' nodes, with all that is below and above them, and the links among these."""
    if type(taxonomy) is not Taxonomy:  # A checkpoint's code has a class of its own, which may be an older one.
        taxonomy = Taxonomy.from_dict(taxonomy.to_dict())
    lookup = Lookup(taxonomy)
    tops = np.array([lookup.find(label) for label in labels])
    is_kept = reached(taxonomy, tops, taxonomy.children_of) | reached(taxonomy, tops, taxonomy.parents_of)
    is_kept[taxonomy.root] = False
    kept = is_kept.nonzero()[0]

    new_numbers = is_kept.cumsum() - 1
    parent_lists: list[list[int]] = [[] for _ in kept]
    children, parents = taxonomy.parents_of(kept)
    is_inside = is_kept[parents]
    for child, parent in zip(children[is_inside].tolist(), new_numbers[parents[is_inside]].tolist(), strict=True):
        parent_lists[child].append(parent)

    nodes = kept.tolist()
    return Taxonomy(
        [taxonomy.ids[node] for node in nodes],
        [taxonomy.names[node] for node in nodes],
        parent_lists,
        [taxonomy.descriptions[node] for node in nodes],
        codes=[taxonomy.codes[node] for node in nodes],
        synonyms=[taxonomy.synonyms[node] for node in nodes],
        translations={language: [names[node] for node in nodes] for language, names in taxonomy.translations.items()},
    )


def reached(taxonomy: Taxonomy, nodes: Ints, neighbours_of: Callable[[Ints], tuple[Ints, Ints]]) -> Bools:
    """`[nodes + 1]`: what any number of steps from `nodes` reaches."""
    is_reached = np.zeros(len(taxonomy) + 1, bool)
    while len(nodes):
        is_reached[nodes] = True
        _, neighbours = neighbours_of(nodes)
        nodes = np.unique(neighbours[~is_reached[neighbours]])
    return is_reached
