"""What a model learns from few rows, from a teacher, and from a new label's name."""

import json
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from data_sets import Split, read_split
from harness import (
    KEEP_IN,
    Record,
    Result,
    answer_ids,
    describe_scores,
    print_table,
    read_taxonomy,
    run_command,
    training_files,
)
from sklearn.linear_model import LogisticRegression

from constrained_generation import Taxonomy
from modeling_hidec import evaluate, hierarchical_metrics, init, load, train, update
from modeling_hidec.progress import Progress
from modeling_hidec.training.language import default_encoder

UNLABELLED = "unlabelled"
METRICS = ("micro_f1", "macro_f1", "exact_match")
SYSTEMS = ("hidec", "cosine", "regression")
REGRESSION_COST = 100
"""Embeddings of length 1 need a weak penalty."""
LABELLED_SHARE = 0.2
SINGLE_LEAVES = 4

Answers = list[list[list[str]]]
Names = tuple[str, ...]
Rows = list[dict[str, Any]]


def curve(
    data: Path,
    *,
    sizes: str = "0,20,100,400,800,1000",
    split: str = "test",
    encoder: str = "",
    recipe: str = "",
    keep_in: Path = KEEP_IN,
) -> None:
    """Accuracy from no rows to a thousand, with no validation file.

    Beside hidec, on the same encoder, stand the cosine with the leaves' names and a logistic regression on the
    embeddings. A size is a number of random rows, the name of a split, or `unlabelled`, which gives `init` the training
    texts without their labels. A finished run is added to curve.jsonl and never repeated.
    """
    record = Record(keep_in / "curve.jsonl")
    identity = {"set": data.name, "split": split, "encoder": encoder or None, "recipe": recipe or None}
    taxonomy = read_taxonomy(data)
    test = read_split(data, split)
    encoder = encoder or default_encoder(test.texts, taxonomy, Progress(quiet=True))
    options: dict[str, Any] = {"encoder": encoder, "overwrite": True, "quiet": True}
    plain = init(taxonomy, keep_in / f"{data.name}-names", **options)
    test_vectors = plain.embed_texts(test.texts)
    for size in sizes.split(","):
        if record.has(identity | {"size": size}):
            continue
        rows = training_rows(data, size)
        started = time.perf_counter()
        model = plain
        folder = keep_in / f"{data.name}-{size}"
        if size == UNLABELLED:
            model = init(taxonomy, folder, unlabelled=read_split(data, "train").texts, **options)
        elif rows.texts:
            model = train(list(zip(*rows, strict=True)), folder, taxonomy=taxonomy, recipe=recipe or None, **options)
        result = identity | {"size": size, "rows": len(rows.texts), "seconds": time.perf_counter() - started}
        ours = [[answer["path"] for answer in answers] for answers in model.predict(test.texts)]
        for system, answers in {"hidec": ours, **peer_answers(plain, rows, test_vectors)}.items():
            scores = hierarchical_metrics(taxonomy, test.labels, answers)
            result[system] = {name: scores[name] for name in METRICS}
        record.add(result)
    print("Micro-F1/macro-F1/whole paths right\n")
    print_table(["Set", "Rows", *SYSTEMS, "Seconds"], map(curve_cells, record.results()))


def training_rows(data: Path, size: str) -> Split:
    """`size` is a number of random rows, or the name of a split."""
    if size == UNLABELLED:
        return Split([], [])
    if not size.isdecimal():
        return read_split(data, size)
    rows = read_split(data, "train")
    picks = np.random.default_rng(0).permutation(len(rows.texts))[: int(size)]
    return Split([rows.texts[row] for row in picks], [rows.labels[row] for row in picks])


def peer_answers(plain: Any, rows: Split, test_vectors: np.ndarray) -> dict[str, Answers]:
    """`plain` is a model from `init`, whose encoder is untouched. A leaf is spelled "name, parent's name"."""
    taxonomy = plain.taxonomy
    leaves = [taxonomy.path(leaf) for leaf in taxonomy.is_leaf.nonzero()[0]]
    names = plain.embed_texts([", ".join(dict.fromkeys(path[::-1][:2])) for path in leaves])
    answers = {"cosine": [[leaves[best]] for best in (test_vectors @ names.T).argmax(1)]}
    if rows.texts:
        classes = [json.dumps(paths[:1]) for paths in rows.labels]
        regression = LogisticRegression(C=REGRESSION_COST).fit(plain.embed_texts(rows.texts), classes)
        answers["regression"] = [json.loads(best) for best in regression.predict(test_vectors)]
    return answers


def curve_cells(result: Result) -> list[str]:
    scores = ["/".join(f"{value:.1f}" for value in result.get(system, {}).values()) for system in SYSTEMS]
    return [result["set"], result["size"], *scores, f"{result['seconds']:.0f}"]


def teacher(data: Path, *, keep_in: Path = KEEP_IN) -> None:
    """What `instant` learns from a teacher when a fifth of the rows is labelled."""
    rows = list(zip(*read_split(data, "train"), strict=True))
    order = np.random.default_rng(0).permutation(len(rows))
    count = int(LABELLED_SHARE * len(rows))
    labelled = [rows[row] for row in order[:count]]
    unlabelled = [rows[row][0] for row in order[count:]]
    test = read_split(data, "test")

    def trained(name: str, **options: Any) -> Path:
        folder = keep_in / f"{data.name}-{name}"
        model = train(labelled, folder, overwrite=True, quiet=True, **training_files(data), **options)
        print(f"{name}: {describe_scores(model.taxonomy, test, answer_ids(model, test.texts))}", flush=True)
        return folder

    larger = trained("teacher")
    trained("alone", recipe="instant")
    trained("taught", recipe="instant", teacher=larger, unlabelled=unlabelled)


def new_labels(data: Path, *, split: str = "test", recipe: str = "fast", keep_in: Path = KEEP_IN) -> None:
    """Hide a tenth of the leaves, and add them by name.

    This is compared with retraining, and with `init`, which has only names. Trained models are kept for the next run.
    """
    folder = keep_in / f"{data.name}-{recipe}-new-labels"
    whole = read_taxonomy(data)
    known, hidden = split_leaves(whole)
    old = train_once(data, folder / "hidden", Taxonomy.from_paths(known), recipe, without=hidden)
    models = {
        "init": init(whole, folder / "init", overwrite=True),
        "retrained": train_once(data, folder / "whole", whole, recipe),
        "updated": update(old, whole, folder / "updated", overwrite=True)[0],
    }
    test = read_rows(data, split)
    for name, model in models.items():
        print_scores(name, model, test, hidden)

    texts = [row["text"] for row in read_rows(data, split, without=hidden)]
    add_single_leaves(old, known, hidden[:SINGLE_LEAVES], texts, folder / "one")


def split_leaves(taxonomy: Taxonomy) -> tuple[list[Names], list[Names]]:
    """The paths of the leaves that stay, and of a random tenth that is hidden."""
    leaves = taxonomy.is_leaf.nonzero()[0].tolist()
    picks = np.random.default_rng(0).permutation(leaves).tolist()[: len(leaves) // 10]
    known = [tuple(taxonomy.path(leaf)) for leaf in leaves if leaf not in picks]
    hidden = [tuple(taxonomy.path(leaf)) for leaf in picks]
    return known, hidden


def read_rows(data: Path, split: str, without: Collection[Names] = ()) -> Rows:
    rows = []
    for text, paths in zip(*read_split(data, split), strict=True):
        if not any(tuple(path) in without for path in paths):
            rows.append({"text": text, "labels": paths})
    return rows


def train_once(data: Path, folder: Path, taxonomy: Taxonomy, recipe: Any, without: Collection[Names] = ()) -> Any:
    if folder.exists():
        return load(folder)
    validation = read_rows(data, "validation", without)
    return train(read_rows(data, "train", without), folder, validation=validation, taxonomy=taxonomy, recipe=recipe)


def print_scores(name: str, model: Any, test: Rows, hidden: list[Names]) -> None:
    scores = evaluate(model, test, per_label=True, quiet=True)
    f1 = [label["f1"] for label in scores["per_label"] if tuple(label["path"]) in hidden and label["support"]]
    print(
        f"{name}: micro-F1 {scores['micro_f1']:.1f}; "
        f"mean F1 of the {len(f1)} hidden leaves that have rows {np.mean(f1):.1f}",
        flush=True,
    )


def add_single_leaves(old: Any, known: list[Names], leaves: list[Names], texts: list[str], folder: Path) -> None:
    """How many answers for `texts`, which have known labels, change when one leaf is added."""
    before = answer_ids(old, texts)
    for leaf in leaves:
        new, _ = update(old, Taxonomy.from_paths([*known, leaf]), folder, overwrite=True, quiet=True)
        after = answer_ids(new, texts)
        changed = np.mean([first != second for first, second in zip(before, after, strict=True)])
        is_found = answer_ids(new, [f"{leaf[-1].lower()} business"]) == [[new.taxonomy.ids[-1]]]
        print(f"Adding {leaf[-1]!r} changes {changed:.2%}; a text about it gets it: {is_found}")


if __name__ == "__main__":
    run_command(__doc__, curve, teacher, new_labels)
