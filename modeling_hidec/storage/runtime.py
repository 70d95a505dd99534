"""Runs a saved model without torch. The search, the evidence and the decisions are the checkpoint's own code."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from modeling_hidec.core.batching import shortened, sorted_batches
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.decisions import Answer, Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.core.predictor import LEXICON, PROTOTYPES, Arrays, Built, Predictor
from modeling_hidec.manifest.parts import CONFIG_FILE, EXPORT_FILE, Manifest, explaining_failure
from modeling_hidec.models.flat.search import flat_paths
from modeling_hidec.models.hidec.search import Level, NetworkStep, search_paths
from modeling_hidec.models.hidec.subhierarchy import CHILD_BIAS, END, END_BIAS
from modeling_hidec.storage.encoders import Encoder, OnnxEncoder
from modeling_hidec.storage.runtime_settings import RuntimeSettings
from modeling_hidec.storage.tokenizing import LightTokenizer

WIDE_PARENT = 32
"""Parents with this many children on average get one product each, for all texts. Others are scored pair by pair."""
PAIRS_AT_ONCE = 1024


class Runtime(Predictor):
    """An export, or a checkpoint of the default kinds. It answers as that checkpoint does in PyTorch."""

    config: RuntimeSettings
    folder: Path

    def __init__(self, manifest: Manifest, make_encoder: Callable[[Manifest, RuntimeSettings], Encoder]) -> None:
        manifest.check_files()
        self.manifest = manifest
        self.folder = manifest.folder
        self.name_or_path = manifest.source
        self.config = RuntimeSettings.of(manifest)
        self.tokenizer = LightTokenizer(manifest, self.config)
        self.encoder = make_encoder(manifest, self.config)
        self._built: dict[str, Any] = {}
        self._children_of_wide: dict[int, tuple[Floats, Floats]] = {}

    def stored(self, group: str, build: Callable[[Arrays], Built]) -> Built | None:
        if group not in self._built:
            prefix = f"{group}." if group in (LEXICON, PROTOTYPES) else f"tables.{group}."
            weights = self.encoder.weights
            arrays = {name.removeprefix(prefix): weights[name] for name in weights if name.startswith(prefix)}
            self._built[group] = build(arrays) if arrays else None
        return self._built[group]

    @property
    def calibration(self) -> Calibration:
        return super().calibration.quantised() if self.config.int8 else super().calibration

    def token_ids(self, texts: list[str], most: int) -> list[list[int]]:
        return self.tokenizer.token_ids(texts, most)

    def decode_tokens(self, tokens: Sequence[Tokens]) -> list[str]:
        return self.tokenizer.backend.decode_batch(list(map(list, tokens)))

    def search(self, tokens: Sequence[Tokens], rules: Sequence[Rule], batch_size: int | None = None) -> list[Paths]:
        usual = self.encoder.batch_rows and min(self.encoder.batch_rows, self._most_rows_searched)
        return super().search(tokens, rules, batch_size or usual)

    def score_batch(self, tokens: Sequence[Tokens], rules: Sequence[Rule]) -> list[Paths]:
        config = self.config
        if rules[0].with_embeddings:
            self._refuse_export()
        tokens = [np.array(ids) for ids in tokens]
        batch = self.encoder.encode(
            [shortened(ids, config.max_tokens, self.tokenizer.closing_tokens) for ids in tokens]
        )
        pooled = self.encoder.pool(batch) if self.prototypes or self.corrections else None
        if config.scores_every_node:
            assert isinstance(self.encoder, OnnxEncoder)
            logits = self.encoder.node_logits(batch)
            found = [flat_paths(self.taxonomy, config, rule, logits, self.encoder.weights["may_end"]) for rule in rules]
        else:
            scorer = self.scorer(self.bag_of(tokens), pooled, self.letter_matches(tokens))
            found = [
                search_paths(self.taxonomy, config, rule, len(tokens), self._step(batch), scorer) for rule in rules
            ]
        return [paths._replace(embeddings=pooled) for paths in found]

    def map_batches(self, work: Callable[[Ints], Built], batches: list[Ints]) -> list[Built]:
        """numpy would share only its matrix products among the cores. So each core takes whole batches instead."""
        if len(batches) < 2 or self.manifest.is_export:
            return super().map_batches(work, batches)
        from threadpoolctl import threadpool_limits  # An export runs without it.

        with ThreadPoolExecutor(usable_cores()) as pool, threadpool_limits(1, "blas"):
            return list(pool.map(work, batches))

    def _refuse_export(self) -> None:
        if self.manifest.is_export:
            raise HidecError("Comparing texts with each other needs the checkpoint that this model was exported from.")

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        self._refuse_export()
        tokens = self.tokenize(texts, self.config.max_tokens)
        vectors = np.zeros((len(tokens), self.encoder.weights["label_embeddings.weight"].shape[1]), np.float32)
        for rows in sorted_batches(np.array(list(map(len, tokens))), self.on_cpu, self.encoder.batch_rows):
            vectors[rows] = self.encoder.pool(self.encoder.encode([np.array(tokens[row]) for row in rows]))
        return vectors

    def add_explanations(self, texts: list[str], answers: list[list[Answer]], routes: list[list[list[int]]]) -> None:
        self._in_torch.add_explanations(texts, answers, routes)

    @cached_property
    def _in_torch(self) -> Predictor:
        if self.manifest.is_export:
            raise HidecError(
                "Explanations need gradients, so they need the checkpoint that this model was exported from."
            )
        from modeling_hidec.models.auto import MODELS

        if Manifest(self.folder / CONFIG_FILE, self.name_or_path).settings != self.manifest.settings:
            raise HidecError(f"{self.name_or_path} has changed since it was opened. Open it again for explanations.")
        return MODELS["hidec"].from_pretrained(self.folder)

    def _step(self, batch: Any) -> NetworkStep:
        queries_of = self.encoder.queries(batch)
        labels = self.encoder.weights["label_embeddings.weight"]
        biases = self.encoder.weights["label_biases.weight"]

        def step(level: Level, inner: Ints, owners: Ints, children: Ints) -> Floats:
            queries = queries_of(level, inner)
            nodes = level.nodes[inner]
            ends = queries @ labels[self.taxonomy.root + END] + biases[nodes, END_BIAS]
            if self.config.pooled_text:
                ends += np.vecdot(queries, labels[nodes])
            if len(children) >= WIDE_PARENT * len(nodes):
                return np.concatenate([*self._by_parent(queries, nodes), ends])
            parts = [slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(children), PAIRS_AT_ONCE)]
            products = np.concatenate([np.vecdot(queries[owners[part]], labels[children[part]]) for part in parts])
            return np.append(products + biases[children, CHILD_BIAS], ends)

        return step

    def _by_parent(self, queries: Floats, nodes: Ints) -> list[Floats]:
        """The logits of each node's children."""
        logits: dict[int, Floats] = {}
        for node in np.unique(nodes).tolist():
            if node not in self._children_of_wide:
                _, children = self.taxonomy.children_of(np.array([node]))
                labels, biases = (self.encoder.weights[f"label_{name}.weight"] for name in ("embeddings", "biases"))
                self._children_of_wide[node] = np.asfortranarray(labels[children]), biases[children, CHILD_BIAS]
            vectors, biases = self._children_of_wide[node]
            own = (nodes == node).nonzero()[0]
            products = queries[own] @ vectors.T
            products += biases
            logits.update(zip(own.tolist(), products, strict=True))
        return [logits[position] for position in range(len(nodes))]


def usable_cores() -> int:
    """As many as numpy would take, which follows `OMP_NUM_THREADS`."""
    from threadpoolctl import threadpool_info

    return max((library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"), default=1)


class OnnxClassifier(Runtime):
    """A folder from `hidec export`. Its `predict` is a checkpoint's, without explanations.

    Args:
        threads: How many onnxruntime uses. By default `OMP_NUM_THREADS`, or else one per core.
    """

    def __init__(self, folder: str | os.PathLike[str], threads: int | None = None) -> None:
        self._threads = threads
        with explaining_failure(f"the export {folder}", "Run `hidec export` again."):
            manifest = Manifest(Path(folder, EXPORT_FILE).absolute(), os.fspath(Path(folder)))
            super().__init__(manifest, partial(OnnxEncoder, threads=threads))

    def __getstate__(self) -> dict[str, Any]:
        """onnxruntime's sessions cannot be pickled, so another process opens the folder again."""
        return {name: vars(self)[name] for name in ("manifest", "name_or_path", "config", "_threads")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        OnnxClassifier.__init__(self, state["manifest"].folder, state["_threads"])
        if self.manifest.files != state["manifest"].files:
            raise HidecError(f"{self.folder} now holds another export than the one that was pickled. Open it again.")
        vars(self).update(state)
