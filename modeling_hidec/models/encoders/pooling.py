"""From a text's states to one vector, in the way that its encoder was trained to give it."""

import torch
from torch import Tensor, nn

from modeling_hidec.evidence.lexicon import faded
from modeling_hidec.models.encoders.configuration import EncoderClassifierConfig

ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh, "ReLU": nn.ReLU, "GELU": nn.GELU}


class Dense(nn.Module):
    """Its weights are buffers: they belong to the pretrained encoder, and must not be trained at the head's rate."""

    weight: Tensor
    bias: Tensor | None
    shortcut: Tensor | None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool,
        activation: str,
        use_residual: bool = False,
        normalize_first: bool = False,
    ) -> None:
        super().__init__()
        self.register_buffer("weight", torch.eye(out_features, in_features))
        self.register_buffer("bias", torch.zeros(out_features) if bias else None)
        self.register_buffer("shortcut", torch.eye(out_features, in_features) if use_residual else None)
        self.activation = ACTIVATIONS[activation]()
        self.normalize_first = normalize_first

    def forward(self, x: Tensor) -> Tensor:
        if self.normalize_first:
            x = nn.functional.normalize(x, dim=-1)
        result = self.activation(nn.functional.linear(x, self.weight, self.bias))
        return result if self.shortcut is None else result + nn.functional.linear(x, self.shortcut)


class Pooling(nn.Module):
    """A result that is narrower than the states is padded with zeros.

    The states have one column per token of the text. Where a prompt counts, the first stands for the prompt's too.
    """

    def __init__(self, config: EncoderClassifierConfig) -> None:
        super().__init__()
        self.mode = config.pooling
        self.fading = config.pooling_fading
        self.dense = nn.Sequential(*(Dense(**layer) for layer in config.dense_layers or []))
        self.prompt_length = 0 if config.include_prompt is None else len(config.prompt_ids or [])
        self.left_out = config.prompt_start + self.prompt_length if config.include_prompt is False else 0
        """So many tokens at the front of what the encoder read do not count."""

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """`[rows, hidden]`, from `[rows, length, hidden]` states and a `[rows, length]` mask of the tokens."""
        if self.prompt_length:
            weights = self._weights(nn.functional.pad(mask.long(), (self.prompt_length, 0), value=1), self.left_out)
            of_first = weights[:, : self.prompt_length + 1].sum(1, keepdim=True)
            weights = torch.cat([of_first, weights[:, self.prompt_length + 1 :]], 1)
        else:
            weights = self._weights(mask)
        pooled = self._reduce(states, weights)
        if not self.dense:
            return pooled.float()
        pooled = self.dense(pooled)
        return nn.functional.pad(pooled, (0, states.shape[2] - pooled.shape[1])).float()

    def fold_prompt(self, states: Tensor) -> Tensor:
        """`[rows, prompt + length, hidden] -> [rows, length, hidden]`: pools the prompt into the first token."""
        front = states[:, : self.prompt_length + 1]
        first = self._reduce(front, self._weights(torch.ones_like(front[:, :, 0])))
        return torch.cat([first[:, None], states[:, self.prompt_length + 1 :]], 1)

    def _reduce(self, states: Tensor, weights: Tensor) -> Tensor:
        if self.mode == "max":
            return states.masked_fill(weights[:, :, None] == 0, -torch.inf).amax(1)
        weights = weights / weights.sum(1, keepdim=True)
        return torch.einsum("bl,bld->bd", weights.to(states.dtype), states)

    def _weights(self, mask: Tensor, left_out: int = 0) -> Tensor:
        """`[rows, length]`. The last token is never left out, so that an empty text has a vector too."""
        positions = mask.long().cumsum(1) * mask
        is_last = positions == mask.sum(1, keepdim=True)
        counts = ((positions > left_out) | is_last).long()
        if self.mode == "cls":
            return counts * (counts.cumsum(1) == 1)
        if self.mode == "lasttoken":
            return is_last.long()
        if self.mode == "weightedmean":
            return counts * positions
        return counts * faded(positions - 1, self.fading)
