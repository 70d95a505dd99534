"""From texts to token ids, for the runtimes that have the tokenizers library but not transformers."""

from collections.abc import Callable
from functools import partial

from tokenizers import Tokenizer

from modeling_hidec.export.settings import ExportSettings
from modeling_hidec.inference.batching import encode_beginnings, shortened

Encode = Callable[[list[str]], list[list[int]]]


def encoder_of(tokenizer: Tokenizer) -> Encode:
    return partial(_encode, tokenizer)


def _encode(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]


def token_ids(encode: Encode, settings: ExportSettings, texts: list[str], most: int) -> list[list[int]]:
    """At least one per text, and at most `most`. `encode` must truncate at the settings' `read_tokens`."""
    rows = encode_beginnings(encode, texts, settings.read_tokens)
    return [list(shortened(ids or [settings.pad_id], most, settings.closing_tokens)) for ids in rows]
