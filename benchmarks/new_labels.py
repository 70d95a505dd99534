"""Hide a tenth of the leaves, and add them by name: `python benchmarks/new_labels.py SET_FOLDER`.

This is compared with retraining, and with `init`, which has only names. Trained models are kept for the next run.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from data_sets import read_split, taxonomy_of

from constrained_generation import Taxonomy
from modeling_hidec import evaluate, init, load, train, update

SINGLE_LEAVES = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--recipe", default="fast")
    parser.add_argument("--keep-in", type=Path, default=Path("out"))
    arguments = parser.parse_args()
    folder, whole = arguments.keep_in, Taxonomy.from_file(taxonomy_of(arguments.data))
    leaves = whole.is_leaf.nonzero()[0].tolist()
    hidden = [
        tuple(whole.path(leaf)) for leaf in np.random.default_rng(0).permutation(leaves).tolist()[: len(leaves) // 10]
    ]
    known = [whole.path(leaf) for leaf in leaves if tuple(whole.path(leaf)) not in hidden]

    def rows(split: str, without: list[tuple[str, ...]]) -> list[dict[str, Any]]:
        pairs = zip(*read_split(arguments.data, split), strict=True)
        return [{"text": text, "labels": own} for text, own in pairs if not any(tuple(x) in without for x in own)]

    def trained(name: str, taxonomy: Taxonomy, without: list[tuple[str, ...]]) -> Any:
        options: dict[str, Any] = {
            "validation": rows("validation", without),
            "taxonomy": taxonomy,
            "recipe": arguments.recipe,
        }
        return (
            load(folder / name) if (folder / name).exists() else train(rows("train", without), folder / name, **options)
        )

    old, test = trained("hidden", Taxonomy.from_paths(known), hidden), rows(arguments.split, [])
    models = {"init": init(whole, folder / "init", overwrite=True), "retrained": trained("whole", whole, [])}
    models["updated"] = update(old, whole, folder / "updated", overwrite=True)[0]
    for name, model in models.items():
        scores = evaluate(model, test, per_label=True, quiet=True)
        own = [label for label in scores["per_label"] if tuple(label["path"]) in hidden and label["support"]]
        print(
            f"{name}: micro-F1 {scores['micro_f1']:.1f}; mean F1 of the {len(own)} hidden leaves that have rows "
            f"{np.mean([label['f1'] for label in own]):.1f}",
            flush=True,
        )

    others = [row["text"] for row in rows(arguments.split, hidden)]
    before = [[answer["id"] for answer in row] for row in old.predict(others)]
    for leaf in hidden[:SINGLE_LEAVES]:
        new = update(old, Taxonomy.from_paths([*known, leaf]), folder / "one", overwrite=True, quiet=True)[0]
        *after, own = [
            [answer["id"] for answer in row] for row in new.predict([*others, f"{leaf[-1].lower()} business"])
        ]
        changed = np.mean([a != b for a, b in zip(before, after, strict=True)])
        print(f"Adding {leaf[-1]!r} changes {changed:.2%}; a text about it gets it: {own == [new.taxonomy.ids[-1]]}")


if __name__ == "__main__":
    main()
