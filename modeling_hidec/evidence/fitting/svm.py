"""The linear SVMs of one parent's children."""

import warnings

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from constrained_generation.arrays import Bools, Floats

INTERCEPT = 0.5
PSEUDO_ROWS = 2.0
"""Smooths the naive Bayes counts."""
LEAST_STRETCH = 0.3


class Svms:
    """Rows to fit one child after another to. `matrix` ends with the constant's column, and is changed in place.

    `norms` has the length that each row's vector gets. A shortened row costs more, or it would teach little.
    """

    def __init__(self, matrix: csr_matrix, norms: Floats, cost: float) -> None:
        matrix.data *= np.repeat(norms, np.diff(matrix.indptr))
        matrix.data[matrix.indptr[1:] - 1] = INTERCEPT
        self.matrix = matrix
        self.costs = cost * norms**-2

    def fit(self, truth: Bools) -> Floats:
        """A weight per column."""
        return _solve(self.matrix, truth, self.costs)


class LongTextSvms(Svms):
    """In a long text most words say nothing of a label, and a name is a poor example of one."""

    def __init__(self, matrix: csr_matrix, norms: Floats, cost: float, is_name: Bools) -> None:
        super().__init__(matrix, norms, cost)
        self.costs = cost / 2 / norms
        self.is_name = is_name
        self.counts = np.bincount(matrix.indices)
        """The rows that have each column."""
        self.squares = np.bincount(matrix.indices, matrix.data**2)[:-1]
        """Each word's sum of squares."""

    def fit(self, truth: Bools) -> Floats:
        """A label with few rows stays close to -1 on all new texts, so that distance is scaled up."""
        matrix = self.matrix
        factors = self._stretches(truth)
        stretched = csr_matrix((matrix.data * factors[matrix.indices], matrix.indices, matrix.indptr), matrix.shape)
        gain = 1 + 2 / np.sqrt(np.count_nonzero(truth & ~self.is_name) + 3)
        weights = gain * factors * _solve(stretched, truth, self.costs)
        weights[-1] += gain - 1
        return weights

    def _stretches(self, truth: Bools) -> Floats:
        """A word is cheaper to use the more it shifts the label's log-odds, as naive Bayes counts them.

        The rows keep their mean square length, so the costs keep their meaning.
        """
        rate = truth.mean()
        factors = np.ones(len(self.counts))
        if 0 < rate < 1 and len(self.squares):
            positives = np.bincount(self.matrix[truth].indices, minlength=len(self.counts))
            negatives = self.counts - positives
            odds = (positives / rate + PSEUDO_ROWS) / (negatives / (1 - rate) + PSEUDO_ROWS)
            stretches = LEAST_STRETCH + np.abs(np.log(odds[:-1]))
            factors[:-1] = stretches / np.sqrt(np.average(stretches**2, weights=self.squares))
        return factors


def _solve(matrix: csr_matrix, truth: Bools, costs: Floats) -> Floats:
    weights = np.zeros(matrix.shape[1])
    if truth.all() or not truth.any():
        weights[-1] = 1 if truth.any() else -1
        return weights
    svm = LinearSVC(dual=True, fit_intercept=False, tol=0.1, max_iter=50, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        weights += svm.fit(matrix, truth, costs).coef_[0]
    weights[-1] *= INTERCEPT
    return weights
