"""Fits a trained model's probabilities and threshold to held-out rows, and gathers the evidence for its promise."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evaluation.answers import outcomes
from modeling_hidec.evaluation.metrics import score
from modeling_hidec.evidence.scorer import FACTORS
from modeling_hidec.inference.batching import sorted_batches
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.inference.promise import SCORES, evidence_of
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.hidec.model import HiDecForHierarchicalClassification
from modeling_hidec.models.tensors import CalibrationFeatures
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.split import ValidationRoles
from modeling_hidec.training.validation import best_threshold, score_corpus

WEIGHTS = dict(zip(("logit_scale", *FACTORS), [(0.3, 0.05), (1, 0.1), (5, 0), (1, -np.inf), (3, -np.inf)], strict=True))
"""How far data is expected to move each, and its least value."""
PLAIN, WITH_WORDS = (1.0, 0.0, 0.0, 0.0, 0.0), (0.6, 1.0, 3.0, 0.0, 0.0)
"""Their values without any data."""
RARITY = (0.0, 3.0, 0.0)
"""The prior of the bonus for rare labels. It is never a penalty, since rows that training holds out lack the rarest."""
MOST_CANDIDATES = 2_000_000
KNOTS = expit(np.linspace(-7, 7, 29))
FLOOR = 0.005


def reset_calibration(model: HierarchicalClassifier) -> None:
    """The weights that a model has until validation data fits them."""
    model.config.update(dict(zip(WEIGHTS, PLAIN if model.lexicon is None else WITH_WORDS, strict=True)))
    model.config.calibration = None


def fit_calibration(
    corpus: Corpus, roles: ValidationRoles, tune: bool, taught: list[list[int]] | None = None
) -> dict[str, Any]:
    """Calibrate the corpus's model, and return its scores on all the rows.

    `tune` also chooses the threshold.
    With `taught`, the training rows' labels, HiDEC's biases also make up for how few rows a label had.
    """
    model, config, taxonomy = corpus.model, corpus.model.config, corpus.model.taxonomy
    reset_calibration(model)
    has_choices = config.decides_one_path or isinstance(model, HiDecForHierarchicalClassification)
    if has_choices and not getattr(config, "paper_rule", False):
        _weigh(corpus, roles.fits.nonzero()[0], taught)

    paths, gold = score_corpus(corpus, FLOOR), NodeSets.from_lists(corpus.labels).with_ancestors(taxonomy)
    config.calibration = {"status": "fitted", "rows": int(roles.fits.sum()), "curve": None, "evidence": None}
    if not config.decides_one_path:
        rows, nodes, scores = paths.scored_nodes(2 * FLOOR)
        config.calibration["curve"] = fit_curve(scores[roles.fits[rows]], gold.contains(rows, nodes)[roles.fits[rows]])
        if tune:
            config.threshold = best_threshold(model, paths, gold, roles.fits)
    if roles.tests.any():
        config.calibration["evidence"] = gather_evidence(taxonomy, model.rule(), paths, gold, roles.tests)
    return score(taxonomy, gold, model.rule().node_sets(paths, taxonomy))


def fit_weights(choices: CalibrationFeatures, priors: list[tuple[float, float, float]], exclusive: bool) -> Floats:
    """The likeliest weights of the features: under a softmax per group if `exclusive`, or else under sigmoids.

    A weight's prior is its expected value, its spread and its least value.
    """
    features, groups, shares = choices.features.astype(np.float64), choices.groups, choices.shares
    (prior, spread, least), count = np.array(priors).T, groups.max(initial=0) + 1

    def cost(weights: Floats) -> tuple[float, Floats]:
        logits, strain = features @ weights, (weights - prior) / spread
        if exclusive:
            best = np.full(count, -1e30)
            np.maximum.at(best, groups, logits)
            totals = (best + np.log(np.bincount(groups, np.exp(logits - best[groups]), count) + 1e-300))[groups]
            loss, probabilities = (shares * (totals - logits)).sum(), np.exp(logits - totals)
        else:
            loss, probabilities = (np.logaddexp(0, logits) - shares * logits).sum(), expit(logits)
        return loss + strain @ strain / 2, (probabilities - shares) @ features + strain / spread

    bounds = [(bound, None) for bound in np.minimum(least, prior)]
    return minimize(cost, prior, jac=True, bounds=bounds).x


def fit_curve(scores: Floats, truth: Bools) -> list[list[float]]:
    """Beta calibration (Kull et al. 2017), drawn towards no change, as the knots of a rising curve."""

    def features(values: Floats) -> Floats:
        values = values.clip(KNOTS[0], KNOTS[-1])
        return np.column_stack([np.log(values), -np.log1p(-values), np.ones(len(values))])

    choices = CalibrationFeatures(features(scores), np.zeros(0, np.int64), truth.astype(np.float64))
    fitted = expit(
        features(KNOTS) @ fit_weights(choices, [(1, 0.5, 0.1), (1, 0.5, 0.1), (0, 1, -np.inf)], exclusive=False)
    )
    return [[0.0, *KNOTS.tolist(), 1.0], [0.0, *fitted.tolist(), 1.0]]


def gather_evidence(taxonomy: Taxonomy, rule: Rule, paths: Paths, gold: NodeSets, counted: Bools) -> dict[str, Any]:
    """How the `counted` rows fare at each least score. `gold` includes the ancestors."""
    paths = paths.of_rows(counted)
    found = np.array([outcomes(replace(rule, min_score=least).choose(paths, taxonomy), gold)[:2] for least in SCORES])
    return evidence_of(found[:, 0, counted], found[:, 1, counted])


def _weigh(corpus: Corpus, rows: Ints, taught: list[list[int]] | None) -> None:
    """Set the `WEIGHTS`. A label with `n` rows also gets a bonus in proportion to `1 / sqrt(1 + n)`, in its bias."""
    model, config, rarities = corpus.model, corpus.model.config, None
    priors = [(getattr(config, name), *WEIGHTS[name]) for name in WEIGHTS]
    if taught is not None and getattr(model, "label_biases", None) is not None:
        nodes = NodeSets.from_lists(taught).with_ancestors(model.taxonomy).nodes
        rarities = (1 + np.bincount(nodes, minlength=model.taxonomy.root + 1)) ** -0.5
        priors.append(RARITY)
    fitted = fit_weights(_gather_choices(corpus, rows, rarities), priors, config.decides_one_path).round(4).tolist()
    config.update(dict(zip(WEIGHTS, fitted, strict=False)))
    if rarities is not None:
        biases = model.get_parameter("label_biases.weight")
        with torch.no_grad():
            biases[:, 0] += biases.new_tensor(fitted[-1] / config.logit_scale * rarities)


def _gather_choices(corpus: Corpus, rows: Ints, rarities: Floats | None) -> CalibrationFeatures:
    """With `rarities`, a child's own is one more feature."""
    model, parts, size = corpus.model, [], 0
    batches = sorted_batches(corpus.lengths[rows], model.on_cpu, most_rows=min(64, model.most_rows(model.rule())))
    with model.inference():
        for index in np.random.default_rng(0).permutation(len(batches)):
            own = rows[batches[index]]
            labels = NodeSets.from_lists([corpus.labels[row] for row in own])
            choices = model.choices(model.encode(**corpus.batch(own, with_labels=False)), labels)
            features = choices.features
            if rarities is not None and choices.links is not None:
                _, parents, children = choices.links
                features = np.column_stack([features, rarities[children] * (children != parents)])
            parts.append((features, choices.groups + size, choices.shares))
            size += len(choices.groups)
            if size > MOST_CANDIDATES:
                break
    features, groups, shares = map(np.concatenate, zip(*parts, strict=True))
    return CalibrationFeatures(features, groups, shares)
