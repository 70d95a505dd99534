"""A text's nearest prototypes, summed up their routes, so that a vague heading does not hide the leaf below it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Floats, Ints, spans
from constrained_generation.labels.node_sets import NodeSets, pair_keys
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
    """The `count` nearest nodes of each text in a batch have a mass. Every candidate also gets that of the last.

    The methods take some nodes with the row of each, and `children` with their parents' positions as `owners`.
    The candidates are those children, and then `[END]` under each node.
    """

    def __init__(self, prototypes: Prototypes, embeddings: Floats, count: int, letters: LetterMatches = ()) -> None:
        nodes, cosines = prototypes.nearest(embeddings, count)
        self.familiarity = cosines.max(1)
        """`[texts]`: the cosine with the nearest prototype."""
        scores = cosines
        if letters:
            nodes, scores = _with_letters(prototypes, embeddings, nodes, letters)
        self.rows = np.arange(len(nodes)).repeat(nodes.shape[1])
        self.nodes = nodes.ravel()
        self._masses = np.exp(SHARPNESS * (scores - scores.min(1, keepdims=True)).astype(np.float64)).ravel() - 1

        # A neighbour counts for each node at or above it, and for its own [END], which is keyed behind all nodes.
        taxonomy = prototypes.taxonomy
        self._first_end = taxonomy.root + 1
        neighbours = np.arange(len(self.nodes))
        is_label = self.nodes != taxonomy.root
        routes = NodeSets(len(neighbours), neighbours[is_label], self.nodes[is_label]).with_ancestors(taxonomy)
        neighbours = np.append(routes.rows, neighbours)
        keys = pair_keys(self.rows[neighbours], np.append(routes.nodes, self._first_end + self.nodes))
        order = keys.argsort()
        self._keys = keys[order]
        self._neighbours = neighbours[order]

    def log_shares(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Floats:
        """The logarithm of each candidate's share of the mass under its parent."""
        _, _, masses = self._masses_of(rows, nodes, owners, children)
        parents = np.append(owners, np.arange(len(nodes)))
        return np.log(masses / np.bincount(parents, masses)[parents])

    def terms(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> MassTerms:
        """For explanations: the slope of a candidate's log mass in a neighbour's cosine is `SHARPNESS` times this."""
        candidates, neighbours, masses = self._masses_of(rows, nodes, owners, children)
        return MassTerms(candidates, neighbours, self._masses[neighbours] / masses[candidates])

    def _masses_of(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> tuple[Ints, Ints, Floats]:
        """The (candidate, neighbour) pairs, and each candidate's mass."""
        wanted = np.append(pair_keys(rows[owners], children), pair_keys(rows, self._first_end + nodes))
        candidates, places = spans(self._keys.searchsorted(wanted), self._keys.searchsorted(wanted, "right"))
        neighbours = self._neighbours[places]
        return candidates, neighbours, 1.0 + np.bincount(candidates, self._masses[neighbours], len(wanted))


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
