"""HiDEC's decoder: masked self-attention, text-hierarchy attention and a feed-forward network.

Tokens travel packed, as `[tokens, hidden]`, and are padded only inside the attentions. A mask is true where a
token may look. The "memory" of some tokens is their keys and values for the self-attention.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from constrained_generation.arrays import Ints
from modeling_hidec.core.batching import grid_of
from modeling_hidec.models.hidec.configuration import HiDecConfig
from modeling_hidec.models.hidec.subhierarchy import NODE_PART, PARTS, TokenSequence
from modeling_hidec.models.records import EncodedBatch


class Grid(NamedTuple):
    """Where packed tokens stand in a padded `[groups, width]` table."""

    slots: Tensor
    """`[groups, width]`: the token at each place. Spare places repeat the first token."""
    places: Tensor
    """`[tokens]`: each token's place in the flattened table."""
    copies: Tensor | None = None
    """`[tokens]`, if equal tokens are computed only once: which of the distinct ones each token is."""

    @classmethod
    def of(cls, owners: Ints, groups: int, copies: Ints | None = None) -> Self:
        """On the CPU. `owners` is `[tokens]`: each token's group."""
        slots, places = grid_of(owners, groups)
        arrays = (slots, places) if copies is None else (copies[slots], places, copies)
        return cls(*map(torch.from_numpy, arrays))

    def copied(self, given: Tensor) -> Tensor:
        """`[distinct tokens, ...]` -> `[tokens, ...]`"""
        if self.copies is None:
            return given
        return given.index_select(0, self.copies)

    def pad(self, packed: Tensor) -> Tensor:
        """`[distinct tokens, ...]` -> `[groups, width, ...]`"""
        gathered = packed.index_select(0, self.slots.flatten())
        return gathered.reshape(*self.slots.shape, *packed.shape[1:])

    def unpad(self, padded: Tensor) -> Tensor:
        """`[groups, width, ...]` -> `[tokens, ...]`"""
        return padded.flatten(0, 1).index_select(0, self.places)


class Layout(NamedTuple):
    """The sub-hierarchy sequences of a batch, as the decoder takes them."""

    tokens: Tensor
    """`[tokens]`"""
    levels: Tensor
    """`[tokens]`"""
    visible: Tensor
    """`[tokens, longest sequence]`"""
    grid: Grid
    """Groups the tokens by their text."""
    wanted: Tensor
    """The positions of the tokens whose final states are returned. The last layer computes no others."""
    wanted_grid: Grid

    @classmethod
    def of(cls, sequence: TokenSequence, wanted: Ints, texts: int) -> Self:
        """On the CPU."""
        return cls(
            tokens=torch.from_numpy(sequence.tokens),
            levels=torch.from_numpy(sequence.levels),
            visible=torch.from_numpy(sequence.visible),
            grid=Grid.of(sequence.rows, texts),
            wanted=torch.from_numpy(wanted),
            wanted_grid=Grid.of(sequence.rows[wanted], texts),
        )


def matrix_of(layer: nn.Linear, like: Tensor) -> Tensor:
    """`[outputs, inputs]`: what a square layer without a bias multiplies by. `like` is a sample of its input.

    An adapted, quantised or offloaded layer shows this only when it is called.
    """
    if type(layer) is nn.Linear and not layer.weight.is_meta:
        return layer.weight
    return layer(torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)).T


def masked_softmax(scores: Tensor, mask: Tensor | None) -> Tensor:
    """Over the last axis. The mask's shape broadcasts to that of the scores."""
    if mask is not None:
        scores = scores.masked_fill(~mask, torch.finfo(scores.dtype).min)
    return scores.softmax(-1)


class Attention(nn.Module):
    """The weights of a multi-head attention.

    Keys and values have no biases: the softmax would cancel the first, and the output's bias covers the second.
    """

    def __init__(self, config: HiDecConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.heads = config.decoder_heads
        self.head_size = size // config.decoder_heads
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
        """`[..., hidden]` -> `[..., heads, head size]`"""
        return self.split(self.query(self.norm(x)) * self.scale)


class HierarchyAttention(Attention):
    """Hierarchy-aware masked self-attention (equations 4 and 5)."""

    def memory(self, x: Tensor) -> Tensor:
        """`[..., hidden]` -> keys and values as `[..., 2, heads, head size]`"""
        x = self.norm(x)
        return self.split(torch.stack([self.key(x), self.value(x)], -2))

    def forward(self, x: Tensor, grid: Grid | None, memory: Tensor, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        """Let each token attend to its group's memory.

        Args:
            x: `[tokens, hidden]`, or without a grid `[groups, width, hidden]`.
            memory: `[groups, keys, 2, heads, head size]`.
            visible: `[tokens, keys]`. Without it, or without a grid, a token sees all of its group's keys.

        Returns:
            The update, in the shape of `x`, and the weights, `[groups, heads, width, keys]`.
        """
        keys, values = memory.permute(2, 0, 3, 1, 4).unbind(0)  # Each `[groups, heads, keys, head size]`.
        queries = self.queries(x)
        mask = None
        if grid is not None:
            queries = grid.pad(queries)
            if visible is not None:
                mask = grid.pad(visible)[:, None]
        weights = masked_softmax(queries.transpose(1, 2) @ keys.transpose(2, 3), mask)
        attended = (weights @ values).transpose(1, 2).flatten(2)
        if grid is not None:
            attended = grid.unpad(attended)
        return self.output(attended), weights


class TextAttention(Attention):
    """Text-hierarchy attention (equation 6).

    A text has many more tokens than there are queries, so the text itself is never projected. The key projection
    is applied to the queries instead, and the value projection to the weighted sums of the text's states.
    """

    def folded_queries(self, x: Tensor) -> Tensor:
        """`[tokens, ..., hidden]` -> `[tokens, ... x heads, hidden]`, to multiply with the text's own states."""
        key_weight = matrix_of(self.key, x).reshape(self.heads, self.head_size, -1)
        by_head = self.queries(x).reshape(-1, self.heads, self.head_size).transpose(0, 1)
        folded = by_head @ key_weight
        return folded.transpose(0, 1).reshape(x.shape[0], -1, key_weight.shape[-1])

    def forward(self, x: Tensor, grid: Grid, text: EncodedBatch) -> tuple[Tensor, Tensor]:
        """Let each token attend to its text.

        Args:
            x: `[distinct tokens, ..., hidden]`.
            grid: Groups the tokens by their text.

        Returns:
            The update, `[tokens, ..., hidden]`, and the weights, `[texts, width x ... x heads, length]`.
        """
        size = self.heads * self.head_size
        queries = grid.pad(self.folded_queries(x))
        value_weight = matrix_of(self.value, x).reshape(self.heads, self.head_size, size)
        scores = queries.flatten(1, 2) @ text.states.transpose(1, 2)
        weights = masked_softmax(scores, text.mask[:, None])
        sums = (weights @ text.states).view(queries.shape)
        sums = grid.unpad(sums).view(-1, self.heads, size)
        attended = (sums.transpose(0, 1) @ value_weight.transpose(1, 2)).transpose(0, 1)
        return self.output(attended.reshape(-1, *x.shape[1:])), weights


class DecoderLayer(nn.Module):
    def __init__(self, config: HiDecConfig) -> None:
        super().__init__()
        size = config.hidden_size
        inner_size = size * config.feed_forward_ratio
        self.residual = config.residual
        self.hierarchy_attention = HierarchyAttention(config)
        self.text_attention = TextAttention(config)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size),
            nn.Linear(size, inner_size),
            nn.ReLU(),
            nn.Linear(inner_size, size),
        )
        self.dropout = nn.Dropout(config.decoder_dropout)

    def forward(
        self, x: Tensor, groups: Grid | None, memory: Tensor, visible: Tensor | None, rows: Grid, text: EncodedBatch
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The new states, and the weights of the two attentions.

        The first four arguments are those of `HierarchyAttention`. `rows` groups the tokens by their text.
        """
        update, hierarchy_weights = self.hierarchy_attention(x, groups, memory, visible)
        x = self.merge(x, update)
        update, text_weights = self.text_attention(x, rows, text)
        x = self.merge(rows.copied(x), update)
        x = self.merge(x, self.feed_forward(x))
        return x, hierarchy_weights, text_weights

    def merge(self, x: Tensor, update: Tensor) -> Tensor:
        update = self.dropout(update)
        return x + update if self.residual else update


class HierarchyDecoder(nn.Module):
    def __init__(self, config: HiDecConfig) -> None:
        super().__init__()
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        head_size = config.hidden_size // config.decoder_heads
        self.memory_shape = (config.decoder_layers, len(PARTS), 2, config.decoder_heads, head_size)
        """What `step` keeps of a node: for each layer and each of its three tokens, a key and a value."""

    def forward(self, x: Tensor, layout: Layout, text: EncodedBatch) -> tuple[Tensor, list[tuple[Tensor, Tensor]]]:
        """Decode whole sequences, as the paper does.

        Args:
            x: `[tokens, hidden]`, embedded.

        Returns:
            `[wanted, hidden]`, and for each layer the weights of the self-attention and of the text attention.
        """
        grid = layout.grid
        visible = layout.visible
        weights = []
        for layer in self.layers:
            assert isinstance(layer, DecoderLayer)
            memory = grid.pad(layer.hierarchy_attention.memory(x))
            if layer is self.layers[-1]:
                x = x[layout.wanted]
                visible = visible[layout.wanted]
                grid = layout.wanted_grid
            x, hierarchy_weights, text_weights = layer(x, grid, memory, visible, grid, text)
            by_head = text_weights.unflatten(1, (-1, layer.text_attention.heads)).transpose(1, 2)
            weights.append((hierarchy_weights, by_head))
        return x, weights

    def step(self, x: Tensor, past: Tensor, rows: Grid, text: EncodedBatch) -> tuple[Tensor, Tensor]:
        """Decode one more node of each path, given its ancestors' keys and values.

        Args:
            x: `[paths, 3, hidden]`, the embedded `(`, node and `)`, all at one level.
            past: `[paths, ancestors, *memory_shape]`.
            rows: Groups the paths by their text. In a decoder of one layer, several texts may share a path.

        Returns:
            The nodes' states, `[paths, hidden]` with a shared path once for each of its texts, and the nodes'
            memory, `[paths, *memory_shape]`.
        """
        memories = []
        for number, layer in enumerate(self.layers):
            assert isinstance(layer, DecoderLayer)
            if number == 0:
                own_memory = _first_memory(layer.hierarchy_attention, x)
            else:
                own_memory = layer.hierarchy_attention.memory(x)
            memories.append(own_memory)
            memory = torch.cat([past[:, :, number], own_memory[:, None]], 1).flatten(1, 2)
            if layer is self.layers[-1]:  # Nothing reads the brackets' final states.
                x = x[:, NODE_PART : NODE_PART + 1]
            x, _, _ = layer(x, None, memory, None, rows, text)
        return x[:, 0], torch.stack(memories, 1)


def _first_memory(attention: HierarchyAttention, x: Tensor) -> Tensor:
    """`attention.memory(x)` for the embeddings `[paths, 3, hidden]` of one level.

    Before the first layer all these paths have the same two brackets, so those are projected only once.
    """
    brackets = x[0, ::2]
    memory = attention.memory(torch.cat([brackets, x[:, NODE_PART]]))
    nodes = memory[2:]
    opening = memory[0].expand_as(nodes)
    closing = memory[1].expand_as(nodes)
    return torch.stack([opening, nodes, closing], 1)
