"""Estimates a plan's time, and chooses the most thorough plan that a small CPU can afford."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import nn

from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.classifier import NAME_TOKENS, describe
from modeling_hidec.training.corpus import names_per_epoch
from modeling_hidec.training.inputs import Inputs
from modeling_hidec.training.recipes import Plan
from modeling_hidec.training.settings import Settings

SMALL_CPU_FLOPS = 1e11
"""What two ordinary cores sustain in a forward pass. A constant, so that every CPU chooses the same recipe."""
NODE_SECONDS = 4.5e-4
"""What a training step spends in the head, per node of a row's labels."""
WORD_SECONDS = 2e-7
"""What fitting the lexical channel spends per token, for each child of each node of a row's labels."""
TRIAL_SHARE = 0.8
BUDGET_SECONDS = 15 * 60
FROZEN_SHARES = (1 / 3, 2 / 3)
MANY_ROWS = 12_000
FOR_MANY_ROWS: dict[str, Any] = {"epochs": 3, "frozen_share": 2 / 3, "learning_rate": 4e-4}
"""With so many rows, this is nearly as accurate as more epochs on the whole encoder, in about a third of the time."""
SHORT_TOKENS = 128
SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Workload:
    lengths: np.ndarray
    """The tokens of a sample of the texts."""
    rows: int
    validation_rows: int
    label_nodes: int
    """The nodes on all training rows' paths."""
    nodes: int
    name_length: float
    """The mean tokens of a node's name."""
    name_rows: int
    """In an epoch that trains on names."""
    token_seconds: float
    """For one token in one forward pass."""
    generates_labels: bool
    lexical_seconds: float
    has_trial: bool

    @classmethod
    def of(cls, model: HierarchicalClassifier, inputs: Inputs) -> Self:
        texts = inputs.train.texts
        taxonomy = inputs.taxonomy
        lengths = np.array([len(ids) for ids in model.tokenize(texts[:: 1 + len(texts) // SAMPLE_ROWS])])
        names = [describe(taxonomy, node) for node in range(0, len(taxonomy), 1 + len(taxonomy) // SAMPLE_ROWS)]
        name_lengths = [len(ids) for ids in model.tokenize(names, min(NAME_TOKENS, model.config.max_tokens))]
        layers = [module for module in model.encoder.modules() if not isinstance(module, nn.Embedding)]
        weights = sum(parameter.numel() for layer in layers for parameter in layer.parameters(recurse=False))

        label_nodes = NodeSets.from_lists(inputs.train.labels).with_ancestors(taxonomy).nodes
        children = taxonomy.child_counts
        candidates = children[label_nodes].sum() + children[taxonomy.root] * len(texts)
        return cls(
            lengths=lengths,
            rows=len(texts),
            validation_rows=len(inputs.validation.texts),
            label_nodes=len(label_nodes),
            nodes=len(taxonomy),
            name_length=float(np.mean(name_lengths)),
            name_rows=names_per_epoch(int(taxonomy.is_leaf.sum()), len(texts)) if inputs.single_path else 0,
            token_seconds=2 * weights / SMALL_CPU_FLOPS,
            generates_labels=model.generates_labels,
            lexical_seconds=float(WORD_SECONDS * candidates * lengths.mean()) if model.config.reads_words else 0.0,
            has_trial=inputs.is_small,
        )

    def seconds(self, plan: Plan) -> float:
        """A rough time on two cores."""
        names = self.name_rows if plan.trains_on_names else 0
        head_seconds = NODE_SECONDS * self.label_nodes * (1 + names / self.rows) * plan.epochs
        seconds = float(self._forward_tokens(plan, names) * self.token_seconds + head_seconds + self.lexical_seconds)
        return (1 + TRIAL_SHARE) * seconds if self.has_trial and plan.epochs else seconds

    def _forward_tokens(self, plan: Plan, names: int) -> float:
        """The encoder's work, as tokens in a forward pass."""
        length = np.minimum(self.lengths, plan.max_tokens).mean()
        tokens = 0.0
        if plan.warm_start:
            tokens += self.rows * length + self.nodes * self.name_length
        if plan.frozen:
            return tokens + self.validation_rows * length

        epoch_tokens = self.rows * length + names * self.name_length
        if self.generates_labels:
            epoch_tokens += 2 * self.label_nodes
        step_passes = 1 + 1.5 * (1 - plan.frozen_share) if plan.frozen_share else 3.3  # With backward and dropout.
        tokens += plan.epochs * step_passes * epoch_tokens
        fitting_rows = 2 / 3 * self.validation_rows
        tokens += (plan.epochs + 1) * fitting_rows * length
        calibration_rows = fitting_rows + self.validation_rows
        return tokens + calibration_rows * np.minimum(self.lengths, plan.predict_tokens).mean()


def choose_plan(settings: Settings, plans: list[Plan], workload: Workload, on_cpu: bool) -> Plan:
    """`plans` is the recipe that was asked for, or `full` and then `fast`."""
    preferred = plans[0]
    shares = [preferred.frozen_share]
    last_resort = preferred
    if on_cpu and len(plans) > 1:
        if settings.frozen_share is None:
            shares += FROZEN_SHARES
        last_resort = plans[1]
        if settings.max_tokens is None and workload.seconds(last_resort) > 2 * BUDGET_SECONDS:
            last_resort = last_resort.reading_at_most(SHORT_TOKENS)
        if workload.rows >= MANY_ROWS and settings.epochs is None and settings.frozen_share is None:
            plan = replace(preferred, **FOR_MANY_ROWS, epochs_if_quick=0)
            plan = plan if settings.learning_rate is None else replace(plan, learning_rate=settings.learning_rate)
            return plan if workload.seconds(plan) <= BUDGET_SECONDS else last_resort

    most_epochs = max(preferred.epochs, preferred.epochs_if_quick) if settings.epochs is None else preferred.epochs
    for share in shares:
        for epochs in range(most_epochs, preferred.epochs - 1, -1):
            plan = replace(preferred.with_frozen_share(share, settings), epochs=epochs)
            if workload.seconds(plan) <= BUDGET_SECONDS:
                return plan
    return last_resort


def duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute or so"
    return f"about {seconds / 60:.0f} minutes" if seconds < 7200 else f"about {seconds / 3600:.0f} hours"
