"""Keeps named groups of integer arrays among a model's weights. The config lists their shapes."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from modeling_hidec.core.predictor import Arrays, Built, Predictor
from modeling_hidec.models.array_buffers import ArrayBuffers


def tables_to_load_into(shapes: Mapping[str, Mapping[str, list[Any]]] | None) -> nn.ModuleDict:
    groups = {
        group: ArrayBuffers({name: np.zeros(shape, dtype) for name, (dtype, *shape) in arrays.items()})
        for group, arrays in (shapes or {}).items()
    }
    return nn.ModuleDict(groups)


class TablesMixin(Predictor):
    tables: nn.ModuleDict
    device: torch.device

    def stored(self, group: str, build: Callable[[Arrays], Built]) -> Built | None:
        return self.tables[group].read(build) if group in self.tables else None  # type: ignore[operator]

    def store(self, group: str, arrays: Arrays | None) -> None:
        """Replace a group, or remove it."""
        shapes = dict(self.config.table_shapes or {})
        if arrays is not None:
            self.tables[group] = ArrayBuffers(arrays).to(self.device)
            shapes[group] = {name: [array.dtype.name, *array.shape] for name, array in arrays.items()}
        elif group in shapes:
            del self.tables[group], shapes[group]
        self.config.table_shapes = shapes
