"""How far a text is spelt like each node's name or one of its synonyms, by the triples of letters in their words."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from constrained_generation.arrays import Floats, Ints, offsets_of, run_starts, spans
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.matches import positive_sums

MOST_ENTRIES = 4096
"""A triple that more entries have is not looked up. It says little, and this bounds a text's work."""
MOST_CHARACTERS = 1500

_ACCENTS = re.compile("[\u0300-\u036f]+")
_WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")
"""A Chinese character is a word by itself, as some tokenizers give it."""
_LETTER_BITS = 21


class Letters:
    """The TF-IDF vectors of a taxonomy's names and synonyms. It is made anew on loading, and stores nothing."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        by_node = [(name, *synonyms) for name, synonyms in zip(taxonomy.names, taxonomy.synonyms, strict=True)]
        self._nodes = np.arange(len(by_node)).repeat(list(map(len, by_node)))
        entries, triples = _triples([entry for own in by_node for entry in own])
        self._triples, numbers, counts = np.unique(triples, return_inverse=True, return_counts=True)
        self._idf = 1 + np.log((1 + len(self._nodes)) / (1 + np.append(counts, 0)))
        """The last is that of a triple which no entry has."""
        is_listed = counts <= MOST_ENTRIES
        listed = is_listed[numbers]
        self._offsets = offsets_of(np.append(counts * is_listed, 0))
        self._entries = entries[listed].astype(np.int32)
        self._values = _of_length_one(entries, self._idf[numbers])[listed].astype(np.float32)

    def matches(self, texts: Sequence[str]) -> list[tuple[Ints, Floats]]:
        """For each text, the nodes that share a triple with it, in order, and the cosine with each one's best entry.

        A text is scaled by all its triples, so one shared word counts for little in a long one.
        """
        rows, triples = _triples(texts)
        numbers = self._triples.searchsorted(triples)
        numbers[np.append(self._triples, -1)[numbers] != triples] = len(self._triples)
        values = _of_length_one(rows, self._idf[numbers])
        order = rows.argsort(kind="stable")
        by_text = np.split(order, offsets_of(np.bincount(rows, minlength=len(texts)))[1:-1])
        return [self._best_entries(numbers[own], values[own]) for own in by_text]

    def _best_entries(self, numbers: Ints, values: Floats) -> tuple[Ints, Floats]:
        owners, places = spans(self._offsets[numbers], self._offsets[numbers + 1])
        products = self._values[places] * values[owners]
        entries, cosines = positive_sums(self._entries[places].astype(np.int64), products, len(self._nodes))
        nodes = self._nodes[entries]
        firsts = run_starts(nodes)
        return nodes[firsts], np.maximum.reduceat(cosines, firsts)


def _triples(texts: Sequence[str]) -> tuple[Ints, Ints]:
    """The distinct (text, triple) pairs, sorted by triple. A word has a space at each end, and no case or accent."""
    plain = (_ACCENTS.sub("", unicodedata.normalize("NFKD", text[:MOST_CHARACTERS].casefold())) for text in texts)
    spaced = [f" {' '.join(_WORD.findall(text))} " for text in plain]
    letters = np.frombuffer("".join(spaced).encode("utf-32-le"), "<u4").astype(np.int64)
    middles = (letters != ord(" ")).nonzero()[0]
    triples = (letters[middles - 1] << 2 * _LETTER_BITS) | (letters[middles] << _LETTER_BITS) | letters[middles + 1]
    rows = np.arange(len(texts)).repeat(list(map(len, spaced)))[middles]
    order = triples.argsort(kind="stable")
    rows, triples = rows[order], triples[order]
    is_first = (np.diff(triples, prepend=-1) != 0) | (np.diff(rows, prepend=-1) != 0)
    return rows[is_first], triples[is_first]


def _of_length_one(rows: Ints, values: Floats) -> Floats:
    return values / np.sqrt(np.bincount(rows, values**2))[rows]
