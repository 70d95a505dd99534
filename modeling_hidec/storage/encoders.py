"""The networks that run without torch: the token vectors of an `instant` checkpoint, and the graphs of an export."""

import os
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from safetensors.numpy import load_file

from constrained_generation.arrays import Floats, Ints, Tokens, run_starts
from constrained_generation.extras import import_extra
from constrained_generation.labels.node_sets import PADDING
from modeling_hidec.core.batching import grid_of, padded, windows
from modeling_hidec.core.known import CORRECTIONS
from modeling_hidec.core.predictor import LEXICON, PROTOTYPES, Arrays
from modeling_hidec.evidence.lexicon import faded
from modeling_hidec.evidence.prototypes import unit
from modeling_hidec.manifest.parts import WEIGHTS_FILE, Manifest
from modeling_hidec.models.hidec.search import Level
from modeling_hidec.models.hidec.subhierarchy import own_tokens
from modeling_hidec.storage.runtime_settings import RuntimeSettings

ENCODER_FILE = "encoder.onnx"
HEAD_FILE = "head.onnx"
POOLING_FILE = "pooling.onnx"
TABLES_FILE = "tables.safetensors"
TOKENS_AT_ONCE = 512
SLOWER_FUSIONS = ("SkipLayerNormFusion",)
"""On a CPU, this fused operator takes twice as long as its two parts."""

Queries = Callable[[Level, Ints], Floats]
"""`[inner, hidden]`: what the labels' vectors are multiplied with, for a level's paths at the positions `inner`."""


class Encoder(Protocol):
    """All in which the kinds of saved model differ."""

    weights: Arrays
    """By their names in a checkpoint."""
    batch_rows: int | None
    """By default a batch's size follows the length of its texts."""

    def encode(self, tokens: Sequence[Tokens]) -> Any:
        """The batch that the other methods take."""

    def pool(self, batch: Any) -> Floats:
        """`[rows, hidden]`: one vector of length 1 for each text."""

    def queries(self, batch: Any) -> Queries:
        """For one search of HiDEC."""


class StaticEncoder:
    """A text's vector is a weighted sum of its tokens'. There is no decoder."""

    batch_rows: int | None = 1024  # Nothing is padded, so a batch of long texts may be as large as one of short ones.

    def __init__(self, manifest: Manifest, settings: RuntimeSettings) -> None:
        self.weights: Arrays = load_file(manifest.folder / WEIGHTS_FILE)
        self._directions = self.weights["encoder.words.directions"]
        self._scales = self.weights["encoder.words.scales.weight"][:, 0]
        self._scale = manifest.settings["scale"]
        positions = np.arange(settings.max_tokens, dtype=np.float32)
        self._fades = faded(positions, manifest.settings.get("pooling_fading", 0))

    def encode(self, tokens: Sequence[Tokens]) -> Floats:
        sums = np.empty((len(tokens), self._directions.shape[1]), np.float32)
        lengths = np.array([len(ids) for ids in tokens])
        for first, last in pairwise([*run_starts(lengths).tolist(), len(tokens)]):  # A batch is sorted by length.
            ids = np.array(tokens[first:last])
            weights = self._scales[ids] * self._fades[: ids.shape[1]]
            sums[first:last] = np.einsum("rt,rth->rh", weights, self._directions[ids])
        return unit(sums)

    def pool(self, batch: Floats) -> Floats:
        return batch

    def queries(self, batch: Floats) -> Queries:
        scaled = self._scale * batch
        return lambda level, inner: scaled[level.rows[inner]]


class OnnxEncoder:
    """A batch is the head's inputs: `states` as `[rows, length, hidden]`, and `mask` as `[rows, length]`."""

    batch_rows: int | None = None

    def __init__(self, manifest: Manifest, settings: RuntimeSettings, threads: int | None) -> None:
        self._settings = settings
        tables = load_file(manifest.folder / TABLES_FILE)
        self.weights: Arrays = {_name_in_checkpoint(name): array for name, array in tables.items()}
        needs_pooling = any(name.startswith((PROTOTYPES, f"tables.{CORRECTIONS}.")) for name in self.weights)
        graphs = [ENCODER_FILE, HEAD_FILE, *([POOLING_FILE] if needs_pooling else [])]
        self._sessions = {name: _session(manifest.folder / name, threads) for name in graphs}

    def encode(self, tokens: Sequence[Tokens]) -> Arrays:
        ids = padded(tokens, PADDING)
        mask = (ids != PADDING).astype(np.int64)
        ids[ids == PADDING] = self._settings.pad_id
        parts = [
            self._states(ids[:, columns], mask[:, columns])[:, repeated:]
            for columns, repeated in windows(ids.shape[1], self._settings.window_tokens)
        ]
        return {"states": parts[0] if len(parts) == 1 else np.concatenate(parts, 1), "mask": mask}

    def pool(self, batch: Arrays) -> Floats:
        return self._run(POOLING_FILE, **batch)[0]

    def node_logits(self, batch: Arrays) -> Floats:
        """`[rows, nodes]`, from the flat model's head."""
        return self._run(HEAD_FILE, **batch)[0]

    def queries(self, batch: Arrays) -> Queries:
        """HiDEC's head is one step of the decoder."""
        labels = self.weights["label_embeddings.weight"]
        levels = self.weights["level_embeddings.weight"]
        memory = np.empty((0, *self._settings.memory_shape), np.float32)

        def decode(level: Level, inner: Ints) -> Floats:
            nonlocal memory
            rows = level.rows[inner]
            ancestors = level.ancestors[inner]
            x = labels[own_tokens(self._settings.taxonomy, level.nodes[inner])] + levels[ancestors.shape[1]]
            slots, places = grid_of(rows, len(batch["mask"]))
            paths = {"x": x, "past": memory[ancestors], "rows": rows, "slots": slots, "places": places}
            queries, own = self._run(HEAD_FILE, **paths, **batch)
            memory = np.concatenate([memory, own])
            return queries

        return decode

    def _states(self, ids: Ints, mask: Ints) -> Floats:
        """A few rows at a time, so that their attention stays in the processor's cache."""
        count = max(1, TOKENS_AT_ONCE // ids.shape[1])
        parts = []
        for start in range(0, len(ids), count):
            rows = slice(start, start + count)
            parts += self._run(ENCODER_FILE, input_ids=ids[rows], attention_mask=mask[rows])
        return np.concatenate(parts)

    def _run(self, graph: str, **inputs: np.ndarray) -> list[np.ndarray]:
        return self._sessions[graph].run(None, {name: np.ascontiguousarray(value) for name, value in inputs.items()})


def _name_in_checkpoint(name: str) -> str:
    """Up to version 3, an export gave its tables shorter names."""
    if name in ("rarities", "keys", "targets", "weights"):
        return f"{LEXICON}.{name}"
    if name in ("text_centre", "name_centre", "directions", "lengths"):
        return f"{PROTOTYPES}.{name}"
    return f"{name}.weight" if name in ("label_embeddings", "level_embeddings", "label_biases") else name


def _session(file: Path, threads: int | None) -> Any:
    runtime = import_extra("onnxruntime", "onnx")
    from_outside = os.environ.get("OMP_NUM_THREADS", "")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads or (int(from_outside) if from_outside.isdecimal() else 0)
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or two idle sessions slow each other.
    return runtime.InferenceSession(file, options, ["CPUExecutionProvider"], disabled_optimizers=SLOWER_FUSIONS)
