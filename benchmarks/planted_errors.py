"""How many planted errors `audit` finds: `python benchmarks/planted_errors.py SET_FOLDER [--siblings]`.

Of a single-path set's training rows, 5% get another leaf: any one, or with `--siblings` one below the nearest ancestor
that has another. It prints the share of them that is in the worst tenth, and the time beside that of encoding alone.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from data_sets import read_split, taxonomy_of

from constrained_generation import Taxonomy
from modeling_hidec import FlatForHierarchicalClassification, audit
from modeling_hidec.training.settings import DEFAULT_ENCODER

SHARE = 0.05


def wrong_leaves(leaves: list[list[str]], right: list[str], siblings: bool) -> list[list[str]]:
    for depth in reversed(range(len(right) if siblings else 1)):
        if others := [leaf for leaf in leaves if leaf[:depth] == right[:depth] and leaf != right]:
            return others
    raise ValueError("The taxonomy has only one leaf.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--siblings", action="store_true")
    parser.add_argument("--time-encoding", action="store_true")
    arguments = parser.parse_args()
    taxonomy = Taxonomy.from_file(taxonomy_of(arguments.data))
    leaves = [taxonomy.path(leaf) for leaf in taxonomy.is_leaf.nonzero()[0].tolist()]
    texts, labels = read_split(arguments.data, "train")

    random = np.random.default_rng(1)
    planted = random.choice(len(texts), int(SHARE * len(texts)), replace=False).tolist()
    for row in planted:
        others = wrong_leaves(leaves, labels[row][0], arguments.siblings)
        labels[row] = [others[random.integers(len(others))]]

    started = time.process_time()
    lines = audit(list(zip(texts, labels, strict=True)), taxonomy=taxonomy, rows=len(texts) // 10, quiet=True)
    seconds = time.process_time() - started
    found = len(set(planted) & {line["row"] for line in lines})
    print(f"{found / len(planted):.1%} of {len(planted):,} errors are in the worst tenth; {seconds:.0f} CPU-seconds")
    if arguments.time_encoding:
        started = time.process_time()
        FlatForHierarchicalClassification.from_encoder(DEFAULT_ENCODER, taxonomy).embed_texts(texts)
        print(f"Encoding the rows alone: {time.process_time() - started:.0f} CPU-seconds")


if __name__ == "__main__":
    main()
