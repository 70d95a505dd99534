"""AdamW, with updates to the label tables that touch only the rows in the batch."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.seq2tree.model import Seq2TreeForHierarchicalClassification
from modeling_hidec.training.settings import Plan


class Pace(NamedTuple):
    lr: float
    weight_decay: float = 0.0
    eps: float = 1e-8


class LazyAdamW(torch.optim.AdamW):
    """A parameter with a sparse gradient is updated as in `SparseAdam`, without weight decay.

    One optimizer serves both kinds, because a gradient scaler must skip or take a step as a whole.
    """

    def __init__(self, groups: list[dict[str, Any]], fused: bool) -> None:
        super().__init__(groups, fused=fused)
        self._step_supports_amp_scaling = False  # Have the scaler unscale the gradients and skip bad steps.

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None and parameter.grad.is_sparse:
                    self._update_rows(parameter, parameter.grad.coalesce(), group)
                    parameter.grad = None
        super().step(closure)

    def _update_rows(self, table: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[table]
        if not state:
            state.update(step=torch.tensor(0.0), exp_avg=torch.zeros_like(table), exp_avg_sq=torch.zeros_like(table))
        state["step"] += 1
        rows, values, (beta1, beta2), step = gradient.indices()[0], gradient.values(), group["betas"], state["step"]
        mean = state["exp_avg"][rows] = state["exp_avg"][rows].lerp(values, 1 - beta1)
        square = state["exp_avg_sq"][rows] = state["exp_avg_sq"][rows].lerp(values.square(), 1 - beta2)
        size = group["lr"] * (1 - beta2**step).sqrt() / (1 - beta1**step)
        table[rows] -= size * mean / (square.sqrt() + group["eps"])


def make_label_tables_sparse(model: HierarchicalClassifier) -> list[nn.Embedding]:
    """`DistributedDataParallel` must leave these tables alone: NCCL cannot reduce sparse gradients."""
    tables = {name: module for name, module in model.named_modules() if name in model.label_tables}
    for table in tables.values():
        table.sparse = True
    model._ddp_params_and_buffers_to_ignore = [f"{name}.weight" for name in tables]
    return list(tables.values())


def build_optimizer(model: HierarchicalClassifier, plan: Plan) -> LazyAdamW:
    groups: dict[Pace, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            groups.setdefault(_pace(model, plan, name, parameter), []).append(parameter)
    return LazyAdamW(
        [{"params": group, "peak_lr": pace.lr, **pace._asdict()} for pace, group in groups.items()],
        fused=model.device.type in ("cpu", "cuda"),
    )


def _pace(model: HierarchicalClassifier, plan: Plan, name: str, parameter: Tensor) -> Pace:
    is_table = name.removesuffix(".weight") in model.label_tables
    if is_table or name.startswith("classifier."):
        rate = plan.label_learning_rate
        if name in ("label_biases.weight", "classifier.bias"):  # A bias is not scaled in the logit, as vectors are.
            rate *= model.config.scale
        elif isinstance(model, Seq2TreeForHierarchicalClassification) and plan.recipe != "paper":
            rate *= parameter.detach().square().mean().sqrt().item()  # T5s' tables differ twentyfold in size.
        return Pace(rate, eps=plan.label_epsilon) if is_table else Pace(rate)
    rate = plan.learning_rate if name.startswith(("encoder.", "shared.")) else plan.decoder_learning_rate
    return Pace(rate, plan.weight_decay if parameter.ndim > 1 else 0.0)


def average_sparse_gradients(tables: Iterable[nn.Embedding], accelerator: Accelerator) -> None:
    """Merge each table's gradient, and average it over the processes by exchanging only the rows they touched."""
    for table in tables:
        assert table.weight.grad is not None
        gradient = table.weight.grad.coalesce()
        if accelerator.num_processes > 1:
            parts = accelerator.pad_across_processes([gradient.indices()[0] + 1, gradient.values()])  # Pads with 0.
            rows, values = accelerator.gather(parts)
            rows, values = rows[rows > 0] - 1, values[rows > 0] / accelerator.num_processes
            gradient = torch.sparse_coo_tensor(rows[None], values, gradient.shape, check_invariants=False).coalesce()
        table.weight.grad = gradient


def clip_gradients(parameters: Iterable[Tensor], most: float) -> None:
    """`clip_grad_norm_` for dense and sparse gradients together."""
    gradients = [p.grad._values() if p.grad.is_sparse else p.grad for p in parameters if p.grad is not None]
    factor = (most / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(factor)
