"""HiDEC's decoder for one text on a CPU, where a step's time goes into calling torch and fetching weights.

In a decoder of one layer, all before the text-hierarchy attention depends on the path alone. That half is kept between
calls, and the other half runs in numpy, on views of the model's weights.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from constrained_generation.arrays import Floats, Ints

from .search import Level, Step
from .subhierarchy import label_logits, own_tokens
from .tensors import Text

Route = tuple[int, ...]
"""A path's nodes, from the root down."""
FIRST_PATHS, RECENT_PATHS = 1024, 4096
"""So many of the shortest paths are computed ahead, and so many others are remembered."""


def suits(model: Any, text: Text) -> bool:
    config, states = model.config, text.states
    is_plain = states.is_cpu and states.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return len(states) == 1 and is_plain and not model.training and config.hierarchy_mask and config.decoder_layers == 1


def single_text_step(model: Any, text: Text) -> Step:
    """For a model and a text that `suits`."""
    known = _KNOWN.get(model)
    if known is None or not known.is_current(model):
        known = _KNOWN[model] = PathStates(model)
    config, layer, taxonomy = model.config, model.decoder.layers[0], model.taxonomy
    attention, real = layer.text_attention, text.mask.numpy()
    values = attention.value(text.states).numpy()[real].reshape(-1, attention.heads, attention.head_size).swapaxes(0, 1)
    keys = text.states.detach().numpy()[real].T
    pooled = keys.sum(1)
    pooled /= max(np.sqrt(pooled @ pooled), 1e-12)
    norm, wide, _, narrow = layer.feed_forward
    attended, normed, widened, narrowed = map(_in_numpy, (attention.output, norm, wide, narrow))
    projected = None if model.decoder_output is None else _in_numpy(model.decoder_output)
    labels = model.label_embeddings.weight.detach().numpy()
    biases = None if model.label_biases is None else model.label_biases.weight.detach().numpy()
    size, scale, residual, pooled_text = labels.shape[1], config.scale, layer.residual, config.pooled_text
    routes: list[Route] = []

    def step(level: Level, inner: Ints, owners: Ints, children: Ints) -> Floats:
        nodes, ancestors = level.nodes[inner], level.ancestors[inner].tolist()
        new = [
            (*(routes[above[-1]] if above else ()), node) for above, node in zip(ancestors, nodes.tolist(), strict=True)
        ]
        routes.extend(new)
        before = np.array([known[route] for route in new])
        scores = before[:, 1:] @ keys
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        weights /= weights.sum(-1, keepdims=True)
        x = attended((weights[:, :, None] @ values).reshape(-1, size)) + residual * before[:, 0]
        x = narrowed(np.maximum(widened(normed(x)), 0)) + residual * x
        queries = scale * (x if projected is None else pooled + projected(x) * size**-0.5)
        return label_logits(taxonomy, pooled_text, labels, biases, queries, nodes, owners, children)

    return step


class PathStates:
    """Per path `[1 + heads, hidden]`: its state behind the self-attention, and its folded queries for the text."""

    def __init__(self, model: Any) -> None:
        self.taxonomy, self.signature = model.taxonomy, _signature(model)
        compute = partial(_path_states, model.taxonomy, model.decoder.layers[0], *_tables(model))
        self.recent = lru_cache(RECENT_PATHS)(lambda route: compute([route])[0])
        self.first: dict[Route, Floats] = {}
        routes: list[Route] = [(self.taxonomy.root,)]
        while routes:
            self.first.update(zip(routes, compute(routes), strict=True))
            owners, children = self.taxonomy.children_of(np.array([route[-1] for route in routes]))
            inner = (~self.taxonomy.is_leaf[children]).nonzero()[0][: FIRST_PATHS - len(self.first)]
            routes = [(*routes[owners[place]], int(children[place])) for place in inner]

    def __getitem__(self, route: Route) -> Floats:
        return self.first[route] if route in self.first else self.recent(route)

    def is_current(self, model: Any) -> bool:
        return model.taxonomy is self.taxonomy and _signature(model) == self.signature


_KNOWN: WeakKeyDictionary[nn.Module, PathStates] = WeakKeyDictionary()
"""Outside the models, so that copying or pickling one leaves it behind."""


def _tables(model: Any) -> tuple[nn.Embedding, nn.Embedding | None]:
    return model.label_embeddings, model.level_embeddings


def _signature(model: Any) -> list[tuple[int, int, bytes]]:
    """It changes with the weights. Fused optimizers do not count their writes, so it holds some values too."""
    layer = model.decoder.layers[0]
    parts = (*_tables(model), *layer.hierarchy_attention.children(), *layer.text_attention.children())
    weights = [
        weight for part in parts if part is not None for weight in part._parameters.values() if weight is not None
    ]
    return [
        (
            weight.data_ptr(),
            0 if weight.is_inference() else weight._version,
            weight.numpy(force=True).flat[:8].tobytes(),
        )
        for weight in weights
    ]


@torch.no_grad()
def _path_states(
    taxonomy: Any, layer: Any, labels: nn.Embedding, levels: nn.Embedding | None, routes: Sequence[Route]
) -> Floats:
    """The routes have one length."""
    nodes = np.array(routes)
    x: Tensor = labels(torch.from_numpy(own_tokens(taxonomy, nodes.ravel())).view(*nodes.shape, 3))
    if levels is not None:
        x = x + levels.weight[: nodes.shape[1], None]
    own, memory = x[:, -1, 1:2], layer.hierarchy_attention.memory(x).flatten(1, 2)
    own = layer.merge(own, layer.hierarchy_attention(own, None, memory, None)[0])
    return torch.cat([own, layer.text_attention.folded_queries(own)], 1).numpy()


def _in_numpy(module: Any) -> Any:
    """A linear layer takes a row at a time: for a matrix, BLAS would start threads that fight with torch's."""
    weight, bias = module.weight.detach().numpy(), module.bias.detach().numpy()
    if not isinstance(module, nn.LayerNorm):
        return lambda x: (weight @ x[:, :, None])[:, :, 0] + bias

    def normalise(x: Floats) -> Floats:
        x = x - x.sum(-1, keepdims=True) / len(weight)
        return x / np.sqrt((x * x).sum(-1, keepdims=True) / len(weight) + module.eps) * weight + bias

    return normalise
