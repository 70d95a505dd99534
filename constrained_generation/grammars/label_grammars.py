"""Seq2Tree's sequences, in a vocabulary with one token per label."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.grammars.grammar import DEAD, DONE, Grammar, State
from constrained_generation.labels.taxonomy import Taxonomy

ROOT_TOKEN = 0
"""Starts every sequence, and also pads it."""
EOS_TOKEN = 1
POP_TOKEN = 2
"""Steps back up to the parent."""
FIRST_LABEL = 3
"""A node's token is `FIRST_LABEL` plus its number."""


def linearize(taxonomy: Taxonomy, labels: Collection[int]) -> list[int]:
    """The tokens of a depth-first walk over the labels' fixed routes, back to the root."""
    tokens: list[int] = []
    previous: list[int] = []
    for route in sorted(taxonomy.route(node) for node in labels):
        # Fixed routes never meet again once they part, so their equal nodes are a common prefix.
        shared = sum(a == b for a, b in zip(previous, route, strict=False))
        tokens += [POP_TOKEN] * (len(previous) - shared)
        tokens += [FIRST_LABEL + node for node in route[shared:]]
        previous = route
    tokens += [POP_TOKEN] * len(previous)
    tokens.append(EOS_TOKEN)
    return tokens


def list_flat(taxonomy: Taxonomy, labels: Collection[int]) -> list[int]:
    """The paper's ablation without linearisation: the same nodes level by level, and no POP."""
    levels_and_nodes: set[tuple[int, int]] = set()
    for label in labels:
        levels_and_nodes.update(enumerate(taxonomy.route(label)))
    tokens = [FIRST_LABEL + node for _, node in sorted(levels_and_nodes)]
    return [*tokens, EOS_TOKEN]


class Stack(NamedTuple):
    """The state of a depth-first walk."""

    route: tuple[int, ...] = ()
    """The nodes from the top level down to the current one."""
    written: frozenset[int] = frozenset()
    """All nodes so far, those of `route` among them."""

    @property
    def has_popped(self) -> bool:
        return len(self.written) > len(self.route)

    @property
    def closing_token(self) -> int:
        """The token that leaves the current node."""
        return POP_TOKEN if self.route else EOS_TOKEN


class DynamicVocabulary(Grammar):
    """Seq2Tree's Algorithm 1, which allows the current node's unwritten children, and POP.

    Args:
        most_labels: Once a sequence has this many labels, it may only close.
        one_path: After its first POP, a sequence may only close.
    """

    start = Stack()

    def __init__(self, taxonomy: Taxonomy, most_labels: int, one_path: bool) -> None:
        super().__init__(taxonomy, EOS_TOKEN)
        self.most_labels = most_labels
        self.one_path = one_path

    def options(self, state: Stack) -> Ints:
        closing = np.array([state.closing_token])
        if self._must_close(state):
            return closing
        node = self._current_node(state)
        _, children = self.taxonomy.children_of(np.array([node]))
        children = children[self.taxonomy.first_parents[children] == node]
        if state.has_popped:
            children = children[~np.isin(children, list(state.written))]
        return np.concatenate([closing, FIRST_LABEL + children])

    def follow(self, state: Stack, token: int) -> State:
        if token == state.closing_token:
            return Stack(state.route[:-1], state.written) if state.route else DONE
        node = token - FIRST_LABEL
        if not 0 <= node < len(self.taxonomy):
            return DEAD
        is_child = self.taxonomy.first_parents[node] == self._current_node(state)
        if not is_child or node in state.written or self._must_close(state):
            return DEAD
        return Stack((*state.route, node), state.written | {node})

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        routes = []
        for token, next_token in pairwise(tokens):
            if token >= FIRST_LABEL and next_token == POP_TOKEN:
                routes.append(self.taxonomy.route(token - FIRST_LABEL))
        return routes

    def _current_node(self, state: Stack) -> int:
        return state.route[-1] if state.route else self.taxonomy.root

    def _must_close(self, state: Stack) -> bool:
        return len(state.written) >= self.most_labels or (self.one_path and state.has_popped)


class FreeVocabulary(Grammar):
    """The paper's ablation without the constraint: any token, up to a length.

    A state is the number of tokens so far.
    """

    start = 0

    def __init__(self, taxonomy: Taxonomy, most_labels: int) -> None:
        super().__init__(taxonomy, EOS_TOKEN)
        self._max_length = 2 * most_labels  # Each label has its POP.
        self._all_tokens = np.arange(EOS_TOKEN, FIRST_LABEL + len(taxonomy))

    def options(self, state: int) -> Ints:
        return self._all_tokens if state < self._max_length else np.array([EOS_TOKEN])

    def follow(self, state: int, token: int) -> int:
        return DONE if token == EOS_TOKEN else state + 1

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        nodes = [token - FIRST_LABEL for token in dict.fromkeys(tokens) if token >= FIRST_LABEL]
        return [self.taxonomy.route(node) for node in nodes]
