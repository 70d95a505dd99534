"""From texts to token ids, with the tokenizers library but without transformers."""

import tokenizers
from tokenizers import Tokenizer

from constrained_generation.errors import HidecError
from modeling_hidec.core.batching import encode_beginnings, shortened
from modeling_hidec.manifest.parts import TOKENIZER_FILE, TOKENIZER_SETTINGS_FILE, Manifest, read_json
from modeling_hidec.storage.runtime_settings import RuntimeSettings
from modeling_hidec.storage.word_cache import WordCache, splits_at_spaces


class LightTokenizer:
    """A saved model's tokenizer, which cuts a text where transformers would."""

    def __init__(self, manifest: Manifest, settings: RuntimeSettings) -> None:
        version = tokenizers.__version__
        if not version.startswith("0."):  # Version 1 has another interface, which transformers does not support either.
            raise HidecError(f'hidec cannot use version {version} of tokenizers. Run: pip install "tokenizers<1"')
        self._settings = settings
        self.backend = Tokenizer.from_file(str(manifest.folder / TOKENIZER_FILE))
        manifest.check_vocabulary(self.backend.get_vocab())

        stated = {} if manifest.is_export else read_json(manifest.folder / TOKENIZER_SETTINGS_FILE)
        side = stated.get("truncation_side") or (self.backend.truncation or {}).get("direction", "right")
        self._keeps_end = side == "left"
        self.backend.no_padding()
        self.backend.enable_truncation(settings.read_tokens, direction=side)
        self.closing_tokens = [*self.backend.encode("a").special_tokens_mask[::-1], 0].index(0)
        self.cache = None
        if splits_at_spaces(self.backend) and not self._keeps_end:
            self.cache = WordCache(self.backend, settings.read_tokens, self.closing_tokens)

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        """At least one per text, and at most `most`."""
        if self._keeps_end:
            rows = self._encode(texts)
            from_end = most - (self.backend.num_special_tokens_to_add(False) - self.closing_tokens)
        else:
            rows = encode_beginnings(
                self.cache.encode if self.cache else self._encode, texts, self._settings.read_tokens
            )
            from_end = self.closing_tokens
        return [list(shortened(ids or [self._settings.pad_id], most, from_end)) for ids in rows]

    def _encode(self, texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self.backend.encode_batch_fast(texts)]
