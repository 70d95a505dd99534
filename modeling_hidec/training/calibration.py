"""Fits a trained model's probabilities and threshold to held-out rows, and gathers the evidence for its promise."""

from dataclasses import replace
from typing import Any

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evaluation.answers import outcomes
from modeling_hidec.evaluation.metrics import score
from modeling_hidec.inference.batching import sorted_batches
from modeling_hidec.inference.calibration import Calibration, PromiseEvidence, ScoreWeights
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.inference.promise import THRESHOLDS, evidence_of
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.records import CalibrationFeatures
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.likelihood import Prior, fit_curve, fit_weights
from modeling_hidec.training.split import ValidationRoles
from modeling_hidec.training.validation import best_threshold, score_corpus

WITH_LEXICON = ScoreWeights(logit_scale=0.6, lexical_weight=1.0, name_weight=3.0)
"""The weights of a model with a lexical channel, before any data."""
SPREADS = ScoreWeights(logit_scale=0.3, lexical_weight=1, name_weight=5, child_bias=1, parent_weight=3)
"""How far data is expected to move each."""
LEAST = ScoreWeights(logit_scale=0.05, lexical_weight=0.1, name_weight=0, child_bias=-np.inf, parent_weight=-np.inf)
RARE_LABEL_BONUS = Prior(0.0, 3.0, least=0.0)
"""It is never a penalty, since the rows that training holds out lack the rarest labels."""
MOST_CANDIDATES = 2_000_000
MOST_BATCH_ROWS = 64
FLOOR = 0.005
"""On multi-path data, the search follows paths down to this score."""


def prior_calibration(model: HierarchicalClassifier, threshold: float) -> Calibration:
    """What a model has until validation data fits it."""
    return Calibration(threshold, ScoreWeights() if model.lexicon is None else WITH_LEXICON)


def fit_calibration(
    corpus: Corpus, roles: ValidationRoles, tune: bool, training_labels: list[list[int]] | None = None
) -> dict[str, Any]:
    """Calibrate the corpus's model, and return its scores on all the rows.

    Args:
        tune: Also choose the threshold.
        training_labels: With these, HiDEC's biases also make up for how few rows a label had.
    """
    model = corpus.model
    taxonomy = model.taxonomy
    calibration = prior_calibration(model, model.calibration.threshold)
    if model.config.fits_score_weights:
        weights = _fit_score_weights(corpus, roles.fits.nonzero()[0], calibration.weights, training_labels)
        calibration = replace(calibration, weights=weights)
    model.set_calibration(calibration)  # The search needs the weights.

    paths = score_corpus(corpus, FLOOR)
    gold = corpus.gold()
    rule = model.rule()
    if not rule.single_path:
        rows, nodes, scores = paths.scored_nodes(2 * FLOOR)
        fits = roles.fits[rows]
        calibration = replace(calibration, curve=fit_curve(scores[fits], gold.contains(rows, nodes)[fits]))
        rule = replace(rule, curve=calibration.curve)
        if tune:
            rule = replace(rule, threshold=best_threshold(taxonomy, rule, paths, gold, roles.fits))
    evidence = gather_evidence(taxonomy, rule, paths, gold, roles.tests) if roles.tests.any() else None
    model.set_calibration(
        replace(calibration, status="fitted", threshold=rule.threshold, rows=int(roles.fits.sum()), evidence=evidence)
    )
    return score(taxonomy, gold, rule.node_sets(paths, taxonomy))


def gather_evidence(taxonomy: Taxonomy, rule: Rule, paths: Paths, gold: NodeSets, counted: Bools) -> PromiseEvidence:
    """How the `counted` rows fare at each threshold. `gold` includes the ancestors."""
    paths = paths.of_rows(counted)
    all_answers = []
    all_wrong = []
    for threshold in THRESHOLDS:
        answers, wrong, _ = outcomes(replace(rule, min_score=threshold).choose(paths, taxonomy), gold)
        all_answers.append(answers[counted])
        all_wrong.append(wrong[counted])
    return evidence_of(np.array(all_answers), np.array(all_wrong))


def _fit_score_weights(
    corpus: Corpus, rows: Ints, means: ScoreWeights, training_labels: list[list[int]] | None
) -> ScoreWeights:
    """A label with `n` training rows also gets a bonus in proportion to `1 / sqrt(1 + n)`, which joins its bias."""
    model = corpus.model
    priors = list(map(Prior, means, SPREADS, LEAST))
    exclusive = model.config.decides_one_path
    if training_labels is None or not model.config.fits_rare_label_bonus:
        return ScoreWeights(*fit_weights(_candidates(corpus, rows), priors, exclusive).round(4).tolist())

    nodes = NodeSets.from_lists(training_labels).with_ancestors(model.taxonomy).nodes
    rarity = (1 + np.bincount(nodes, minlength=model.taxonomy.root + 1)) ** -0.5
    fitted = fit_weights(_candidates(corpus, rows, rarity), [*priors, RARE_LABEL_BONUS], exclusive)
    *values, bonus = fitted.round(4).tolist()
    weights = ScoreWeights(*values)
    biases = model.child_biases()
    assert biases is not None
    biases += biases.new_tensor(bonus / weights.logit_scale * rarity[: len(biases)])
    return weights


def _candidates(corpus: Corpus, rows: Ints, rarity: Floats | None = None) -> CalibrationFeatures:
    """Those of a random sample of the `rows`. With `rarity`, which is per node, a child's own is one more feature."""
    model = corpus.model
    most_rows = min(MOST_BATCH_ROWS, model.most_rows(model.rule()))
    batches = sorted_batches(corpus.lengths[rows], model.on_cpu, most_rows=most_rows)
    parts = []
    count = 0
    with model.inference():
        for index in np.random.default_rng(0).permutation(len(batches)):
            own = rows[batches[index]]
            batch = model.encode(**corpus.batch(own, with_labels=False))
            features, groups, targets, links = model.calibration_features(batch, corpus.labels_of(own))
            if rarity is not None and links is not None:
                is_child = links.children != links.parents
                features = np.column_stack([features, np.where(is_child, rarity[links.children], 0)])
            parts.append((features, groups + count, targets))
            count += len(groups)
            if count > MOST_CANDIDATES:
                break
    features, groups, targets = map(np.concatenate, zip(*parts, strict=True))
    return CalibrationFeatures(features, groups, targets)
