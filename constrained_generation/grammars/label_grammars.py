"""Seq2Tree's sequences, in a vocabulary with one token per label."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.grammars.grammar import DEAD, DONE, Grammar, State
from constrained_generation.labels.taxonomy import Taxonomy

ROOT_TOKEN, EOS_TOKEN, POP_TOKEN, FIRST_LABEL = 0, 1, 2, 3
"""A node's token is `FIRST_LABEL` plus its number. Sequences start from the root's token, which also pads them."""


def linearize(taxonomy: Taxonomy, labels: Collection[int]) -> list[int]:
    """The depth-first walk over the labels' fixed routes: POP steps back up, and the end leaves the root."""
    tokens: list[int] = []
    before: list[int] = []
    for route in [*sorted(taxonomy.route(node) for node in labels), []]:
        shared = sum(a == b for a, b in zip(before, route, strict=False))  # Routes never meet again once they part.
        tokens += [POP_TOKEN] * (len(before) - shared) + [FIRST_LABEL + node for node in route[shared:]]
        before = route
    return [*tokens, EOS_TOKEN]


def list_flat(taxonomy: Taxonomy, labels: Collection[int]) -> list[int]:
    """The ablation without linearisation: the same nodes level by level, and no POP."""
    nodes = sorted({(level, node) for label in labels for level, node in enumerate(taxonomy.route(label))})
    return [*(FIRST_LABEL + node for _, node in nodes), EOS_TOKEN]


class Stack(NamedTuple):
    route: tuple[int, ...] = ()
    written: frozenset[int] = frozenset()


class DynamicVocabulary(Grammar):
    """Algorithm 1: the current node's children that have not come yet, and POP.

    Args:
        most_labels: Once a sequence has this many labels, it may only close.
        one_path: After its first POP, a sequence may only close.
    """

    start = Stack()

    def __init__(self, taxonomy: Taxonomy, most_labels: int, one_path: bool) -> None:
        super().__init__(taxonomy, EOS_TOKEN)
        self.most_labels, self.one_path = most_labels, one_path

    def options(self, state: Stack) -> Ints:
        close = np.array([POP_TOKEN if state.route else EOS_TOKEN])
        if self._must_close(state):
            return close
        node = self._current(state)
        children = self.taxonomy.children_of(np.array([node]))[1]
        children = children[self.taxonomy.first_parents[children] == node]
        if len(state.written) > len(state.route):
            children = children[~np.isin(children, list(state.written))]
        return np.concatenate([close, FIRST_LABEL + children])

    def follow(self, state: Stack, token: int) -> State:
        if token == (POP_TOKEN if state.route else EOS_TOKEN):
            return Stack(state.route[:-1], state.written) if state.route else DONE
        node = token - FIRST_LABEL
        is_child = 0 <= node < len(self.taxonomy) and self.taxonomy.first_parents[node] == self._current(state)
        if not is_child or node in state.written or self._must_close(state):
            return DEAD
        return Stack((*state.route, node), state.written | {node})

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        tips = [a for a, b in pairwise(tokens) if a >= FIRST_LABEL and b == POP_TOKEN]
        return [self.taxonomy.route(token - FIRST_LABEL) for token in tips]

    def _current(self, state: Stack) -> int:
        return state.route[-1] if state.route else self.taxonomy.root

    def _must_close(self, state: Stack) -> bool:
        return len(state.written) >= self.most_labels or (self.one_path and len(state.written) > len(state.route))


class FreeVocabulary(Grammar):
    """The ablation without the constraint: any token, up to a length. A state is the number of tokens so far."""

    start = 0

    def __init__(self, taxonomy: Taxonomy, most_labels: int) -> None:
        super().__init__(taxonomy, EOS_TOKEN)
        self.longest = 2 * most_labels
        self.everything = np.arange(EOS_TOKEN, FIRST_LABEL + len(taxonomy))

    def options(self, state: int) -> Ints:
        return self.everything if state < self.longest else self.everything[:1]

    def follow(self, state: int, token: int) -> int:
        return DONE if token == EOS_TOKEN else state + 1

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        return [self.taxonomy.route(token - FIRST_LABEL) for token in dict.fromkeys(tokens) if token >= FIRST_LABEL]
