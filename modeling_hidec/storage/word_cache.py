"""Tokenises each distinct word once. Without an encoder to run, tokenising would be most of the work."""

from itertools import chain

from tokenizers import Tokenizer, normalizers, pre_tokenizers

MOST_CHARACTERS = 1_000_000
"""A cache whose words have more starts again, which bounds its memory."""


def splits_at_spaces(tokenizer: Tokenizer) -> bool:
    """Whether a word's tokens never depend on what stands beyond the spaces around it, as with BERT."""
    return (
        isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and not any(" " in token.content for token in tokenizer.get_added_tokens_decoder().values())
    )


class WordCache:
    """Gives the ids of a tokenizer that `splits_at_spaces`, cut to `most`."""

    def __init__(self, tokenizer: Tokenizer, most: int, closing_tokens: int) -> None:
        self._tokenizer = tokenizer
        special = tokenizer.encode("").ids
        self._opening = special[: len(special) - closing_tokens]
        self._closing = special[len(self._opening) :]
        self._room = most - len(special)
        self._known: dict[str, list[int]] = {}
        self._characters = 0

    def encode(self, texts: list[str]) -> list[list[int]]:
        if self._characters > MOST_CHARACTERS:
            self._known = {}
            self._characters = 0
        known = self._known
        words = [text.split(" ") for text in texts]
        new = list(set(chain.from_iterable(words)).difference(known))
        encodings = self._tokenizer.encode_batch_fast(new, add_special_tokens=False)
        known.update((word, encoding.ids) for word, encoding in zip(new, encodings, strict=True))
        self._characters += sum(map(len, new))
        tokens = (list(chain.from_iterable(map(known.__getitem__, own))) for own in words)
        return [self._opening + ids[: self._room] + self._closing for ids in tokens]
