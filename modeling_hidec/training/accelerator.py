"""Accelerate: the device, the precision that it has, the trackers, and the work that only the main process does."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, PartialState
from accelerate.state import AcceleratorState, is_initialized
from accelerate.tracking import get_available_trackers
from accelerate.utils import broadcast_object_list

from constrained_generation.errors import HidecError
from modeling_hidec.hardware import BARRIER_TIMEOUT, launched_device, named_device, native_precisions
from modeling_hidec.models.classifier import HierarchicalClassifier

Result = TypeVar("Result")


def choose_precision(asked: str | None, device: torch.device) -> str:
    """`accelerate launch` says "no" whenever it was told nothing, so only its other values count as a request."""
    launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    if not asked and launched != "no":
        asked = launched
    native = [*native_precisions(device), "no"]
    if asked not in (None, *native):
        raise HidecError(
            f"This {device.type} device has no native {asked}, and emulating it is slower than full precision. "
            f"Use --mixed-precision {native[0]}."
        )
    return asked or native[0]


def make_accelerator(
    mixed_precision: str | None, report_to: str | None, output: Path, device: str | None = None
) -> Accelerator:
    """Trackers that write files do so in `OUTPUT.logs`."""
    trackers = [name.strip() for name in report_to.split(",")] if report_to else []
    available = [str(tracker) for tracker in get_available_trackers()] if trackers else []
    for name in trackers:
        if name not in available:
            raise HidecError(
                f"The tracker {name!r} is unknown or not installed (pip install {name}). Found: {available}."
            )
    chosen = _join_processes(device)
    precision = choose_precision(mixed_precision, chosen)
    if is_initialized():  # By an earlier training in this process, ours or another's.
        precision = AcceleratorState().mixed_precision
        if mixed_precision not in (None, precision) or (device and precision not in ("no", *native_precisions(chosen))):
            raise HidecError(f"Accelerate already uses the mixed precision {precision!r} here. Start a new process.")
    return Accelerator(
        mixed_precision=precision,
        log_with=trackers or None,
        project_dir=f"{output}.logs",
        # Some encoders have weights that one text never uses. Buffers do not change in training.
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)],
    )


def _join_processes(name: str | None) -> torch.device:
    """Returns this process's device, which Accelerate will use."""
    device = named_device(name) if name else launched_device()
    if os.environ.get("WORLD_SIZE", "1") == "1":
        # Accelerate has no argument for this, and keeps its first choice.
        PartialState(cpu=device.type == "cpu").device = device
        return device
    if device.index is not None:
        raise HidecError(f"Each process has a device of its own. Give --device {device.type}, without a number.")
    return PartialState(cpu=device.type == "cpu", timeout=BARRIER_TIMEOUT).device


def on_main_process(accelerator: Accelerator, work: Callable[[], Result]) -> Result:
    """Every process must call this, and gets the result. `work` must not exchange anything between them."""
    results: list[Any] = [work() if accelerator.is_main_process else None]
    return broadcast_object_list(results)[0]


def share_lexicon_and_calibration(accelerator: Accelerator, model: HierarchicalClassifier) -> None:
    config = model.config
    lexicon, shape, pair_texts, calibration = on_main_process(
        accelerator, lambda: (model.lexicon, config.lexicon_shape, config.lexical_pair_texts, model.calibration)
    )
    if not accelerator.is_main_process:
        model.set_lexicon(lexicon, shape.rows if shape else 0, pair_texts)
        model.set_calibration(calibration)
