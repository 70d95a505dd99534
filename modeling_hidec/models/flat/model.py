"""The flat baseline of both papers: one linear layer over all nodes, each with a sigmoid of its own."""

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.evidence.scorer import FeatureWeights
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.flat.configuration import FlatConfig
from modeling_hidec.models.flat.search import flat_paths, sum_routes
from modeling_hidec.models.moving import moved
from modeling_hidec.models.records import BiasCounts, BiasSample, CalibrationFeatures, EncodedBatch, NodeTable
from modeling_hidec.models.sequence_classification import NodeLogits

RIVALS = 256
"""Calibration weighs this many of a row's likeliest endings."""


class FullPrecisionLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x.float(), self.weight.float(), self.bias.float())


class FlatForHierarchicalClassification(EncoderClassifier):
    """A text encoder under one linear layer."""

    config_class = FlatConfig
    config: FlatConfig
    may_end: Tensor
    """`[nodes + 1]`: where a single path may end, the root included. Training keeps the leaves and what it saw."""

    def __init__(self, config: FlatConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config, encoder)
        self.classifier = FullPrecisionLinear(config.hidden_size, len(config.taxonomy))
        self.register_buffer("may_end", torch.ones(len(config.taxonomy) + 1, dtype=torch.bool))
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if module is self:
            nn.init.ones_(self.may_end)

    def logits(self, batch: EncodedBatch) -> Tensor:
        """`[rows, nodes]`"""
        pooled = self.pool(batch) if self.config.pooled_text else self.pooling(batch.states, batch.mask)
        pooled = pooled * self.config.scale
        with torch.autocast(pooled.device.type, enabled=False):
            return self.classifier(pooled)

    def head_loss(self, batch: EncodedBatch, labels: NodeSets) -> Tensor:
        """Binary cross-entropy, without a dense table of targets."""
        gold = labels.with_ancestors(self.taxonomy)
        logits = self.logits(batch)
        cells = moved(torch.from_numpy(gold.rows * len(self.taxonomy) + gold.nodes), logits.device)
        return nn.functional.softplus(logits).sum() - logits.flatten().index_select(0, cells).sum()

    def head_paths(self, batch: EncodedBatch, rule: Rule) -> Paths:
        logits = self.logits(batch).cpu().numpy()
        return flat_paths(self.taxonomy, self.config, rule, logits, self.may_end.cpu().numpy())

    def summed_log_scores(self, batch: EncodedBatch, nodes: Ints) -> Tensor:
        """A single path's score depends on the whole route. Otherwise a node stands alone."""
        chosen = NodeSets(len(nodes), np.arange(len(nodes)), nodes)
        if self.config.decides_one_path:
            chosen = chosen.with_ancestors(self.taxonomy, one_route=True)
        return nn.functional.logsigmoid(self.logits(batch)[chosen.rows, chosen.nodes]).sum()

    def calibration_features(self, batch: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        """For single-path data: each row chooses among its right ending and the likeliest others."""
        with_root = np.pad(self.logits(batch).cpu().numpy().T, ((0, 1), (0, 0)))
        route_logits = sum_routes(self.taxonomy, with_root).T
        may_end = self.may_end.cpu().numpy()
        gold = np.zeros(route_logits.shape, bool)
        gold[labels.rows, labels.nodes] = True
        gold[:, self.taxonomy.root] = labels.counts() == 0
        gold &= may_end
        usable = gold.any(1)
        gold = gold[usable]
        route_logits = route_logits[usable]

        priorities = np.where(may_end, -route_logits, np.inf)
        priorities[gold] = -np.inf
        endings = np.argsort(priorities, axis=1)[:, : min(RIVALS, may_end.sum())]
        gold = np.take_along_axis(gold, endings, 1)
        logits = np.take_along_axis(route_logits, endings, 1).ravel()
        zeros = np.zeros(len(logits))
        steps = self.taxonomy.levels[endings].ravel().astype(float)  # The child bias counts once for each.
        others = [steps if name == "child_bias" else zeros for name in FeatureWeights._fields]
        groups = np.repeat(np.arange(len(endings)), endings.shape[1])
        targets = gold / gold.sum(1, keepdims=True)
        return CalibrationFeatures(np.column_stack([logits, *others]), groups, targets.ravel())

    def node_vectors(self) -> list[NodeTable]:
        return [NodeTable(self.classifier.weight)]

    def node_biases(self) -> Tensor:
        return self.classifier.bias

    @torch.no_grad()
    def set_node_vectors(self, vectors: Tensor) -> None:
        self.classifier.weight.copy_(vectors)

    def bias_counts(self, labels: NodeSets) -> list[BiasCounts]:
        visits = np.bincount(labels.with_ancestors(self.taxonomy).nodes, minlength=self.taxonomy.root + 1)
        visits[self.taxonomy.root] = labels.size
        return [BiasCounts(self.classifier.bias.detach(), visits, np.full_like(visits, labels.size))]

    def bias_samples(self, batch: EncodedBatch, labels: NodeSets) -> list[BiasSample]:
        logits = self.logits(batch).cpu().numpy()
        rows, nodes = np.indices(logits.shape).reshape(2, -1)
        return [BiasSample(nodes, logits.ravel(), labels.with_ancestors(self.taxonomy).contains(rows, nodes))]

    def note_endings(self, labels: list[list[int]], keep_earlier: bool) -> None:
        """A single path may end at a leaf, or where a training row does."""
        may_end = self.taxonomy.is_leaf.copy()
        if keep_earlier:
            may_end |= self.may_end.cpu().numpy()
        for nodes in labels:
            may_end[nodes or self.taxonomy.root] = True
        self.may_end.copy_(torch.from_numpy(may_end))

    def reset_endings(self, added: Ints, former_leaves: Ints) -> None:
        self.may_end[added] = False
        self.may_end[self.taxonomy.is_leaf.nonzero()[0]] = True

    def _per_node_tables(self) -> list[NodeTable]:
        return [*super()._per_node_tables(), NodeTable(self.may_end)]


class FlatForSequenceClassification(NodeLogits, FlatForHierarchicalClassification):
    """The flat model with `logits` over the nodes."""

    config_class = FlatConfig
