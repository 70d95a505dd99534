"""How a tokenizer spells names in the middle of a text."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Ints, offsets_of, spans
from constrained_generation.errors import HidecError

TEXTS_PER_CALL = 20_000
EMPTY_PIECE = 0


class Context(NamedTuple):
    """What stands before a text while it is tokenised."""

    lead: str
    """A dummy text, whose tokens are dropped."""
    gap: str
    """What joins the lead to the text. Its tokens count as the text's."""


AFTER_SPACE = Context(lead="a", gap=" ")
AFTER_LINE_BREAK = Context(lead="a\n", gap="")


class Pieces:
    """A growing list of numbered token sequences, in flat arrays. The first is `EMPTY_PIECE`."""

    def __init__(self, tokenizer: Any, eos: int) -> None:
        self.tokenizer = tokenizer
        self.eos = eos
        self.tokens = np.empty(0, np.int64)
        self.lengths = np.zeros(1, np.int64)

    def add(self, sequences: Sequence[Sequence[int]]) -> Ints:
        """Store each sequence as a piece. Returns the pieces' numbers, `[sequences]`."""
        first_number = len(self.lengths)
        tokens = np.fromiter(chain.from_iterable(sequences), np.int64)
        lengths = np.fromiter(map(len, sequences), np.int64)
        self.tokens = np.concatenate([self.tokens, tokens])
        self.lengths = np.concatenate([self.lengths, lengths])
        return np.arange(first_number, len(self.lengths))

    def spell(self, texts: Sequence[str], context: Context = AFTER_SPACE) -> list[list[int]]:
        """The tokens that each text has in `context`, without any end-of-sequence token.

        A text cannot be tokenised alone, because SentencePiece would always put a space before it.
        """
        [lead] = self._encode([context.lead])
        prefix = context.lead + context.gap
        spellings = []
        for start in range(0, len(texts), TEXTS_PER_CALL):
            chunk = texts[start : start + TEXTS_PER_CALL]
            encoded = self._encode([prefix + text for text in chunk])
            for text, with_lead in zip(chunk, encoded, strict=True):
                if with_lead[: len(lead)] == lead:
                    tokens = with_lead[len(lead) :]
                else:  # A token spans the lead and the text.
                    [tokens] = self._encode([context.gap + text])
                if self.eos in tokens:
                    tokens = [token for token in tokens if token != self.eos]
                spellings.append(tokens)
        return spellings

    def join(self, pieces: Ints) -> tuple[Ints, Ints]:
        """Concatenate the pieces in each row of `[words, parts]`.

        Returns all the words' tokens, one word after another, and their `[words + 1]` offsets.
        """
        word_lengths = self.lengths[pieces].sum(axis=1)
        if not word_lengths.all():
            raise HidecError("The tokenizer gives no token for a separator, so paths cannot be written with it.")
        offsets = offsets_of(self.lengths)
        flat = pieces.ravel()
        _, positions = spans(offsets[flat], offsets[flat + 1])
        return self.tokens[positions], offsets_of(word_lengths)

    def _encode(self, texts: list[str]) -> list[list[int]]:
        encoded = self.tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        return encoded["input_ids"]
