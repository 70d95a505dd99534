"""Moves many small tensors to a device in one copy, for which the host does not wait."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

Nested = TypeVar("Nested")

ALIGNMENT = 16
"""Each tensor starts at a multiple of this many bytes, so that it can be viewed as any type."""


def moved(nested: Nested, device: torch.device) -> Nested:
    """`nested` with its tensors on `device`. It is a tensor on the CPU, or tuples and dicts of such."""
    if device.type == "cpu":
        return nested
    tensors: list[Tensor] = []
    _map_tensors(tensors.append, nested)
    sizes = np.array([tensor.nbytes for tensor in tensors])
    rooms = sizes + -sizes % ALIGNMENT
    starts = (rooms.cumsum() - rooms).tolist()

    def views(buffer: Tensor) -> list[Tensor]:
        places = zip(starts, tensors, strict=True)
        return [buffer[start : start + own.nbytes].view(own.dtype).view(own.shape) for start, own in places]

    packed = torch.empty(int(rooms.sum()), dtype=torch.uint8, pin_memory=device.type == "cuda")
    for view, tensor in zip(views(packed), tensors, strict=True):
        view.copy_(tensor)
    # MPS might read the source after it has been freed.
    arrived = iter(views(packed.to(device, non_blocking=device.type != "mps")))
    return _map_tensors(lambda _: next(arrived), nested)


def _map_tensors(function: Callable[[Tensor], Any], nested: Any) -> Any:
    if isinstance(nested, Tensor):
        return function(nested)
    if isinstance(nested, dict):
        return {name: _map_tensors(function, item) for name, item in nested.items()}
    if isinstance(nested, tuple):
        items = [_map_tensors(function, item) for item in nested]
        return nested._make(items) if hasattr(nested, "_make") else tuple(items)
    return nested
