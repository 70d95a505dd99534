"""Runs an exported model with onnxruntime and tokenizers. The search and the decisions are the checkpoint's own."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from constrained_generation.arrays import Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.extras import import_extra
from constrained_generation.labels.node_sets import PADDING
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.batching import grid_of, padded, shortened, windows
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.text import Step
from modeling_hidec.evidence.lexicon import Bag, Lexicon
from modeling_hidec.evidence.masses import Masses
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.manifest.own_files import EXPORT_FILE
from modeling_hidec.manifest.parts import SavedDigests
from modeling_hidec.models.flat.search import flat_paths
from modeling_hidec.models.hidec.expansion import Level
from modeling_hidec.models.hidec.search import search_paths
from modeling_hidec.models.hidec.subhierarchy import label_logits, own_tokens
from modeling_hidec.storage.runtime_settings import (
    ENCODER_FILE,
    HEAD_FILE,
    POOLING_FILE,
    TABLES_FILE,
    TAXONOMY_FILE,
    ExportSettings,
    check_version,
)
from modeling_hidec.storage.tokenizing import encoder_of, open_tokenizer, token_ids

TOKENS_AT_ONCE = 512
SLOWER_FUSIONS = ("SkipLayerNormFusion",)
"""On a CPU, this fused operator takes twice as long as its two parts."""


class OnnxClassifier(Predictor):
    """A folder from `hidec export`. Its `predict` is a checkpoint's, without explanations.

    Args:
        threads: How many onnxruntime uses. By default `OMP_NUM_THREADS`, or else one per core.
    """

    config: ExportSettings

    def __init__(self, folder: str | os.PathLike[str], threads: int | None = None) -> None:
        self.folder = Path(folder).absolute()
        self.name_or_path = os.fspath(Path(folder))
        self._threads = threads
        try:
            self._open(self.folder, threads)
        except HidecError:
            raise
        except Exception as error:  # Each library has its own exceptions for a damaged file.
            raise HidecError(f"Cannot load the export {folder}: {error!s:.300}. Run `hidec export` again.") from error

    def _open(self, folder: Path, threads: int | None) -> None:
        values = json.loads((folder / EXPORT_FILE).read_bytes())
        check_version(values)
        digests = SavedDigests(self.name_or_path, values)
        digests.check_files(folder)
        taxonomy = Taxonomy.from_dict(json.loads((folder / TAXONOMY_FILE).read_bytes()))
        digests.check_taxonomy(taxonomy)
        self.config = ExportSettings.from_json(values, taxonomy)
        self._tokenizer = open_tokenizer(folder, digests)
        self.arrays = load_file(folder / TABLES_FILE)
        self._lexicon = Lexicon.from_stored(self.arrays) if "keys" in self.arrays else None
        self._prototypes = Prototypes.from_stored(taxonomy, self.arrays) if "directions" in self.arrays else None
        graphs = [ENCODER_FILE, HEAD_FILE, *([POOLING_FILE] if self._prototypes or self.corrections else [])]
        self._sessions = {name: _session(folder / name, threads) for name in graphs}
        self._digests = digests.files

    def __getstate__(self) -> dict[str, Any]:
        """onnxruntime's sessions cannot be pickled, so another process opens the folder again."""
        return {name: vars(self)[name] for name in ("folder", "name_or_path", "config", "_threads", "_digests")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        OnnxClassifier.__init__(self, state["folder"], state["_threads"])
        if self._digests != state["_digests"]:
            raise HidecError(f"{self.folder} now holds another export than the one that was pickled. Open it again.")
        vars(self).update(state)

    @property
    def calibration(self) -> Calibration:
        return super().calibration.quantised() if self.config.int8 else super().calibration

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        return token_ids(self._tokenizer, encoder_of(self._tokenizer), self.config, texts, most)

    def decode_tokens(self, tokens: Sequence[Tokens]) -> list[str]:
        return self._tokenizer.decode_batch(list(map(list, tokens)))

    def score_batch(self, tokens: Sequence[Tokens], rules: Sequence[Rule]) -> list[Paths]:
        text = self._encode(tokens)
        embeddings = self._run(POOLING_FILE, **text)[0] if self.corrections else None
        return [paths._replace(embeddings=embeddings) for paths in self._search(tokens, text, rules)]

    def _search(self, tokens: Sequence[Tokens], text: dict[str, np.ndarray], rules: Sequence[Rule]) -> list[Paths]:
        config = self.config
        if config.scores_every_node:
            [logits] = self._run(HEAD_FILE, **text)
            return [flat_paths(self.taxonomy, config, rule, logits, self.arrays["may_end"]) for rule in rules]
        bag = Bag.of(tokens, self._lexicon.idf, config.lexical_fading) if self._lexicon else None
        masses = None
        if self._prototypes:
            [pooled] = self._run(POOLING_FILE, **text)
            masses = Masses(self._prototypes, pooled, config.nearest_prototypes, self.letter_matches(tokens))
        scorer = LexicalScorer(self.taxonomy, config, self._lexicon, bag, masses)
        return [search_paths(self.taxonomy, config, rule, len(tokens), self._decoding(text), scorer) for rule in rules]

    def _run(self, graph: str, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._sessions[graph].run(None, {name: np.ascontiguousarray(value) for name, value in inputs.items()})

    def _encode(self, tokens: Sequence[Tokens]) -> dict[str, np.ndarray]:
        """The head's inputs: `states` as `[rows, length, hidden]`, and `mask` as `[rows, length]`."""
        config = self.config
        ids = padded([shortened(own, config.max_tokens, config.closing_tokens) for own in tokens], PADDING)
        mask = (ids != PADDING).astype(np.int64)
        ids[ids == PADDING] = config.pad_id
        parts = [
            self._run_encoder(ids[:, columns], mask[:, columns])[:, repeated:]
            for columns, repeated in windows(ids.shape[1], config.window_tokens)
        ]
        return {"states": parts[0] if len(parts) == 1 else np.concatenate(parts, 1), "mask": mask}

    def _run_encoder(self, ids: Ints, mask: Ints) -> Floats:
        """A few rows at a time, so that their attention stays in the processor's cache."""
        count = max(1, TOKENS_AT_ONCE // ids.shape[1])
        parts = []
        for start in range(0, len(ids), count):
            rows = slice(start, start + count)
            parts += self._run(ENCODER_FILE, input_ids=ids[rows], attention_mask=mask[rows])
        return np.concatenate(parts)

    def _decoding(self, text: dict[str, np.ndarray]) -> Step:
        """The head's graph is one step of the decoder."""
        labels = self.arrays["label_embeddings"]
        levels = self.arrays["level_embeddings"]
        biases = self.arrays["label_biases"]
        pooled_text = self.config.pooled_text
        memory = np.empty((0, *self.config.memory_shape), np.float32)

        def step(level: Level, inner: Ints, owners: Ints, children: Ints) -> Floats:
            nonlocal memory
            rows = level.rows[inner]
            nodes = level.nodes[inner]
            ancestors = level.ancestors[inner]
            x = labels[own_tokens(self.taxonomy, nodes)] + levels[ancestors.shape[1]]
            slots, places = grid_of(rows, len(text["mask"]))
            queries, own = self._run(
                HEAD_FILE, x=x, past=memory[ancestors], rows=rows, slots=slots, places=places, **text
            )
            memory = np.concatenate([memory, own])
            return label_logits(self.taxonomy, pooled_text, labels, biases, queries, nodes, owners, children)

        return step


def _session(file: Path, threads: int | None) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    from_outside = os.environ.get("OMP_NUM_THREADS", "")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or (int(from_outside) if from_outside.isdecimal() else 0)
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or two idle sessions slow each other.
    return runtime.InferenceSession(file, options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER_FUSIONS)
