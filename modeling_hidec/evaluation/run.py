"""Scores a model on a labelled table."""

import os
from contextlib import nullcontext
from typing import Any

import numpy as np

from hub_cards.report import report_page

from ..classifier import HierarchicalClassifier
from ..data.examples import read_examples, with_taxonomy
from ..data.options import ReadOptions
from ..data.tables import Source
from ..decisions import Paths, join_batches
from ..loading import load
from ..options import take
from ..outputs import replacing
from ..pipeline import WINDOW
from ..progress import Progress
from .analysis import analyse
from .metrics import score


def evaluate(
    model: HierarchicalClassifier | str | os.PathLike[str],
    data: Source,
    *,
    leaves_only: bool = False,
    threshold: float | None = None,
    per_label: bool = False,
    report: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The scores of `hierarchical_metrics` for a model, or a checkpoint, on labelled data.

    `leaves_only` and `threshold` are as in the model's `predict`. `report` names an HTML page to write.
    `options` say how to read the data.
    """
    reading, progress = take(ReadOptions, options, last=True), Progress(quiet)
    with replacing(report) if report else nullcontext() as page:
        classifier = load(model) if isinstance(model, str | os.PathLike) else model
        rule, taxonomy = classifier.rule(leaves_only=leaves_only, threshold=threshold), classifier.taxonomy
        _, [examples] = with_taxonomy([read_examples(data, reading, "test", taxonomy)], taxonomy, progress)
        labels = examples.resolve(taxonomy)
        paths = _score_texts(classifier, examples.texts, progress)
        scores = score(taxonomy, labels, rule.node_sets(paths, taxonomy), per_label)
        if page:
            page.write_text(report_page(analyse(classifier, examples, labels, paths, rule, scores)), "utf-8")
    return scores


def _score_texts(model: HierarchicalClassifier, texts: list[str], progress: Progress) -> Paths:
    scored = []
    with progress.bar("Evaluating", len(texts), "text") as bar:
        for start in range(0, len(texts), WINDOW):
            tokens = model.tokenize(texts[start : start + WINDOW])
            scored.append((start + np.arange(len(tokens)), model.score_tokens(tokens)))
            bar.update(len(tokens))
    return join_batches(len(texts), scored)
