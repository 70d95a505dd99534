"""The words of a spelled-out answer, in one trie per parent.

A word is a node's name, or POP, together with what follows it: `Art >` or `Art</s>`. So `Art` and
`Art history` can be told apart without looking ahead.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints, ranks
from constrained_generation.errors import HidecError
from constrained_generation.grammars.spelling import AFTER_LINE_BREAK, EMPTY_PIECE, Pieces
from constrained_generation.grammars.token_trie import TokenTrie
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy

# A word's action says what follows its name.
DOWN = 0
"""The separator within a path."""
END = 1
"""The end-of-sequence token."""
NEXT = 2
"""The separator between two paths."""

POP = -1
"""Stands in the place of a node. It indexes the last entry of a `[nodes + 1]` array."""
POP_TEXT = "POP"
BETWEEN_PATHS = " | "

MAX_ATTEMPTS = 8
"""How often the trie is built before its clashes count as an error."""
ATTEMPTS_WITH_SHARED_NUMBERS = 2
"""After this many attempts that leave clashes, each clashing node gets a number of its own."""


class Words(NamedTuple):
    """A list of words. Each field is `[words]`."""

    groups: Ints
    """The node after which the word may come."""
    nodes: Ints
    """The node that the word names, or `POP`."""
    actions: Ints

    @classmethod
    def with_action(cls, groups: Ints, nodes: Ints, action: int) -> "Words":
        return cls(groups, nodes, np.full(len(groups), action))

    @classmethod
    def concatenate(cls, parts: Sequence["Words"]) -> "Words":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def select(self, index: Ints | Bools) -> "Words":
        return Words(self.groups[index], self.nodes[index], self.actions[index])


class Vocabulary:
    """The words of one form, sorted by group, and their trie.

    Word `w` is `nodes[w]` followed by `actions[w]`, and may come after `groups[w]`.

    An answer starts in `start_group`. That holds the root's words again, with and without a space
    before them, because either may be the natural start after a prompt.

    Where the tokens of several words could not be told apart, the first in `words` keeps its
    spelling. The others get a number before the name: `(2) Other`.
    """

    def __init__(
        self,
        taxonomy: Taxonomy,
        tokenizer: Any,
        eos: int,
        words: Sequence[Words],
    ) -> None:
        self.start_group = taxonomy.root + 1
        pieces = Pieces(tokenizer, eos)
        separator, between_paths = pieces.spell([SEPARATOR.strip(), BETWEEN_PATHS.strip()])
        action_pieces = pieces.add([separator, [eos], between_paths])  # For DOWN, END and NEXT.
        all_words, name_pieces, spaced_pieces = self._spell_names(taxonomy, pieces, Words.concatenate(words))

        order = np.argsort(all_words.groups, kind="stable")
        self.groups, self.nodes, self.actions = all_words.select(order)
        self.trie = self._build_trie(
            taxonomy, pieces, name_pieces[order], spaced_pieces[order], action_pieces[self.actions]
        )

    def words_of(self, group: int) -> Ints:
        """The numbers of the group's words."""
        start, end = self.groups.searchsorted([group, group + 1])
        return np.arange(start, end)

    def _spell_names(self, taxonomy: Taxonomy, pieces: Pieces, words: Words) -> tuple[Words, Ints, Ints]:
        """`words` followed by those of the start group, the piece of each one's name, and that piece after a space."""
        name_numbers: dict[str, int] = {}  # Each distinct name is tokenised once.
        names = (*taxonomy.names, POP_TEXT)
        name_of_node = np.array([name_numbers.setdefault(name, len(name_numbers)) for name in names])
        texts = [join_path([name]) if ">" in name else name for name in name_numbers]
        spaced = pieces.spell(texts)
        spaced_pieces = pieces.add(spaced)[name_of_node[words.nodes]]

        is_top = words.groups == taxonomy.root
        top = words.select(is_top)
        starts = top._replace(groups=np.full_like(top.groups, self.start_group))
        start_names = name_of_node[starts.nodes].tolist()
        bare = pieces.spell([texts[name] for name in start_names], AFTER_LINE_BREAK)
        bare_pieces = pieces.add(bare)
        spellings = zip(bare, start_names, strict=True)
        differs = np.array([tokens != spaced[name] for tokens, name in spellings])

        all_words = Words.concatenate([words, starts, starts.select(differs)])
        top_pieces = spaced_pieces[is_top]
        name_pieces = np.concatenate([spaced_pieces, top_pieces, bare_pieces[differs]])
        return all_words, name_pieces, np.concatenate([spaced_pieces, top_pieces, top_pieces[differs]])

    def _build_trie(
        self,
        taxonomy: Taxonomy,
        pieces: Pieces,
        name_pieces: Ints,
        spaced_pieces: Ints,
        action_pieces: Ints,
    ) -> TokenTrie:
        """Number the clashing nodes until none is left. The three arrays are `[words]`."""
        # 0 for a node that is written plainly, 1 for one with `(2)` before its name, and so on.
        marks = np.zeros(len(taxonomy) + 1, np.int64)
        is_bare = name_pieces != spaced_pieces
        for attempt in range(MAX_ATTEMPTS):
            mark_texts = [f"({mark + 1})" for mark in range(1, marks.max() + 1)]
            spaced_marks = np.append(EMPTY_PIECE, pieces.add(pieces.spell(mark_texts)))
            bare_marks = np.append(EMPTY_PIECE, pieces.add(pieces.spell(mark_texts, AFTER_LINE_BREAK)))
            word_marks = marks[self.nodes]
            before_name = np.where(is_bare, bare_marks[word_marks], spaced_marks[word_marks])
            names = np.where(word_marks > 0, spaced_pieces, name_pieces)
            parts = np.stack([before_name, names, action_pieces], axis=1)
            tokens, offsets = pieces.join(parts)
            trie = TokenTrie(self.groups, tokens, offsets, group_count=self.start_group + 1)
            if not len(trie.clashing_words):
                return trie

            rank_in_clash = ranks(trie.clashing_edges)
            needs_mark = rank_in_clash > 0
            nodes = self.nodes[trie.clashing_words[needs_mark]]
            if attempt < ATTEMPTS_WITH_SHARED_NUMBERS:
                np.maximum.at(marks, nodes, marks.max() + rank_in_clash[needs_mark])
            else:
                nodes = np.unique(nodes)
                marks[nodes] = marks.max() + 1 + np.arange(len(nodes))
        name = taxonomy.names[self.nodes[trie.clashing_words].max()]
        raise HidecError(f"The tokenizer cannot tell {name!r} from another label or from a separator, even numbered.")
