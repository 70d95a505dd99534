"""Scores a model on a labelled table."""

import os
from contextlib import nullcontext
from typing import Any

import numpy as np

from constrained_generation.options import take
from hub_cards.report import report_page
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source
from modeling_hidec.evaluation.analysis import analyse
from modeling_hidec.evaluation.answers import answer_scores
from modeling_hidec.evaluation.metrics import score
from modeling_hidec.evaluation.ranking import ranking_scores
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths, join_batches
from modeling_hidec.inference.predictor import WINDOW, Predictor
from modeling_hidec.outputs.files import check_output, replacing
from modeling_hidec.prediction.opening import open_model
from modeling_hidec.progress import Progress


def evaluate(
    model: Predictor | str | os.PathLike[str],
    data: Source,
    *,
    leaves_only: bool = False,
    threshold: float | None = None,
    precision: float | None = None,
    min_score: float | None = None,
    max_depth: int | None = None,
    per_label: bool = False,
    report: str | os.PathLike[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The scores of `hierarchical_metrics` for a model, or a checkpoint, on labelled data.

    The options up to `max_depth` are as in the model's `predict`. `report` names an HTML page to write.
    `options` say how to read the data.
    """
    reading, progress = take(ReadOptions, options, last=True), Progress(quiet)
    if report:
        check_output(report, data)
    with replacing(report) if report else nullcontext() as page:
        classifier = open_model(model) if isinstance(model, str | os.PathLike) else model
        taxonomy = classifier.taxonomy
        rule = classifier.decision_rule(None, leaves_only, threshold, max_depth, precision, min_score)
        examples = read_examples(data, reading, "test", taxonomy, classifier.config.text_columns)
        _, [examples] = with_taxonomy([examples], taxonomy, progress)
        labels = examples.resolve(taxonomy)
        paths = _score_texts(classifier, examples.texts, rule, progress)
        gold, calibrated = labels.with_ancestors(taxonomy), rule.calibrated(paths)
        abstaining = np.array([rule.min_score is not None and not text.strip() for text in examples.texts])
        answered = paths.of_rows(~abstaining)
        scores = score(taxonomy, labels, rule.node_sets(answered, taxonomy), per_label)
        scores |= answer_scores(rule.choose(answered, taxonomy), gold)
        scores |= ranking_scores(labels, gold, calibrated.scored_nodes(endings=True), calibrated.scored_nodes())
        if page:
            page.write_text(report_page(analyse(classifier, examples, labels, paths, rule, scores)), "utf-8")
    return scores


def _score_texts(model: Predictor, texts: list[str], rule: Rule, progress: Progress) -> Paths:
    scored = []
    with progress.bar("Evaluating", len(texts), "text") as bar:
        for start in range(0, len(texts), WINDOW):
            tokens = model.tokenize(texts[start : start + WINDOW])
            scored.append((start + np.arange(len(tokens)), model.score_tokens(tokens, rule=rule)))
            bar.update(len(tokens))
    return join_batches(len(texts), scored)
