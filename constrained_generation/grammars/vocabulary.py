"""The words of a spelled-out answer: a node's name or POP, each with what follows it, in one trie per parent."""

from typing import Any

import numpy as np

from constrained_generation.arrays import Ints, ranks
from constrained_generation.errors import HidecError
from constrained_generation.grammars.spelling import BARE, Pieces
from constrained_generation.grammars.token_trie import TokenTrie
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy

DOWN, END, NEXT = 0, 1, 2
"""What follows a word: the separator, the end of the sequence, or the mark between two paths."""
POP = -1
"""Stands in the place of a node."""
BETWEEN_PATHS, POP_TEXT = " | ", "POP"
MOST_RESPELLINGS = 8


class Vocabulary:
    """Word `w` is `nodes[w]` followed by `actions[w]`. It may come after `groups[w]`, and words are sorted by that.

    The group `first` holds the root's words again, with and without a space before them, because either may be the
    natural start after a prompt. Where the tokens of two words could not be told apart, all but one get a number
    before the name: `(2) Other`.
    """

    def __init__(self, taxonomy: Taxonomy, tokenizer: Any, eos: int, words: list[tuple[Ints, Ints, int]]) -> None:
        """`words` lists (groups, nodes, action). Of clashing words, the one listed first keeps its spelling."""
        self.first = taxonomy.root + 1
        pieces = Pieces(tokenizer, eos)
        separator, between = pieces.spell([SEPARATOR.strip(), BETWEEN_PATHS.strip()])
        endings = pieces.add([separator, [eos], between])
        table = np.concatenate([np.stack([g, nodes, np.full(len(g), action)]) for g, nodes, action in words], axis=1)
        table = _with_spellings(table, taxonomy, pieces, self.first)
        self.groups, self.nodes, self.actions, names = table[:, np.argsort(table[0], kind="stable")]

        numbers = np.zeros(taxonomy.root + 1, np.int64)  # The last is POP's.
        for attempt in range(MOST_RESPELLINGS):
            marks = np.append(0, pieces.add(pieces.spell([f"({n + 2})" for n in range(numbers.max())])))
            parts = np.stack([marks[numbers[self.nodes]], names, endings[self.actions]], axis=1)
            self.trie = TokenTrie(self.groups, *pieces.join(parts), self.first + 1)
            clashing, edges = self.trie.clashes
            if not len(clashing):
                return
            renamed = self.nodes[clashing[ranks(edges) > 0]]
            if attempt < 2:
                np.maximum.at(numbers, renamed, numbers.max() + ranks(edges)[ranks(edges) > 0])
            else:  # The same numbers keep meeting, so give each node its own.
                numbers[np.unique(renamed)] = numbers.max() + 1 + np.arange(len(np.unique(renamed)))
        name = taxonomy.names[self.nodes[clashing].max()]
        raise HidecError(f"The tokenizer cannot tell {name!r} from another label or from a separator, even numbered.")

    def words_of(self, group: int) -> Ints:
        return np.arange(*self.groups.searchsorted([group, group + 1]))


def _with_spellings(table: Ints, taxonomy: Taxonomy, pieces: Pieces, first: int) -> Ints:
    """Adds the words of the group `first` to the columns of (group, node, action), and a row with the name's piece."""
    distinct: dict[str, int] = {}
    name_of = np.array([distinct.setdefault(name, len(distinct)) for name in (*taxonomy.names, POP_TEXT)])
    texts = [join_path([name]) if ">" in name else name for name in distinct]
    spaced = pieces.spell(texts)
    table = np.vstack([table, pieces.add(spaced)[name_of[table[1]]]])

    top = table[:, table[0] == taxonomy.root]
    top[0] = first
    names = name_of[top[1]].tolist()
    bare = pieces.spell([texts[name] for name in names], BARE)
    other = np.vstack([top[:3], pieces.add(bare)])
    differs = np.array([tokens != spaced[name] for tokens, name in zip(bare, names, strict=True)])
    return np.hstack([table, top, other[:, differs]])
