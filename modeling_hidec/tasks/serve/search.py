"""Finds nodes by their words, as a person types them into a search box."""

import heapq
from functools import cached_property

from constrained_generation.labels.lookup import fold
from constrained_generation.labels.taxonomy import Taxonomy


class NodeSearch:
    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy

    def find(self, query: str, limit: int) -> list[int]:
        """The nodes whose texts hold every word of `query`, best first. Without a word, the top level."""
        words = [fold(word) for word in query.split()]
        if not words:
            return self.taxonomy.layers[0][:limit].tolist()
        found = list(range(len(self.taxonomy)))
        for word in dict.fromkeys(words):
            found = [node for node in found if word in self._texts[node]]
        return heapq.nsmallest(limit, found, key=lambda node: self._rank(node, words))

    def _rank(self, node: int, words: list[str]) -> tuple[bool, bool, int]:
        """First a whole match, then a match in the name, and among equals the shorter name."""
        texts = self._texts[node].split("\n")
        name = texts[0]
        return "".join(words) not in texts, not all(word in name for word in words), len(name)

    @cached_property
    def _texts(self) -> list[str]:
        """For each node, a line for its name, its id, its description, and each of its codes and synonyms."""
        taxonomy = self.taxonomy
        columns = (taxonomy.names, taxonomy.ids, taxonomy.descriptions, taxonomy.codes, taxonomy.synonyms)
        texts = []
        for name, id_, description, codes, synonyms in zip(*columns, strict=True):
            texts.append("\n".join(map(fold, [name, id_, description, *codes, *synonyms])))
        return texts
