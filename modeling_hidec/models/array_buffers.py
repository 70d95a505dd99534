"""Keeps closed-form evidence among a model's weights, and hands it to the search as numpy arrays."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Evidence = TypeVar("Evidence")


class ArrayBuffers(nn.Module):
    """Buffers of integers are saved and loaded with the model, and never trained by gradients."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array))
        self._names = list(arrays)
        self._read_from: list[Tensor] = []
        self._evidence: Any = None
        self.register_load_state_dict_post_hook(_forget)

    def read(self, build: Callable[[dict[str, np.ndarray]], Evidence]) -> Evidence:
        """The search runs on the CPU. The result is kept until loading or moving changes the buffers."""
        buffers = {name: self.get_buffer(name) for name in self._names}
        if list(map(id, buffers.values())) != list(map(id, self._read_from)):
            self._evidence = build({name: buffer.cpu().numpy() for name, buffer in buffers.items()})
            self._read_from = list(buffers.values())
        return self._evidence


def _forget(module: ArrayBuffers, _: object) -> None:
    module._read_from = []
