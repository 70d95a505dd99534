"""Many token tries in one set of flat arrays."""

import numpy as np

from constrained_generation.arrays import Ints, offsets_of, spans

TOKEN_BITS = 24
"""An edge's key holds its token in this many low bits, and the place that it leaves above them."""
NO_EDGE = -1


class TokenTrie:
    """One trie for each group of words, where a word is a sequence of tokens.

    A trie's vertices are called places, since "node" means a node of the taxonomy. Place `g` is the
    root of group `g`. Edges are sorted by their keys, so those that leave a place are consecutive.

    Args:
        groups: `[words]`: each word's group.
        tokens: All words' tokens, one word after another.
        offsets: `[words + 1]`: where each word starts in `tokens`, and where the last one ends.
        group_count: The number of groups.

    Attributes:
        keys: `[edges]`: each edge's place and token as one integer.
        tokens: `[edges]`: each edge's token.
        targets: `[edges]`: the next place, or `~word`, which is negative, if the edge ends a word.
        offsets: `[places + 1]`: where each place's edges start.
        clashing_words: `[clashes]`: the words that equal, begin, or begin with another word of
            their group. The trie is usable only if there is none.
        clashing_edges: `[clashes]`: the edge at which each of these meets the other word.
    """

    def __init__(self, groups: Ints, tokens: Ints, offsets: Ints, group_count: int) -> None:
        self._word_offsets = offsets
        self._word_edges = np.empty(len(tokens), np.int64)
        keys = []
        targets = []
        clashing_words = []
        clashing_edges = []
        edge_count = 0
        place_count = group_count

        # The unfinished words, the place that each has reached, and the position of its next token.
        words = np.arange(len(groups))
        places = groups
        cursors = offsets[:-1]
        while len(words):  # Each pass adds one level to all the tries.
            word_keys = (places << TOKEN_BITS) | tokens[cursors]
            level_keys, edges, words_per_edge = np.unique(
                word_keys,
                return_inverse=True,
                return_counts=True,
            )
            self._word_edges[cursors] = edge_count + edges

            # An edge that ends a word leads to that word, and any other edge to a new place.
            is_last_token = cursors + 1 == offsets[words + 1]
            ends_word = np.zeros(len(level_keys), bool)
            ends_word[edges[is_last_token]] = True
            level_targets = place_count + np.cumsum(~ends_word) - 1
            level_targets[edges[is_last_token]] = ~words[is_last_token]
            keys.append(level_keys)
            targets.append(level_targets)

            clashes = ends_word[edges] & (words_per_edge[edges] > 1)
            clashing_words.append(words[clashes])
            clashing_edges.append(edge_count + edges[clashes])

            edge_count += len(level_keys)
            place_count += int((~ends_word).sum())
            continues = ~ends_word[edges]
            words = words[continues]
            places = level_targets[edges[continues]]
            cursors = cursors[continues] + 1

        self.keys = np.concatenate(keys)
        self.tokens = self.keys & (2**TOKEN_BITS - 1)
        self.targets = np.concatenate(targets)
        self.offsets = offsets_of(np.bincount(self.keys >> TOKEN_BITS, minlength=place_count))
        self.clashing_words = np.concatenate(clashing_words)
        self.clashing_edges = np.concatenate(clashing_edges)

    def edge(self, place: int, token: int) -> int:
        """The edge that leaves `place` with this token, or `NO_EDGE`."""
        key = (place << TOKEN_BITS) | token
        edge = int(self.keys.searchsorted(key))
        if edge < len(self.keys) and self.keys[edge] == key:
            return edge
        return NO_EDGE

    def edges_of(self, words: Ints) -> Ints:
        """The sorted edges that any of the 1-D `words` uses."""
        _, positions = spans(self._word_offsets[words], self._word_offsets[words + 1])
        return np.unique(self._word_edges[positions])
