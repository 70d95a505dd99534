"""The two maximum-likelihood fits of the calibration: the weights of some features, and a curve for scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from constrained_generation.arrays import Bools, Floats
from modeling_hidec.models.records import CalibrationFeatures

KNOTS = expit(np.linspace(-7, 7, 29))


class Prior(NamedTuple):
    """A Gaussian over one weight, cut off below `least`."""

    mean: float
    spread: float
    least: float = -np.inf


def fit_weights(candidates: CalibrationFeatures, priors: Sequence[Prior], exclusive: bool) -> Floats:
    """The likeliest weights of the features: under a softmax per group if `exclusive`, or else under sigmoids."""
    features = candidates.features.astype(np.float64)
    groups = candidates.groups
    targets = candidates.targets
    group_count = groups.max(initial=0) + 1
    means, spreads, least = np.array(priors).T

    def loss_and_gradient(weights: Floats) -> tuple[float, Floats]:
        logits = features @ weights
        if exclusive:
            best = np.full(group_count, -1e30)
            np.maximum.at(best, groups, logits)
            sums = np.bincount(groups, np.exp(logits - best[groups]), group_count)
            log_totals = (best + np.log(sums + 1e-300))[groups]
            loss = (targets * (log_totals - logits)).sum()
            probabilities = np.exp(logits - log_totals)
        else:
            loss = (np.logaddexp(0, logits) - targets * logits).sum()
            probabilities = expit(logits)
        deviations = (weights - means) / spreads
        return loss + deviations @ deviations / 2, (probabilities - targets) @ features + deviations / spreads

    bounds = [(bound, None) for bound in np.minimum(least, means)]
    return minimize(loss_and_gradient, means, jac=True, bounds=bounds).x


def fit_curve(scores: Floats, truth: Bools) -> list[list[float]]:
    """Beta calibration (Kull et al. 2017), drawn towards no change, as the knots of a rising curve."""

    def features(values: Floats) -> Floats:
        values = values.clip(KNOTS[0], KNOTS[-1])
        return np.column_stack([np.log(values), -np.log1p(-values), np.ones(len(values))])

    slope = Prior(1, 0.5, least=0.1)
    candidates = CalibrationFeatures(features(scores), np.zeros(0, np.int64), truth.astype(np.float64))
    weights = fit_weights(candidates, [slope, slope, Prior(0, 1)], exclusive=False)
    fitted = expit(features(KNOTS) @ weights)
    return [[0.0, *KNOTS.tolist(), 1.0], [0.0, *fitted.tolist(), 1.0]]
