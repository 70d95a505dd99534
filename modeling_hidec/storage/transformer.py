"""The default networks in numpy, on a checkpoint's own weights: a BERT or RoBERTa, and one layer of HiDEC's decoder.

They spare a command the seconds that importing torch and transformers takes. The torch model is the reference.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from constrained_generation.arrays import Bools, Floats, Ints, Tokens
from modeling_hidec.core.batching import grid_of, windows
from modeling_hidec.core.predictor import Arrays
from modeling_hidec.evidence.prototypes import unit
from modeling_hidec.manifest.parts import WEIGHTS_FILE, Manifest
from modeling_hidec.models.hidec.search import Level
from modeling_hidec.models.hidec.subhierarchy import NODE_PART, own_tokens
from modeling_hidec.storage.encoders import Queries
from modeling_hidec.storage.runtime_settings import RuntimeSettings

TOKENS_AT_ONCE = 1024
VALUES_IN_CACHE = 2**15
ERF_TERMS = (0.0000430638, 0.0002765672, 0.0001520143, 0.0092705272, 0.0422820123, 0.0705230784)
"""Of x**6 down to x. With their sum s, erf(x) is 1 - (1 + s)**-16 within 3e-7 (Abramowitz and Stegun, 7.1.28)."""
GELU_REACH = 6.0
"""Beyond this, GELU is ReLU in single precision."""


def is_supported(settings: dict[str, Any]) -> bool:
    """From a `config.json`."""
    encoder = settings["encoder_config"]
    is_bert = encoder.get("model_type") in ("bert", "roberta", "xlm-roberta") and not encoder.get("is_decoder")
    is_plain = encoder.get("hidden_act") == "gelu" and not settings.get("pooling_fading")
    has_default_head = all(map(settings.get, ("hierarchy_mask", "level_embedding", "pooled_text")))
    return is_bert and is_plain and has_default_head and settings.get("decoder_layers") == 1


class Layers(NamedTuple):
    """The weights whose names begin with `prefix`."""

    weights: Arrays
    prefix: str
    epsilon: float = 1e-5

    def at(self, name: str) -> "Layers":
        return self._replace(prefix=f"{self.prefix}{name}.")

    def matrix(self, name: str) -> Floats:
        return self.weights[f"{self.prefix}{name}.weight"]

    def linear(self, name: str, x: Floats) -> Floats:
        result = x @ self.matrix(name).T
        result += self.weights[f"{self.prefix}{name}.bias"]
        return result

    def norm(self, name: str, x: Floats) -> Floats:
        x = x - x.mean(-1, keepdims=True)
        x /= np.sqrt(np.vecdot(x, x)[..., None] / x.shape[-1] + self.epsilon)
        x *= self.matrix(name)
        x += self.weights[f"{self.prefix}{name}.bias"]
        return x


class States(NamedTuple):
    values: Floats
    """`[rows, length, hidden]`"""
    mask: Bools
    """`[rows, length]`"""


class TransformerEncoder:
    """The encoder reads its tokens in one flat array, so it computes no padding."""

    batch_rows: int | None = None

    def __init__(self, manifest: Manifest, settings: RuntimeSettings) -> None:
        self.weights: Arrays = load_file(manifest.folder / WEIGHTS_FILE)
        self._settings = settings
        self._head = manifest.settings
        self._encoder = manifest.settings["encoder_config"]
        self._bert = Layers(self.weights, "encoder.", self._encoder["layer_norm_eps"])
        self._decodes = any(self.weights[f"decoder_output.{name}"].any() for name in ("weight", "bias"))

    def encode(self, tokens: Sequence[Tokens]) -> States:
        passes = [(ids, window) for ids in tokens for window in windows(len(ids), self._settings.window_tokens)]
        inputs = [np.asarray(ids)[window.columns] for ids, window in passes]
        outputs = []
        count = max(1, TOKENS_AT_ONCE // max(map(len, inputs)))
        for start in range(0, len(inputs), count):
            outputs += self._states(inputs[start : start + count])

        lengths = np.array([len(ids) for ids in tokens])
        mask = np.arange(lengths.max()) < lengths[:, None]
        values = np.zeros((*mask.shape, outputs[0].shape[1]), np.float32)
        values[mask] = np.concatenate(
            [own[window.repeated :] for own, (_, window) in zip(outputs, passes, strict=True)]
        )
        return States(values, mask)

    def pool(self, batch: States) -> Floats:
        return unit(batch.values[:, 0] if self._head["pooling"] == "cls" else batch.values.sum(1))

    def queries(self, batch: States) -> Queries:
        """A decoder that no step has trained adds nothing, and is skipped."""
        pooled = self.pool(batch)
        expanded = np.empty(0, np.int64)

        def decode(level: Level, inner: Ints) -> Floats:
            nonlocal expanded
            rows = level.rows[inner]
            queries = pooled[rows]
            if self._decodes:
                routes = np.column_stack([expanded[level.ancestors[inner]], level.nodes[inner]])
                expanded = np.append(expanded, level.nodes[inner])
                queries += self._decoded(routes, rows, batch) * pooled.shape[1] ** -0.5
            return self._head["scale"] * queries

        return decode

    def _states(self, texts: list[Ints]) -> list[Floats]:
        """`[length, hidden]` for each."""
        lengths = [len(ids) for ids in texts]
        tables = self._bert.at("embeddings")
        x = tables.matrix("word_embeddings")[np.concatenate(texts)] + tables.matrix("token_type_embeddings")[0]
        x += tables.matrix("position_embeddings")[np.concatenate([self._positions(ids) for ids in texts])]
        x = tables.norm("LayerNorm", x)
        for number in range(self._encoder["num_hidden_layers"]):
            layer = self._bert.at(f"encoder.layer.{number}")
            x += layer.linear("attention.output.dense", self._attended(layer.at("attention.self"), x, lengths))
            x = layer.norm("attention.output.LayerNorm", x)
            x += layer.linear("output.dense", _gelu(layer.linear("intermediate.dense", x)))
            x = layer.norm("output.LayerNorm", x)
        return np.split(x, np.cumsum(lengths)[:-1])

    def _positions(self, ids: Ints) -> Ints:
        """RoBERTa counts on from its padding token, and leaves that out."""
        if self._encoder["model_type"] == "bert":
            return np.arange(len(ids))
        is_token = ids != self._encoder["pad_token_id"]
        return self._encoder["pad_token_id"] + is_token.cumsum() * is_token

    def _attended(self, attention: Layers, x: Floats, lengths: list[int]) -> Floats:
        """`[tokens, hidden]`, as is `x`. Neighbouring texts of one length are taken together."""
        heads = self._encoder["num_attention_heads"]
        size = x.shape[1] // heads
        arrays = [*(attention.linear(name, x) for name in ("query", "key", "value")), np.empty_like(x)]
        arrays[0] *= size**-0.5
        start = 0
        for length, texts in groupby(lengths):
            end = start + length * len(list(texts))
            by_head = (array[start:end].reshape(-1, length, heads, size).swapaxes(1, 2) for array in arrays)
            queries, keys, values, result = by_head
            result[:] = _softmax(keys @ queries.mT).mT @ values
            start = end
        return arrays[-1]

    def _decoded(self, routes: Ints, rows: Ints, batch: States) -> Floats:
        """`[paths, hidden]`. `routes` is `[paths, depth + 1]`, from the root on. Texts share a route's first steps."""
        layer = Layers(self.weights, "decoder.layers.0.")
        routes, copies = np.unique(routes, axis=0, return_inverse=True)
        tokens = own_tokens(self._settings.taxonomy, routes.ravel()).reshape(*routes.shape, -1)
        levels = self.weights["level_embeddings.weight"][: routes.shape[1], None]
        embedded = self.weights["label_embeddings.weight"][tokens] + levels
        x = embedded[:, -1, NODE_PART]

        attention = layer.at("hierarchy_attention")
        memory = attention.norm("norm", embedded).reshape(len(x), -1, x.shape[1])
        sums = _softmax(memory @ self._folded_queries(attention, x).mT).mT @ memory
        x = self._merged(x, self._output(attention, sums))

        attention = layer.at("text_attention")
        slots, places = grid_of(rows, len(batch.mask))
        queries = self._folded_queries(attention, x)[copies.ravel()[slots]]
        scores = batch.values @ queries.reshape(len(slots), -1, x.shape[1]).mT
        scores[~batch.mask] = -np.inf
        sums = (_softmax(scores).mT @ batch.values).reshape(-1, *queries.shape[2:])[places]
        x = self._merged(x[copies.ravel()], self._output(attention, sums))

        inner = np.maximum(layer.linear("feed_forward.1", layer.norm("feed_forward.0", x)), 0)
        x = self._merged(x, layer.linear("feed_forward.3", inner))
        return Layers(self.weights, "").linear("decoder_output", x)

    def _folded_queries(self, attention: Layers, x: Floats) -> Floats:
        """`[paths, heads, hidden]`, to multiply with what is attended to, which then needs no projection."""
        keys = attention.matrix("key").reshape(self._head["decoder_heads"], -1, x.shape[1])
        queries = attention.linear("query", attention.norm("norm", x)).reshape(len(x), len(keys), -1)
        return (queries.swapaxes(0, 1) * keys.shape[1] ** -0.5 @ keys).swapaxes(0, 1)

    def _output(self, attention: Layers, sums: Floats) -> Floats:
        """`[paths, hidden]`, from each head's weighted sum as `[paths, heads, hidden]`."""
        paths, heads, hidden = sums.shape
        values = sums.swapaxes(0, 1) @ attention.matrix("value").reshape(heads, -1, hidden).mT
        return attention.linear("output", values.swapaxes(0, 1).reshape(paths, hidden))

    def _merged(self, x: Floats, update: Floats) -> Floats:
        return x + update if self._head["residual"] else update


def _softmax(scores: Floats) -> Floats:
    """In place, over the last axis but one, along which numpy reduces far quicker."""
    scores -= scores.max(-2, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(-2, keepdims=True)
    return scores


def _gelu(values: Floats) -> Floats:
    """In place: `relu(x) - |x| / 2 * (1 - erf(|x| / sqrt(2)))`. numpy has no `erf`."""
    highest, *others = (term * 2 ** ((place - 6) / 2) for place, term in enumerate(ERF_TERMS))
    flat = values.reshape(-1)
    for start in range(0, len(flat), VALUES_IN_CACHE):
        x = flat[start : start + VALUES_IN_CACHE]
        size = np.abs(x).clip(0, GELU_REACH)
        base = highest * size
        for term in others:
            base += term
            base *= size
        base += 1
        for _ in range(4):
            base *= base
        base += base
        size /= base
        x.clip(0, np.inf, out=x)
        x -= size
    return values
