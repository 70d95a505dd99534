"""Scores a model on a labelled table."""

import os
from typing import Any

import numpy as np

from ..classifier import HierarchicalClassifier
from ..data.examples import read_examples
from ..data.options import ReadOptions
from ..data.tables import Source
from ..decisions import join_batches
from ..loading import load
from ..options import take
from ..pipeline import WINDOW
from ..progress import Progress
from .metrics import score


def evaluate(
    model: HierarchicalClassifier | str | os.PathLike[str],
    data: Source,
    *,
    leaves_only: bool = False,
    threshold: float | None = None,
    per_label: bool = False,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The scores of `hierarchical_metrics` for a model, or a checkpoint, on labelled data.

    `leaves_only` and `threshold` are as in the model's `predict`. `options` say how to read the data.
    """
    reading, progress = take(ReadOptions, options, last=True), Progress(quiet)
    classifier = load(model) if isinstance(model, str | os.PathLike) else model
    rule, taxonomy = classifier.rule(leaves_only=leaves_only, threshold=threshold), classifier.taxonomy
    examples = read_examples(data, reading, "test", taxonomy).usable(taxonomy)
    for note in examples.notes:
        progress.say(note)
    labels = examples.resolve(taxonomy)
    scored = []
    with progress.bar("Evaluating", labels.size, "text") as bar:
        for start in range(0, labels.size, WINDOW):
            tokens = classifier.tokenize(examples.texts[start : start + WINDOW])
            scored.append((start + np.arange(len(tokens)), classifier.score_tokens(tokens)))
            bar.update(len(tokens))
    return score(taxonomy, labels, rule.node_sets(join_batches(labels.size, scored), taxonomy), per_label)
