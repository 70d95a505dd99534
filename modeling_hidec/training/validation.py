"""Scores the model in training on the validation rows, and tunes its threshold."""

from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from ..decisions import join_batches
from ..evaluation.metrics import Counts, score
from ..node_sets import NodeSets
from .corpus import Corpus

THRESHOLDS = sorted((np.arange(2, 39) / 40).tolist(), key=lambda value: abs(value - 0.5))
"""From 0.05 to 0.95. A tie goes to the one nearest 0.5."""


def validate(corpus: Corpus, accelerator: Accelerator, tune: bool) -> tuple[dict[str, Any], float]:
    """The scores, and the threshold that gives them. All processes share the work and get the same result."""
    model, taxonomy = corpus.model, corpus.model.taxonomy
    with model.inference():
        scored = [(rows, model.score_paths(**batch)) for rows, batch in corpus.share(accelerator)]
    paths = join_batches(len(corpus), gather_object(scored))
    gold = NodeSets.from_lists(corpus.labels).with_ancestors(taxonomy)

    def predicted(threshold: float) -> NodeSets:
        return model.rule(threshold=threshold).node_sets(paths, taxonomy)

    threshold = model.config.threshold
    if tune and not model.rule().single_path:
        threshold = max(THRESHOLDS, key=lambda value: Counts.of(len(taxonomy), gold, predicted(value)).micro_f1())
    return score(taxonomy, gold, predicted(threshold)), threshold
