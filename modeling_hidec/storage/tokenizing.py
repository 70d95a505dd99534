"""From texts to token ids, with the tokenizers library but without transformers."""

from itertools import chain

import tokenizers
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from constrained_generation.errors import HidecError
from modeling_hidec.core.batching import encode_beginnings, shortened
from modeling_hidec.manifest.parts import TOKENIZER_FILE, TOKENIZER_SETTINGS_FILE, Manifest, read_json
from modeling_hidec.storage.runtime_settings import RuntimeSettings

MOST_CHARACTERS = 1_000_000
"""A cache whose words have more starts again, which bounds its memory."""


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


def splits_at_spaces(tokenizer: Tokenizer) -> bool:
    """Whether a word's tokens never depend on what stands beyond the spaces around it, as with BERT."""
    return (
        isinstance(tokenizer.pre_tokenizer, pre_tokenizers.BertPreTokenizer)
        and isinstance(tokenizer.normalizer, normalizers.BertNormalizer)
        and not any(" " in token.content for token in tokenizer.get_added_tokens_decoder().values())
    )


class WordCache:
    """Gives the ids of a tokenizer that `splits_at_spaces`, cut to `most`, and tokenises each distinct word once.

    Without an encoder to run, tokenising would be most of the work.
    """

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
