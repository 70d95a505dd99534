"""Under each parent, one linear classifier per child and one for `[END]`, fitted to the rows and names below it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize

from constrained_generation.arrays import Bools, Floats, Ints, Tokens, offsets_of, spans
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.fitting.rivals import similar_groups
from modeling_hidec.evidence.fitting.svm import LongTextSvms, Problem, Svms, solve
from modeling_hidec.evidence.fitting.weights import BagOf, Weights, matrix_of
from modeling_hidec.evidence.lexicon import UNIT, feature_keys, idf_of_features
from modeling_hidec.progress import Progress

LEAST_EFFECT = 0.1
"""A weight is kept if its size times its feature's IDF reaches this. Common words' small weights only cost time."""
MOST_TOKENS_AT_ONCE = 10_000_000
"""A parent with more tokens below it is fitted to a sample of its rows, which bounds the memory."""
LONG_TOKENS = 32
"""Data in which most texts have this many gets `LongTextSvms`."""
MOST_RIVALS = 128
"""More children than this are fitted in groups of similar ones, so that the time grows only in proportion."""
VALUES_AT_ONCE = 30_000
"""Small problems are solved together, as long as they stay in the processor's cache."""


class LexicalData(NamedTuple):
    """What a lexicon is fitted to."""

    taxonomy: Taxonomy
    texts: Sequence[Tokens]
    labels: list[list[int]]
    names: Sequence[Tokens]
    """One per node. A name may be empty if it is not below the parent of any classifier that is wanted."""
    weights: Floats | None = None
    """How much each text counts, if not all alike."""


class WantedClassifiers(NamedTuple):
    """Both are `[nodes + 1]`."""

    as_child: Bools
    as_end: Bools


class _Classifier(NamedTuple):
    """One that is yet to be solved. The arrays have an item per column of its problem."""

    problem: Problem
    keys: Ints
    reach: Floats
    least_weights: Floats
    target: int


def fit_per_parent(
    data: LexicalData, bag_of: BagOf, progress: Progress, wanted: WantedClassifiers | None = None
) -> Iterator[Weights]:
    """One part per classifier. By default all are fitted."""
    everything = np.ones(data.taxonomy.root + 1, bool)
    pending = []
    values = 0
    for classifier in _classifiers(data, bag_of, progress, wanted or WantedClassifiers(everything, everything)):
        pending.append(classifier)
        values += classifier.problem.matrix.nnz
        if values >= VALUES_AT_ONCE:
            yield from _solved(pending)
            pending = []
            values = 0
    yield from _solved(pending)


def _solved(classifiers: list[_Classifier]) -> Iterator[Weights]:
    for classifier, solution in zip(classifiers, solve([own.problem for own in classifiers]), strict=True):
        kept = (np.abs(solution) >= classifier.least_weights).nonzero()[0]
        values = solution[kept]
        targets = np.full(len(kept), classifier.target, np.int32)
        yield Weights(classifier.keys[kept], targets, values, np.abs(values) * classifier.reach[kept])


def _classifiers(
    data: LexicalData, bag_of: BagOf, progress: Progress, wanted: WantedClassifiers
) -> Iterator[_Classifier]:
    taxonomy = data.taxonomy
    texts = [*data.texts, *data.names]
    members = _Members(taxonomy, [*data.labels, *([node] for node in range(len(taxonomy)))])
    lengths = np.array([len(ids) for ids in texts])
    is_name = np.arange(len(texts)) >= len(data.texts)
    norms = np.where(is_name, _name_norm(lengths[is_name & (lengths > 0)], lengths[~is_name]), 1.0)
    are_long = 2 * np.count_nonzero(lengths[~is_name] >= LONG_TOKENS) > len(data.texts)

    _, parents = taxonomy.parents_of(wanted.as_child[:-1].nonzero()[0])
    parents = np.unique(parents)
    with progress.bar("Fitting words", members.count(parents), "row") as bar:
        for parent in parents.tolist():
            _, children = taxonomy.children_of(np.array([parent]))
            for rows, targets in _contests(members, parent, children, texts, lengths, bag_of):
                targets = [node for node in targets if (wanted.as_end if node == parent else wanted.as_child)[node]]
                if not targets:
                    continue
                features, matrix, reach = matrix_of([texts[row] for row in rows], bag_of)
                keys = feature_keys(parent, features)
                idf = idf_of_features(features[:-1], bag_of.idf)
                least_weights = np.append(LEAST_EFFECT * UNIT / idf, 0)
                svms: Svms
                if are_long:
                    svms = LongTextSvms(matrix, idf, norms[rows], is_name[rows])
                else:
                    svms = Svms(matrix, idf, norms[rows])
                if data.weights is not None:
                    svms.costs[~is_name[rows]] *= data.weights[rows[~is_name[rows]]]
                for target in targets:
                    if target == parent:
                        truth = ~np.isin(rows, members.of_each(children)[1])
                    else:
                        truth = np.isin(rows, members.of(target))
                    yield _Classifier(svms.problem(truth), keys, reach, least_weights, target)
            bar.update(len(members.of(parent)))


class _Members:
    """The rows at or below each node. The root has all."""

    def __init__(self, taxonomy: Taxonomy, labels: list[list[int]]) -> None:
        gold = NodeSets.from_lists(labels).with_ancestors(taxonomy)
        self._rows = np.append(gold.rows[np.argsort(gold.nodes, kind="stable")], np.arange(gold.size))
        self._offsets = offsets_of(np.append(np.bincount(gold.nodes, minlength=taxonomy.root), gold.size))

    def of(self, node: int) -> Ints:
        return self._rows[self._offsets[node] : self._offsets[node + 1]]

    def of_each(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Pairs of a position in `nodes` and a row."""
        owners, places = spans(self._offsets[nodes], self._offsets[nodes + 1])
        return owners, self._rows[places]

    def count(self, nodes: Ints) -> int:
        return int(np.diff(self._offsets)[nodes].sum())


def _contests(
    members: _Members, parent: int, children: Ints, texts: list[Tokens], lengths: Ints, bag_of: BagOf
) -> Iterator[tuple[Ints, list[int]]]:
    """Some rows, and the targets to fit to them. As a target, the parent stands for its `[END]`."""
    all_rows = members.of(parent)
    sample = _sample(all_rows, lengths)
    if len(children) <= MOST_RIVALS:
        yield sample, [*children.tolist(), parent]
        return
    yield sample, [parent]

    owners, rows = members.of_each(children)
    belongs = csr_matrix((np.ones(len(rows)), (owners, rows)), (len(children), len(texts)))[:, sample]
    words = matrix_of([texts[row] for row in sample], bag_of).rows[:, :-1]
    random = np.random.default_rng(0)
    count = len(all_rows) * MOST_RIVALS // len(children)  # As many random rows as a full group has of its own.
    for group in similar_groups(normalize(belongs @ words), MOST_RIVALS):
        own = np.unique(members.of_each(children[group])[1])
        others = random.choice(all_rows, count, replace=False)
        yield _sample(np.union1d(own, others), lengths), children[group].tolist()


def _name_norm(name_lengths: Ints, text_lengths: Ints) -> float:
    """The length of a name's vector. In a long text a name is a small part, and that part must be enough to find it."""
    if not len(text_lengths) or not len(name_lengths):
        return 1.0
    share = np.median(name_lengths) / np.median(text_lengths)
    return min(1.0, float(np.sqrt(share)))


def _sample(rows: Ints, lengths: Ints) -> Ints:
    if lengths[rows].sum() <= MOST_TOKENS_AT_ONCE:
        return rows
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.sort(shuffled[lengths[shuffled].cumsum() <= MOST_TOKENS_AT_ONCE])
