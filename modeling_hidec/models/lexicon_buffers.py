"""Keeps the lexical channel's arrays among a model's weights."""

from typing import Self

import torch
from torch import nn

from modeling_hidec.evidence.lexicon import Lexicon


class LexicalChannel(nn.Module):
    """Buffers of integers, so they are saved and loaded with the model and never trained by gradients."""

    def __init__(self, vocabulary: int, size: int) -> None:
        super().__init__()
        for name in Lexicon._fields:
            dtype = torch.int64 if name == "keys" else torch.int32
            self.register_buffer(name, torch.zeros(vocabulary if name == "rarities" else size, dtype=dtype))
        self._copied: tuple[list[torch.Tensor], Lexicon] | None = None

    @classmethod
    def empty(cls, size: list[int] | None) -> Self | None:
        """For a config's `lexical_size`, to load weights into."""
        return cls(*size[:2]) if size else None

    @classmethod
    def of(cls, lexicon: Lexicon) -> Self:
        channel = cls(len(lexicon.rarities), len(lexicon.keys))
        channel.load_state_dict({name: torch.tensor(array) for name, array in lexicon._asdict().items()})
        return channel

    def arrays(self) -> Lexicon:
        """The search runs on the CPU, so buffers on another device are copied from it once."""
        buffers = [getattr(self, name) for name in Lexicon._fields]
        if buffers[0].is_cpu:
            return Lexicon(*(buffer.numpy() for buffer in buffers))
        if self._copied is None or any(a is not b for a, b in zip(self._copied[0], buffers, strict=True)):
            self._copied = buffers, Lexicon(*(buffer.cpu().numpy() for buffer in buffers))
        return self._copied[1]
