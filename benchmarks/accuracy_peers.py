"""Tunes one peer on the validation split, and answers the test split.

`accuracy.py` runs it in a process of its own, as `accuracy_peers.py SYSTEM SET_FOLDER OUTPUT.json`. Every TF-IDF peer
chooses among the same features and SVM costs. fastText and model2vec learn the rows' deepest labels, and model2vec's
vectors are distilled from hidec's default encoder. On multi-path data, all choose a threshold too.
"""

import itertools
import json
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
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
from modeling_hidec.training.settings import DEFAULT_ENCODER

NGRAM_RANGES = ((1, 1), (1, 2))
COSTS = (1.0, 4.0)
MAX_FEATURES = 200_000
CANDIDATES_PER_ROW = 100
THRESHOLD_QUANTILES = 1 - np.geomspace(0.005, 0.9, 40)
SINGLE_PATH_SHARE = 0.99
"""A set counts as single-path if at least this share of its rows has no second label."""
MIN_WEIGHT = 0.01
"""The SVM's smaller weights are dropped, or those of a large set would not fit in memory."""
FASTTEXT_EPOCHS = (25, 100)
FASTTEXT_LABEL = "__label__"
MULTI_PATH_CANDIDATES = 30


class Candidates(NamedTuple):
    """Each row's best nodes. All fields are `[candidates]`."""

    rows: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray


class Classifier(NamedTuple):
    candidates: Callable[[csr_matrix], Candidates]
    """Takes `[rows, features]`."""
    size_in_bytes: Callable[[], int]


class Peer(NamedTuple):
    candidates: Callable[[list[str]], Candidates]
    size_in_bytes: Callable[[], int]


class Examples(NamedTuple):
    texts: list[str]
    labels: NodeSets


class Task(NamedTuple):
    taxonomy: Taxonomy
    train: Examples
    validation: Examples
    single_path: bool
    keep_in: Path

    @property
    def candidates_per_row(self) -> int:
        """How many candidates a row needs of an embedding peer."""
        return 1 if self.single_path else MULTI_PATH_CANDIDATES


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


def tf_idf_peers(fit: Fit, task: Task) -> Iterator[Peer]:
    for ngram_range, cost in itertools.product(NGRAM_RANGES, COSTS):
        vectorizer = TfidfVectorizer(
            ngram_range=ngram_range, sublinear_tf=True, max_features=MAX_FEATURES, dtype=np.float32
        )
        features = vectorizer.fit_transform(task.train.texts).sorted_indices()
        yield on_texts(vectorizer, fit(task.taxonomy, features, task.train.labels, cost, task.single_path))


def on_texts(vectorizer: TfidfVectorizer, classifier: Classifier) -> Peer:
    return Peer(
        lambda texts: classifier.candidates(vectorizer.transform(texts).sorted_indices()),
        lambda: classifier.size_in_bytes() + len(pickle.dumps(vectorizer)),
    )


def fasttext_peers(task: Task) -> Iterator[Peer]:
    import fasttext

    train = task.train

    def words(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.lower()))

    def candidates(model: Any, texts: list[str]) -> Candidates:
        labels, scores = model.predict([words(text) for text in texts], k=task.candidates_per_row)
        rows = np.arange(len(texts)).repeat([len(own) for own in labels])
        nodes = [int(label.removeprefix(FASTTEXT_LABEL)) for own in labels for label in own]
        return Candidates(rows, np.array(nodes), np.concatenate(scores))

    with TemporaryDirectory() as folder:
        file = Path(folder, "train.txt")
        with file.open("w", encoding="utf-8") as lines:
            for text, nodes in zip(train.texts, train.labels.to_lists(), strict=True):
                print(*(f"{FASTTEXT_LABEL}{node}" for node in nodes), words(text), file=lines)
        threads = int(os.environ.get("OMP_NUM_THREADS", os.cpu_count() or 1))
        for epochs in FASTTEXT_EPOCHS:
            model = fasttext.train_supervised(str(file), epoch=epochs, lr=1.0, thread=threads, verbose=0)
            size = model.get_input_matrix().nbytes + model.get_output_matrix().nbytes
            yield Peer(partial(candidates, model), partial(int, size))


def model2vec_peers(task: Task) -> Iterator[Peer]:
    """Its own trainer, with its defaults. That stops early, on the validation rows whose labels it knows."""
    from model2vec import StaticModel
    from model2vec.train import StaticModelForClassification

    train, validation, count = task.train, task.validation, task.candidates_per_row
    folder = task.keep_in / "model2vec"
    if not folder.exists():
        from model2vec.distill import distill

        distill(DEFAULT_ENCODER).save_pretrained(folder)

    def targets(labels: list[list[int]]) -> Any:
        return [str(nodes[0]) if count == 1 else [str(node) for node in nodes] for nodes in labels]

    known = set(train.labels.nodes.tolist())
    pairs = zip(validation.texts, validation.labels.to_lists(), strict=True)
    texts, labels = zip(*((text, nodes) for text, nodes in pairs if known.issuperset(nodes)), strict=True)
    model = StaticModelForClassification.from_static_model(model=StaticModel.from_pretrained(folder))
    model.fit(train.texts, targets(train.labels.to_lists()), X_val=list(texts), y_val=targets(list(labels)))
    nodes = model.classes.astype(np.int64)
    pipeline = model.to_pipeline()

    def candidates(texts: list[str]) -> Candidates:
        probabilities = pipeline.predict_proba(texts)
        columns = np.argpartition(-probabilities, count, axis=1)[:, :count]
        scores = np.take_along_axis(probabilities, columns, 1)
        return Candidates(np.arange(len(texts)).repeat(count), nodes[columns].ravel(), scores.ravel())

    yield Peer(candidates, lambda: sum(weight.nbytes for weight in model.state_dict().values()))


PEERS: dict[str, Callable[[Task], Iterator[Peer]]] = {
    "hiclass": partial(tf_idf_peers, fit_hiclass),
    "pecos": partial(tf_idf_peers, fit_pecos),
    "svm": partial(tf_idf_peers, fit_svm),
    "fasttext": fasttext_peers,
    "model2vec": model2vec_peers,
}


def tune(peers: Iterator[Peer], task: Task) -> tuple[Peer, float]:
    """The peer and the threshold with the best micro-F1 on the validation rows."""
    texts, labels = task.validation
    best_f1 = -1.0
    for peer in peers:
        found = peer.candidates(texts)
        for threshold in [np.inf] if task.single_path else np.quantile(found.scores, THRESHOLD_QUANTILES):
            answers = decide(len(texts), found, threshold).with_ancestors(task.taxonomy)
            f1 = score(task.taxonomy, labels, answers)["micro_f1"]
            if f1 > best_f1:
                best_f1 = f1
                best = (peer, threshold)
    return best


def main() -> None:
    system, folder, output = sys.argv[1:]
    data = Path(folder)
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    lookup = Lookup(taxonomy)
    train = read_examples(data, "train", lookup)
    single_path = bool((train.labels.counts() <= 1).mean() >= SINGLE_PATH_SHARE)
    task = Task(taxonomy, train, read_examples(data, "validation", lookup), single_path, Path(output).parent)
    peer, threshold = tune(PEERS[system](task), task)

    texts = read_split(data, "test").texts
    start = time.perf_counter()
    answers = decide(len(texts), peer.candidates(texts), threshold)
    speed = len(texts) / (time.perf_counter() - start)
    ids = [[taxonomy.ids[node] for node in row] for row in answers.to_lists()]
    Path(output).write_text(json.dumps({"speed": speed, "mb": peer.size_in_bytes() / 1e6, "answers": ids}))


if __name__ == "__main__":
    main()
