"""Accuracy from no rows to a thousand: `python benchmarks/learning_curve.py SET_FOLDER... --picture curve.png`.

hidec runs with its default settings on random training rows, with no validation file. Beside it, on the same
encoder, stand the cosine with the leaves' names and a logistic regression on the embeddings. The size `unlabelled`
gives `init` the training texts without their labels. Each finished run is added to `curve.jsonl` and never repeated.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
from data_sets import Split, read_split, taxonomy_of
from sklearn.linear_model import LogisticRegression

from constrained_generation import Taxonomy
from modeling_hidec import hierarchical_metrics, init, train
from modeling_hidec.progress import Progress
from modeling_hidec.training.language import default_encoder

UNLABELLED = "unlabelled"
METRICS = ("micro_f1", "macro_f1", "exact_match")
SYSTEMS = ("hidec", "cosine", "regression")
REGRESSION_COST = 100
"""Embeddings of length 1 need a weak penalty."""

Answers = list[list[list[str]]]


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


def run_set(data: Path, arguments: argparse.Namespace, record: Path) -> None:
    identity = {"set": data.name, "split": arguments.split, "encoder": arguments.encoder, "recipe": arguments.recipe}
    done = {result["size"] for result in read_results(record) if identity.items() <= result.items()}
    sizes = [size for size in arguments.sizes.split(",") if size not in done]
    if not sizes:
        return
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    test = read_split(data, arguments.split)
    encoder = arguments.encoder or default_encoder(test.texts, taxonomy, Progress(quiet=True))
    options: dict[str, Any] = {"encoder": encoder, "overwrite": True, "quiet": True}
    plain = init(taxonomy, arguments.keep_in / f"{data.name}-names", **options)
    test_vectors = plain.embed_texts(test.texts)
    for size in sizes:
        rows = training_rows(data, size)
        started = time.perf_counter()
        model = plain
        folder = arguments.keep_in / f"{data.name}-{size}"
        if size == UNLABELLED:
            model = init(taxonomy, folder, unlabelled=read_split(data, "train").texts, **options)
        elif rows.texts:
            pairs = list(zip(rows.texts, rows.labels, strict=True))
            model = train(pairs, folder, taxonomy=taxonomy, recipe=arguments.recipe, **options)
        result = identity | {"size": size, "rows": len(rows.texts), "seconds": time.perf_counter() - started}
        ours = [[answer["path"] for answer in answers] for answers in model.predict(test.texts)]
        for system, answers in {"hidec": ours, **peer_answers(plain, rows, test_vectors)}.items():
            scores = hierarchical_metrics(taxonomy, test.labels, answers)
            result[system] = {name: scores[name] for name in METRICS}
        with record.open("a") as file:
            print(json.dumps(result), file=file)


def read_results(record: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in record.read_text("utf-8").splitlines()]


def table(results: list[dict[str, Any]]) -> str:
    lines = ["| Set | Rows | hidec | Cosine | Regression | Seconds |", "|---" * 6 + "|"]
    for result in results:
        scores = ["/".join(f"{value:.1f}" for value in result.get(system, {}).values()) for system in SYSTEMS]
        lines.append(f"| {result['set']} | {result['size']} | {' | '.join(scores)} | {result['seconds']:.0f} |")
    return "Micro-F1/macro-F1/whole paths right\n\n" + "\n".join(lines)


def draw(results: list[dict[str, Any]], file: Path) -> None:
    from matplotlib.figure import Figure

    sets = list(dict.fromkeys(result["set"] for result in results))
    figure = Figure(figsize=(3 * len(sets), 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        points = [result for result in results if result["set"] == name and result["size"].isdecimal()]
        for system in SYSTEMS:
            curve = sorted((point["rows"], point[system]["micro_f1"]) for point in points if system in point)
            axes.plot(*zip(*curve, strict=True), marker=".", label=system)
        axes.set(title=name, xlabel="labelled rows")
    figure.axes[0].set_ylabel("micro-F1")
    figure.axes[0].legend()
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path, metavar="SET_FOLDER")
    parser.add_argument("--sizes", default="0,20,100,400,800,1000", help="numbers of rows, or names of splits")
    parser.add_argument("--split", default="test")
    parser.add_argument("--encoder")
    parser.add_argument("--recipe")
    parser.add_argument("--keep-in", type=Path, default=Path("out"), help="the folder for the models and results")
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    arguments.keep_in.mkdir(parents=True, exist_ok=True)
    record = arguments.keep_in / "curve.jsonl"
    record.touch()
    for data in arguments.sets:
        run_set(data, arguments, record)
    print(table(read_results(record)))
    if arguments.picture:
        draw(read_results(record), arguments.picture)


if __name__ == "__main__":
    main()
