"""Scores the model in training on the validation rows, and tunes its threshold."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from constrained_generation.arrays import Bools
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.evaluation.metrics import Counts, score
from modeling_hidec.inference.decisions import NEGLIGIBLE
from modeling_hidec.inference.paths import Paths, join_batches
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.training.corpus import Corpus

THRESHOLDS = sorted((np.arange(2, 39) / 40).tolist(), key=lambda value: abs(value - 0.5))
"""From 0.05 to 0.95. A tie goes to the one nearest 0.5."""


def validate(corpus: Corpus, accelerator: Accelerator, tune: bool) -> tuple[dict[str, Any], float]:
    """The scores, and the threshold that gives them. All processes share the work and get the same result."""
    model, taxonomy = corpus.model, corpus.model.taxonomy
    threshold = model.config.threshold
    with accelerator.autocast(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some texts have more")  # Calibration says so, if the finished model has too.
        paths = score_corpus(corpus, min(THRESHOLDS) if tune else threshold, accelerator)
    gold = NodeSets.from_lists(corpus.labels).with_ancestors(taxonomy)
    if tune and not model.config.decides_one_path:
        threshold = best_threshold(model, paths, gold, np.ones(len(corpus), bool))
    return score(taxonomy, gold, model.rule(threshold=threshold).node_sets(paths, taxonomy)), threshold


def score_corpus(corpus: Corpus, floor: float, accelerator: Accelerator | None = None) -> Paths:
    """On multi-path data, nothing below a score of `floor` is followed."""
    model = corpus.model
    rule = replace(model.rule(), floor=NEGLIGIBLE if model.config.decides_one_path else floor)
    with model.inference():
        scored = [(rows, model.score_paths(rule, **batch)) for rows, batch in corpus.share(accelerator)]
    return join_batches(len(corpus), gather_object(scored) if accelerator else scored)


def best_threshold(model: HierarchicalClassifier, paths: Paths, gold: NodeSets, counted: Bools) -> float:
    """The one with the best micro-F1 on the `counted` rows. `gold` includes the ancestors."""
    taxonomy, paths, gold = model.taxonomy, paths.of_rows(counted), gold.where(counted[gold.rows])

    def micro_f1(threshold: float) -> float:
        return Counts.of(len(taxonomy), gold, model.rule(threshold=threshold).node_sets(paths, taxonomy)).micro_f1()

    return max(THRESHOLDS, key=micro_f1)
