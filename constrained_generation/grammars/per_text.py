"""A batch in which each text has a grammar of its own."""

from collections.abc import Sequence
from typing import NamedTuple

from constrained_generation.arrays import Ints
from constrained_generation.grammars.grammar import DEAD, DONE, Grammar, State


class Place(NamedTuple):
    grammar: Grammar
    state: State


class GrammarPerText(Grammar):
    """For a search. Each text's own grammar parses its result."""

    start = None

    def __init__(self, grammars: Sequence[Grammar]) -> None:
        super().__init__(grammars[0].taxonomy, grammars[0].eos)
        self.grammars = grammars

    def start_of(self, text: int) -> Place:
        return Place(self.grammars[text], self.grammars[text].start)

    def options(self, state: Place) -> Ints:
        return state.grammar.options(state.state)

    def follow(self, state: Place, token: int) -> State:
        next_state = state.grammar.step(state.state, token)
        return next_state if next_state in (DONE, DEAD) else Place(state.grammar, next_state)
