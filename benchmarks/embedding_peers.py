"""Trains fastText or a model2vec classifier, and answers the test split.

`accuracy.py` runs it as `embedding_peers.py SYSTEM SET_FOLDER OUTPUT.json`. Both learn the rows' deepest labels, and
on multi-path data choose a threshold on validation. model2vec's vectors are distilled from hidec's default encoder.
"""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from accuracy_peers import SINGLE_PATH_SHARE, THRESHOLD_QUANTILES, Candidates, Examples, decide, read_examples
from data_sets import read_split, taxonomy_of

from constrained_generation import Taxonomy
from constrained_generation.labels.lookup import Lookup
from modeling_hidec.metrics.scores import score
from modeling_hidec.training.settings import DEFAULT_ENCODER

FASTTEXT_EPOCHS = (25, 100)
FASTTEXT_LABEL = "__label__"
MULTI_PATH_CANDIDATES = 30


class Peer(NamedTuple):
    candidates: Callable[[list[str]], Candidates]
    size_in_bytes: int


def fasttext_peers(train: Examples, validation: Examples, count: int, keep_in: Path) -> Iterator[Peer]:
    """`count` is how many candidates a row needs, and 1 on single-path data."""
    import fasttext

    def words(text: str) -> str:
        return " ".join(re.findall(r"\w+", text.lower()))

    def candidates(model: Any, texts: list[str]) -> Candidates:
        labels, scores = model.predict([words(text) for text in texts], k=count)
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
            yield Peer(lambda texts, model=model: candidates(model, texts), size)  # type: ignore[misc]


def model2vec_peers(train: Examples, validation: Examples, count: int, keep_in: Path) -> Iterator[Peer]:
    """Its own trainer, with its defaults. That stops early, on the validation rows whose labels it knows."""
    from model2vec import StaticModel
    from model2vec.train import StaticModelForClassification

    folder = keep_in / "model2vec"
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

    yield Peer(candidates, sum(weight.nbytes for weight in model.state_dict().values()))


PEERS = {"fasttext": fasttext_peers, "model2vec": model2vec_peers}


def main() -> None:
    system, folder, output = sys.argv[1:]
    data = Path(folder)
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    lookup = Lookup(taxonomy)
    train = read_examples(data, "train", lookup)
    validation = read_examples(data, "validation", lookup)
    single_path = (train.labels.counts() <= 1).mean() >= SINGLE_PATH_SHARE

    tried = []
    for peer in PEERS[system](train, validation, 1 if single_path else MULTI_PATH_CANDIDATES, Path(output).parent):
        found = peer.candidates(validation.texts)
        for threshold in [np.inf] if single_path else np.quantile(found.scores, THRESHOLD_QUANTILES):
            answers = decide(len(validation.texts), found, threshold).with_ancestors(taxonomy)
            tried.append((score(taxonomy, validation.labels, answers)["micro_f1"], peer, threshold))
    _, peer, threshold = max(tried, key=lambda trial: trial[0])

    texts = read_split(data, "test").texts
    start = time.perf_counter()
    answers = decide(len(texts), peer.candidates(texts), threshold)
    speed = len(texts) / (time.perf_counter() - start)
    ids = [[taxonomy.ids[node] for node in row] for row in answers.to_lists()]
    Path(output).write_text(json.dumps({"speed": speed, "mb": peer.size_in_bytes / 1e6, "answers": ids}))


if __name__ == "__main__":
    main()
