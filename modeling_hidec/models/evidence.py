"""Keeps what is fitted in closed form among a model's weights, and gives it a gradient for explanations."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import PADDING
from modeling_hidec.core.predictor import LEXICON, PROTOTYPES, Arrays, Built, Predictor
from modeling_hidec.evidence.cells import Cells
from modeling_hidec.evidence.lexicon import UNIT, Lexicon
from modeling_hidec.evidence.masses import SHARPNESS
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.models.records import EncodedBatch


class ArrayBuffers(nn.Module):
    """Buffers of integers are saved and loaded with the model, and never trained by gradients."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array))
        self._names = list(arrays)
        self._built: list[Any] = []  # In a list, so that the replicas of `DataParallel` share it.
        self.register_load_state_dict_post_hook(_forget)

    def read(self, build: Callable[[dict[str, np.ndarray]], Built]) -> Built:
        """The search runs on the CPU. The result is kept until other weights are loaded."""
        if not self._built:
            self._built.append(build({name: _owning_array(self.get_buffer(name)) for name in self._names}))
        return self._built[0]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_built": []}


def _owning_array(buffer: Tensor) -> np.ndarray:
    """Sending a tensor to another process frees its memory under any view. So here the tensor becomes the view."""
    array = buffer.cpu().numpy().copy()
    if buffer.device.type == "cpu":
        with torch.inference_mode(buffer.is_inference()):
            buffer.data = torch.from_numpy(array)
    return array


def _forget(module: ArrayBuffers, _: object) -> None:
    module._built.clear()


class EvidenceMixin(Predictor):
    """The lexicon, the prototypes and the `tables` are groups of integer arrays, whose shapes the config gives."""

    lexical: ArrayBuffers | None
    prototype_buffers: ArrayBuffers | None
    tables: nn.ModuleDict
    device: torch.device

    def make_room_for_evidence(self) -> None:
        """Zeros to load the groups into."""
        config = self.config
        self.lexical = None
        self.prototype_buffers = None
        if shape := config.lexicon_shape:
            entries = np.zeros(shape.weights, np.int64)
            self.lexical = _lexicon_buffers(Lexicon(np.zeros(shape.vocabulary, np.int64), entries, entries, entries))
        if config.has_prototypes:
            directions = np.zeros((len(config.taxonomy) + 1, config.hidden_size), np.int16)
            text_centre, name_centre = (np.zeros(config.hidden_size, np.int64) for _ in range(2))
            empty = Prototypes(
                config.taxonomy, text_centre, name_centre, directions, np.zeros(len(directions), np.int64)
            )
            self.prototype_buffers = ArrayBuffers(empty.stored())
        self.tables = nn.ModuleDict()
        for group, arrays in (config.table_shapes or {}).items():
            self.tables[group] = ArrayBuffers({name: np.zeros(sizes, kind) for name, (kind, *sizes) in arrays.items()})

    def stored(self, group: str, build: Callable[[Arrays], Built]) -> Built | None:
        buffers = getattr(self if group in (LEXICON, PROTOTYPES) else self.tables, group, None)
        return None if buffers is None else buffers.read(build)

    def store(self, group: str, arrays: Arrays | None) -> None:
        """Replace a group of the `tables`, or remove it."""
        shapes = dict(self.config.table_shapes or {})
        if arrays is not None:
            self.tables[group] = ArrayBuffers(arrays).to(self.device)
            shapes[group] = {name: [array.dtype.name, *array.shape] for name, array in arrays.items()}
        elif group in shapes:
            del self.tables[group], shapes[group]
        self.config.table_shapes = shapes

    def set_lexicon(self, lexicon: Lexicon | None, rows: int = 0, pair_texts: int | None = None) -> None:
        """Give the lexical channel these weights, or remove it.

        Args:
            rows: How many rows the weights were fitted to.
            pair_texts: How many of them held each stored token pair at least. By default as before.
        """
        self.lexical = None if lexicon is None else _lexicon_buffers(lexicon).to(self.device)
        self.config.lexical_size = None if lexicon is None else [len(lexicon.idf), len(lexicon.keys), rows]
        if lexicon is not None and pair_texts:
            self.config.lexical_pair_texts = pair_texts

    def set_prototypes(self, prototypes: Prototypes | None) -> None:
        self.prototype_buffers = None if prototypes is None else ArrayBuffers(prototypes.stored()).to(self.device)
        self.config.has_prototypes = prototypes is not None

    def with_words(
        self, states: Tensor, mask: Tensor, input_ids: Any, lexical_ids: Tensor | None = None
    ) -> EncodedBatch:
        """The batch with what the evidence reads of its tokens: `lexical_ids`, or else those of the encoder."""
        batch = EncodedBatch(states, mask.to(states.device, torch.bool))
        if self.lexicon is None or (input_ids is None and lexical_ids is None):
            return batch
        if lexical_ids is None:
            lexical_ids = input_ids.where(mask.bool(), PADDING)
        texts = [ids[ids != PADDING] for ids in lexical_ids.cpu().numpy()]
        return batch._replace(bag=self.bag_of(texts), letters=self.letter_matches(texts))

    def batch_scorer(self, batch: EncodedBatch, pooled: Tensor | None = None) -> LexicalScorer:
        """`pooled` is `[rows, hidden]`, for the prototypes."""
        if pooled is None or self.prototypes is None:
            return self.scorer(batch.bag)
        return self.scorer(batch.bag, pooled.detach().cpu().numpy(), batch.letters)

    def evidence_logits(self, batch: EncodedBatch, rows: Ints, nodes: Ints, pooled: Tensor | None = None) -> Tensor:
        """`LexicalScorer.logits`, with a gradient towards the batch's `bag_values` and towards `pooled`."""
        scorer = self.batch_scorer(batch, pooled)
        tensor = partial(torch.as_tensor, device=batch.states.device)
        logits = tensor(scorer.logits(rows, nodes).astype(np.float32))
        if batch.bag is not None and batch.bag_values is not None:
            terms = scorer.terms(rows, nodes)
            zeros_with_gradient = batch.bag_values - batch.bag_values.detach()
            changes = tensor(terms.weights.astype(np.float32)) * zeros_with_gradient[tensor(terms.items)]
            logits = logits.index_add(0, tensor(terms.candidates), changes)
        if (masses := scorer.masses) and (prototypes := self.prototypes) and pooled is not None:
            centred = nn.functional.normalize(pooled - pooled.new_tensor(prototypes.text_centre / UNIT), dim=-1)
            cosines = (centred[tensor(masses.rows)] * tensor(prototypes.vectors(masses.nodes))).sum(1)
            shares = masses.terms(Cells.of(self.taxonomy, rows, nodes))
            slopes = pooled.new_tensor(self.config.mass_weight * SHARPNESS * shares.shares)
            changes = slopes * (cosines - cosines.detach())[tensor(shares.neighbours)]
            logits = logits.index_add(0, tensor(shares.candidates), changes)
        return logits


def _lexicon_buffers(lexicon: Lexicon) -> ArrayBuffers:
    arrays = lexicon.stored().items()
    return ArrayBuffers({name: array.astype(np.int64 if name == "keys" else np.int32) for name, array in arrays})
