"""From texts to token ids, for the runtimes that have the tokenizers library but not transformers."""

from tokenizers import Tokenizer

from modeling_hidec.export.settings import ExportSettings
from modeling_hidec.inference.batching import encode_beginnings, shortened


def token_ids(tokenizer: Tokenizer, settings: ExportSettings, texts: list[str], most: int) -> list[list[int]]:
    """At least one per text, and at most `most`. The tokenizer must truncate at the settings' `read_tokens`."""
    encodings = encode_beginnings(tokenizer.encode_batch_fast, texts, settings.read_tokens)
    return [list(shortened(own.ids or [settings.pad_id], most, settings.closing_tokens)) for own in encodings]
