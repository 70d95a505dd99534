"""What picked rows teach, beside random ones: `python benchmarks/picking.py SET_FOLDER`.

A model from the labels' names picks among the training rows, whose own labels stand in for the reviewer. Each further
round picks with a model that was trained on the rows so far. Training has its default settings and no validation file.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from data_sets import read_split, taxonomy_of

from constrained_generation import Taxonomy
from modeling_hidec import evaluate, init, review, train
from modeling_hidec.inference.predictor import Predictor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--random", default="400,600", help="the numbers of random rows to compare with")
    parser.add_argument("--pool", type=int, default=10_000)
    parser.add_argument("--split", default="test")
    arguments = parser.parse_args()
    taxonomy = Taxonomy.from_file(taxonomy_of(arguments.data))
    pool = read_split(arguments.data, "train")
    pairs = list(zip(pool.texts, pool.labels, strict=True))
    test = list(zip(*read_split(arguments.data, arguments.split), strict=True))

    def show(title: str, model: Predictor) -> None:
        scores = evaluate(model, test, quiet=True)
        print(f"{title}: micro-F1 {scores['micro_f1']:.1f}, wholly right {scores['exact_match']:.1f}", flush=True)

    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "model")
        model = init(taxonomy, folder, quiet=True)
        labelled: list[tuple[str, list[list[str]]]] = []
        for _ in range(arguments.rounds):
            rows = arguments.rows // arguments.rounds
            lines = review(model, pool.texts, rows=rows, examples=labelled or None, pool=arguments.pool, quiet=True)
            labelled += [pairs[line["row"]] for line in lines]
            model = train(labelled, folder, taxonomy=taxonomy, overwrite=True, quiet=True)
        show(f"{len(labelled)} picked rows", model)

        shuffled = [pairs[row] for row in np.random.default_rng(0).permutation(len(pairs))]
        for count in map(int, arguments.random.split(",")):
            show(f"{count} random rows", train(shuffled[:count], folder, taxonomy=taxonomy, overwrite=True, quiet=True))


if __name__ == "__main__":
    main()
