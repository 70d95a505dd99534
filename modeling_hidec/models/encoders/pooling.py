"""From a text's states to one vector, in the way that its encoder was trained to give it."""

from typing import Any

import torch
from torch import Tensor, nn

ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU}


class Pooling(nn.Module):
    """
    Args:
        dense_layers: Each has `in_features`, `out_features`, `bias` and `activation`. A result that is narrower
            than the states is padded with zeros.
    """

    def __init__(self, mode: str, dense_layers: list[dict[str, Any]] | None) -> None:
        super().__init__()
        self.mode = mode
        self.dense = nn.ModuleList()
        self.activations = nn.ModuleList()
        for layer in dense_layers or []:
            self.dense.append(nn.Linear(layer["in_features"], layer["out_features"], layer["bias"]))
            self.activations.append(ACTIVATIONS[layer["activation"]]())
        self.requires_grad_(False)  # The layers belong to the pretrained encoder, and their rate would be the head's.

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
        for dense, activation in zip(self.dense, self.activations, strict=True):
            pooled = activation(dense(pooled))
        return nn.functional.pad(pooled, (0, states.shape[2] - pooled.shape[1])).float()

    def _weights(self, mask: Tensor) -> Tensor:
        if self.mode == "mean":
            return mask
        positions = mask.long().cumsum(1) * mask
        if self.mode == "cls":
            return positions == 1
        if self.mode == "lasttoken":
            return positions == mask.sum(1, keepdim=True)
        return positions
