"""From a text's states to one vector, in the way that its encoder was trained to give it."""

from typing import Any

import torch
from torch import Tensor, nn

from modeling_hidec.evidence.lexicon import faded

ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU}


class Dense(nn.Module):
    """Its weights are buffers: they belong to the pretrained encoder, and must not be trained at the head's rate."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self, in_features: int, out_features: int, bias: bool, activation: str) -> None:
        super().__init__()
        self.register_buffer("weight", torch.eye(out_features, in_features))
        self.register_buffer("bias", torch.zeros(out_features) if bias else None)
        self.activation = ACTIVATIONS[activation]()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(nn.functional.linear(x, self.weight, self.bias))


class Pooling(nn.Module):
    """
    Args:
        dense_layers: The arguments of each `Dense`. A result that is narrower
            than the states is padded with zeros.
        fading: How much less the late tokens count in a mean.
    """

    def __init__(self, mode: str, dense_layers: list[dict[str, Any]] | None, fading: float) -> None:
        super().__init__()
        self.mode = mode
        self.fading = fading
        self.dense = nn.Sequential(*(Dense(**layer) for layer in dense_layers or []))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """`[rows, hidden]`, from `[rows, length, hidden]` states and a `[rows, length]` mask of the tokens."""
        if self.mode == "max":
            pooled = states.masked_fill(~mask[:, :, None], -torch.inf).amax(1)
        else:
            weights = self._weights(mask)
            weights = weights / weights.sum(1, keepdim=True)
            pooled = torch.einsum("bl,bld->bd", weights.to(states.dtype), states)
        if not self.dense:
            return pooled.float()
        pooled = self.dense(pooled)
        return nn.functional.pad(pooled, (0, states.shape[2] - pooled.shape[1])).float()

    def _weights(self, mask: Tensor) -> Tensor:
        positions = mask.long().cumsum(1) * mask
        if self.mode == "mean":
            return mask * faded(positions - 1, self.fading)
        if self.mode == "cls":
            return positions == 1
        if self.mode == "lasttoken":
            return positions == mask.sum(1, keepdim=True)
        return positions
