"""Runs BERT on texts of mixed lengths with little padding, by letting short texts share a row."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from constrained_generation.arrays import Ints


class Packing(NamedTuple):
    """Where each text starts in a flattened `[rows, width]` table."""

    starts: Ints
    rows: int

    @classmethod
    def of(cls, lengths: Ints, width: int) -> Self:
        """Each text, from the longest on, joins the first row that has room."""
        used = np.zeros(len(lengths), np.int64)
        starts = np.empty_like(used)
        for text in np.argsort(-lengths, kind="stable"):
            row = (used + lengths[text] <= width).argmax()
            starts[text] = row * width + used[row]
            used[row] += lengths[text]
        return cls(starts, int(np.count_nonzero(used)))


def can_pack(encoder: PreTrainedModel) -> bool:
    """Other encoders number their positions, or build their masks, in ways of their own."""
    return encoder.config.model_type == "bert" and not encoder.config.is_decoder


def packed_states(encoder: PreTrainedModel, input_ids: Tensor, mask: Tensor) -> Tensor | None:
    """The encoder's `[texts, length, hidden]` states for texts padded on the right. None if no two share a row."""
    texts, width = input_ids.shape
    packing = Packing.of(mask.sum(1).numpy(), width)
    if packing.rows == texts:
        return None
    owners, positions = mask.nonzero(as_tuple=True)
    places = torch.from_numpy(packing.starts)[owners] + positions

    def packed(values: Tensor, fill: int) -> Tensor:
        return values.new_full((packing.rows * width,), fill).index_copy_(0, places, values).view(-1, width)

    packed_owners = packed(owners, -1)
    is_other_text = packed_owners[:, None, :, None] != packed_owners[:, None, None, :]
    output = encoder(
        input_ids=packed(input_ids[owners, positions], 0),
        position_ids=packed(positions, 0),
        attention_mask=is_other_text.to(encoder.dtype) * torch.finfo(encoder.dtype).min,
    )
    token_states = output.last_hidden_state.flatten(0, 1)[places]
    return token_states.new_zeros(texts, width, token_states.shape[1]).index_put_((owners, positions), token_states)
