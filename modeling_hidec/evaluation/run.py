"""Scores a model on a labelled table."""

import os
from contextlib import nullcontext
from typing import Any

import numpy as np

from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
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


@documents_options(ReadOptions)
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
    """Score a model on labelled texts. Returns the scores of `hierarchical_metrics`, and those of its probabilities.

    `leaves_only`, `threshold`, `precision`, `min_score` and `max_depth` are as in the model's `predict`.

    Args:
        model: A loaded model, the folder of a checkpoint or of an ONNX export, or a Hub id.
        data: A file, a Hub data set's name, a `Dataset`, a DataFrame, or a list of rows or (text, labels) pairs.
        per_label: Also score each label.
        report: An HTML file to write, which shows where the model goes wrong.
        quiet: Show no progress.
    """
    reading = take(ReadOptions, options, last=True)
    progress = Progress(quiet)
    if report:
        check_output(report, data)
    with replacing(report) if report else nullcontext() as page:
        classifier = open_model(model) if isinstance(model, str | os.PathLike) else model
        taxonomy = classifier.taxonomy
        rule = classifier.decision_rule(
            leaves_only=leaves_only,
            threshold=threshold,
            max_depth=max_depth,
            precision=precision,
            min_score=min_score,
        )
        examples = read_examples(data, reading, "test", taxonomy, classifier.config.text_columns)
        _, [examples] = with_taxonomy([examples], taxonomy, progress)
        labels = examples.resolve(taxonomy)
        paths = _score_texts(classifier, examples.texts, rule, progress)
        scores = _measure(taxonomy, examples.texts, labels, paths, rule, per_label)
        if page:
            analysis = analyse(classifier, examples, labels, paths, rule, scores)
            page.write_text(report_page(analysis), "utf-8")
    return scores


def _score_texts(model: Predictor, texts: list[str], rule: Rule, progress: Progress) -> Paths:
    windows = []
    with progress.bar("Evaluating", len(texts), "text") as bar:
        for start in range(0, len(texts), WINDOW):
            tokens = model.tokenize(texts[start : start + WINDOW])
            rows = start + np.arange(len(tokens))
            windows.append((rows, model.score_tokens(tokens, rule=rule)))
            bar.update(len(tokens))
    return join_batches(len(texts), windows)


def _measure(
    taxonomy: Taxonomy, texts: list[str], labels: NodeSets, paths: Paths, rule: Rule, per_label: bool
) -> dict[str, Any]:
    gold = labels.with_ancestors(taxonomy)
    answerable = paths
    if rule.min_score is not None:  # As in `predict`, a blank text then gets no answer.
        has_text = np.array([bool(text.strip()) for text in texts])
        answerable = paths.of_rows(has_text)
    scores = score(taxonomy, labels, rule.node_sets(answerable, taxonomy), per_label)
    scores |= answer_scores(rule.choose(answerable, taxonomy), gold)
    calibrated = rule.calibrated(paths)
    scores |= ranking_scores(labels, gold, calibrated.scored_nodes(endings=True), calibrated.scored_nodes())
    return scores
