"""The linear SVMs of one parent's children."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from constrained_generation.arrays import Bools, Floats, offsets_of

COST = 8.0
"""The SVMs' C: how much a misjudged row costs against large weights."""
IDF_POWER = -0.75
"""An SVM finds the telling words itself, so most of the IDF is undone. Common words and pairs then cost it less."""
PSEUDO_ROWS = 2.0
"""Smooths the naive Bayes counts."""
LEAST_STRETCH = 0.3


class Problem(NamedTuple):
    """One child against the rest."""

    matrix: csr_matrix
    """Its last column is the constant's."""
    truth: Bools
    costs: Floats
    stretches: Floats
    """A factor on each column."""
    gain: float = 1.0
    """A factor on each score's distance from -1."""

    @property
    def has_both_sides(self) -> bool:
        return bool(self.truth.any() and not self.truth.all())


class Svms:
    """Rows to fit one child after another to. `matrix` ends with the constant's column, and is changed in place.

    Args:
        idf: That of each column before the constant's.
        norms: The length that each row's vector gets. A shortened row costs more, or it would teach little.
    """

    def __init__(self, matrix: csr_matrix, idf: Floats, norms: Floats) -> None:
        matrix.data *= np.repeat(norms, np.diff(matrix.indptr))
        matrix.data[matrix.indptr[1:] - 1] = 1
        self.matrix = matrix
        self.costs = COST * norms**-2
        self.squares = np.bincount(matrix.indices, matrix.data**2)[:-1]
        """Each word's sum of squares."""
        self.stretches = self._keeping_length(idf**IDF_POWER)

    def problem(self, truth: Bools) -> Problem:
        return Problem(self.matrix, truth, self.costs, self.stretches)

    def _keeping_length(self, factors: Floats) -> Floats:
        """From the words' factors to those of all columns. The rows keep their mean square length, as costs expect."""
        if not len(factors):
            return np.ones(1)
        return np.append(factors / np.sqrt(np.average(factors**2, weights=self.squares)), 1)


class LongTextSvms(Svms):
    """In a long text most words say nothing of a label, and a name is a poor example of one."""

    def __init__(self, matrix: csr_matrix, idf: Floats, norms: Floats, is_name: Bools) -> None:
        super().__init__(matrix, idf, norms)
        self.costs = COST / 2 / norms
        self.is_name = is_name
        self.counts = np.bincount(matrix.indices)
        """The rows that have each column."""

    def problem(self, truth: Bools) -> Problem:
        """A label with few rows stays close to -1 on all new texts, so that distance is scaled up."""
        gain = 1 + 2 / np.sqrt(np.count_nonzero(truth & ~self.is_name) + 3)
        return Problem(self.matrix, truth, self.costs, self._stretches(truth), gain)

    def _stretches(self, truth: Bools) -> Floats:
        """A word is cheaper to use the more it shifts the label's log-odds, as naive Bayes counts them."""
        rate = truth.mean()
        if not 0 < rate < 1:
            return self.stretches
        positives = np.bincount(self.matrix[truth].indices, minlength=len(self.counts))
        negatives = self.counts - positives
        odds = (positives / rate + PSEUDO_ROWS) / (negatives / (1 - rate) + PSEUDO_ROWS)
        return self._keeping_length(self.stretches[:-1] * (LEAST_STRETCH + np.abs(np.log(odds[:-1]))))


def solve(problems: Sequence[Problem]) -> list[Floats]:
    """Each problem's weight per column."""
    solutions = iter(_solve_together([problem for problem in problems if problem.has_both_sides]))
    result: list[Floats] = []
    for problem in problems:
        if problem.has_both_sides:
            weights = problem.stretches * next(solutions)
        else:
            weights = np.zeros(problem.matrix.shape[1])
            weights[-1] = 1 if problem.truth.any() else -1
        weights *= problem.gain
        weights[-1] += problem.gain - 1
        result.append(weights)
    return result


def _solve_together(problems: list[Problem]) -> list[Floats]:
    """As one problem whose blocks share no row and no column. Most are so small that a call costs more than they."""
    if not problems:
        return []
    matrices = [problem.matrix for problem in problems]
    first_columns = offsets_of(np.array([matrix.shape[1] for matrix in matrices])).tolist()
    values = np.concatenate([own.matrix.data * own.stretches[own.matrix.indices] for own in problems])
    columns = np.concatenate([matrix.indices + first for matrix, first in zip(matrices, first_columns, strict=False)])
    offsets = offsets_of(np.concatenate([np.diff(matrix.indptr) for matrix in matrices])).astype(np.int32)
    blocks = csr_matrix((values, columns, offsets), (len(offsets) - 1, first_columns[-1]))
    truth = np.concatenate([problem.truth for problem in problems])
    costs = np.concatenate([problem.costs for problem in problems])

    svm = LinearSVC(dual=True, fit_intercept=False, tol=0.1, max_iter=50, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return np.split(svm.fit(blocks, truth, costs).coef_[0], first_columns[1:-1])
