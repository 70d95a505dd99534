"""A grammar is a state machine that reads generated tokens and says which may come next."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.labels.taxonomy import Taxonomy

State = Any
DONE = -1
"""The state after the end-of-sequence token. It allows only that token."""
DEAD = -2
"""The state after a token that was not allowed. It allows only the end-of-sequence token."""


class Parsed(NamedTuple):
    """A generated sequence, read back."""

    status: Literal["complete", "cut_off", "dead"]
    """`cut_off`: it stops before its end. `dead`: it leaves the taxonomy, as a spare beam may."""
    ids: list[str]
    """The labels that were written whole. A dead sequence has none."""
    paths: list[list[str]]
    """The names from the top level down to each of those labels."""


class Grammar:
    """A subclass gives `start`, `options`, `follow` and `routes`. States never change in place.

    Args:
        eos: The end-of-sequence token.
        preamble: The tokens that a model may be forced to begin with. They are skipped.
    """

    start: State

    def __init__(
        self,
        taxonomy: Taxonomy,
        eos: int,
        preamble: frozenset[int] = frozenset(),
    ) -> None:
        self.taxonomy = taxonomy
        self.eos = eos
        self.preamble = preamble

    def options(self, state: State) -> Ints:
        """The tokens allowed in a state other than `DONE` and `DEAD`: at least one, sorted."""
        raise NotImplementedError

    def follow(self, state: State, token: int) -> State:
        """The next state, from a state other than `DONE` and `DEAD`."""
        raise NotImplementedError

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        """For each whole label in a valid prefix, the nodes from the top level down to it."""
        raise NotImplementedError

    def step(self, state: State, token: int) -> State:
        """The next state, from any state."""
        if state in (DONE, DEAD):
            return state
        next_state = self.follow(state, token)
        if next_state == DEAD and state == self.start and token in self.preamble:
            return state
        return next_state

    def advance(self, states: list[State], tokens: Ints) -> list[State]:
        """`step` for a batch. `tokens` is `[rows]`."""
        return [self.step(state, token) for state, token in zip(states, tokens.tolist(), strict=True)]

    def allowed(self, states: list[State]) -> tuple[Ints, Ints]:
        """The tokens allowed in a batch, as (row, token) in two `[pairs]` arrays."""
        only_eos = np.array([self.eos])
        options = [only_eos if state in (DONE, DEAD) else self.options(state) for state in states]
        rows = np.repeat(np.arange(len(states)), [len(tokens) for tokens in options])
        return rows, np.concatenate(options)

    def parse(self, tokens: Sequence[int]) -> Parsed:
        """Read the labels in generated tokens, which come without their prompt."""
        state = self.start
        answer: list[int] = []
        for token in tokens:
            next_state = self.step(state, token)
            if next_state == DEAD:
                return Parsed("dead", [], [])
            is_preamble = not answer and next_state == state
            if not is_preamble:
                answer.append(token)
            state = next_state
            if state == DONE:
                break
        routes = self.routes(answer)
        return Parsed(
            status="complete" if state == DONE else "cut_off",
            ids=[self.taxonomy.ids[route[-1]] for route in routes],
            paths=[[self.taxonomy.names[node] for node in route] for route in routes],
        )
