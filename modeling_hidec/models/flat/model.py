"""The flat baseline of both papers: one linear layer over all nodes, each with a sigmoid of its own."""

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.flat.configuration import FlatConfig
from modeling_hidec.models.flat.search import flat_paths, sum_routes
from modeling_hidec.models.tensors import CalibrationFeatures, EncodedBatch

RIVALS = 256
"""Calibration weighs this many of a row's likeliest endings."""


class FlatForHierarchicalClassification(EncoderClassifier):
    """A text encoder under one linear layer."""

    config_class = FlatConfig
    config: FlatConfig
    may_end: Tensor
    """`[nodes + 1]`: where a single path may end, the root included. Training keeps the leaves and what it saw."""

    def __init__(self, config: FlatConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config, encoder)
        self.classifier = nn.Linear(config.hidden_size, len(config.taxonomy))
        self.register_buffer("may_end", torch.ones(len(config.taxonomy) + 1, dtype=torch.bool))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if module is self:
            nn.init.ones_(self.may_end)

    def logits(self, text: EncodedBatch) -> Tensor:
        """`[rows, nodes]`"""
        pooled = (self.pool(text) if self.config.pooled_text else self.mean_state(text)) * self.config.scale
        with torch.autocast(pooled.device.type, enabled=False):
            return nn.functional.linear(pooled, self.classifier.weight.float(), self.classifier.bias.float())

    def head_loss(self, text: EncodedBatch, labels: NodeSets) -> Tensor:
        gold, logits = labels.with_ancestors(self.taxonomy), self.logits(text)
        return nn.functional.softplus(logits).sum() - logits[gold.rows, gold.nodes].sum()  # Binary cross-entropy.

    def summed_log_scores(self, text: EncodedBatch, nodes: Ints) -> Tensor:
        """A single path's score depends on the whole route; otherwise a node stands alone."""
        chosen = NodeSets(len(nodes), np.arange(len(nodes)), nodes)
        chosen = chosen.with_ancestors(self.taxonomy, one_route=True) if self.rule().single_path else chosen
        return nn.functional.logsigmoid(self.logits(text)[chosen.rows, chosen.nodes]).sum()

    def head_paths(self, text: EncodedBatch, rule: Rule) -> Paths:
        logits, may_end = self.logits(text).cpu().numpy(), self.may_end.cpu().numpy()
        return flat_paths(self.taxonomy, self.config, rule, logits, may_end)

    def choices(self, text: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        """Each row chooses among all endings. Only single-path calibration asks."""
        sums = sum_routes(self.taxonomy, np.pad(self.logits(text).cpu().numpy().T, ((0, 1), (0, 0)))).T
        gold = np.zeros(sums.shape, bool)
        gold[labels.rows, labels.nodes] = True
        gold[:, -1] = labels.counts() == 0
        may_end = self.may_end.cpu().numpy()
        gold &= may_end
        ranked = np.argsort(np.where(gold, -np.inf, np.where(may_end, -sums, np.inf)), axis=1)[
            :, : min(RIVALS, may_end.sum())
        ]
        depths = self.taxonomy.levels[ranked][gold.any(1)]
        sums, gold = (np.take_along_axis(x, ranked, 1)[gold.any(1)] for x in (sums, gold))
        groups = np.repeat(np.arange(len(sums)), sums.shape[1])
        features = np.column_stack([sums.ravel(), np.zeros((sums.size, 2)), depths.ravel(), np.zeros(sums.size)])
        return CalibrationFeatures(features, groups, (gold / gold.sum(1, keepdims=True)).ravel())
