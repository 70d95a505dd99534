"""Tunes one TF-IDF peer on the validation split, and answers the test split.

`accuracy.py` runs it as `accuracy_peers.py SYSTEM SET_FOLDER OUTPUT.json`. Every peer chooses among
the same features and SVM costs, and on multi-path data among thresholds.
"""

import itertools
import json
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from data_sets import read_split, taxonomy_of
from scipy.sparse import csr_matrix, vstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from constrained_generation import Taxonomy
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.metrics.scores import score

NGRAM_RANGES = ((1, 1), (1, 2))
COSTS = (1.0, 4.0)
MAX_FEATURES = 200_000
CANDIDATES_PER_ROW = 100
THRESHOLD_QUANTILES = 1 - np.geomspace(0.005, 0.9, 40)
SINGLE_PATH_SHARE = 0.99
"""A set counts as single-path if at least this share of its rows has no second label."""
MIN_WEIGHT = 0.01
"""The SVM's smaller weights are dropped, or those of a large set would not fit in memory."""


class Candidates(NamedTuple):
    """Each row's best nodes. All fields are `[candidates]`."""

    rows: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray


class Classifier(NamedTuple):
    candidates: Callable[[csr_matrix], Candidates]
    """Takes `[rows, features]`."""
    size_in_bytes: Callable[[], int]


class TunedPeer(NamedTuple):
    vectorizer: TfidfVectorizer
    classifier: Classifier
    threshold: float


class Examples(NamedTuple):
    texts: list[str]
    labels: NodeSets


Fit = Callable[[Taxonomy, csr_matrix, NodeSets, float, bool], Classifier]


def fit_hiclass(
    taxonomy: Taxonomy, features: csr_matrix, labels: NodeSets, cost: float, single_path: bool
) -> Classifier:
    """One SVM per parent node. It learns only each row's first label."""
    from hiclass import LocalClassifierPerParentNode

    routes = []
    for nodes in labels.to_lists():
        route = [f"n{node}" for node in taxonomy.route(nodes[0])]
        routes.append(route + [""] * (taxonomy.depth - len(route)))
    model = LocalClassifierPerParentNode(LinearSVC(C=cost), replace_classifiers=True)
    model.fit(features, np.array(routes))

    def last_node(route: Any) -> int:
        names = [name for name in route if name]
        return int(names[-1].removeprefix("n"))

    def candidates(rows: csr_matrix) -> Candidates:
        nodes = np.array([last_node(route) for route in model.predict(rows)])
        return Candidates(np.arange(len(nodes)), nodes, np.ones(len(nodes)))

    return Classifier(candidates, lambda: len(pickle.dumps(model)))


def fit_pecos(
    taxonomy: Taxonomy,
    features: csr_matrix,
    labels: NodeSets,
    cost: float,
    single_path: bool,
) -> Classifier:
    """XR-Linear, which clusters the labels into a tree of its own."""
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    nodes, targets = target_matrix(taxonomy, labels, single_path)
    label_embeddings = LabelEmbeddingFactory.create(targets, features, method="pifa")
    clusters = Indexer.gen(label_embeddings)
    model = XLinearModel.train(features, targets, C=clusters, Cp=cost, Cn=cost)

    def candidates(rows: csr_matrix) -> Candidates:
        found = model.predict(rows, only_topk=CANDIDATES_PER_ROW, beam_size=20).tocoo()
        return Candidates(found.row, nodes[found.col], found.data)

    def size_in_bytes() -> int:
        with TemporaryDirectory() as folder:
            model.save(folder)
            return sum(file.stat().st_size for file in Path(folder).rglob("*"))

    return Classifier(candidates, size_in_bytes)


def fit_svm(
    taxonomy: Taxonomy,
    features: csr_matrix,
    labels: NodeSets,
    cost: float,
    single_path: bool,
) -> Classifier:
    """One SVM for each node against the rest."""
    nodes, targets = target_matrix(taxonomy, labels, single_path)
    node_weights = []
    biases = []
    for column in targets.T.tocsr():
        is_positive = column.toarray()[0]
        if is_positive.all():  # An SVM cannot be fitted to one class.
            node_weights.append(csr_matrix((1, features.shape[1]), dtype=np.float32))
            biases.append(1.0)
            continue
        svm = LinearSVC(C=cost, dual=True, tol=0.01).fit(features, is_positive)
        pruned = np.where(np.abs(svm.coef_) > MIN_WEIGHT, svm.coef_, 0)
        node_weights.append(csr_matrix(pruned, dtype=np.float32))
        biases.append(svm.intercept_[0])
    weights = vstack(node_weights).T.tocsr()

    def candidates(rows: csr_matrix) -> Candidates:
        margins = (rows @ weights).toarray() + biases
        best_columns = np.argsort(-margins, axis=1)[:, :CANDIDATES_PER_ROW]
        row_numbers, _ = np.indices(best_columns.shape)
        scores = np.take_along_axis(margins, best_columns, axis=1)
        return Candidates(row_numbers.ravel(), nodes[best_columns].ravel(), scores.ravel())

    return Classifier(candidates, lambda: len(pickle.dumps(weights)))


PEERS: dict[str, Fit] = {"hiclass": fit_hiclass, "pecos": fit_pecos, "svm": fit_svm}


def target_matrix(
    taxonomy: Taxonomy,
    labels: NodeSets,
    single_path: bool,
) -> tuple[np.ndarray, csr_matrix]:
    """The node of each column, and `[rows, columns]` with 1 where the row has that node."""
    gold = labels if single_path else labels.with_ancestors(taxonomy)
    nodes, columns = np.unique(gold.nodes, return_inverse=True)
    ones = np.ones(len(columns), np.float32)
    return nodes, csr_matrix((ones, (gold.rows, columns)), shape=(gold.size, len(nodes)))


def decide(size: int, found: Candidates, threshold: float) -> NodeSets:
    """Each row's best candidate, and all that reach the threshold."""
    best_scores = np.full(size, -np.inf)
    np.maximum.at(best_scores, found.rows, found.scores)
    is_kept = (found.scores >= threshold) | (found.scores == best_scores[found.rows])
    return NodeSets(size, found.rows[is_kept], found.nodes[is_kept].astype(np.int64))


def read_examples(data: Path, split: str, lookup: Lookup) -> Examples:
    texts, labels = read_split(data, split)
    nodes = [[lookup.find(path) for path in paths] for paths in labels]
    return Examples(texts, NodeSets.from_lists(nodes).deepest(lookup.taxonomy))


def tune(fit: Fit, taxonomy: Taxonomy, train: Examples, validation: Examples) -> TunedPeer:
    """The peer with the best micro-F1 on the validation rows."""
    single_path = bool((train.labels.counts() <= 1).mean() >= SINGLE_PATH_SHARE)
    best_f1 = -1.0
    for ngram_range, cost in itertools.product(NGRAM_RANGES, COSTS):
        vectorizer = TfidfVectorizer(
            ngram_range=ngram_range,
            sublinear_tf=True,
            max_features=MAX_FEATURES,
            dtype=np.float32,
        )
        features = vectorizer.fit_transform(train.texts).sorted_indices()
        classifier = fit(taxonomy, features, train.labels, cost, single_path)
        found = classifier.candidates(vectorizer.transform(validation.texts).sorted_indices())
        thresholds = [np.inf] if single_path else np.quantile(found.scores, THRESHOLD_QUANTILES)
        for threshold in thresholds:
            answers = decide(len(validation.texts), found, threshold).with_ancestors(taxonomy)
            f1 = score(taxonomy, validation.labels, answers)["micro_f1"]
            if f1 > best_f1:
                best_f1 = f1
                best = TunedPeer(vectorizer, classifier, threshold)
    return best


def main() -> None:
    system, folder, output = sys.argv[1:]
    data = Path(folder)
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    lookup = Lookup(taxonomy)
    train = read_examples(data, "train", lookup)
    validation = read_examples(data, "validation", lookup)
    peer = tune(PEERS[system], taxonomy, train, validation)

    texts = read_split(data, "test").texts
    start = time.perf_counter()
    features = peer.vectorizer.transform(texts).sorted_indices()
    answers = decide(len(texts), peer.classifier.candidates(features), peer.threshold)
    elapsed = time.perf_counter() - start

    size = peer.classifier.size_in_bytes() + len(pickle.dumps(peer.vectorizer))
    result = {
        "speed": len(texts) / elapsed,
        "mb": size / 1e6,
        "answers": [[taxonomy.ids[node] for node in row] for row in answers.to_lists()],
    }
    Path(output).write_text(json.dumps(result))


if __name__ == "__main__":
    main()
