"""Scores the model in training on the validation rows, and tunes its threshold."""

from dataclasses import replace
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from constrained_generation.arrays import Bools
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import NEGLIGIBLE, Rule
from modeling_hidec.core.known import with_known
from modeling_hidec.core.paths import Paths, join_batches
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.metrics.counts import Counts
from modeling_hidec.metrics.scores import score
from modeling_hidec.training.corpus import Corpus

THRESHOLDS = sorted((np.arange(2, 39) / 40).tolist(), key=lambda value: abs(value - 0.5))
"""From 0.05 to 0.95. A tie goes to the one nearest 0.5."""


def validate(corpus: Corpus, accelerator: Accelerator, tune: bool) -> tuple[dict[str, Any], float]:
    """The scores, and the threshold that gives them. All processes share the work and get the same result."""
    taxonomy = corpus.model.taxonomy
    rule = corpus.model.rule()
    with accelerator.autocast():
        paths = score_corpus(corpus, min(THRESHOLDS) if tune else rule.threshold, accelerator)
    gold = corpus.gold()
    if tune and not rule.single_path:
        rule = replace(rule, threshold=best_threshold(taxonomy, rule, paths, gold, np.ones(len(corpus), bool)))
    return score(taxonomy, gold, rule.node_sets(paths, taxonomy)), rule.threshold


def score_corpus(corpus: Corpus, floor: float, accelerator: Accelerator | None = None) -> Paths:
    """On multi-path data, nothing below a score of `floor` is followed."""
    model = corpus.model
    rule = replace(with_lowest_threshold(model.rule()), floor=NEGLIGIBLE if model.config.decides_one_path else floor)
    with model.inference():
        scored = [(rows, model.head_paths(model.encode(**inputs), rule)) for rows, inputs in corpus.share(accelerator)]
    paths = join_batches(len(corpus), gather_object(scored) if accelerator else scored)
    return paths.of_rows(model.has_text(corpus.rows()))


def with_names_known(model: Predictor, texts: list[str], paths: Paths) -> Paths:
    """What users get for held-out rows: a name has its known answer, while the rows themselves are unknown."""
    return with_known(paths, model.rule(), model.taxonomy, model.known_labels(texts, [model.known_names]))


def with_lowest_threshold(rule: Rule) -> Rule:
    """Its search finds the answers under every threshold that is tuned or promised."""
    return replace(rule, threshold=min(rule.threshold, *THRESHOLDS))


def best_threshold(taxonomy: Taxonomy, rule: Rule, paths: Paths, gold: NodeSets, counted: Bools) -> float:
    """The one with the best micro-F1 on the `counted` rows. `gold` includes the ancestors."""
    paths = paths.of_rows(counted)
    gold = gold.where(counted[gold.rows])

    def micro_f1(threshold: float) -> float:
        predicted = replace(rule, threshold=threshold).node_sets(paths, taxonomy)
        return Counts.of(len(taxonomy), gold, predicted).micro_f1()

    return max(THRESHOLDS, key=micro_f1)
