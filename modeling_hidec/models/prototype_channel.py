"""Keeps the prototypes among a model's weights, and weighs a batch with them."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from constrained_generation.arrays import Ints
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.masses import SHARPNESS, LetterMatches, Masses
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.models.array_buffers import ArrayBuffers
from modeling_hidec.models.configuration import HierarchicalConfig


def prototypes_to_load_into(config: HierarchicalConfig) -> ArrayBuffers | None:
    if not config.has_prototypes:
        return None
    nodes = len(config.taxonomy) + 1
    prototypes = Prototypes(
        config.taxonomy,
        text_centre=np.zeros(config.hidden_size, np.int64),
        name_centre=np.zeros(config.hidden_size, np.int64),
        directions=np.zeros((nodes, config.hidden_size), np.int16),
        lengths=np.zeros(nodes, np.int64),
    )
    return ArrayBuffers(prototypes.stored())


class PrototypeMixin(Predictor):
    prototype_buffers: ArrayBuffers | None
    device: torch.device

    @property
    def prototypes(self) -> Prototypes | None:
        if self.prototype_buffers is None:
            return None
        return self.prototype_buffers.read(partial(Prototypes.from_stored, self.taxonomy))

    def set_prototypes(self, prototypes: Prototypes | None) -> None:
        self.prototype_buffers = None if prototypes is None else ArrayBuffers(prototypes.stored()).to(self.device)
        self.config.describe_prototypes(prototypes is not None)

    def masses(self, pooled: Tensor, letters: LetterMatches) -> Masses | None:
        """`pooled` is `[rows, hidden]`."""
        prototypes = self.prototypes
        if prototypes is None:
            return None
        return Masses(prototypes, pooled.detach().cpu().numpy(), self.config.nearest_prototypes, letters)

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
