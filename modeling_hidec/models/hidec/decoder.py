"""HiDEC's decoder: masked self-attention, text-hierarchy attention and a feed-forward network.

Tokens travel packed, as `[tokens, hidden]`, and are padded only inside the attentions. A mask is true where a
token may look.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from constrained_generation.arrays import Ints
from modeling_hidec.inference.batching import grid_of
from modeling_hidec.models.hidec.configuration import HiDecConfig
from modeling_hidec.models.records import EncodedBatch


class Grid(NamedTuple):
    """Where packed tokens stand in a padded `[groups, width]` table. Spare places repeat the first token."""

    slots: Tensor
    places: Tensor
    copies: Tensor | None = None
    """If equal tokens are given only once: which of them each packed token is."""

    @classmethod
    def of(cls, owners: Ints, groups: int, device: torch.device, copies: Ints | None = None) -> Self:
        slots, places = grid_of(owners, groups)
        arrays = (slots, places) if copies is None else (copies[slots], places, copies)
        return cls(*(torch.as_tensor(array, device=device) for array in arrays))

    def copied(self, given: Tensor) -> Tensor:
        return given if self.copies is None else given.index_select(0, self.copies)

    def pad(self, packed: Tensor) -> Tensor:
        """`[tokens, ...]` -> `[groups, width, ...]`"""
        return packed.index_select(0, self.slots.flatten()).reshape(*self.slots.shape, *packed.shape[1:])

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
        self.heads, self.head_size = config.decoder_heads, size // config.decoder_heads
        self.scale = self.head_size**-0.5
        self.norm = nn.LayerNorm(size)
        self.query = nn.Linear(size, size)
        self.key = nn.Linear(size, size, bias=False)
        self.value = nn.Linear(size, size, bias=False)
        self.output = nn.Linear(size, size)

    def split(self, x: Tensor) -> Tensor:
        """`[..., hidden]` -> `[..., heads, head size]`"""
        return x.reshape(*x.shape[:-1], self.heads, self.head_size)

    def queries(self, x: Tensor) -> Tensor:
        return self.split(self.query(self.norm(x)) * self.scale)


class HierarchyAttention(Attention):
    """Hierarchy-aware masked self-attention (equations 4 and 5)."""

    def memory(self, x: Tensor) -> Tensor:
        """`[..., hidden]` -> keys and values as `[..., 2, heads, head size]`"""
        x = self.norm(x)
        return self.split(torch.stack([self.key(x), self.value(x)], -2))

    def forward(self, x: Tensor, grid: Grid | None, memory: Tensor, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        """`memory` is `[groups, keys, 2, heads, head size]` and `visible` is `[tokens, keys]`.

        Without a grid, `x` is `[groups, width, hidden]`. Also returns the weights, `[groups, heads, width, keys]`.
        """
        keys, values = memory.permute(2, 0, 3, 1, 4).unbind(0)
        queries = self.queries(x) if grid is None else grid.pad(self.queries(x))
        mask = None if grid is None or visible is None else grid.pad(visible)[:, None]
        weights = masked_softmax(queries.transpose(1, 2) @ keys.transpose(2, 3), mask)
        read = (weights @ values).transpose(1, 2).flatten(2)
        return self.output(read if grid is None else grid.unpad(read)), weights


class TextAttention(Attention):
    """Text-hierarchy attention (equation 6).

    A text has many more tokens than there are queries, so the key and value projections are folded into the
    query and the output, and the text itself is never projected.
    """

    def folded_queries(self, x: Tensor) -> Tensor:
        """`[tokens, ..., hidden]` -> `[tokens, ... x heads, hidden]`, to multiply with the text's own states."""
        key = self.key.weight.view(self.heads, self.head_size, -1)
        folded = self.queries(x).reshape(-1, self.heads, self.head_size).transpose(0, 1) @ key
        return folded.transpose(0, 1).reshape(x.shape[0], -1, key.shape[-1])

    def forward(self, x: Tensor, grid: Grid, text: EncodedBatch) -> tuple[Tensor, Tensor]:
        """`x` is `[tokens, ..., hidden]`. Also returns the weights, `[rows, width x ... x heads, length]`."""
        size = self.heads * self.head_size
        queries, value = grid.pad(self.folded_queries(x)), self.value.weight.view(self.heads, self.head_size, size)
        weights = masked_softmax(queries.flatten(1, 2) @ text.states.transpose(1, 2), text.mask[:, None])
        read = grid.unpad((weights @ text.states).view(queries.shape)).view(-1, self.heads, size)
        read = (read.transpose(0, 1) @ value.transpose(1, 2)).transpose(0, 1)
        return self.output(read.reshape(-1, *x.shape[1:])), weights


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
        self, x: Tensor, groups: Grid | None, memory: Tensor, visible: Tensor | None, rows: Grid, text: EncodedBatch
    ) -> tuple[Tensor, Tensor, Tensor]:
        """`groups` sorts the tokens by the memory that they see, `rows` by their text. Also returns both weights."""
        update, hierarchy_weights = self.hierarchy_attention(x, groups, memory, visible)
        x = self.merge(x, update)
        update, text_weights = self.text_attention(x, rows, text)
        x = self.merge(rows.copied(x), update)
        return self.merge(x, self.feed_forward(x)), hierarchy_weights, text_weights

    def merge(self, x: Tensor, update: Tensor) -> Tensor:
        return x + self.dropout(update) if self.residual else self.dropout(update)


class HierarchyDecoder(nn.Module):
    def __init__(self, config: HiDecConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.memory_shape = (
            config.decoder_layers,
            3,
            2,
            config.decoder_heads,
            config.hidden_size // config.decoder_heads,
        )
        """What `step` keeps of a node: per layer and token, a key and a value."""

    def forward(
        self, x: Tensor, rows: Ints, visible: Tensor, wanted: Ints, text: EncodedBatch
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
                x, visible, grid = x[picked], visible[picked], Grid.of(rows[wanted], len(text.states), x.device)
            x, hierarchy_weights, text_weights = layer(x, grid, memory, visible, grid, text)
            by_head = text_weights.unflatten(1, (-1, layer.text_attention.heads)).transpose(1, 2)
            weights.append((hierarchy_weights, by_head))
        return x, weights

    def step(self, x: Tensor, past: Tensor, rows: Grid, text: EncodedBatch) -> tuple[Tensor, Tensor]:
        """Decode one more node of each path, given its ancestors' keys and values.

        Args:
            x: `[paths, 3, hidden]`, the embedded `(`, node and `)`, all at one level.
            past: `[paths, ancestors, *memory_shape]`.
            rows: Sorts the paths by their text. In a decoder of one layer, it may give a path to several texts.

        Returns:
            The nodes' states as `[paths, hidden]`, and their own part of the next `past`, without its second axis.
        """
        memories = []
        for number, layer in enumerate(self.layers):
            assert isinstance(layer, DecoderLayer)
            remember = layer.hierarchy_attention.memory
            if number:
                memories.append(remember(x))
            else:  # So far all paths have the same brackets.
                known = remember(torch.cat([x[0, ::2], x[:, 1]]))
                own = known[2:]
                memories.append(torch.stack([known[0].expand_as(own), own, known[1].expand_as(own)], 1))
            memory = torch.cat([past[:, :, number], memories[-1][:, None]], 1).flatten(1, 2)
            x = layer(x[:, 1:2] if number == len(self.layers) - 1 else x, None, memory, None, rows, text)[0]
        return x[:, 0], torch.stack(memories, 1)
