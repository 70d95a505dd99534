"""Runs an encoder's frozen lower layers once for each training row, and not in every epoch."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from modeling_hidec.core.batching import sorted_batches
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import HALF_BYTES, Corpus

KINDS = ("bert", "roberta", "xlm-roberta")
"""Their layers take nothing but the states and a mask."""
MOST_BYTES = 2**29
"""The states of the shortest rows are kept, as far as they fit in this much memory."""


@contextmanager
def remembering_lower_layers(corpus: Corpus, accelerator: Accelerator, progress: Progress) -> Iterator[None]:
    """Inside, a batch of the corpus's rows starts above the frozen layers. It pays on a CPU, in one process."""
    model = corpus.model
    encoder = model.encoder
    is_suited = encoder.config.model_type in KINDS and not model.config.prompt_ids
    layers = list(encoder.encoder.layer) if is_suited and model.on_cpu and accelerator.num_processes == 1 else []
    frozen = list(takewhile(lambda layer: not next(layer.parameters()).requires_grad, layers))
    if not 0 < len(frozen) < len(layers):
        yield
        return
    with accelerator.autocast():
        kept = dict(_lower_states(corpus, frozen, progress))
    whole = encoder.forward

    def forward(input_ids: Tensor, attention_mask: Tensor, **options: Any) -> BaseModelOutput:
        keys = _keys(input_ids, attention_mask)
        if not all(map(kept.__contains__, keys)):
            return whole(input_ids, attention_mask, **options)
        states = nn.utils.rnn.pad_sequence([kept[key] for key in keys], batch_first=True).to(encoder.dtype)
        return BaseModelOutput(_through(layers[len(frozen) :], states, attention_mask))

    encoder.forward = forward
    try:
        yield
    finally:
        del encoder.forward


def _lower_states(corpus: Corpus, layers: list[nn.Module], progress: Progress) -> Iterator[tuple[bytes, Tensor]]:
    """A row that fills the encoder is left out, as each epoch reads another excerpt of it."""
    model = corpus.model
    rows = np.argsort(corpus.lengths, kind="stable")
    lengths = corpus.lengths[rows]
    is_short = lengths < min(corpus.encoder_tokens, model.config.window_tokens or corpus.encoder_tokens)
    rows = rows[is_short & (lengths.cumsum() * model.config.hidden_size * HALF_BYTES <= MOST_BYTES)]
    with model.inference(), progress.bar("Encoding", len(rows), "text") as bar:
        for places in sorted_batches(corpus.lengths[rows], on_cpu=True):
            batch = corpus.batch(rows[places], with_labels=False)
            ids, mask = batch["input_ids"], batch["attention_mask"]
            states = _through(layers, model.encoder.embeddings(input_ids=ids), mask).half()
            yield from zip(_keys(ids, mask), states[mask.bool()].split(mask.sum(1).tolist()), strict=True)
            bar.update(len(places))


def _keys(ids: Tensor, mask: Tensor) -> list[bytes]:
    return [row[is_token].tobytes() for row, is_token in zip(ids.numpy(), mask.bool().numpy(), strict=True)]


def _through(layers: Iterable[nn.Module], states: Tensor, mask: Tensor) -> Tensor:
    """`states` is `[rows, length, hidden]`, and `mask` `[rows, length]`."""
    penalties = torch.where(mask[:, None, None].bool(), 0, -torch.inf).to(states.dtype)
    for layer in layers:
        states = layer(states, penalties)
    return states
