"""Estimates a plan's time, and chooses the most thorough plan that a small CPU can afford."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import nn

from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.seq2tree.model import Seq2TreeForHierarchicalClassification
from modeling_hidec.training.corpus import names_per_epoch
from modeling_hidec.training.inputs import Inputs
from modeling_hidec.training.settings import Plan, Settings
from modeling_hidec.training.warm_start import describe

SMALL_CPU_FLOPS = 1e11
"""What two ordinary cores sustain in a forward pass. A constant, so that every CPU chooses the same recipe."""
NODE_SECONDS = 4.5e-4
"""What a training step spends in the head, per node of a row's labels."""
WORD_SECONDS = 2e-7
"""What fitting the lexical channel spends per token, for each child of each node of a row's labels."""
BUDGET_SECONDS = 15 * 60
FROZEN_SHARES, SHORT_TOKENS = (1 / 3, 2 / 3), 128
SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Workload:
    lengths: np.ndarray
    """The tokens of a sample of the texts."""
    rows: int
    validation_rows: int
    label_nodes: int
    name_tokens: float
    """Of all nodes."""
    name_rows: int
    """In an epoch that trains on names."""
    nodes: int
    token_seconds: float
    decodes_tokens: bool
    lexical_seconds: float

    @classmethod
    def of(cls, model: HierarchicalClassifier, inputs: Inputs) -> Self:
        texts, taxonomy, max_tokens = inputs.train.texts, inputs.taxonomy, model.config.max_tokens
        lengths = [len(ids) for ids in model.tokenize(texts[:: 1 + len(texts) // SAMPLE_ROWS])]
        names = [describe(taxonomy, node) for node in range(0, len(taxonomy), 1 + len(taxonomy) // SAMPLE_ROWS)]
        layers = [module for module in model.encoder.modules() if not isinstance(module, nn.Embedding)]
        nodes = NodeSets.from_lists(inputs.train.labels).with_ancestors(taxonomy).nodes
        children = np.bincount(taxonomy.parents_of(np.arange(len(taxonomy)))[1], minlength=taxonomy.root + 1)
        choices = children[nodes].sum() + children[taxonomy.root] * len(texts)
        return cls(
            np.array(lengths),
            len(texts),
            len(inputs.validation.texts),
            len(nodes),
            len(taxonomy) * float(np.mean([len(ids) for ids in model.tokenize(names, min(64, max_tokens))])),
            names_per_epoch(int(taxonomy.is_leaf.sum()), len(texts)) * inputs.single_path,
            len(taxonomy),
            2 * sum(p.numel() for layer in layers for p in layer.parameters(False)) / SMALL_CPU_FLOPS,
            isinstance(model, Seq2TreeForHierarchicalClassification),
            float(WORD_SECONDS * choices * np.mean(lengths)) * model.config.reads_words,
        )

    def seconds(self, plan: Plan) -> float:
        """A rough time on two cores. Backward passes and dropout are counted in forward passes."""
        per_epoch = 0 if plan.frozen else 1 + 1.5 * (1 - plan.frozen_share) if plan.frozen_share else 3.3
        passes = self.rows * (plan.warm_start + plan.epochs * per_epoch)
        passes += self.validation_rows * (1 if plan.frozen else 2 / 3 * (plan.epochs + 1))
        tokens = passes * np.minimum(self.lengths, plan.max_tokens).mean() + self.name_tokens * plan.warm_start
        if not plan.frozen:  # Calibration reads two thirds of the rows, and then all.
            tokens += 5 / 3 * self.validation_rows * np.minimum(self.lengths, plan.predict_tokens).mean()
        tokens += self.decodes_tokens * self.label_nodes * plan.epochs * 2 * per_epoch
        names = self.name_rows * plan.trains_on_names
        tokens += names * self.name_tokens / self.nodes * plan.epochs * per_epoch
        head_seconds = NODE_SECONDS * self.label_nodes * (1 + names / self.rows) * plan.epochs
        return float(tokens * self.token_seconds + head_seconds + self.lexical_seconds)


def choose_plan(settings: Settings, plans: list[Plan], workload: Workload, on_cpu: bool) -> Plan:
    """`plans` is the recipe that was asked for, or `full` and then `fast`."""
    first, *others = plans
    shares, last_resort = [first.frozen_share], first
    if on_cpu and others:
        shares += FROZEN_SHARES if settings.frozen_share is None else ()
        last_resort = others[0]
        if settings.max_tokens is None and workload.seconds(last_resort) > 2 * BUDGET_SECONDS:
            last_resort = last_resort.reading_at_most(SHORT_TOKENS)
    most = max(first.epochs, first.epochs_if_quick) if settings.epochs is None else first.epochs
    epochs = range(most, first.epochs - 1, -1)
    variants = [first.sparing(share, settings) for share in shares]
    candidates = (replace(variant, epochs=count) for variant in variants for count in epochs)
    return next((plan for plan in candidates if workload.seconds(plan) <= BUDGET_SECONDS), last_resort)


def duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute or so"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.0f} hours"
