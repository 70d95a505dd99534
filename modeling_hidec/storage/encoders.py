"""Runs a checkpoint of the `instant` recipe with numpy and tokenizers, so that it starts without torch."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from constrained_generation.arrays import Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.batching import shortened
from modeling_hidec.core.decisions import Answer, Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.core.predictor import Predictor, below
from modeling_hidec.evidence.lexicon import Bag, Lexicon, faded
from modeling_hidec.evidence.masses import Masses
from modeling_hidec.evidence.prototypes import Prototypes, unit
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.manifest.own_files import RECORD_FILE
from modeling_hidec.manifest.parts import SavedDigests
from modeling_hidec.models.hidec.expansion import Level
from modeling_hidec.models.hidec.search import search_paths
from modeling_hidec.models.hidec.subhierarchy import label_logits
from modeling_hidec.storage.runtime_settings import TAXONOMY_FILE, TOKENIZER_FILE, ExportSettings
from modeling_hidec.storage.tokenizing import encoder_of, keeps_end, open_tokenizer, token_ids
from modeling_hidec.storage.word_cache import WordCache, splits_at_spaces

WEIGHTS_FILE = "model.safetensors"
TOKENIZER_SETTINGS_FILE = "tokenizer_config.json"
FILES = [WEIGHTS_FILE, TAXONOMY_FILE, TOKENIZER_FILE, TOKENIZER_SETTINGS_FILE, RECORD_FILE]
CONFIG_VERSIONS = (4, 5)
BATCH_ROWS = 256


def runs_without_torch(settings: dict[str, Any]) -> bool:
    """From a `config.json`. Anything unusual is left to the checkpoint's own loader, which can explain it."""
    encoder = settings.get("encoder_config")
    is_static = isinstance(encoder, dict) and encoder.get("model_type") == "hidec-static"
    is_usual = settings.get("format_version") in CONFIG_VERSIONS and settings.get("dtype") == "float32"
    has_parts = settings.get("has_prototypes") and settings.get("lexical_size") and settings.get("label_bias")
    sums_tokens = settings.get("pooling") == "mean" and not (settings.get("dense_layers") or settings.get("prompt_ids"))
    is_usual = is_usual and not settings.get("matches_letters")
    return bool(is_static and is_usual and has_parts and sums_tokens and settings.get("decoder_layers") == 0)


class StaticClassifier(Predictor):
    """It answers as the same checkpoint does in PyTorch."""

    config: ExportSettings
    folder: Path

    def __init__(self, folder: Path, name: str, settings: dict[str, Any]) -> None:
        self.folder = folder
        self.name_or_path = name
        try:
            self._open(settings)
        except HidecError:
            raise
        except Exception as error:  # Each library has its own exceptions for a damaged file.
            raise HidecError(f"Cannot load the model {name}: {error!s:.300}. Restore it from a copy.") from error

    def _open(self, settings: dict[str, Any]) -> None:
        digests = SavedDigests(self.name_or_path, settings)
        digests.check_files(self.folder)
        taxonomy = Taxonomy.from_dict(json.loads((self.folder / TAXONOMY_FILE).read_bytes()))
        digests.check_taxonomy(taxonomy)
        self._tokenizer = open_tokenizer(self.folder, digests)
        self._tokenizer.no_padding()
        is_special = self._tokenizer.encode("a").special_tokens_mask
        self.config = ExportSettings.from_config(settings, taxonomy, closing_tokens=[*is_special[::-1], 0].index(0))
        side = json.loads((self.folder / TOKENIZER_SETTINGS_FILE).read_bytes()).get("truncation_side")
        side = side or ("left" if keeps_end(self._tokenizer) else "right")  # The order of transformers.
        self._tokenizer.enable_truncation(self.config.read_tokens, direction=side)
        self._encode = encoder_of(self._tokenizer)
        if splits_at_spaces(self._tokenizer) and not keeps_end(self._tokenizer):
            self._encode = WordCache(self._tokenizer, self.config.read_tokens, self.config.closing_tokens).encode

        weights = self.arrays = load_file(self.folder / WEIGHTS_FILE)
        self._directions = weights["encoder.words.directions"]
        self._scales = weights["encoder.words.scales.weight"][:, 0]
        self._fades = faded(np.arange(self.config.max_tokens, dtype=np.float32), settings.get("pooling_fading", 0))
        self._labels = settings["scale"] * weights["label_embeddings.weight"]
        self._biases = weights["label_biases.weight"]
        self._lexicon = Lexicon.from_stored(below(weights, "lexical."))
        self._prototypes = Prototypes.from_stored(taxonomy, below(weights, "prototype_buffers."))

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        return token_ids(self._tokenizer, self._encode, self.config, texts, most)

    def search(self, tokens: Sequence[Tokens], rules: Sequence[Rule], batch_size: int | None = None) -> list[Paths]:
        """Nothing is padded, so a batch of long texts may be as large as one of short ones."""
        return super().search(tokens, rules, batch_size or BATCH_ROWS)

    def score_batch(self, tokens: Sequence[Tokens], rules: Sequence[Rule]) -> list[Paths]:
        taxonomy = self.taxonomy
        tokens = [np.array(ids) for ids in tokens]
        pooled = self._pool(tokens)

        def step(level: Level, inner: Ints, owners: Ints, children: Ints) -> Floats:
            queries = pooled[level.rows[inner]]
            return label_logits(
                taxonomy, True, self._labels, self._biases, queries, level.nodes[inner], owners, children
            )

        bag = Bag.of(tokens, self._lexicon.idf, self.config.lexical_fading)
        masses = Masses(self._prototypes, pooled, self.config.nearest_prototypes)
        scorer = LexicalScorer(taxonomy, self.config, self._lexicon, bag, masses)
        found = [search_paths(taxonomy, self.config, rule, len(tokens), step, scorer) for rule in rules]
        return [paths._replace(embeddings=pooled) for paths in found]

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        return self._pool(self.tokenize(texts, self.config.max_tokens))

    def add_explanations(self, texts: list[str], answers: list[list[Answer]], routes: list[list[list[int]]]) -> None:
        self._in_torch.add_explanations(texts, answers, routes)

    @cached_property
    def _in_torch(self) -> Predictor:
        """Explanations need gradients."""
        from modeling_hidec.storage.loading import load

        return load(self.folder, "cpu")

    def _pool(self, tokens: Sequence[Tokens]) -> Floats:
        config = self.config
        sums = np.empty((len(tokens), self._directions.shape[1]), np.float32)
        for row, ids in enumerate(tokens):
            read = shortened(ids, config.max_tokens, config.closing_tokens)
            weights = self._scales[read] * self._fades[: len(read)]
            sums[row] = weights @ self._directions[read].astype(np.float32)
        return unit(sums)
