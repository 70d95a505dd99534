"""Scores a model on a labelled table."""

import os
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import documents_options, take
from hub_cards.report import report_page
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import BY_PERSON, Paths, ScoredNodes, join_batches
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.core.promise import STATED_LEVELS, Promise
from modeling_hidec.core.rule_table import Hit, RuleTable
from modeling_hidec.core.ruled_paths import are_fixed, are_narrowed
from modeling_hidec.data.examples import Examples, read_examples, with_taxonomy
from modeling_hidec.data.options import KeepingCells, ReadOptions
from modeling_hidec.data.rule_files import read_rules
from modeling_hidec.data.tables import Source, sources_in
from modeling_hidec.manifest.parts import is_export
from modeling_hidec.metrics.answers import WholeAnswers, answer_scores, shared_nodes
from modeling_hidec.metrics.ranking import PRECISION_AT, counted, ranking_scores
from modeling_hidec.metrics.scores import score
from modeling_hidec.progress import Progress
from modeling_hidec.storage.files import check_output, replacing
from modeling_hidec.storage.opening import Model, open_model
from modeling_hidec.storage.options import OpenOptions
from modeling_hidec.storage.records import public_name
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
    rules: Source | None = None,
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
        rules: Score the answers that `predict` gives with these rules.
        against: Another model to compare with, under the same options. Its taxonomy may be an earlier edition.
        per_label: Also score each label.
        report: An HTML file to write, which shows where the model goes wrong.
        quiet: Show no progress.
    """
    opening = take(OpenOptions, options)
    reading = take(ReadOptions if rules is None else KeepingCells, options, last=True)
    if against is not None and reading.weight_column:
        raise HidecError("--against counts the rows that got better and worse, each once. Leave out --weight-column.")
    progress = Progress(quiet)
    deciding: dict[str, Any] = {
        "leaves_only": leaves_only,
        "threshold": threshold,
        "max_depth": max_depth,
        "precision": precision,
        "min_score": min_score,
    }
    if report:
        check_output(report, *sources_in(data), rules)
        check_holds_no_review(report)
        if isinstance(model, str | os.PathLike) and is_export(model):
            raise HidecError("A report shows the words behind mistakes, so it needs the checkpoint, not its export.")
    with replacing(report) if report else nullcontext() as page:
        classifier = open_model(model, opening.device, opening.revision)
        taxonomy = classifier.taxonomy
        examples = read_examples(data, reading, "test", taxonomy, classifier.config.text_columns)
        _, [examples] = with_taxonomy([examples], taxonomy, progress)
        labels = examples.resolve(taxonomy)
        weights = np.array(examples.weights) if examples.weights else None
        table, hits = _hits(classifier, rules, examples)
        if automate is not None:
            classifier.min_confidence(automate, rules=table, **deciding)  # It fails if nothing is promised.
        rule = classifier.rule(rules=table, **deciding)
        other = open_model(against, opening.device) if isinstance(against, str | os.PathLike) else against
        other_table, other_hits = _hits(other, rules, examples) if other else (None, [])
        other_rule = other.rule(rules=other_table, **deciding) if other else None

        gold = labels.with_ancestors(taxonomy)
        listing = rule.listing(max(*PRECISION_AT, int(labels.counts().max())))
        windows = _score_texts(classifier, examples.texts, [rule, listing], hits, progress)
        paths, ranked, nodes = _gathered(windows, rule, listing, taxonomy, gold)
        choice = rule.choose(paths, taxonomy)
        scores = score(taxonomy, labels, rule.node_sets(paths, taxonomy), per_label, weights)
        says_something = ~np.isin(choice.nodes, shared_nodes(taxonomy, labels))
        scores |= answer_scores(choice.where(says_something), gold, weights)

        scores |= ranking_scores(labels, gold, ranked, nodes, weights)
        promise = classifier.automation_promise.under(table)
        is_unmeasured = are_narrowed(hits) & ~paths.rows_by(BY_PERSON) & (not promise.covers_rules)
        scores |= _automation(classifier, promise, labels, paths, rule, automate, is_unmeasured, weights)
        asked = deciding | {"automate": automate, "skip_unknown": reading.skip_unknown}
        asked |= {"rules": None if rules is None else _name_of(rules), "weight_column": reading.weight_column}
        scores |= {
            "model": _name_of(classifier.name_or_path),
            "data": ", ".join(map(_name_of, sources_in(data))),
            "options": {name: value for name, value in asked.items() if value is not None and value is not False},
            "single_path": rule.single_path,
            "trained_rows": int(classifier.has_learnt(examples.texts).sum()),
            "known_rows": int((paths.rows_by(BY_PERSON) & ~are_fixed(hits)).sum()),
            "ruled_rows": int((are_fixed(hits) | are_narrowed(hits)).sum()),
        }
        if other and other_rule:
            windows = _score_texts(other, examples.texts, [other_rule], other_hits, progress)
            other_paths = join_batches(labels.size, [(rows, own) for rows, [own] in windows])
            old = other_rule.choose(other_paths, other.taxonomy).answered
            comparison = compare(taxonomy, examples, labels, choice.answered, other.taxonomy, old)
            scores["against"] = {"model": _name_of(other.name_or_path), **comparison}
        if page:
            analysis = analyse(classifier, examples, labels, paths, nodes, rule, scores)
            page.write_text(report_page(analysis), "utf-8")
    return scores


def _name_of(source: object) -> str:
    """The scores may be passed on, so they name a file without the user's folders."""
    return public_name(os.fspath(source)) if isinstance(source, str | os.PathLike) and source else "(in memory)"


def _hits(model: Predictor, rules: Source | None, examples: Examples) -> tuple[RuleTable | None, list[Hit | None]]:
    """The user's rules as they read in this model's taxonomy, and each row's."""
    if rules is None:
        return None, [None] * len(examples.texts)
    table = read_rules(rules, model.taxonomy, examples.cells, exact_codes=examples.options.exact_codes)
    return table, model.hits_of(table, examples.texts, examples.cells)


def _score_texts(
    model: Predictor, texts: list[str], rules: list[Rule], hits: list[Hit | None], progress: Progress
) -> Iterator[tuple[Ints, list[Paths]]]:
    """Some rows at a time, with their paths under each rule."""
    for rows in progress.in_parts("Evaluating", range(len(texts)), WINDOW):
        own = slice(rows[0], rows[-1] + 1)
        yield np.array(rows), model.paths_of(texts[own], rules, hides_held_out=True, hits=hits[own])


def _gathered(
    windows: Iterable[tuple[Ints, list[Paths]]], rule: Rule, listing: Rule, taxonomy: Taxonomy, gold: NodeSets
) -> tuple[Paths, ScoredNodes, ScoredNodes]:
    """The paths under `rule`, the listed labels, and the nodes that count. A listing's many paths are not kept."""
    decided, ranked, scored = [], [], []
    for rows, (paths, listed) in windows:
        best = listing.choose(listed, taxonomy)
        decided.append((rows, paths))
        ranked.append((rows[best.rows], best.nodes, best.scores))
        both = join_batches(gold.size, [(rows, rule.calibrated(paths)), (rows, best.paths)])
        scored.append(counted(gold, both.scored_nodes()))
    labels, nodes = (ScoredNodes(*map(np.concatenate, zip(*parts, strict=True))) for parts in (ranked, scored))
    return join_batches(gold.size, decided), labels, nodes


def _automation(
    model: Predictor,
    promise: Promise,
    labels: NodeSets,
    paths: Paths,
    rule: Rule,
    automate: float | None,
    is_unmeasured: Bools,
    weights: Floats | None,
) -> dict[str, Any]:
    """What the model's promise accepts at each stated level, and at the one that was asked for. Limits void it."""
    taxonomy = model.taxonomy
    rule = replace(rule, min_score=None, threshold=model.calibration.threshold)
    answers = WholeAnswers.of(model, rule, paths, labels.with_ancestors(taxonomy))
    covered = answers._replace(confidences=answers.confidences * ~is_unmeasured)
    levels = sorted({*STATED_LEVELS, automate or STATED_LEVELS[0]})
    by_level = []
    for level in levels:
        threshold = None if rule.has_limits else promise.threshold(level)
        scores: dict[str, Any] = {"automated": None, "automated_precision": None}
        if threshold is not None:
            scores = covered.scores(threshold, weights)
        by_level.append({"level": level, **scores, "in_hindsight": answers.share_in_hindsight(level, weights)})
    if automate is None:
        return {"automation": by_level}
    asked = by_level[levels.index(automate)]
    return {"automation": by_level} | {name: asked[name] for name in ("automated", "automated_precision")}
