"""What this machine can do."""

import os
from datetime import timedelta

import torch

from constrained_generation.errors import HidecError

BARRIER_TIMEOUT = timedelta(days=7)
"""How long a process waits for the others. One may work alone for hours, and the launcher ends all if one dies."""


def best_device(cpu: bool = False) -> torch.device:
    """The accelerator, unless there is none or `cpu` is asked for."""
    if cpu or not torch.accelerator.is_available():
        return torch.device("cpu")
    return torch.accelerator.current_accelerator() or torch.device("cpu")


def named_device(name: str | int | torch.device | None) -> torch.device:
    """The device of this name, if this machine has it. Without a name, the best."""
    best = best_device()
    if name is None:
        return best
    count = 0 if best.type == "cpu" else torch.accelerator.device_count()
    names = ["cpu", *(f"{best.type}:{index}" for index in range(count))]
    if isinstance(name, int):  # As in torch, a number is one of the accelerators.
        name = f"{best.type}:{name}"
    if str(name) not in (*names, "cpu:0", best.type):
        raise HidecError(f"There is no device {str(name)!r} here. This machine has {', '.join(names)}.")
    return torch.device(name)


def launched_device() -> torch.device:
    """The best device, unless `accelerate launch` was told to use the CPU."""
    use_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1")
    return best_device(cpu=use_cpu)


def native_precisions(device: torch.device) -> list[str]:
    """The half precisions that `device` computes in hardware, best first. Emulating one is slower than fp32."""
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return ["bf16", "fp16"]
        return ["fp16"]
    if device.type == "xpu" and torch.xpu.is_bf16_supported():
        return ["bf16"]
    if device.type == "cpu" and _cpu_has_bf16():
        return ["bf16"]
    return []


def _cpu_has_bf16() -> bool:
    """torch tells this only through a private function, which a later version may lack."""
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    return is_supported is not None and is_supported()
