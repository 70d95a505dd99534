"""Finds the rows whose neighbours disagree most with their labels."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from constrained_generation.arrays import Ints, offsets_of
from modeling_hidec.data.corrections import text_key
from modeling_hidec.evidence.fitting.prototypes import CENTRING
from modeling_hidec.evidence.prototypes import unit
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.classifier import describe
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.audit.neighbours import Features, Judge, Votes, find_votes
from modeling_hidec.tasks.predict.like_cases import embed_all

MAX_VOTERS = 50_000
"""Of more distinct rows, a random sample of this many votes. So time grows with the rows, and not with their square."""
MAX_BLOCK_ROWS = 256
RIVALS = 10
WITNESSES = 3


class Suspect(NamedTuple):
    row: int
    copies: int
    """How many rows have this text and these labels. It is the first of them."""
    suspicion: float
    """From -1, if all votes are for the row's labels, to 1, if all are for another."""
    rivals: list[tuple[int, float]]
    """The labels with more votes than "no label" has, and their shares, best first."""
    witnesses: list[tuple[int, float]]
    """The nearest rows that have the best of these, and their similarities."""


def find_suspects(
    model: HierarchicalClassifier, texts: list[str], labels: list[list[int]], count: int, progress: Progress
) -> list[Suspect]:
    """The `count` worst rows, worst first, each standing for its copies. Only the model's encoder is used."""
    jury = _Jury(model, texts, labels, progress)
    worst: list[Suspect] = []
    for rows in progress.in_parts("Auditing", jury.distinct.tolist(), MAX_BLOCK_ROWS):
        worst = heapq.nlargest(
            count, chain(worst, jury.worst_of(np.array(rows), count)), key=lambda each: each.suspicion
        )
    return worst


class _Jury:
    """The rows that vote, followed by the leaves' names. Rows with the same text and labels have one seat."""

    def __init__(self, model: HierarchicalClassifier, texts: list[str], labels: list[list[int]], progress: Progress):
        self._model = model
        self._texts = texts
        self._labels = labels
        first_rows: dict[tuple[str, tuple[int, ...]], int] = {}
        keys = zip(map(text_key, texts), map(tuple, labels), strict=True)
        originals = np.array([first_rows.setdefault(key, row) for row, key in enumerate(keys)])
        self._copies = np.bincount(originals)
        self.distinct = np.flatnonzero(self._copies)
        self._rows = np.sort(np.random.default_rng(0).permutation(self.distinct)[:MAX_VOTERS])
        self._seats = np.full(len(texts), -1)
        self._seats[self._rows] = np.arange(len(self._rows))

        taxonomy = model.taxonomy
        leaves = np.flatnonzero(taxonomy.is_leaf[: len(taxonomy)]).tolist()
        row_texts = [texts[row] for row in self._rows]
        names = [describe(taxonomy, leaf) for leaf in leaves]
        row_vectors = embed_all(model, row_texts, progress)
        name_vectors = embed_all(model, names, progress)
        self._centre = CENTRING * row_vectors.mean(0)
        vectors = np.vstack([row_vectors - self._centre, name_vectors - CENTRING * name_vectors.mean(0)])
        counts = self._token_counts(row_texts + names)
        self._weighting = TfidfTransformer(sublinear_tf=True).fit(counts)
        self._voters = Features(unit(vectors), sparse.csr_array(self._weighting.transform(counts)))
        self._judge = Judge(taxonomy, [labels[row] for row in self._rows] + [[leaf] for leaf in leaves])

    def worst_of(self, rows: Ints, count: int) -> Iterator[Suspect]:
        votes = find_votes(self._features(rows), self._voters, self._seats[rows])
        rivals = self._judge.judge(votes, [self._labels[row] for row in rows], RIVALS)
        labels = range(len(self._model.taxonomy))
        for place in np.argsort(-rivals.suspicions, kind="stable")[:count].tolist():
            ranked = zip(rivals.nodes[place].tolist(), rivals.scores[place].tolist(), strict=True)
            best = list(takewhile(lambda rival: rival[0] in labels, ranked))
            witnesses = self._witnesses(votes, place, best[0][0] if best else None)
            row = int(rows[place])
            yield Suspect(row, int(self._copies[row]), float(rivals.suspicions[place]), best, witnesses)

    def _witnesses(self, votes: Votes, place: int, node: int | None) -> list[tuple[int, float]]:
        found = []
        for seat, similarity in zip(votes.voters[place].tolist(), votes.similarities[place].tolist(), strict=True):
            if seat < len(self._rows):
                row = int(self._rows[seat])
                labels = self._labels[row]
                if node in labels or (node is None and not labels):
                    found.append((row, similarity))
        return sorted(found, key=lambda witness: -witness[1])[:WITNESSES]

    def _features(self, rows: Ints) -> Features:
        """A row that votes is not encoded again."""
        seats = self._seats[rows]
        texts = [self._texts[row] for row in rows]
        vectors = self._voters.vectors[seats]
        others = np.flatnonzero(seats < 0)
        if len(others):
            vectors[others] = unit(self._model.embed_texts([texts[place] for place in others]) - self._centre)
        return Features(vectors, sparse.csr_array(self._weighting.transform(self._token_counts(texts))))

    def _token_counts(self, texts: Sequence[str]) -> sparse.csr_array:
        """`[texts, vocabulary]`, without the special tokens, which every text has."""
        tokenizer = self._model.tokenizer
        parts = []
        for start in range(0, len(texts), MAX_BLOCK_ROWS):
            tokens = self._model.tokenize(texts[start : start + MAX_BLOCK_ROWS])
            ids = np.concatenate(tokens)
            counts = np.where(np.isin(ids, tokenizer.all_special_ids), 0, 1).astype(np.float32)
            starts = offsets_of(np.array([len(own) for own in tokens]))
            parts.append(sparse.csr_array((counts, ids, starts), shape=(len(tokens), len(tokenizer))))
        matrix = sparse.vstack(parts, format="csr")
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix
