"""What picked rows teach, beside as many random ones: `python benchmarks/picking.py DATA`.

A model from the labels' names picks among a pool of training rows, whose own labels stand in for the reviewer. Each
further round picks with a model of the rows so far. Each seed draws another pool. The scores are whole paths right.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from cached_encoder import cache_embeddings
from data_sets import Split
from evidence import Bench, sample
from harness import quieten_transformers

from modeling_hidec import review

POOL = 2000
TEST_ROWS = 1500


def picked_model(bench: Bench, model: Any, pool: Split, rows: int, rounds: int) -> Any:
    labelled = Split([], [])
    for _ in range(rounds):
        examples = list(zip(*labelled, strict=True)) or None
        for line in review(model, pool.texts, rows=rows // rounds, examples=examples, quiet=True):
            labelled.texts.append(pool.texts[line["row"]])
            labelled.labels.append(pool.labels[line["row"]])
        model = bench.fit("picked", "fast", 0, labelled)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", default="clinc150,banking77,massive-zh,naics,wos-sample")
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", default="test")
    parser.add_argument("--cache", type=Path, default=Path("embeddings.sqlite"))
    arguments = parser.parse_args()
    quieten_transformers()
    cache_embeddings(arguments.cache)
    print("| Set | Picked | Random | Gain by seed |\n|---|---|---|---|")
    for name in arguments.sets.split(","):
        with TemporaryDirectory() as scratch:
            bench = Bench(arguments.data / name, arguments.split, TEST_ROWS, Path(scratch))
            from_names = bench.fit("names", "fast", 0)
            scores = []
            for seed in range(arguments.seeds):
                pool = sample(bench.train, POOL, seed)
                picked = picked_model(bench, from_names, pool, arguments.rows, arguments.rounds)
                drawn = bench.fit("random", "fast", 0, sample(pool, arguments.rows, seed))
                scores.append([bench.score(model, bench.test.texts)["exact_match"] for model in (picked, drawn)])
        picked_mean, random_mean = np.mean(scores, axis=0)
        gains = ", ".join(f"{ours - rival:+.1f}" for ours, rival in scores)
        print(f"| {name} | {picked_mean:.1f} | {random_mean:.1f} | {gains} |", flush=True)


if __name__ == "__main__":
    main()
