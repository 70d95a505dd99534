"""Fits a trained model's probabilities and threshold to held-out rows, and counts the evidence for its promises."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.automation import confidences, min_familiarity
from modeling_hidec.core.batching import sorted_batches
from modeling_hidec.core.calibration import Calibration, ScoreWeights
from modeling_hidec.core.decisions import MULTI_PATH_FLOOR, Rule
from modeling_hidec.core.paths import Paths, join_batches
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import THRESHOLDS, evidence_of
from modeling_hidec.metrics.answers import RowScores, WholeAnswers, outcomes, shared_nodes
from modeling_hidec.metrics.scores import score
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.records import CalibrationFeatures
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.likelihood import Prior, fit_curve, fit_weights
from modeling_hidec.training.split import ValidationRoles, is_first_copy
from modeling_hidec.training.validation import best_threshold, score_corpus, with_lowest_threshold, with_names_known

TUNED = ScoreWeights(logit_scale=0.5, lexical_weight=1.0, name_weight=3.0, mass_weight=0.3)
"""The weights of a model with closed-form evidence, before any data."""
UNTUNED = ScoreWeights(logit_scale=0.18, lexical_weight=0.7, name_weight=1.5, mass_weight=0.55)
"""The same for a single-path network that is still at its warm start."""
SPREADS = ScoreWeights(
    logit_scale=0.2, lexical_weight=0.7, name_weight=3, child_bias=1, parent_weight=3, mass_weight=0.2
)
"""How far data is expected to move each."""
LEAST = ScoreWeights(
    0.05, lexical_weight=0.1, name_weight=0.1, child_bias=-np.inf, parent_weight=-np.inf, mass_weight=0
)
MOST_CANDIDATES = 2_000_000
MOST_BATCH_ROWS = 64
CHANGED_MODEL = (
    "The model has changed, so its scores are only a rough guide, and nothing can be automated. "
    "Check it on new labelled rows: hidec calibrate MODEL FILE"
)


def prior_calibration(model: HierarchicalClassifier, threshold: float) -> Calibration:
    """What a model has until validation data fits it."""
    if model.lexicon is None and model.prototypes is None:
        return Calibration(threshold)
    return Calibration(threshold, UNTUNED if model.config.single_path and not model.is_tuned else TUNED)


def fit_calibration(corpus: Corpus, digest: str, roles: ValidationRoles, tune: bool) -> dict[str, Any]:
    """Calibrate the corpus's model, and return its scores on all the rows.

    `digest` identifies these rows, and `tune` also chooses the threshold.
    """
    model = corpus.model
    taxonomy = model.taxonomy
    prior = prior_calibration(model, model.calibration.threshold)
    paths, gold = _calibrate([corpus], [roles.fits], prior, tune)
    _keep_evidence(model, paths, gold, roles)
    rule = model.rule()
    claimed = rule.node_sets(paths, taxonomy)
    by_row = RowScores.of(confidences(rule, rule.choose(paths, taxonomy), taxonomy), gold, claimed)
    return score(taxonomy, gold, claimed) | {"by_row": {"digest": digest, **by_row.to_record()}}


def calibrate_folds(folds: list[Corpus], prior: Calibration, tune: bool) -> tuple[Calibration, dict[str, Any]]:
    """One calibration for several models, each with rows that it has not seen, and its scores on those rows."""
    model = folds[0].model
    paths, gold = _calibrate(folds, [np.ones(len(fold), bool) for fold in folds], prior, tune)
    return model.calibration, score(model.taxonomy, gold, model.rule().node_sets(paths, model.taxonomy))


def add_promise(corpus: Corpus, roles: ValidationRoles) -> None:
    """For a model that folds have calibrated, from rows that had no part in it."""
    if roles.tests.any() and corpus.model.is_calibrated:
        paths = with_names_known(corpus.model, corpus.texts, score_corpus(corpus, MULTI_PATH_FLOOR))
        _keep_evidence(corpus.model, paths, corpus.gold(), roles)


def _calibrate(corpora: list[Corpus], fitting: list[Bools], prior: Calibration, tune: bool) -> tuple[Paths, NodeSets]:
    """Give the corpora's models one calibration from the rows marked in `fitting`. Returns all rows' paths and gold."""
    model = corpora[0].model
    taxonomy = model.taxonomy
    calibration = prior
    if model.config.fits_score_weights:
        candidates = _candidates([corpus.where(fits) for corpus, fits in zip(corpora, fitting, strict=True)])
        priors = list(map(Prior, prior.weights, SPREADS, LEAST))
        weights = fit_weights(candidates, priors, model.config.decides_one_path)
        calibration = replace(prior, weights=ScoreWeights(*weights.round(4).tolist()))

    paths = _score_under(calibration, corpora)
    labels = [own for corpus in corpora for own in corpus.labels]
    gold = NodeSets.from_lists(labels).with_ancestors(taxonomy)
    fits = np.concatenate(fitting)

    shared = shared_nodes(taxonomy, NodeSets.from_lists(list(compress(labels, fits))))
    calibration = replace(calibration, shared=tuple(taxonomy.ids[node] for node in shared))
    if paths.familiarity is not None:
        calibration = replace(calibration, min_familiarity=min_familiarity(paths.familiarity[fits & paths.has_text]))

    rule = model.rule()
    if not rule.single_path:
        rows, nodes, scores = paths.scored_nodes(2 * MULTI_PATH_FLOOR)
        curve = fit_curve(scores[fits[rows]], gold.contains(rows, nodes)[fits[rows]])
        calibration = replace(calibration, curve=curve)
        if tune:
            threshold = best_threshold(taxonomy, replace(rule, curve=curve), paths, gold, fits)
            calibration = replace(calibration, threshold=threshold)
        is_answer = with_lowest_threshold(replace(rule, curve=curve)).must_keep(paths.scores)
        if np.bincount(paths.rows, is_answer).max() > model.config.beam:  # More answers may lie beyond the beam.
            paths = _score_under(calibration, corpora)
    model.set_calibration(replace(calibration, status="fitted", rows=int(fits.sum())))
    return with_names_known(model, [text for corpus in corpora for text in corpus.texts], paths), gold


def _score_under(calibration: Calibration, corpora: list[Corpus]) -> Paths:
    """The paths of all rows, one corpus after another. The search needs the weights and the threshold."""
    scored = []
    start = 0
    for corpus in corpora:
        corpus.model.set_calibration(calibration)
        scored.append((start + np.arange(len(corpus)), score_corpus(corpus, MULTI_PATH_FLOOR)))
        start += len(corpus)
    return join_batches(start, scored)


def _candidates(corpora: list[Corpus]) -> CalibrationFeatures:
    """Those of a random sample of the rows."""
    model = corpora[0].model
    most_rows = min(MOST_BATCH_ROWS, model.most_rows(model.rule()))
    batches = [
        (corpus, rows) for corpus in corpora for rows in sorted_batches(corpus.lengths, model.on_cpu, None, most_rows)
    ]
    parts = []
    count = 0
    for index in np.random.default_rng(0).permutation(len(batches)):
        corpus, rows = batches[index]
        with corpus.model.inference():
            batch = corpus.model.encode(**corpus.batch(rows, with_labels=False))
            features, groups, targets, _ = corpus.model.calibration_features(batch, corpus.labels_of(rows))
        parts.append((features, groups + count, targets))
        count += len(groups)
        if count > MOST_CANDIDATES:
            break
    features, groups, targets = map(np.concatenate, zip(*parts, strict=True))
    return CalibrationFeatures(features, groups, targets)


def _keep_evidence(model: HierarchicalClassifier, paths: Paths, gold: NodeSets, roles: ValidationRoles) -> None:
    """Give a calibrated model its promises. `gold` includes the ancestors.

    The rows may also set the bar for foreign texts: given the bar, those above it are still a random sample.
    """
    if paths.familiarity is not None and (bar := min_familiarity(paths.familiarity[paths.has_text])) is not None:
        model.set_calibration(replace(model.calibration, min_familiarity=bar))
    if roles.tests.any():
        model.set_calibration(with_evidence(model, paths, gold, roles))


def with_evidence(model: Predictor, paths: Paths, gold: NodeSets, roles: ValidationRoles) -> Calibration:
    """People skip the hard rows. So any answer to a row that was drawn, but not labelled, counts as wrong."""
    parts = [_counts(model, paths.of_rows(roles.tests), gold)[..., roles.tests]]
    if skipped := [text for text in roles.unchecked if text is not None]:
        no_labels = NodeSets.from_lists([[]] * len(skipped))
        parts.append(_counts(model, model.paths_of(skipped, [model.rule()])[0], no_labels))
    deleted = len(roles.unchecked) - len(skipped)
    parts.append(np.ones((*parts[0].shape[:-1], deleted), np.int64))

    is_distinct = np.append(is_first_copy(roles.groups[roles.tests]), np.ones(len(roles.unchecked), bool))
    evidence, automation = (evidence_of(answers, wrong, is_distinct) for answers, wrong in np.concatenate(parts, -1))
    return replace(model.calibration, evidence=evidence, automation=automation)


def _counts(model: Predictor, paths: Paths, gold: NodeSets) -> Ints:
    """`[2, 2, THRESHOLDS, rows]`: for `precision` and then for `automate`, the answers and the wrong ones."""
    rule = model.rule()
    whole = WholeAnswers.of(model, rule, paths, gold)
    return np.array([answer_counts(model.taxonomy, rule, paths, gold), whole.counts()])


def answer_counts(taxonomy: Taxonomy, rule: Rule, paths: Paths, gold: NodeSets) -> tuple[Ints, Ints]:
    """Both are `[THRESHOLDS, rows]`: how many answers each row gets, and how many of them are wrong."""
    found = [outcomes(replace(rule, min_score=least).choose(paths, taxonomy), gold) for least in THRESHOLDS]
    return np.array([own.answers for own in found]), np.array([own.wrong for own in found])
