"""The flat baseline of both papers: one linear layer over all nodes, each with a sigmoid of its own."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from constrained_generation.arrays import Floats, Ints

from .batching import Text
from .configuration_flat import FlatConfig
from .decisions import Paths, Rule, along_fixed_routes
from .encoder_classifier import EncoderClassifier
from .node_sets import NodeSets
from .search import sigmoid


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

    def rule(self, top_k: int | None = None, leaves_only: bool = False, threshold: float | None = None) -> Rule:
        rule = super().rule(top_k, leaves_only, threshold)
        return rule if self.config.ancestor_repair else replace(rule, single_path=False, implies_ancestors=False)

    def logits(self, text: Text) -> Tensor:
        """`[rows, nodes]`"""
        pooled = (self.pool(text) if self.config.pooled_text else self.mean_state(text)) * self.config.scale
        with torch.autocast(pooled.device.type, enabled=False):
            return nn.functional.linear(pooled, self.classifier.weight.float(), self.classifier.bias.float())

    def head_loss(self, text: Text, labels: NodeSets) -> Tensor:
        gold, logits = labels.with_ancestors(self.taxonomy), self.logits(text)
        return nn.functional.softplus(logits).sum() - logits[gold.rows, gold.nodes].sum()  # Binary cross-entropy.

    def summed_log_scores(self, text: Text, nodes: Ints) -> Tensor:
        """A single path's score depends on the whole route; otherwise a node stands alone."""
        chosen = NodeSets(len(nodes), np.arange(len(nodes)), nodes)
        chosen = chosen.with_ancestors(self.taxonomy, one_route=True) if self.rule().single_path else chosen
        return nn.functional.logsigmoid(self.logits(text)[chosen.rows, chosen.nodes]).sum()

    def head_paths(self, text: Text) -> Paths:
        logits = np.pad(self.logits(text).cpu().numpy().T.astype(np.float64), ((0, 1), (0, 0)))
        scores, endings = self._one_path(logits) if self.rule().single_path else self._many_paths(logits)
        return self._best_paths(scores, endings)

    def _one_path(self, logits: Floats) -> tuple[Floats, Floats]:
        """Scores and endings, all `[nodes + 1, rows]`, given that the independent sigmoids spell one valid path."""
        parents, layers = self.taxonomy.first_parents, self.taxonomy.layers
        for layer in layers:
            logits[layer] += logits[parents[layer]]
        logits[~self.may_end.cpu().numpy()] = -np.inf
        endings = np.exp(logits - logits.max(0))
        endings /= endings.sum(0)
        scores = endings.copy()
        for layer in reversed(layers):
            np.add.at(scores, parents[layer], scores[layer])
        return scores, endings

    def _many_paths(self, logits: Floats) -> tuple[Floats, Floats]:
        """As `_one_path`. Repair raises each node to the best score below it."""
        scores = sigmoid(logits)
        scores[self.taxonomy.root] = 1
        best_child = np.zeros_like(scores)
        for layer in reversed(self.taxonomy.layers):
            if self.config.ancestor_repair:
                scores[layer] = np.maximum(scores[layer], best_child[layer])
            owners, parents = self.taxonomy.parents_of(layer)
            np.maximum.at(best_child, parents, scores[layer[owners]])
        return scores, np.maximum(scores - best_child, 0)

    def _best_paths(self, scores: Floats, endings: Floats) -> Paths:
        """The fixed routes to the root, to every node that reaches the threshold, and to the runners-up."""
        taxonomy, size = self.taxonomy, scores.shape[1]
        keep = scores >= max(self.config.threshold, 0.01)
        keep[taxonomy.root] = True
        count = min(self.config.beam * taxonomy.depth, len(taxonomy))
        for values in (scores, endings, endings * taxonomy.is_leaf[:, None]):
            np.put_along_axis(keep, np.argpartition(-values, count, axis=0)[:count], True, axis=0)
        kept = NodeSets(size, *keep.T.nonzero()).with_ancestors(taxonomy, one_route=True)
        rows, nodes = kept.rows, kept.nodes
        return along_fixed_routes(taxonomy, size, rows, nodes, scores[nodes, rows], endings[nodes, rows])
