"""AdamW, with updates to the label tables that touch only the rows in the batch."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.training.recipes import Plan

MOST_DENSE_WEIGHTS = 2**24
"""On CUDA, a table of up to this many weights has a dense gradient. A sparse one makes the host wait."""


class GroupSettings(NamedTuple):
    lr: float
    weight_decay: float = 0.0
    eps: float = 1e-8
    lazy: bool = False
    """Only the rows that have a gradient are updated."""


class LazyAdamW(torch.optim.AdamW):
    """A `lazy` group is updated as in `SparseAdam`, without weight decay, whether its gradients are sparse or not.

    One optimizer serves both kinds, because a gradient scaler must skip or take a step as a whole.
    """

    def __init__(self, groups: list[dict[str, Any]], fused: bool) -> None:
        super().__init__(groups, fused=fused)
        self._step_supports_amp_scaling = False  # Have the scaler unscale the gradients and skip bad steps.

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and (parameter.grad.is_sparse or group.get("lazy")):
                    self._update_rows(parameter, parameter.grad, group)
                    parameter.grad = None
        super().step(closure)

    def _update_rows(self, table: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if not state:
            state.update(step=torch.tensor(0.0), exp_avg=torch.zeros_like(table), exp_avg_sq=torch.zeros_like(table))
        state["step"] += 1
        rows: Tensor | slice = slice(None)
        values = gradient
        if gradient.is_sparse:
            gradient = gradient.coalesce()
            rows = gradient.indices()[0]
            values = gradient.values()
        beta1, beta2 = group["betas"]
        mean = state["exp_avg"][rows].lerp(values, 1 - beta1)
        square = state["exp_avg_sq"][rows].lerp(values.square(), 1 - beta2)
        step_size = group["lr"] * (1 - beta2 ** state["step"]).sqrt() / (1 - beta1 ** state["step"])
        weights = table[rows] - step_size * mean / (square.sqrt() + group["eps"])
        is_touched = values.any(1, keepdim=True)
        for target, new in ((state["exp_avg"], mean), (state["exp_avg_sq"], square), (table, weights)):
            target[rows] = new if gradient.is_sparse else new.where(is_touched, target)


def make_lookup_tables_sparse(model: HierarchicalClassifier) -> list[nn.Embedding]:
    """Those for which that pays. `DistributedDataParallel` must leave them alone: NCCL cannot reduce such gradients."""
    tables = [table for table in model.lookup_tables() if _suits_sparse_gradients(table.weight)]
    for table in tables:
        table.sparse = True
    weights = {table.weight for table in tables}
    model._ddp_params_and_buffers_to_ignore = [name for name, weight in model.named_parameters() if weight in weights]
    return tables


def _suits_sparse_gradients(table: Tensor) -> bool:
    """Other devices, such as MPS, lack some of the operators."""
    return table.device.type == "cpu" or (table.device.type == "cuda" and table.numel() > MOST_DENSE_WEIGHTS)


def build_optimizer(model: HierarchicalClassifier, plan: Plan) -> LazyAdamW:
    label_settings = _label_settings(model, plan)
    in_encoder = set(model.encoder.parameters())
    groups: dict[GroupSettings, list[Tensor]] = defaultdict(list)
    for parameter in model.parameters():
        if parameter.requires_grad:
            rate = plan.learning_rate if parameter in in_encoder else plan.decoder_learning_rate
            usual = GroupSettings(rate, plan.weight_decay if parameter.ndim > 1 else 0.0)
            groups[label_settings.get(parameter, usual)].append(parameter)
    return LazyAdamW(
        [{"params": group, "peak_lr": own.lr, **own._asdict()} for own, group in groups.items()],
        fused=model.device.type in ("cpu", "cuda"),
    )


def _label_settings(model: HierarchicalClassifier, plan: Plan) -> dict[Tensor, GroupSettings]:
    """For the parameters that have a row per node."""
    settings = {}
    for table in model.node_vectors():
        rate = plan.label_learning_rate
        if model.generates_labels and plan.recipe != "paper":  # T5s' tables differ twentyfold in size.
            rate *= table.weight.detach().square().mean().sqrt().item()
        settings[table.weight] = GroupSettings(rate)
    biases = model.node_biases()
    if biases is not None:  # The logit scales the vectors, but not the biases.
        settings[biases] = GroupSettings(plan.label_learning_rate * model.config.scale)
    for lookup in model.lookup_tables():
        settings[lookup.weight] = settings[lookup.weight]._replace(eps=plan.label_epsilon, lazy=plan.recipe != "paper")
    return settings


def average_sparse_gradients(tables: Iterable[nn.Embedding], accelerator: Accelerator) -> None:
    """Merge each table's gradient, and average it over the processes by exchanging only the rows they touched."""
    for table in tables:
        assert table.weight.grad is not None
        gradient = table.weight.grad.coalesce()
        if accelerator.num_processes > 1:
            numbers = gradient.indices()[0] + 1  # Counted from 1, since the padding is 0.
            numbers, values = accelerator.gather(accelerator.pad_across_processes([numbers, gradient.values()]))
            is_row = numbers > 0
            rows = numbers[is_row] - 1
            values = values[is_row] / accelerator.num_processes
            gradient = torch.sparse_coo_tensor(rows[None], values, gradient.shape, check_invariants=False).coalesce()
        table.weight.grad = gradient


def clip_gradients(parameters: Iterable[Tensor], most: float) -> None:
    """`clip_grad_norm_` for dense and sparse gradients together."""
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    values = [gradient._values() if gradient.is_sparse else gradient for gradient in gradients]
    factor = (most / (nn.utils.get_total_norm(values) + 1e-6)).clamp(max=1)
    for own in values:
        own.mul_(factor)
