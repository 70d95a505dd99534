"""How much `--automate` accepts, and whether it keeps its promise: `python benchmarks/automation.py MODEL SET_FOLDER`.

The checkpoint's own promise is applied to the test rows, beside the best threshold in hindsight. Then, in each of 100
trials, as many test rows as the checkpoint set aside are drawn and make the promise anew. A trial fails if its
threshold gives less than the level on the whole test set, which is the population that its rows were drawn from.
"""

import argparse
from pathlib import Path

import numpy as np
from data_sets import read_split

from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import load
from modeling_hidec.core.calibration import PromiseEvidence
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import STATED_LEVELS, evidence_of, lowest_threshold
from modeling_hidec.metrics.answers import WholeAnswers

TRIALS = 100


def answer_test_rows(model: Predictor, data: Path) -> WholeAnswers:
    texts, labels = read_split(data, "test")
    gold = NodeSets.from_lists([[model.lookup.find(path) for path in row] for row in labels])
    rule = model.rule()
    paths = model.score_tokens(model.tokenize(texts), rule=rule.for_search(with_confidence=True))
    return WholeAnswers.of(model, rule, paths, gold.with_ancestors(model.taxonomy))


def apply_promise(test: WholeAnswers, evidence: PromiseEvidence, level: float) -> tuple[float, float]:
    """The share of rows that are automated, and their precision. Automating none breaks no promise."""
    threshold = lowest_threshold(evidence, level, single_path=True)
    if threshold is None:
        return 0.0, 100.0
    scores = test.scores(threshold)
    return scores["automated"], scores["automated_precision"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    model = load(arguments.model)
    evidence = model.calibration.automation
    assert evidence, "The model has no rows set aside for a promise."
    test = answer_test_rows(model, arguments.data)
    print(f"{test.is_right.mean():.1%} wholly right; {evidence['rows']:,} rows were set aside")

    samples = np.random.default_rng(0).integers(len(test.is_right), size=(TRIALS, evidence["rows"]))
    accepted, wrong = test.counts()
    drawn = [evidence_of(accepted[:, sample], wrong[:, sample]) for sample in samples]
    for level in STATED_LEVELS:
        share, precision = apply_promise(test, evidence, level)
        trials = np.array([apply_promise(test, own, level) for own in drawn])
        print(
            f"At {level}: {share:.1f}% automated, {precision:.1f}% of them right; "
            f"{test.share_in_hindsight(level):.1f}% in hindsight. "
            f"Trials: {trials[:, 0].mean():.1f}% on average, {(trials[:, 1] < 100 * level).sum()} of {TRIALS} fail"
        )


if __name__ == "__main__":
    main()
