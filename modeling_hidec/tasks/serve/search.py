"""Finds labels by their words, as a person types them into a search box."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from constrained_generation.arrays import Floats
from constrained_generation.labels.taxonomy import Taxonomy

NAME, OTHER_NAME, SURROUNDINGS = range(3)
"""The kinds of entry, of which the first counts most."""
MOST_WORDS = 8
LETTERS_PER_TYPO = 4
MOST_TYPOS = 2

_WORD = re.compile(r"\w+")
_ACCENT = re.compile("[\u0300-\u036f]")


class Match(NamedTuple):
    node: int
    entry: str = ""
    """The synonym or the index entry by which it was found, if it was."""


class NodeSearch:
    """Over names, ids, codes, synonyms and descriptions, and over an `index` of texts with their nodes."""

    def __init__(self, taxonomy: Taxonomy, index: Iterable[tuple[str, Sequence[int]]] = ()) -> None:
        self.taxonomy = taxonomy
        entries = [*_entries(taxonomy)]
        entries += [(text, OTHER_NAME, Match(node, text)) for text, nodes in index for node in nodes]
        entries.sort(key=lambda entry: _words(entry[0]))
        words = [_words(text) for text, _, _ in entries]
        self._texts = [" ".join(own) for own in words]
        self._lengths = np.array([len(text) for text in self._texts])
        self._kinds = np.array([kind for _, kind, _ in entries])
        self._matches = [match for _, _, match in entries]

        numbers: dict[str, int] = {}
        self._word_numbers = np.array([numbers.setdefault(word, len(numbers)) for own in words for word in own], int)
        self._entry_numbers = np.repeat(np.arange(len(entries)), [len(own) for own in words])
        self._vocabulary = list(numbers)

    def find(self, query: str, limit: int) -> list[Match]:
        """The nodes with an entry that holds every word of `query`, best first. Without a word, the top level."""
        if not query.strip():
            return [Match(node) for node in self.taxonomy.layers[0][:limit].tolist()]
        words = _words(query)[:MOST_WORDS]
        costs = np.full(len(self._texts), 0.0 if words else np.inf)
        for word in words:
            costs += self._entry_costs(word)

        typed = " ".join(words)
        start, whole_end, end = (bisect_left(self._texts, typed + last) for last in ("", "\0", "\U0010ffff"))
        found = np.isfinite(costs).nonzero()[0]
        is_whole = (start <= found) & (found < whole_end)
        starts_code = (start <= found) & (found < end) & any(map(str.isdigit, typed))
        order = np.lexsort((self._lengths[found], self._kinds[found], costs[found], ~starts_code, ~is_whole))
        best: dict[int, Match] = {}
        for entry in found[order].tolist():
            best.setdefault(self._matches[entry].node, self._matches[entry])
            if len(best) == limit:
                break
        return list(best.values())

    def _entry_costs(self, word: str) -> Floats:
        """`[entries]`: the cost of each one's word that is most like this one."""
        costs = self._word_costs(word)[self._word_numbers]
        is_alike = np.isfinite(costs)
        least = np.full(len(self._texts), np.inf)
        np.minimum.at(least, self._entry_numbers[is_alike], costs[is_alike])
        return least

    def _word_costs(self, word: str) -> Floats:
        """`[vocabulary]`: 0 for a word that begins so, and 1 for one that holds it. Only then are typos tried."""
        positions = np.array([other.find(word) for other in self._vocabulary])
        most = min(MOST_TYPOS, len(word) // LETTERS_PER_TYPO)
        if (positions >= 0).any() or not most or not word.isalpha():
            return np.where(positions < 0, np.inf, positions > 0)
        typos = np.full(len(positions), np.inf)
        for length in range(len(word) - 1, len(word) + 2):  # The word may not be finished yet.
            beginnings = [other[:length] for other in self._vocabulary]
            typos = np.minimum(typos, cdist([word], beginnings, scorer=OSA.distance, score_cutoff=most)[0])
        return np.where(typos <= most, typos, np.inf)


def _entries(taxonomy: Taxonomy) -> Iterator[tuple[str, int, Match]]:
    for node, name in enumerate(taxonomy.names):
        codes = [*taxonomy.codes[node]]
        if not taxonomy.ids[node].endswith(name):  # Otherwise it only spells the path.
            codes.append(taxonomy.ids[node])
        for text in (name, *codes):
            yield text, NAME, Match(node)
        for text in taxonomy.synonyms[node]:
            yield text, OTHER_NAME, Match(node, text)
        around = [*taxonomy.path(node), *codes, *taxonomy.synonyms[node], taxonomy.descriptions[node]]
        yield " ".join(around), SURROUNDINGS, Match(node)


def _words(text: str) -> list[str]:
    return _WORD.findall(_ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold()))
