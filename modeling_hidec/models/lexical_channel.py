"""Keeps a lexicon among a model's weights, and scores a batch with it."""

from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import PADDING
from modeling_hidec.evidence.lexicon import STORED_NAMES, Bag, Lexicon, LexiconShape
from modeling_hidec.evidence.masses import Masses
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.models.records import EncodedBatch


class LexiconBuffers(nn.Module):
    """Buffers of integers are saved and loaded with the model, and never trained by gradients."""

    def __init__(self, lexicon: Lexicon) -> None:
        super().__init__()
        for name, array in lexicon.stored().items():
            self.register_buffer(name, torch.tensor(array, dtype=torch.int64 if name == "keys" else torch.int32))
        self._copied_from: list[Tensor] = []
        self._copy: Lexicon | None = None

    @classmethod
    def to_load_into(cls, shape: LexiconShape | None) -> Self | None:
        if shape is None:
            return None
        entries = np.zeros(shape.weights, np.int64)
        return cls(Lexicon(np.zeros(shape.vocabulary, np.int64), entries, entries, entries))

    def arrays(self) -> Lexicon:
        """The search runs on the CPU, so buffers on another device are copied from it once."""
        buffers = [self.get_buffer(name) for name in STORED_NAMES]
        if buffers[0].is_cpu:
            return Lexicon._make(buffer.numpy() for buffer in buffers)
        if self._copy is None or any(old is not new for old, new in zip(self._copied_from, buffers, strict=True)):
            self._copy = Lexicon._make(buffer.cpu().numpy() for buffer in buffers)
            self._copied_from = buffers
        return self._copy


class LexicalMixin(Predictor):
    lexical: LexiconBuffers | None
    device: torch.device

    @property
    def lexicon(self) -> Lexicon | None:
        return None if self.lexical is None else self.lexical.arrays()

    def set_lexicon(self, lexicon: Lexicon | None, rows: int = 0, pair_texts: int | None = None) -> None:
        """Give the lexical channel these weights, or remove it.

        Args:
            rows: How many rows the weights were fitted to.
            pair_texts: How many of them held each stored token pair at least. By default as before.
        """
        if lexicon is None:
            self.lexical = None
            self.config.describe_lexicon(None)
        else:
            self.lexical = LexiconBuffers(lexicon).to(self.device)
            self.config.describe_lexicon(LexiconShape(len(lexicon.idf), len(lexicon.keys), rows), pair_texts)

    def bag_of(self, input_ids: Any, attention_mask: Tensor, lexical_ids: Tensor | None = None) -> Bag | None:
        """All are `[rows, length]`. Without `lexical_ids`, the channel reads what the encoder reads."""
        lexicon = self.lexicon
        if lexicon is None:
            return None
        if lexical_ids is None:
            lexical_ids = input_ids.where(attention_mask.bool(), PADDING)
        texts = [ids[ids != PADDING] for ids in lexical_ids.cpu().numpy()]
        return Bag.of(texts, lexicon.idf, self.config.lexical_fading)

    def lexical_scorer(self, bag: Bag | None, masses: Masses | None = None) -> LexicalScorer:
        return LexicalScorer(self.taxonomy, self.config, self.lexicon, bag, masses)

    def lexical_logits(self, batch: EncodedBatch, rows: Ints, nodes: Ints, masses: Masses | None = None) -> Tensor:
        """`LexicalScorer.logits`, with a gradient towards the batch's `bag_values`."""
        scorer = self.lexical_scorer(batch.bag, masses)
        tensor = partial(torch.as_tensor, device=batch.states.device)
        logits = tensor(scorer.logits(rows, nodes).astype(np.float32))
        if batch.bag is None or batch.bag_values is None:
            return logits
        terms = scorer.terms(rows, nodes)
        zeros_with_gradient = batch.bag_values - batch.bag_values.detach()
        changes = tensor(terms.weights.astype(np.float32)) * zeros_with_gradient[tensor(terms.items)]
        return logits.index_add(0, tensor(terms.candidates), changes)
