"""What a constraint is: a machine that reads generated tokens and says which may come next."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.labels.taxonomy import Taxonomy

State = Any
DONE, DEAD = -1, -2
"""The states after the end-of-sequence token, and after a token that was not allowed. Both allow only the end."""


class Parsed(NamedTuple):
    """A generated sequence, read back."""

    status: Literal["complete", "cut_off", "dead"]
    """`cut_off`: it stops before its end. `dead`: it leaves the taxonomy, as the spare beams of a search may."""
    ids: list[str]
    """The labels that were written whole. A dead sequence has none."""
    paths: list[list[str]]


class Grammar:
    """A subclass gives `start`, `options`, `follow` and `routes`. States are never changed in place."""

    start: State

    def __init__(self, taxonomy: Taxonomy, eos: int, preamble: frozenset[int] = frozenset()) -> None:
        """`preamble` holds the tokens that a model may be forced to begin with, and that are passed over."""
        self.taxonomy, self.eos, self.preamble = taxonomy, eos, preamble

    def options(self, state: State) -> Ints:
        """The tokens allowed in a state that is neither `DONE` nor `DEAD`: at least one, in rising order."""
        raise NotImplementedError

    def follow(self, state: State, token: int) -> State:
        """The next state, from one that is neither `DONE` nor `DEAD`."""
        raise NotImplementedError

    def routes(self, tokens: Sequence[int]) -> list[list[int]]:
        """For each label that a valid prefix writes whole, the nodes from the top level down to it."""
        raise NotImplementedError

    def step(self, state: State, token: int) -> State:
        if state in (DONE, DEAD):
            return state
        following = self.follow(state, token)
        return state if following == DEAD and state == self.start and token in self.preamble else following

    def advance(self, states: list[State], tokens: Ints) -> list[State]:
        """`step` for a batch."""
        return [self.step(state, token) for state, token in zip(states, tokens.tolist(), strict=True)]

    def allowed(self, states: list[State]) -> tuple[Ints, Ints]:
        """The tokens allowed in a batch, as (row, token) pairs."""
        options = [np.array([self.eos]) if state in (DONE, DEAD) else self.options(state) for state in states]
        return np.repeat(np.arange(len(states)), [len(tokens) for tokens in options]), np.concatenate(options)

    def parse(self, tokens: Sequence[int]) -> Parsed:
        state = self.start
        used: list[int] = []
        for token in tokens:
            before, state = state, self.step(state, token)
            if state == DEAD:
                return Parsed("dead", [], [])
            if used or state != before:
                used.append(token)
            if state == DONE:
                break
        routes, names = self.routes(used), self.taxonomy.names
        return Parsed(
            "complete" if state == DONE else "cut_off",
            [self.taxonomy.ids[route[-1]] for route in routes],
            [[names[node] for node in route] for route in routes],
        )
