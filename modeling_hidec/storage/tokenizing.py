"""From texts to token ids, for the runtimes that have the tokenizers library but not transformers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import tokenizers
from tokenizers import Tokenizer

from constrained_generation.errors import HidecError
from modeling_hidec.core.batching import encode_beginnings, shortened
from modeling_hidec.manifest.parts import SavedDigests
from modeling_hidec.storage.runtime_settings import TOKENIZER_FILE, ExportSettings

Encode = Callable[[list[str]], list[list[int]]]


def open_tokenizer(folder: Path, digests: SavedDigests) -> Tokenizer:
    version = tokenizers.__version__
    if not version.startswith("0."):  # Version 1 has another interface, which transformers does not support either.
        raise HidecError(f'hidec cannot use version {version} of tokenizers. Run: pip install "tokenizers<1"')
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
    digests.check_vocabulary(tokenizer.get_vocab())
    return tokenizer


def encoder_of(tokenizer: Tokenizer) -> Encode:
    return partial(_encode, tokenizer)


def _encode(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]


def keeps_end(tokenizer: Tokenizer) -> bool:
    """Whether it cuts a long text at the front."""
    return (tokenizer.truncation or {}).get("direction") == "left"


def token_ids(
    tokenizer: Tokenizer, encode: Encode, settings: ExportSettings, texts: list[str], most: int
) -> list[list[int]]:
    """At least one per text, and at most `most`. `tokenizer` and `encode` truncate at the settings' `read_tokens`."""
    if keeps_end(tokenizer):
        opening = tokenizer.num_special_tokens_to_add(False) - settings.closing_tokens
        rows = encode(texts)
        return [list(shortened(ids or [settings.pad_id], most, most - opening)) for ids in rows]
    rows = encode_beginnings(encode, texts, settings.read_tokens)
    return [list(shortened(ids or [settings.pad_id], most, settings.closing_tokens)) for ids in rows]
