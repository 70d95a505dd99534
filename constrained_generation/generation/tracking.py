"""Finds each row's state in a grammar from its tokens alone.

`generate` reorders rows, and does not tell a processor where the prompt ends or when a call begins.
"""

from collections.abc import Sequence

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.errors import HidecError
from constrained_generation.grammars.grammar import DEAD, Grammar, Parsed, State

KEY_BYTES = 4
"""Rows of tokens are compared as bytes, this many per token."""


class Tracker:
    """Remembers the current generation: its prompts, and the state after each continuation so far.

    A call continues that generation if its rows have the same prompts and each adds one token to a
    known continuation. Any other call begins a new generation, and its rows are the prompts.
    """

    def __init__(self, grammar: Grammar, prompt_length: int | None) -> None:
        if prompt_length is not None and prompt_length < 0:
            raise HidecError(f"prompt_length must be 0 or more, not {prompt_length}.")
        self.grammar = grammar
        self.prompt_length = prompt_length
        self._prompts: Ints | None = None
        self._state_after: dict[bytes, State] = {}
        self._longer_prompts: set[bytes] = set()
        """Rows that extend the prompts with a forbidden token, and so may be prompts themselves."""
        self._live_length = 0
        """The length of the rows in the last call where some row was not dead."""

    def states(self, rows: Ints) -> list[State]:
        """Each row's state. `rows` is `[rows, length]`, with the prompts."""
        length = rows.shape[1]
        start = self._answer_start(rows)
        if start is None or start == length:
            return self._begin_generation(rows)

        generated = rows[:, start:]
        try:
            previous = [self._state_after[key] for key in _keys(generated[:, :-1])]
        except KeyError:
            if self.prompt_length is None:
                return self._begin_generation(rows)
            previous = self._replay(generated[:, :-1])
        states = self.grammar.advance(previous, generated[:, -1])

        if states.count(DEAD) < len(states):
            self._live_length = length
        elif self.prompt_length is None and length != self._live_length:
            # All rows are dead, and are not spare beams beside a live one of the same length. They
            # are either new prompts one token longer than the last, or a draft that assisted
            # decoding will drop. To serve both, start an answer here and keep the earlier states.
            states = [self.grammar.start] * len(rows)
            self._longer_prompts.update(_keys(rows))
        self._state_after.update(zip(_keys(generated), states, strict=True))
        return states

    def parse(self, rows: Sequence[Sequence[int]], prompt_length: int | None) -> list[Parsed]:
        """Read each row's answer. Without a `prompt_length`, they must be of this generation."""
        if prompt_length is None:
            prompt_length = self.prompt_length
        if prompt_length is not None:
            return [self.grammar.parse(row[prompt_length:]) for row in rows]

        prompts = set(self._longer_prompts)
        if self._prompts is not None:
            prompts.update(_keys(self._prompts))
        lengths = sorted({len(prompt) // KEY_BYTES for prompt in prompts}, reverse=True)
        return [self.grammar.parse(_without_prompt(row, prompts, lengths)) for row in rows]

    def _answer_start(self, rows: Ints) -> int | None:
        """The length of the rows' prompts, or `None` if these are not the known prompts."""
        length = rows.shape[1]
        if self.prompt_length is not None:
            if length < self.prompt_length:
                raise HidecError(f"prompt_length is {self.prompt_length}, but the prompt has {length} tokens.")
            return self.prompt_length
        if self._prompts is None:
            return None
        known_length = self._prompts.shape[1]
        return known_length if np.array_equal(rows[:, :known_length], self._prompts) else None

    def _begin_generation(self, prompts: Ints) -> list[State]:
        self._prompts = prompts.copy()
        self._state_after = {b"": self.grammar.start}
        self._longer_prompts = set()
        self._live_length = 0
        return [self.grammar.start] * len(prompts)

    def _replay(self, generated: Ints) -> list[State]:
        """The states after `[rows, length]` generated tokens, computed from the start."""
        states = [self.grammar.start] * len(generated)
        for tokens in generated.T:
            states = self.grammar.advance(states, tokens)
        return states


def _keys(rows: Ints) -> list[bytes]:
    """One hashable key for each row of `[rows, length]` tokens."""
    length = rows.shape[1]
    if length == 0:
        return [b""] * len(rows)
    whole_row = f"V{KEY_BYTES * length}"  # A dtype of that many raw bytes.
    return rows.astype(np.int32, order="C").view(whole_row).ravel().tolist()


def _without_prompt(row: Sequence[int], prompts: set[bytes], lengths: list[int]) -> Sequence[int]:
    """What follows the row's prompt. `lengths` holds the prompts' lengths, the longest first."""
    for length in lengths:
        [key] = _keys(np.array([row[:length]]))
        if key in prompts:
            return row[length:]
    raise HidecError("These sequences do not come from the last generation. Give their prompt_length.")
