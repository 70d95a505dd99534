"""HiDEC's decoder: masked self-attention, text-hierarchy attention and a feed-forward network.

Tokens travel packed, as `[tokens, hidden]`, and are padded only inside the attentions. A mask is true where a
token may look.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from constrained_generation.arrays import Ints, ranks

from .batching import Text
from .configuration_hidec import HiDecConfig


class Grid(NamedTuple):
    """Where packed tokens stand in a padded `[groups, width]` table."""

    places: Tensor
    groups: int
    width: int

    @classmethod
    def of(cls, owners: Ints, groups: int, device: torch.device) -> Self:
        """`owners` gives each token's group."""
        columns = ranks(owners)
        width = int(columns.max()) + 1
        return cls(torch.as_tensor(owners * width + columns, device=device), groups, width)

    def pad(self, packed: Tensor) -> Tensor:
        """`[tokens, ...]` -> `[groups, width, ...]`"""
        padded = packed.new_zeros(self.groups * self.width, *packed.shape[1:])
        return padded.index_copy_(0, self.places, packed).unflatten(0, (self.groups, self.width))

    def unpad(self, padded: Tensor) -> Tensor:
        """`[groups, width, ...]` -> `[tokens, ...]`"""
        return padded.flatten(0, 1).index_select(0, self.places)


def masked_softmax(scores: Tensor, mask: Tensor | None) -> Tensor:
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
    return scores.softmax(-1)


class Attention(nn.Module):
    """Multi-head attention. Biases on keys and values would change nothing that the output's bias cannot."""

    def __init__(self, config: HiDecConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.heads = config.decoder_heads
        self.scale = (size // self.heads) ** -0.5
        self.norm = nn.LayerNorm(size)
        self.query = nn.Linear(size, size)
        self.key = nn.Linear(size, size, bias=False)
        self.value = nn.Linear(size, size, bias=False)
        self.output = nn.Linear(size, size)

    def queries(self, x: Tensor) -> Tensor:
        """`[tokens, hidden]` -> `[tokens, heads, head size]`"""
        return (self.query(self.norm(x)) * self.scale).unflatten(-1, (self.heads, -1))


class HierarchyAttention(Attention):
    """Hierarchy-aware masked self-attention (equations 4 and 5)."""

    def memory(self, x: Tensor) -> Tensor:
        """`[tokens, hidden]` -> keys and values as `[tokens, 2, heads, head size]`"""
        x = self.norm(x)
        return torch.stack([self.key(x), self.value(x)], 1).unflatten(-1, (self.heads, -1))

    def forward(self, x: Tensor, grid: Grid, memory: Tensor, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        """`memory` is `[groups, keys, 2, heads, head size]` and `visible` is `[tokens, keys]`.

        Returns the output, and the weights as `[groups, heads, width, keys]`.
        """
        keys, values = memory.unbind(2)
        scores = torch.einsum("gqhe,gkhe->ghqk", grid.pad(self.queries(x)), keys)
        weights = masked_softmax(scores, None if visible is None else grid.pad(visible)[:, None])
        return self.output(grid.unpad(torch.einsum("ghqk,gkhe->gqhe", weights, values)).flatten(1)), weights


class TextAttention(Attention):
    """Text-hierarchy attention (equation 6).

    A text has many more tokens than there are queries, so the key and value projections are folded into the
    query and the output, and the text itself is never projected.
    """

    def forward(self, x: Tensor, grid: Grid, text: Text) -> tuple[Tensor, Tensor]:
        """Returns the output, and the weights as `[rows, heads, width, length]`."""
        key, value = (layer.weight.unflatten(0, (self.heads, -1)) for layer in (self.key, self.value))
        queries = grid.pad(torch.einsum("the,hed->thd", self.queries(x), key))
        weights = masked_softmax(torch.einsum("bqhd,bld->bqhl", queries, text.states), text.mask[:, None, None])
        read = grid.unpad(torch.einsum("bqhl,bld->bqhd", weights, text.states))
        return self.output(torch.einsum("thd,hed->the", read, value).flatten(1)), weights.transpose(1, 2)


class DecoderLayer(nn.Module):
    def __init__(self, config: HiDecConfig) -> None:
        super().__init__()
        size, wide = config.hidden_size, config.hidden_size * config.feed_forward_ratio
        self.residual = config.residual
        self.hierarchy_attention = HierarchyAttention(config)
        self.text_attention = TextAttention(config)
        self.feed_forward = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, wide), nn.ReLU(), nn.Linear(wide, size))
        self.dropout = nn.Dropout(config.decoder_dropout)

    def forward(
        self, x: Tensor, groups: Grid, memory: Tensor, visible: Tensor | None, rows: Grid, text: Text
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`groups` sorts the tokens by the memory that they see, `rows` by their text. Also returns both weights."""
        update, hierarchy_weights = self.hierarchy_attention(x, groups, memory, visible)
        x = self.merge(x, update)
        update, text_weights = self.text_attention(x, rows, text)
        x = self.merge(x, update)
        return self.merge(x, self.feed_forward(x)), hierarchy_weights, text_weights

    def merge(self, x: Tensor, update: Tensor) -> Tensor:
        return x + self.dropout(update) if self.residual else self.dropout(update)


class HierarchyDecoder(nn.Module):
    def __init__(self, config: HiDecConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))

    def forward(
        self, x: Tensor, rows: Ints, visible: Tensor, wanted: Ints, text: Text
    ) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Decode whole sequences, as the paper does.

        Args:
            x: `[tokens, hidden]`, embedded.
            rows: `[tokens]`, each token's text.
            visible: `[tokens, longest sequence]`.
            wanted: The tokens whose final states are returned. The last layer computes no others.

        Returns:
            `[wanted, hidden]`, and each layer's two attention weights.
        """
        grid, weights = Grid.of(rows, len(text.states), x.device), []
        for layer in self.layers:
            assert isinstance(layer, DecoderLayer)
            memory = grid.pad(layer.hierarchy_attention.memory(x))
            if layer is self.layers[-1]:
                picked = torch.as_tensor(wanted, device=x.device)
                x, visible, grid = x[picked], visible[picked], Grid.of(rows[wanted], grid.groups, x.device)
            x, hierarchy_weights, text_weights = layer(x, grid, memory, visible, grid, text)
            weights.append((hierarchy_weights, text_weights))
        return x, weights

    def step(self, x: Tensor, rows: Ints, past: list[Tensor], text: Text) -> tuple[Tensor, list[Tensor]]:
        """Decode one more node of each path, given its ancestors' keys and values.

        Args:
            x: `[paths, 3, hidden]`, the embedded `(`, node and `)`.
            rows: `[paths]`, each path's text.
            past: Per layer `[paths, 3 x ancestors, 2, heads, head size]`; empty at the root.

        Returns:
            The nodes' states as `[paths, hidden]`, and `past` with these nodes added.
        """
        count, memories = len(x), []
        for number, layer in enumerate(self.layers):
            assert isinstance(layer, DecoderLayer)
            memory = layer.hierarchy_attention.memory(x.flatten(0, 1)).unflatten(0, (count, 3))
            memories.append(torch.cat([past[number], memory], 1) if past else memory)
            if layer is self.layers[-1]:
                x = x[:, 1:2]
            width = x.shape[1]
            by_path = Grid(torch.arange(count * width, device=x.device), count, width)
            by_row = Grid.of(np.repeat(rows, width), len(text.states), x.device)
            x = layer(x.flatten(0, 1), by_path, memories[-1], None, by_row, text)[0].unflatten(0, (count, width))
        return x[:, 0], memories
