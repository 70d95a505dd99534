"""How a tokenizer spells names in the middle of a text."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from constrained_generation.arrays import Ints, offsets_of, spans
from constrained_generation.errors import HidecError

CHUNK = 20_000
SPACED, BARE = "a", "a\n"
"""Texts that stand before a word that brings its own space, and before one that follows a line break."""


class Pieces:
    """A growing list of token sequences in flat arrays. Piece 0 is empty."""

    def __init__(self, tokenizer: Any, eos: int) -> None:
        self.tokenizer, self.eos = tokenizer, eos
        self.tokens, self.lengths = np.empty(0, np.int64), np.zeros(1, np.int64)

    def add(self, sequences: Sequence[Sequence[int]]) -> Ints:
        """Returns the new pieces' numbers."""
        self.tokens = np.concatenate([self.tokens, np.fromiter(chain.from_iterable(sequences), np.int64)])
        self.lengths = np.concatenate([self.lengths, np.fromiter(map(len, sequences), np.int64)])
        return np.arange(len(self.lengths) - len(sequences), len(self.lengths))

    def spell(self, texts: Sequence[str], context: str = SPACED) -> list[list[int]]:
        """The tokens that each text has after `context`. Alone, SentencePiece would give every text a space."""
        gap, lead, spelled = " " if context == SPACED else "", self._encode([context])[0], []
        for start in range(0, len(texts), CHUNK):
            chunk = texts[start : start + CHUNK]
            for text, tokens in zip(chunk, self._encode([context + gap + text for text in chunk]), strict=True):
                own = tokens[len(lead) :] if tokens[: len(lead)] == lead else self._encode([gap + text])[0]
                spelled.append([token for token in own if token != self.eos] if self.eos in own else own)
        return spelled

    def join(self, pieces: Ints) -> tuple[Ints, Ints]:
        """Each row of `[words, parts]` as one sequence: all their tokens, and where each starts."""
        offsets, flat = offsets_of(self.lengths), pieces.ravel()
        lengths = self.lengths[pieces].sum(1)
        if not lengths.all():
            raise HidecError("The tokenizer gives no token for a separator, so paths cannot be written with it.")
        return self.tokens[spans(offsets[flat], offsets[flat + 1])[1]], offsets_of(lengths)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        options = {"add_special_tokens": False, "return_attention_mask": False, "split_special_tokens": True}
        return self.tokenizer(texts, verbose=False, return_token_type_ids=False, **options)["input_ids"]
