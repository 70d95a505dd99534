"""Under each parent, one linear classifier per child and one for `[END]`, fitted to the rows and names below it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints, Tokens, offsets_of
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.fitting.svm import LongTextSvms, Svms
from modeling_hidec.evidence.fitting.weights import BagOf, Weights, matrix_of
from modeling_hidec.evidence.lexicon import feature_keys
from modeling_hidec.progress import Progress

SINGLE_PATH_COST = 3.0
MULTI_PATH_COST = 1.0
"""Rows with several labels often lack some that would fit, so they are fitted less closely."""
LEAST_WEIGHT = 0.02
MOST_TOKENS_AT_ONCE = 10_000_000
"""A parent with more tokens below it is fitted to a sample of its rows, which bounds the memory."""
LEAST_NAME_LENGTH = 0.2
LONG_TOKENS = 32
"""Data in which most texts have this many gets `LongTextSvms`."""


class LexicalData(NamedTuple):
    """What a lexicon is fitted to."""

    taxonomy: Taxonomy
    single_path: bool
    texts: Sequence[Tokens]
    labels: list[list[int]]
    names: Sequence[Tokens]
    """One per node."""


class WantedClassifiers(NamedTuple):
    """Both are `[nodes + 1]`."""

    as_child: Bools
    as_end: Bools


def fit_per_parent(
    data: LexicalData, bag_of: BagOf, progress: Progress, wanted: WantedClassifiers | None = None
) -> Iterator[Weights]:
    """One part per classifier. By default all are fitted."""
    taxonomy = data.taxonomy
    everything = np.ones(taxonomy.root + 1, bool)
    wanted = wanted or WantedClassifiers(everything, everything)
    texts = [*data.texts, *data.names]
    members = _Members(taxonomy, [*data.labels, *([node] for node in range(len(taxonomy)))])
    lengths = np.array([len(ids) for ids in texts])
    is_name = np.arange(len(texts)) >= len(data.texts)
    norms = np.where(is_name, _name_norm(lengths[is_name], lengths[~is_name]), 1.0)
    are_long = 2 * np.count_nonzero(lengths[~is_name] >= LONG_TOKENS) > len(data.texts)
    cost = SINGLE_PATH_COST if data.single_path else MULTI_PATH_COST

    _, parents = taxonomy.parents_of(wanted.as_child[:-1].nonzero()[0])
    parents = np.unique(parents)
    with progress.bar("Fitting words", members.count(parents), "row") as bar:
        for parent in parents.tolist():
            rows = _sample(members.of(parent), lengths)
            features, matrix, reach = matrix_of([texts[row] for row in rows], bag_of)
            svms = (
                LongTextSvms(matrix, norms[rows], cost, is_name[rows]) if are_long else Svms(matrix, norms[rows], cost)
            )
            for target, truth in _targets(taxonomy, members, parent, rows, wanted):
                solution = svms.fit(truth)
                kept = (np.abs(solution) >= LEAST_WEIGHT).nonzero()[0]
                targets: np.ndarray = np.full(len(kept), target, np.int32)
                values = solution[kept]
                yield Weights(feature_keys(parent, features[kept]), targets, values, np.abs(values) * reach[kept])
            bar.update(len(members.of(parent)))


class _Members:
    """The rows at or below each node. The root has all."""

    def __init__(self, taxonomy: Taxonomy, labels: list[list[int]]) -> None:
        gold = NodeSets.from_lists(labels).with_ancestors(taxonomy)
        self._rows = np.append(gold.rows[np.argsort(gold.nodes, kind="stable")], np.arange(gold.size))
        self._offsets = offsets_of(np.append(np.bincount(gold.nodes, minlength=taxonomy.root), gold.size))

    def of(self, node: int) -> Ints:
        return self._rows[self._offsets[node] : self._offsets[node + 1]]

    def count(self, nodes: Ints) -> int:
        return int(np.diff(self._offsets)[nodes].sum())


def _targets(
    taxonomy: Taxonomy, members: _Members, parent: int, rows: Ints, wanted: WantedClassifiers
) -> Iterator[tuple[int, Bools]]:
    """Each wanted child with the `rows` that go to it, and then the parent with those that stop there."""
    stops = np.ones(len(rows), bool)
    _, children = taxonomy.children_of(np.array([parent]))
    for child in children.tolist():
        goes = np.isin(rows, members.of(child))
        stops &= ~goes
        if wanted.as_child[child]:
            yield child, goes
    if wanted.as_end[parent]:
        yield parent, stops


def _name_norm(name_lengths: Ints, text_lengths: Ints) -> float:
    """The length of a name's vector. In a long text a name is a small part, and that part must be enough to find it."""
    if not len(text_lengths):
        return 1.0
    share = np.median(name_lengths) / np.median(text_lengths)
    return float(np.clip(np.sqrt(share), LEAST_NAME_LENGTH, 1))


def _sample(rows: Ints, lengths: Ints) -> Ints:
    if lengths[rows].sum() <= MOST_TOKENS_AT_ONCE:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[lengths[shuffled].cumsum() <= MOST_TOKENS_AT_ONCE])
