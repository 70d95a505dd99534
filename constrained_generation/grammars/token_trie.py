"""Many token tries in one set of flat arrays."""

import numpy as np

from constrained_generation.arrays import Ints, offsets_of, spans

TOKEN_BITS = 24


class TokenTrie:
    """One trie per group of words. Place `g` is the root of group `g`; the edges out of a place are consecutive.

    Args:
        groups: Each word's group.
        tokens: All words' tokens, one word after another.
        offsets: Where each word starts in `tokens`, and where the last one ends.
        roots: The number of groups.
    """

    def __init__(self, groups: Ints, tokens: Ints, offsets: Ints, roots: int) -> None:
        self.word_offsets = offsets
        self.word_edges = np.empty(len(tokens), np.int64)
        words, places, cursors = np.arange(len(groups)), groups, offsets[:-1]
        keys, targets, clashes, edge_count, place_count = [], [], [], 0, roots
        while len(words):  # One level of all the tries at a time.
            level, edges, sizes = np.unique(places << TOKEN_BITS | tokens[cursors], False, True, True)
            self.word_edges[cursors] = edge_count + edges
            ending = cursors + 1 == offsets[words + 1]
            final = np.zeros(len(level), bool)
            final[edges[ending]] = True
            following = place_count + np.cumsum(~final) - 1
            following[edges[ending]] = -1 - words[ending]
            clashing = final[edges] & (sizes[edges] > 1)
            clashes.append(np.stack([words[clashing], edge_count + edges[clashing]]))
            keys.append(level)
            targets.append(following)
            edge_count, place_count = edge_count + len(level), place_count + int((~final).sum())
            going = ~final[edges]
            words, places, cursors = words[going], following[edges[going]], cursors[going] + 1

        self.keys = np.concatenate(keys)
        self.tokens = self.keys & (2**TOKEN_BITS - 1)
        self.targets = np.concatenate(targets)
        """Per edge: the next place, or `-1 - word` where the edge completes a word."""
        self.offsets = offsets_of(np.bincount(self.keys >> TOKEN_BITS, minlength=place_count))
        self.clashes = np.concatenate(clashes, axis=1)
        """(word, edge) for the words that equal or begin with one another. The trie is usable only without any."""

    def edge(self, place: int, token: int) -> int:
        """The edge out of `place` with this token, or -1."""
        key = place << TOKEN_BITS | token
        edge = int(self.keys.searchsorted(key))
        return edge if edge < len(self.keys) and self.keys[edge] == key else -1

    def edges_of(self, words: Ints) -> Ints:
        """The edges that any of `words` uses, in rising order."""
        return np.unique(self.word_edges[spans(self.word_offsets[words], self.word_offsets[words + 1])[1]])
