"""Keeps the prototypes among a model's weights, and weighs a batch with them."""

from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from constrained_generation.arrays import Ints
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.masses import SHARPNESS, Masses
from modeling_hidec.evidence.prototypes import STORED_NAMES, Prototypes
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.models.configuration import HierarchicalConfig


class PrototypeBuffers(nn.Module):
    def __init__(self, prototypes: Prototypes) -> None:
        super().__init__()
        for name, array in prototypes.stored().items():
            self.register_buffer(name, torch.from_numpy(array))
        self._read_from: list[Tensor] = []
        self._prototypes = prototypes

    @classmethod
    def to_load_into(cls, config: HierarchicalConfig) -> Self | None:
        if not config.has_prototypes:
            return None
        width = config.hidden_size
        nodes = len(config.taxonomy) + 1
        directions = np.zeros((nodes, width), np.int16)
        lengths = np.zeros(nodes, np.int64)
        return cls(
            Prototypes(config.taxonomy, np.zeros(width, np.int64), np.zeros(width, np.int64), directions, lengths)
        )

    def read(self, taxonomy: Taxonomy) -> Prototypes:
        """The search runs on the CPU. The result is kept until loading or moving replaces the buffers."""
        buffers = [self.get_buffer(name) for name in STORED_NAMES]
        if list(map(id, buffers)) != list(map(id, self._read_from)):
            self._prototypes = Prototypes(taxonomy, *(buffer.cpu().numpy() for buffer in buffers))
            self._read_from = buffers
        return self._prototypes


class PrototypeMixin(Predictor):
    prototype_buffers: PrototypeBuffers | None
    device: torch.device

    @property
    def prototypes(self) -> Prototypes | None:
        return None if self.prototype_buffers is None else self.prototype_buffers.read(self.taxonomy)

    def set_prototypes(self, prototypes: Prototypes | None) -> None:
        self.prototype_buffers = None if prototypes is None else PrototypeBuffers(prototypes).to(self.device)
        self.config.describe_prototypes(prototypes is not None)

    def masses(self, pooled: Tensor) -> Masses | None:
        """`pooled` is `[rows, hidden]`."""
        prototypes = self.prototypes
        return None if prototypes is None else Masses(prototypes, pooled.detach().cpu().numpy())

    def with_mass_gradient(self, logits: Tensor, pooled: Tensor, masses: Masses, rows: Ints, nodes: Ints) -> Tensor:
        """The same logits of the candidates under `nodes`, with the masses' gradient towards `pooled`."""
        prototypes = self.prototypes
        assert prototypes is not None
        tensor = partial(torch.as_tensor, device=pooled.device)
        centred = nn.functional.normalize(pooled - pooled.new_tensor(prototypes.text_centre / UNIT), dim=-1)
        cosines = (centred[tensor(masses.rows)] * tensor(prototypes.vectors(masses.nodes))).sum(1)
        zeros_with_gradient = cosines - cosines.detach()
        terms = masses.terms(rows, nodes, *self.taxonomy.children_of(nodes))
        slopes = pooled.new_tensor(self.config.mass_weight * SHARPNESS * terms.shares)
        return logits.index_add(0, tensor(terms.candidates), slopes * zeros_with_gradient[tensor(terms.neighbours)])
