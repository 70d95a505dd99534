"""Calibration and the promise on a set's test split: `python benchmarks/trust.py MODEL SET_FOLDER [PRECISION]`.

The checkpoint's own promise is applied to the test rows. Then, 100 times, a random third of these rows makes the
promise anew. A split breaks it if the score that it chose falls short on all the test rows, the population it was
drawn from.
"""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from data_sets import read_split

from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import load
from modeling_hidec.evaluation.answers import answer_scores, outcomes
from modeling_hidec.evaluation.metrics import score
from modeling_hidec.evaluation.ranking import ranking_scores
from modeling_hidec.inference.promise import SCORES, evidence_of, least_score
from modeling_hidec.training.calibration import FLOOR

SPLITS = 100


def main() -> None:
    model, (texts, rows) = load(sys.argv[1]), read_split(Path(sys.argv[2]), "test")
    precision, taxonomy, rule = float([*sys.argv, "0.9"][3]), model.taxonomy, model.rule()
    features = model.prepare(texts, rows)
    labels = NodeSets.from_lists(features["labels"])
    gold = labels.with_ancestors(taxonomy)
    paths = model.score_tokens(features["input_ids"], rule=replace(rule, floor=FLOOR * (not rule.single_path)))
    calibrated = rule.calibrated(paths)
    scores = score(taxonomy, labels, rule.node_sets(paths, taxonomy))
    scores |= ranking_scores(labels, gold, calibrated.scored_nodes(endings=True), calibrated.scored_nodes())
    print(*(f"{key} {scores[key]:.3f}" for key in ("micro_f1", "macro_f1", "calibration_error")), sep=", ")

    choice = cache(lambda least: replace(rule, min_score=least).choose(paths, taxonomy))
    evidence = (model.config.calibration or {}).get("evidence")
    if evidence and (least := least_score(evidence, precision, rule.single_path)):
        deep = len(set(choice(least).rows[paths.depths(choice(least).positions) >= 3])) / len(texts)
        print(f"At {precision}: {answer_scores(choice(least), gold)}, {deep:.1%} of the rows at level 3 or deeper")

    answers, wrong = np.array([outcomes(choice(least), gold)[:2] for least in SCORES]).transpose(1, 0, 2)
    samples = np.random.default_rng(0).integers(len(texts), size=(SPLITS, len(texts) // 3))
    chosen = [least_score(evidence_of(answers[:, own], wrong[:, own]), precision, rule.single_path) for own in samples]
    kept = np.array([answer_scores(choice(least), gold)["answer_precision"] / 100 for least in chosen if least])
    print(f"{len(kept)} of {SPLITS} splits promise it, {(kept < precision).sum()} break it; mean {kept.mean():.3f}")


if __name__ == "__main__":
    main()
