"""Runs an exported model with onnxruntime and tokenizers. The search and the decisions are the checkpoint's own."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from constrained_generation.arrays import Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import Bag, Lexicon
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.inference.batching import encode_beginnings, grid_of, padded, shortened, windows
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.models.flat.search import flat_paths
from modeling_hidec.models.hidec.search import Level, Search, Step
from modeling_hidec.models.hidec.subhierarchy import label_logits, own_tokens
from modeling_hidec.models.storage.digests import SavedDigests
from modeling_hidec.models.storage.setting_checks import check_settings
from modeling_hidec.outputs.own_files import EXPORT_FILE

FORMAT_VERSION = 3
DEFAULTS = {"lexical_fading": 0.0, "lexical_matches": 64, "parent_weight": 0.0, "text_columns": None}
"""For the settings that older versions lack."""
ENCODER_FILE, HEAD_FILE, TABLES_FILE = "encoder.onnx", "head.onnx", "tables.safetensors"
TOKENS_AT_ONCE = 512
SLOWER = ("SkipLayerNormFusion",)
"""On a CPU, this fused operator takes twice as long as its two parts."""


class OnnxClassifier(Predictor):
    """A folder from `hidec export`. Its `predict` is a checkpoint's, without explanations.

    Args:
        threads: How many onnxruntime uses. By default `OMP_NUM_THREADS`, or else one per core.
    """

    def __init__(self, folder: str | os.PathLike[str], threads: int | None = None) -> None:
        runtime, folder = import_extra("onnxruntime", "onnx"), Path(folder)
        self.name_or_path = os.fspath(folder)
        self.folder = folder
        options, from_outside = runtime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
        options.intra_op_num_threads = threads or (int(from_outside) if from_outside.isdecimal() else 0)
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Or two idle sessions slow each other.
        try:
            settings = json.loads((folder / EXPORT_FILE).read_text("utf-8"))
            if settings["format_version"] not in range(1, FORMAT_VERSION + 1):
                raise HidecError(f"The export has format version {settings['format_version']!r}. Upgrade hidec.")
            check_settings(settings, os.fspath(folder / EXPORT_FILE))
            digests = SavedDigests(self.name_or_path, settings)
            digests.check_files(folder)
            taxonomy = Taxonomy.from_dict(json.loads((folder / "taxonomy.json").read_text("utf-8")))
            digests.check_taxonomy(taxonomy)
            self.config = SimpleNamespace(**DEFAULTS | settings, taxonomy=taxonomy)
            self._tokenizer = Tokenizer.from_file(os.fspath(folder / "tokenizer.json"))
            digests.check_vocabulary(self._tokenizer.get_vocab())
            self._tables = load_file(folder / TABLES_FILE)
            self._encoder, self._head = (
                runtime.InferenceSession(folder / name, options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER)
                for name in (ENCODER_FILE, HEAD_FILE)
            )
        except HidecError:
            raise
        except Exception as error:  # Each library has its own exceptions for a damaged file.
            raise HidecError(f"Cannot load the export {folder}: {error!s:.300}. Run `hidec export` again.") from error
        self._lexicon = Lexicon(*(self._tables[name] for name in Lexicon._fields)) if "keys" in self._tables else None

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        encodings = encode_beginnings(self._tokenizer.encode_batch_fast, texts, self.config.read_tokens)
        rows = (encoding.ids or [self.config.pad_id] for encoding in encodings)
        return [list(shortened(ids, most, self.config.closing_tokens)) for ids in rows]

    def score_batch(self, tokens: Sequence[Tokens], rule: Rule) -> Paths:
        config = self.config
        ids = padded([shortened(own, config.max_tokens, config.closing_tokens) for own in tokens], -1)
        ids, mask = np.where(ids < 0, config.pad_id, ids), (ids >= 0).astype(np.int64)
        parts = [
            self._encode(ids[:, places], mask[:, places])[:, skipped:]
            for places, skipped in windows(ids.shape[1], config.window_tokens)
        ]
        text = {"states": parts[0] if len(parts) == 1 else np.concatenate(parts, 1), "mask": mask}
        if config.scores_every_node:
            return flat_paths(self.taxonomy, config, rule, _run(self._head, **text)[0], self._tables["may_end"])
        bag = self._lexicon and Bag.of(tokens, self._lexicon.rarities, config.lexical_fading)
        words = LexicalScorer(self.taxonomy, config, self._lexicon, bag)
        return Search(self.taxonomy, config, rule, len(tokens), self._decoding(text), words).run()

    def _encode(self, ids: Ints, mask: Ints) -> Floats:
        """A few rows at a time, so that their attention stays in the processor's cache."""
        count = max(1, TOKENS_AT_ONCE // ids.shape[1])
        pieces = (slice(start, start + count) for start in range(0, len(ids), count))
        return np.concatenate([_run(self._encoder, input_ids=ids[at], attention_mask=mask[at])[0] for at in pieces])

    def _decoding(self, text: dict[str, np.ndarray]) -> Step:
        """The graph is one step of the decoder. Label vectors stay outside it, so its size never depends on them."""
        config, tables, labels = self.config, self._tables, self._tables["label_embeddings"]
        memory = np.empty((0, *config.memory_shape), np.float32)

        def step(level: Level, inner: Ints, owners: Ints, children: Ints) -> Floats:
            nonlocal memory
            rows, nodes, ancestors = level.rows[inner], level.nodes[inner], level.ancestors[inner]
            x = labels[own_tokens(self.taxonomy, nodes)] + tables["level_embeddings"][ancestors.shape[1]]
            slots, places = grid_of(rows, len(text["mask"]))
            queries, own = _run(self._head, x=x, past=memory[ancestors], rows=rows, slots=slots, places=places, **text)
            memory = np.concatenate([memory, own])
            biases = tables["label_biases"]
            return label_logits(self.taxonomy, config.pooled_text, labels, biases, queries, nodes, owners, children)

        return step


def _run(session: Any, **inputs: np.ndarray) -> list[np.ndarray]:
    return session.run(None, {name: np.ascontiguousarray(value) for name, value in inputs.items()})
