"""The training loop. It knows a model only by its loss and its scored paths."""

import math
import time
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor

from constrained_generation.arrays import Ints
from constrained_generation.errors import HidecError
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus, names_per_epoch
from modeling_hidec.training.optimizer import (
    average_sparse_gradients,
    build_optimizer,
    clip_gradients,
    make_lookup_tables_sparse,
)
from modeling_hidec.training.recipes import Plan
from modeling_hidec.training.validation import validate
from modeling_hidec.training.workspace import Resumption

LOG_EVERY = 10


@dataclass
class Record:
    """How far a run has come. With the weights and the optimizer's state, this is all that a resume needs."""

    step: int = 0
    epoch_loss: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)
    """One entry per finished epoch. Epoch 0 is the model before any step."""
    best: dict[str, Any] | None = None
    """The epoch, threshold and validation scores of `best_weights`."""
    best_weights: dict[str, Tensor] | None = None


class UnreadLoss(NamedTuple):
    """A step's loss, still on the device. Reading it at once would make the host wait for each step."""

    share: Tensor
    """This process's part of it."""
    rows: int


class Loop:
    """Each step's rows and random numbers follow from the seed and the step's number, so a resume is exact."""

    def __init__(
        self,
        train: Corpus,
        validation: Corpus,
        plan: Plan,
        accelerator: Accelerator,
        progress: Progress,
        tune: bool,
        names: int = 0,
    ) -> None:
        """The last `names` rows of `train` are labels' names."""
        self.train = train
        self.validation = validation
        self.model = train.model
        self.plan = plan
        self.accelerator = accelerator
        self.progress = progress
        self.tune = tune
        self.names = names
        self.sparse_tables = [] if plan.recipe == "paper" else make_lookup_tables_sparse(self.model)
        self.wrapped, self.optimizer = accelerator.prepare(self.model, build_optimizer(self.model, plan))
        texts = len(train) - names
        self.epoch_rows = texts + names_per_epoch(names, texts)
        self.steps_per_epoch = math.ceil(self.epoch_rows / plan.step_rows)
        self.total_steps = self.steps_per_epoch * plan.epochs
        self.record = Record()
        self.unread: list[UnreadLoss] = []

    def restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["weights"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        if self.accelerator.scaler is not None:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        self.record = Record(**state["record"])
        self.progress.say(f"Resuming at step {self.record.step:,} of {self.total_steps:,}.")

    def run(self, workspace: Resumption, save_every: float) -> Record:
        """Train to the end, and leave the model with its best weights."""
        record = self.record
        plan = self.plan
        if not record.history:
            self._finish_epoch()
            self._save(workspace)
        saved = time.monotonic()
        self.model.train()
        self.model.encoder.train(not plan.frozen_share)  # On a CPU, dropout takes a quarter of a step.
        with self.progress.bar("Training", self.total_steps, "step", record.step) as bar:
            while record.step < self.total_steps and not self._has_stalled():
                epoch, done = divmod(record.step, self.steps_per_epoch)
                for rows in self.train.steps(plan.step_rows, plan.seed, epoch, self.names)[done:]:
                    self._step(rows)
                    bar.update()
                    if record.step % self.steps_per_epoch == 0:
                        self._finish_epoch()
                    if not self.unread and time.monotonic() - saved >= save_every:  # Only checked steps are saved.
                        self._save(workspace)
                        saved = time.monotonic()
        if record.step < self.total_steps:
            self.progress.say(f"Stopped early, as {plan.patience} epochs in a row scored lower. The best one is kept.")
        if record.best_weights:
            self.model.load_state_dict(record.best_weights, strict=False)
        for table in self.sparse_tables:
            table.sparse = False
        self.accelerator.unwrap_model(self.wrapped, keep_fp32_wrapper=False).eval()
        for name in ("forward", "_is_accelerate_prepared"):  # Accelerate leaves these, and a copy would share them.
            self.model.__dict__.pop(name, None)
        return record

    def accumulate_gradients(self, rows: Ints) -> Tensor:
        """Give every process the gradient of the mean loss over `rows`, however they divide.

        Returns this process's part of that loss.
        """
        accelerator = self.accelerator
        processes = accelerator.num_processes
        passes = np.array_split(rows, math.ceil(len(rows) / self.plan.batch_size))
        total = torch.zeros((), device=accelerator.device)
        excerpt = partial(self.train.excerpt, reach=self.plan.excerpt_reach, seed=[self.plan.seed, self.record.step])
        for number, shared in enumerate(passes, 1):
            own = shared[accelerator.process_index :: processes]
            with accelerator.no_sync(self.wrapped) if number < len(passes) else nullcontext():
                taken = own if len(own) else shared[:1]  # An idle process joins in with weight 0.
                batch = self.train.batch(taken, with_labels=False, read=excerpt)
                loss = self.wrapped(**batch, labels=self.train.labels_of(taken))["loss"] * (len(own) / len(rows))
                accelerator.backward(loss * processes)
            total += loss.detach()
        average_sparse_gradients(self.sparse_tables, accelerator)
        return total

    def _step(self, rows: Ints) -> None:
        record = self.record
        accelerator = self.accelerator
        entropy = np.random.SeedSequence([self.plan.seed, record.step, accelerator.process_index])
        torch.manual_seed(int(entropy.generate_state(1)[0]))
        factor = self._schedule()
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor

        self.unread.append(UnreadLoss(self.accumulate_gradients(rows), len(rows)))
        accelerator.unscale_gradients()
        clip_gradients(self.model.parameters(), self.plan.max_gradient_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        record.step += 1
        is_logged = record.step % LOG_EVERY == 0
        if is_logged or self.model.on_cpu:
            *_, loss = self._read_losses()
        if is_logged:
            accelerator.log({"train/loss": loss, "train/schedule": factor}, step=record.step)

    def _read_losses(self) -> list[float]:
        """Check the unread ones, and add them to the epoch's. Every process must call this at the same step."""
        if not self.unread:
            return []
        record = self.record
        losses = self.accelerator.reduce(torch.stack([own.share for own in self.unread]), "sum").cpu().tolist()
        for step, (loss, own) in enumerate(zip(losses, self.unread, strict=True), record.step - len(losses) + 1):
            if not math.isfinite(loss):
                raise HidecError(f"The loss became {loss} at step {step}. Try lower rates or --mixed-precision no.")
            record.epoch_loss += loss * own.rows / self.epoch_rows
        self.unread = []
        return losses

    def _schedule(self) -> float:
        """The share of the peak rates at this step: a linear rise, and then a linear fall."""
        step = self.record.step
        warmup = max(1, round(self.plan.warmup * self.total_steps))
        rising = (step + 1) / warmup
        falling = (self.total_steps - step) / max(1, self.total_steps - warmup)
        return min(rising, falling)

    def _finish_epoch(self) -> None:
        record = self.record
        self._read_losses()
        epoch = len(record.history)
        entry: dict[str, Any] = {"loss": record.epoch_loss} if epoch else {}
        may_be_kept = epoch > 0 or self.plan.warm_start or not self.total_steps
        if len(self.validation) and may_be_kept:
            scores, threshold = validate(self.validation, self.accelerator, self.tune)
            entry |= {"micro_f1": scores["micro_f1"], "macro_f1": scores["macro_f1"]}
            if record.best is None or scores["micro_f1"] >= record.best["scores"]["micro_f1"]:
                record.best = {"epoch": epoch, "threshold": threshold, "scores": scores}
                record.best_weights = {name: value.to("cpu", copy=True) for name, value in self._weights().items()}
        record.history.append({"epoch": epoch, **entry})
        record.epoch_loss = 0.0
        if entry:
            self.accelerator.log({f"epoch/{name}": value for name, value in entry.items()}, step=record.step)
            self.progress.say(f"Epoch {epoch}: " + ", ".join(f"{name} {value:.2f}" for name, value in entry.items()))

    def _has_stalled(self) -> bool:
        best = self.record.best
        return best is not None and len(self.record.history) - 1 - best["epoch"] >= self.plan.patience

    def _weights(self) -> dict[str, Tensor]:
        """All but the frozen ones, which a resumed run loads afresh."""
        frozen = {name for name, p in self.model.named_parameters(remove_duplicate=False) if not p.requires_grad}
        return {name: value for name, value in self.model.state_dict().items() if name not in frozen}

    def _save(self, workspace: Resumption) -> None:
        if self.accelerator.is_main_process:
            scaler = self.accelerator.scaler
            workspace.save_state(
                {
                    "weights": self._weights(),
                    "optimizer": self.optimizer.state_dict(),
                    "scaler": None if scaler is None else scaler.state_dict(),
                    "record": vars(self.record),
                }
            )
