"""Keeps a lexicon among a model's weights, and scores a batch with it."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import PADDING
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.evidence.lexicon import Bag, Lexicon, LexiconShape
from modeling_hidec.evidence.masses import Masses
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.models.array_buffers import ArrayBuffers
from modeling_hidec.models.records import EncodedBatch


def lexicon_to_load_into(shape: LexiconShape | None) -> ArrayBuffers | None:
    if shape is None:
        return None
    entries = np.zeros(shape.weights, np.int64)
    return _buffers(Lexicon(np.zeros(shape.vocabulary, np.int64), entries, entries, entries))


def _buffers(lexicon: Lexicon) -> ArrayBuffers:
    arrays = lexicon.stored().items()
    return ArrayBuffers({name: array.astype(np.int64 if name == "keys" else np.int32) for name, array in arrays})


class LexicalMixin(Predictor):
    lexical: ArrayBuffers | None
    device: torch.device

    @property
    def lexicon(self) -> Lexicon | None:
        return None if self.lexical is None else self.lexical.read(Lexicon.from_stored)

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
            self.lexical = _buffers(lexicon).to(self.device)
            self.config.describe_lexicon(LexiconShape(len(lexicon.idf), len(lexicon.keys), rows), pair_texts)

    def with_words(
        self, states: Tensor, mask: Tensor, input_ids: Any, lexical_ids: Tensor | None = None
    ) -> EncodedBatch:
        """The batch with what the evidence reads of its tokens: `lexical_ids`, or else those of the encoder."""
        batch = EncodedBatch(states, mask.to(states.device, torch.bool))
        lexicon = self.lexicon
        if lexicon is None or (input_ids is None and lexical_ids is None):
            return batch
        if lexical_ids is None:
            lexical_ids = input_ids.where(mask.bool(), PADDING)
        texts = [ids[ids != PADDING] for ids in lexical_ids.cpu().numpy()]
        bag = Bag.of(texts, lexicon.idf, self.config.lexical_fading)
        return batch._replace(bag=bag, letters=self.letter_matches(texts))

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
