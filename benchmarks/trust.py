"""Calibration and the promise on a set's test split: `python benchmarks/trust.py MODEL SET_FOLDER [PRECISION]`.

The checkpoint's own promise is applied to the test rows. Then, in each of 100 trials, a random third of these rows
makes the promise anew. A trial fails if its threshold gives less than the precision on the whole test set, which is
the population that its rows were drawn from.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from data_sets import read_split

from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import load
from modeling_hidec.core.decisions import MULTI_PATH_FLOOR, Choice
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import THRESHOLDS, evidence_of, lowest_threshold
from modeling_hidec.metrics.answers import answer_scores
from modeling_hidec.metrics.ranking import ranking_scores
from modeling_hidec.metrics.scores import score
from modeling_hidec.training.calibration import answer_counts

TRIALS = 100
DEEP_LEVEL = 3


class ScoredRows:
    """A model's scores for the test rows, beside their labels."""

    def __init__(self, model: Predictor, data: Path) -> None:
        texts, rows = read_split(data, "test")
        self.taxonomy = model.taxonomy
        self.rule = model.rule()
        self.labels = NodeSets.from_lists([[model.lookup.find(path) for path in row] for row in rows])
        self.gold = self.labels.with_ancestors(self.taxonomy)
        floor = 0.0 if self.rule.single_path else MULTI_PATH_FLOOR
        self.paths = model.score_tokens(model.tokenize(texts), rule=replace(self.rule, floor=floor))

    def choice(self, threshold: float) -> Choice:
        return replace(self.rule, min_score=threshold).choose(self.paths, self.taxonomy)


def print_scores(test: ScoredRows) -> None:
    calibrated = test.rule.calibrated(test.paths)
    scores = score(test.taxonomy, test.labels, test.rule.node_sets(test.paths, test.taxonomy))
    scores |= ranking_scores(test.labels, test.gold, calibrated.scored_nodes(endings=True), calibrated.scored_nodes())
    print(", ".join(f"{key} {scores[key]:.3f}" for key in ("micro_f1", "macro_f1", "calibration_error")))


def print_own_promise(model: Predictor, test: ScoredRows, precision: float) -> None:
    evidence = model.calibration.evidence
    threshold = lowest_threshold(evidence, precision, test.rule.single_path) if evidence else None
    if threshold is None:
        print(f"The checkpoint does not promise {precision}")
        return
    choice = test.choice(threshold)
    is_deep = test.paths.depths(choice.positions) >= DEEP_LEVEL
    share = len(set(choice.rows[is_deep])) / test.gold.size
    scores = answer_scores(choice, test.gold)
    print(f"At {precision}: {scores}, {share:.1%} of the rows at level {DEEP_LEVEL} or deeper")


def print_trials(test: ScoredRows, precision: float) -> None:
    choices = {threshold: test.choice(threshold) for threshold in THRESHOLDS}
    answers, wrong = answer_counts(test.taxonomy, test.rule, test.paths, test.gold)
    reached = []
    for sample in np.random.default_rng(0).integers(test.gold.size, size=(TRIALS, test.gold.size // 3)):
        evidence = evidence_of(answers[:, sample], wrong[:, sample])
        threshold = lowest_threshold(evidence, precision, test.rule.single_path)
        if threshold is not None:
            reached.append(answer_scores(choices[threshold], test.gold)["answer_precision"] / 100)
    print(f"{len(reached)} of {TRIALS} trials promise it")
    if reached:
        failures = sum(value < precision for value in reached)
        print(f"{failures} of them fail; mean precision {np.mean(reached):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("precision", type=float, nargs="?", default=0.9)
    arguments = parser.parse_args()
    model = load(arguments.model)
    test = ScoredRows(model, arguments.data)
    print_scores(test)
    print_own_promise(model, test, arguments.precision)
    print_trials(test, arguments.precision)


if __name__ == "__main__":
    main()
