"""Hide a tenth of the leaves, and add them by name: `python benchmarks/new_labels.py SET_FOLDER`.

This is compared with retraining, and with `init`, which has only names. Trained models are kept for the next run.
"""

import argparse
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from data_sets import read_split, taxonomy_of

from constrained_generation import Taxonomy
from modeling_hidec import evaluate, init, load, train, update

SINGLE_LEAVES = 4

Names = tuple[str, ...]
Rows = list[dict[str, Any]]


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


def answer_ids(model: Any, texts: list[str]) -> list[list[str]]:
    return [[answer["id"] for answer in row] for row in model.predict(texts)]


def add_single_leaves(old: Any, known: list[Names], leaves: list[Names], texts: list[str], folder: Path) -> None:
    """How many answers for `texts`, which have known labels, change when one leaf is added."""
    before = answer_ids(old, texts)
    for leaf in leaves:
        new, _ = update(old, Taxonomy.from_paths([*known, leaf]), folder, overwrite=True, quiet=True)
        after = answer_ids(new, texts)
        changed = np.mean([first != second for first, second in zip(before, after, strict=True)])
        is_found = answer_ids(new, [f"{leaf[-1].lower()} business"]) == [[new.taxonomy.ids[-1]]]
        print(f"Adding {leaf[-1]!r} changes {changed:.2%}; a text about it gets it: {is_found}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--keep-in", type=Path, default=Path("out"))
    arguments = parser.parse_args()
    data = arguments.data
    folder = arguments.keep_in
    whole = Taxonomy.from_file(taxonomy_of(data))
    known, hidden = split_leaves(whole)

    old = train_once(data, folder / "hidden", Taxonomy.from_paths(known), arguments.recipe, without=hidden)
    models = {
        "init": init(whole, folder / "init", overwrite=True),
        "retrained": train_once(data, folder / "whole", whole, arguments.recipe),
        "updated": update(old, whole, folder / "updated", overwrite=True)[0],
    }
    test = read_rows(data, arguments.split)
    for name, model in models.items():
        print_scores(name, model, test, hidden)

    texts = [row["text"] for row in read_rows(data, arguments.split, without=hidden)]
    add_single_leaves(old, known, hidden[:SINGLE_LEAVES], texts, folder / "one")


if __name__ == "__main__":
    main()
