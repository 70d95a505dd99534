"""Scores a model on a labelled table."""

import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from hub_cards.report import report_page
from modeling_hidec.core.decisions import Choice, Rule
from modeling_hidec.core.paths import BY_PERSON, Paths, ScoredNodes, join_batches
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.core.promise import STATED_LEVELS
from modeling_hidec.data.examples import read_examples, with_taxonomy
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.tables import Source, sources_in
from modeling_hidec.manifest.parts import is_export
from modeling_hidec.metrics.answers import WholeAnswers, answer_scores, shared_nodes
from modeling_hidec.metrics.ranking import PRECISION_AT, ranking_scores
from modeling_hidec.metrics.scores import score
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import check_output, replacing
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.tasks.evaluate.analysis import analyse
from modeling_hidec.tasks.evaluate.comparison import compare
from modeling_hidec.tasks.output.checks import check_holds_no_review


@documents_options(OpenOptions, ReadOptions)
def evaluate(
    model: Model,
    data: Source,
    *,
    leaves_only: bool = False,
    threshold: float | None = None,
    precision: float | None = None,
    min_score: float | None = None,
    max_depth: int | None = None,
    automate: float | None = None,
    against: Model | None = None,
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
        automate: Also score the rows that `predict` marks `auto` at this level. It changes no other score.
        against: Another model to compare with, under the same options. Its taxonomy may be an earlier edition.
        per_label: Also score each label.
        report: An HTML file to write, which shows where the model goes wrong.
        quiet: Show no progress.
    """
    opening = take(OpenOptions, options)
    reading = take(ReadOptions, options, last=True)
    progress = Progress(quiet)
    deciding: dict[str, Any] = {
        "leaves_only": leaves_only,
        "threshold": threshold,
        "max_depth": max_depth,
        "precision": precision,
        "min_score": min_score,
    }
    if report:
        check_output(report, *sources_in(data))
        check_holds_no_review(report)
        if isinstance(model, str | os.PathLike) and is_export(model):
            raise HidecError("A report shows the words behind mistakes, so it needs the checkpoint, not its export.")
    with replacing(report) if report else nullcontext() as page:
        classifier = open_model(model, opening.device, opening.revision)
        taxonomy = classifier.taxonomy
        if automate is not None:
            classifier.min_confidence(automate, **deciding)  # It fails if nothing is promised.
        rule = classifier.rule(**deciding)
        other = against
        if isinstance(other, str | os.PathLike):
            other = open_model(other, opening.device)
        other_rule = other.rule(**deciding) if other else None

        examples = read_examples(data, reading, "test", taxonomy, classifier.config.text_columns)
        _, [examples] = with_taxonomy([examples], taxonomy, progress)
        labels = examples.resolve(taxonomy)
        listing = rule.listing(max(*PRECISION_AT, int(labels.counts().max())))
        paths, listed = _score_texts(classifier, examples.texts, [rule, listing], progress)
        scores = _measure(taxonomy, labels, rule.choose(paths, taxonomy), rule, per_label)
        ranked = listing.choose(listed, taxonomy)
        nodes = _scored_nodes(rule.calibrated(paths), ranked.paths)
        gold = labels.with_ancestors(taxonomy)
        scores |= ranking_scores(labels, gold, (ranked.rows, ranked.nodes, ranked.scores), nodes)
        scores |= _automation(classifier, labels, paths, rule, automate)
        scores |= {
            "model": _name_of(classifier.name_or_path),
            "data": ", ".join(map(_name_of, sources_in(data))),
            "options": _given(deciding | {"automate": automate, "skip_unknown": reading.skip_unknown}),
            "single_path": rule.single_path,
            "trained_rows": int(classifier.has_learnt(examples.texts).sum()),
            "known_rows": int(paths.rows_by(BY_PERSON).sum()),
        }
        if other and other_rule:
            [other_paths] = _score_texts(other, examples.texts, [other_rule], progress)
            new = _answered_nodes(rule.choose(paths, taxonomy))
            old = _answered_nodes(other_rule.choose(other_paths, other.taxonomy))
            comparison = compare(taxonomy, examples, labels, new, other.taxonomy, old)
            scores["against"] = {"model": _name_of(other.name_or_path), **comparison}
        if page:
            analysis = analyse(classifier, examples, labels, paths, nodes, rule, scores)
            page.write_text(report_page(analysis), "utf-8")
    return scores


def _name_of(source: object) -> str:
    """The scores may be passed on, so they name a file without the user's folders."""
    if not isinstance(source, str | os.PathLike) or not source:
        return "(in memory)"
    return Path(source).resolve().name if os.path.exists(source) else os.fspath(source)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _score_texts(model: Predictor, texts: list[str], rules: list[Rule], progress: Progress) -> list[Paths]:
    windows = []
    with progress.bar("Evaluating", len(texts), "text") as bar:
        for start in range(0, len(texts), WINDOW):
            window = texts[start : start + WINDOW]
            rows = start + np.arange(len(window))
            windows.append([(rows, paths) for paths in model.paths_of(window, rules, hides_held_out=True)])
            bar.update(len(window))
    return [join_batches(len(texts), scored) for scored in zip(*windows, strict=True)]


def _measure(taxonomy: Taxonomy, labels: NodeSets, choice: Choice, rule: Rule, per_label: bool) -> dict[str, Any]:
    predicted = _answered_nodes(choice)
    scores = score(
        taxonomy, labels, predicted.with_ancestors(taxonomy) if rule.implies_ancestors else predicted, per_label
    )
    says_something = ~np.isin(choice.nodes, shared_nodes(taxonomy, labels))
    return scores | answer_scores(choice.where(says_something), labels.with_ancestors(taxonomy))


def _scored_nodes(*searches: Paths) -> ScoredNodes:
    """The nodes that any search of the same texts has reached."""
    size = searches[0].size
    return join_batches(size, [(np.arange(size), paths) for paths in searches]).scored_nodes()


def _answered_nodes(choice: Choice) -> NodeSets:
    return NodeSets(choice.paths.size, choice.rows, choice.nodes)


def _automation(model: Predictor, labels: NodeSets, paths: Paths, rule: Rule, automate: float | None) -> dict[str, Any]:
    """What the model's promise accepts at each stated level, and at the one that was asked for. Limits void it."""
    taxonomy = model.taxonomy
    rule = replace(rule, min_score=None, threshold=model.calibration.threshold)
    answers = WholeAnswers.of(model, rule, paths, labels.with_ancestors(taxonomy))
    levels = sorted({*STATED_LEVELS, automate or STATED_LEVELS[0]})
    by_level = []
    for level in levels:
        threshold = None if rule.has_limits else model.automation_promise.threshold(level)
        scores = {"automated": None, "automated_precision": None} if threshold is None else answers.scores(threshold)
        by_level.append({"level": level, **scores, "in_hindsight": answers.share_in_hindsight(level)})
    if automate is None:
        return {"automation": by_level}
    asked = by_level[levels.index(automate)]
    return {
        "automation": by_level,
        "automated": asked["automated"],
        "automated_precision": asked["automated_precision"],
    }
