"""A text's nearest prototypes, summed up their routes, so that a vague heading does not hide the leaf below it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Floats, Ints, run_starts
from modeling_hidec.evidence.cells import Cells, Routes
from modeling_hidec.evidence.matches import among_best
from modeling_hidec.evidence.prototypes import Prototypes

SHARPNESS = 20.0
"""A node's mass is `exp(SHARPNESS * score)`. Its score is its cosine, plus a share of its match of letters."""
LETTERS_WEIGHT = 0.3

LetterMatches = Sequence[tuple[Ints, Floats]]
"""From `Letters.matches`."""


class MassTerms(NamedTuple):
    """Each term is the share of one candidate's mass that comes from one of the nearest nodes."""

    candidates: Ints
    neighbours: Ints
    """Positions in `Masses.nodes`."""
    shares: Floats


class Masses:
    """The `count` nearest nodes of each text in a batch have a mass, which they pass up to their ancestors.

    Masses are multiples of the farthest one's. Every cell starts from 1, and a node passes up what it has above that.
    """

    def __init__(self, prototypes: Prototypes, embeddings: Floats, count: int, letters: LetterMatches = ()) -> None:
        nodes, cosines = prototypes.nearest(embeddings, count)
        self.familiarity = cosines.max(1).astype(np.float64)
        """`[texts]`: the cosine with the nearest prototype."""
        scores = cosines
        if letters:
            nodes, scores = _with_letters(prototypes, embeddings, nodes, letters)
        self.rows = np.arange(len(nodes)).repeat(nodes.shape[1])
        self.nodes = nodes.ravel()
        self._masses = np.exp(SHARPNESS * (scores - scores.min(1, keepdims=True)).astype(np.float64)).ravel() - 1
        self._routes = Routes(prototypes.taxonomy, self.rows, self.nodes)

    def log_masses(self, cells: Cells) -> tuple[Ints, Floats, Floats]:
        """The cells that a neighbour reaches, the logarithms of their masses, and that of each query's total.

        Any other cell has the mass 1.
        """
        reached = self._routes.reaching(cells)
        masses = self._masses[reached.sources]
        firsts = run_starts(reached.cells)
        totals = cells.sizes + np.bincount(reached.queries, masses, len(cells.sizes))
        return reached.cells[firsts], np.log1p(np.add.reduceat(masses, firsts)), np.log(totals)

    def terms(self, cells: Cells) -> MassTerms:
        """For explanations: the slope of a candidate's log mass in a neighbour's cosine is `SHARPNESS` times this."""
        reached = self._routes.reaching(cells)
        masses = self._masses[reached.sources]
        shares = masses / (1 + np.bincount(reached.cells, masses))[reached.cells]
        return MassTerms(cells.candidates(reached.queries, reached.cells), reached.sources, shares)


def _with_letters(
    prototypes: Prototypes, embeddings: Floats, nearest: Ints, letters: LetterMatches
) -> tuple[Ints, Floats]:
    """The best nodes among each text's `nearest` and those that are spelt most like it, and their scores."""
    count = nearest.shape[1]
    best_nodes = np.empty_like(nearest)
    best_scores = np.empty(nearest.shape)
    for row, (text, (matched, matches)) in enumerate(zip(prototypes.centred(embeddings), letters, strict=True)):
        nodes = np.union1d(nearest[row], matched[among_best(matches, count)])
        scores = prototypes.vectors(nodes) @ text
        _, found, places = np.intersect1d(nodes, matched, assume_unique=True, return_indices=True)
        scores[found] += LETTERS_WEIGHT * matches[places]
        is_best = among_best(scores, count)
        best_nodes[row], best_scores[row] = nodes[is_best], scores[is_best]
    return best_nodes, best_scores
