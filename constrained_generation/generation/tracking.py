"""Finds each row's state from its tokens alone, because `generate` reorders rows and never says where it began."""

from collections.abc import Sequence

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.errors import HidecError
from constrained_generation.grammars.grammar import DEAD, Grammar, Parsed, State

KEY_BYTES = 4
"""Rows of tokens are compared as bytes, this many per token."""


class Tracker:
    """Remembers the current generation: its prompts, and the state after each continuation that it has seen.

    A call continues that generation if its rows have the same prompts and each adds one token to a continuation
    already seen. Any other call begins a new one, and its rows are the prompts.
    """

    def __init__(self, grammar: Grammar, prompt_length: int | None) -> None:
        if prompt_length is not None and prompt_length < 0:
            raise HidecError(f"prompt_length must be 0 or more, not {prompt_length}.")
        self.grammar, self.prompt_length = grammar, prompt_length
        self._prompts: Ints | None = None
        self._seen: dict[bytes, State] = {}
        self._longer_prompts: set[bytes] = set()
        self._live_length = 0

    def states(self, rows: Ints) -> list[State]:
        """`rows` is `[rows, length]`, with the prompts."""
        start = self._start_of(rows)
        if start is None or start == rows.shape[1]:
            return self._begin(rows)
        generated = rows[:, start:]
        try:
            before = [self._seen[key] for key in _keys(generated[:, :-1])]
        except KeyError:
            if self.prompt_length is None:
                return self._begin(rows)
            before = [self.grammar.start] * len(rows)
            for column in generated.T[:-1]:
                before = self.grammar.advance(before, column)
        states = self.grammar.advance(before, generated[:, -1])
        if states.count(DEAD) < len(states):
            self._live_length = rows.shape[1]
        elif self.prompt_length is None and rows.shape[1] != self._live_length:  # Else spare beams beside a live one.
            # Either longer prompts, or a draft that assisted decoding will drop. So begin again, and forget nothing.
            states = [self.grammar.start] * len(rows)
            self._longer_prompts.update(_keys(rows))
        self._seen.update(zip(_keys(generated), states, strict=True))
        return states

    def parse(self, rows: Sequence[Sequence[int]], prompt_length: int | None) -> list[Parsed]:
        """Without `prompt_length`, `rows` must come from the current generation."""
        start = self.prompt_length if prompt_length is None else prompt_length
        if start is not None:
            return [self.grammar.parse(row[start:]) for row in rows]
        prompts = self._longer_prompts.union([] if self._prompts is None else _keys(self._prompts))
        lengths, parsed = sorted({len(prompt) // KEY_BYTES for prompt in prompts}, reverse=True), []
        for row in rows:
            start = next((n for n in lengths if _keys(np.array([row[:n]]))[0] in prompts), None)
            if start is None:
                raise HidecError("These sequences do not come from the last generation. Give their prompt_length.")
            parsed.append(self.grammar.parse(row[start:]))
        return parsed

    def _start_of(self, rows: Ints) -> int | None:
        if self.prompt_length is not None:
            if rows.shape[1] < self.prompt_length:
                raise HidecError(f"prompt_length is {self.prompt_length}, but the prompt has {rows.shape[1]} tokens.")
            return self.prompt_length
        if self._prompts is None or not np.array_equal(rows[:, : self._prompts.shape[1]], self._prompts):
            return None
        return self._prompts.shape[1]

    def _begin(self, rows: Ints) -> list[State]:
        self._prompts, self._seen, self._longer_prompts = rows.copy(), {b"": self.grammar.start}, set()
        self._live_length = 0
        return [self.grammar.start] * len(rows)


def _keys(rows: Ints) -> list[bytes]:
    if not rows.shape[1]:
        return [b""] * len(rows)
    return rows.astype(np.int32, order="C").view(f"V{KEY_BYTES * rows.shape[1]}").ravel().tolist()
