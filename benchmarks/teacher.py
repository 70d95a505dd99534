"""What `instant` learns from a teacher when a fifth of the rows is labelled: `python benchmarks/teacher.py SET`."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from data_sets import read_split, taxonomy_of

from modeling_hidec import evaluate, train

LABELLED_SHARE = 0.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--keep-in", type=Path, default=Path("out"))
    arguments = parser.parse_args()
    data = arguments.data
    rows = list(zip(*read_split(data, "train"), strict=True))
    order = np.random.default_rng(0).permutation(len(rows))
    count = int(LABELLED_SHARE * len(rows))
    labelled = [rows[row] for row in order[:count]]
    unlabelled = [rows[row][0] for row in order[count:]]

    def trained(name: str, **options: Any) -> Path:
        folder = arguments.keep_in / f"{data.name}-{name}"
        files: dict[str, Any] = {"validation": data / "validation.jsonl.gz", "taxonomy": taxonomy_of(data)}
        train(labelled, folder, overwrite=True, quiet=True, **files, **options)
        scores = evaluate(folder, data / "test.jsonl.gz", quiet=True)
        print(f"{name}: {scores['micro_f1']:.1f}/{scores['macro_f1']:.1f}", flush=True)
        return folder

    teacher = trained("teacher")
    trained("alone", recipe="instant")
    trained("taught", recipe="instant", teacher=teacher, unlabelled=unlabelled)


if __name__ == "__main__":
    main()
