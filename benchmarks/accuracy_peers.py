"""Tunes one TF-IDF peer on the validation split, and answers the test split. `accuracy.py` runs it.

Every peer chooses among the same features and costs, and on multi-path data among thresholds.
"""

import itertools
import json
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from data_sets import read_split, taxonomy_of
from scipy.sparse import csr_matrix, vstack
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from constrained_generation import Taxonomy
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.evaluation.metrics import score

NGRAMS, COSTS, CANDIDATES = ((1, 1), (1, 2)), (1.0, 4.0), 100

Fitted = tuple[Callable[[Any], tuple[np.ndarray, np.ndarray, np.ndarray]], Callable[[], int]]
"""What gives the (row, node, score) of some features' best candidates, and what gives the model's size in bytes."""


def fit_hiclass(taxonomy: Taxonomy, features: Any, labels: NodeSets, cost: float, single_path: bool) -> Fitted:
    from hiclass import LocalClassifierPerParentNode

    routes = [[f"n{step}" for step in taxonomy.route(nodes[0])] for nodes in labels.to_lists()]
    model = LocalClassifierPerParentNode(LinearSVC(C=cost), replace_classifiers=True)
    model.fit(features, np.array([route + [""] * (taxonomy.depth - len(route)) for route in routes]))

    def candidates(rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nodes = np.array([int([step for step in route if step][-1][1:]) for route in model.predict(rows)])
        return np.arange(len(nodes)), nodes, np.ones(len(nodes))

    return candidates, lambda: len(pickle.dumps(model))


def fit_pecos(taxonomy: Taxonomy, features: Any, labels: NodeSets, cost: float, single_path: bool) -> Fitted:
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    nodes, targets = _targets(taxonomy, labels, single_path)
    chain = Indexer.gen(LabelEmbeddingFactory.create(targets, features, method="pifa"))
    model = XLinearModel.train(features, targets, C=chain, Cp=cost, Cn=cost)

    def candidates(rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = model.predict(rows, only_topk=CANDIDATES, beam_size=20).tocoo()
        return found.row, nodes[found.col], found.data

    def size() -> int:
        with TemporaryDirectory() as folder:
            model.save(folder)
            return sum(file.stat().st_size for file in Path(folder).rglob("*"))

    return candidates, size


def fit_svm(taxonomy: Taxonomy, features: Any, labels: NodeSets, cost: float, single_path: bool) -> Fitted:
    """One against the rest. Weights below 0.01 are dropped, or a large set's would not fit in memory."""
    nodes, targets = _targets(taxonomy, labels, single_path)
    parts, biases = [], []
    for column in targets.T.tocsr():
        truth = column.toarray()[0]
        svm = None if truth.all() else LinearSVC(C=cost, dual=True, tol=0.01).fit(features, truth)
        parts.append(csr_matrix(svm.coef_ * (np.abs(svm.coef_) > 0.01) if svm else (1, features.shape[1]), dtype="f4"))
        biases.append(svm.intercept_[0] if svm else 1.0)
    weights = vstack(parts).T.tocsr()

    def candidates(rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        margins = (rows @ weights).toarray() + biases
        best = np.argsort(-margins, axis=1)[:, :CANDIDATES]
        return np.indices(best.shape)[0].ravel(), nodes[best].ravel(), np.take_along_axis(margins, best, 1).ravel()

    return candidates, lambda: len(pickle.dumps(weights))


def _targets(taxonomy: Taxonomy, labels: NodeSets, single_path: bool) -> tuple[np.ndarray, csr_matrix]:
    gold = labels if single_path else labels.with_ancestors(taxonomy)
    nodes, columns = np.unique(gold.nodes, return_inverse=True)
    return nodes, csr_matrix((np.ones(len(columns), np.float32), (gold.rows, columns)), (gold.size, len(nodes)))


def decide(size: int, found: tuple[np.ndarray, ...], threshold: float) -> NodeSets:
    """Each row's best candidate, and all that reach the threshold."""
    rows, nodes, scores = found
    best = np.full(size, -np.inf)
    np.maximum.at(best, rows, scores)
    kept = (scores >= threshold) | (scores == best[rows])
    return NodeSets(size, rows[kept], nodes[kept].astype(np.int64))


def main() -> None:
    system, data, output = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    fit = {"hiclass": fit_hiclass, "pecos": fit_pecos, "svm": fit_svm}[system]
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    lookup, splits = Lookup(taxonomy), [read_split(data, split) for split in ("train", "validation")]
    train, validation = (
        NodeSets.from_lists([[*map(lookup.find, row)] for row in own]).deepest(taxonomy) for _, own in splits
    )
    single_path, best_f1 = bool((train.counts() <= 1).mean() >= 0.99), -1.0
    for ngrams, cost in itertools.product(NGRAMS, COSTS):
        words = TfidfVectorizer(ngram_range=ngrams, sublinear_tf=True, max_features=200_000, dtype=np.float32)
        fitted = fit(taxonomy, words.fit_transform(splits[0][0]).sorted_indices(), train, cost, single_path)
        found = fitted[0](words.transform(splits[1][0]).sorted_indices())
        for threshold in [np.inf] if single_path else np.quantile(found[2], 1 - np.geomspace(0.005, 0.9, 40)):
            answers = decide(validation.size, found, threshold).with_ancestors(taxonomy)
            if (f1 := score(taxonomy, validation, answers)["micro_f1"]) > best_f1:
                best_f1, best = f1, (words, *fitted, threshold)

    (words, candidates, size, threshold), texts = best, read_split(data, "test")[0]
    start = time.perf_counter()
    answers = decide(len(texts), candidates(words.transform(texts).sorted_indices()), threshold)
    facts = {"speed": len(texts) / (time.perf_counter() - start), "mb": (size() + len(pickle.dumps(words))) / 1e6}
    output.write_text(json.dumps(facts | {"answers": [[taxonomy.ids[n] for n in row] for row in answers.to_lists()]}))


if __name__ == "__main__":
    main()
