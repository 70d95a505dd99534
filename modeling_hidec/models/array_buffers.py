"""Keeps closed-form evidence among a model's weights, and hands it to the search as numpy arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from modeling_hidec.core.predictor import Built


class ArrayBuffers(nn.Module):
    """Buffers of integers are saved and loaded with the model, and never trained by gradients."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array))
        self._names = list(arrays)
        self._built: list[Any] = []  # In a list, so that the replicas of `DataParallel` share it.
        self.register_load_state_dict_post_hook(_forget)

    def read(self, build: Callable[[dict[str, np.ndarray]], Built]) -> Built:
        """The search runs on the CPU. The result is kept until other weights are loaded."""
        if not self._built:
            self._built.append(build({name: _owning_array(self.get_buffer(name)) for name in self._names}))
        return self._built[0]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_built": []}


def _owning_array(buffer: Tensor) -> np.ndarray:
    """Sending a tensor to another process frees its memory under any view. So here the tensor becomes the view."""
    array = buffer.cpu().numpy().copy()
    if buffer.device.type == "cpu":
        with torch.inference_mode(buffer.is_inference()):
            buffer.data = torch.from_numpy(array)
    return array


def _forget(module: ArrayBuffers, _: object) -> None:
    module._built.clear()
