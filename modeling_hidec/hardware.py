"""What this machine can do."""

import os

import torch


def best_device(cpu: bool = False) -> torch.device:
    accelerator = torch.accelerator.current_accelerator() if not cpu and torch.accelerator.is_available() else None
    return accelerator or torch.device("cpu")


def launched_device() -> torch.device:
    """The best one, unless `accelerate launch` was told to use the CPU."""
    return best_device(cpu=os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("true", "1"))


def native_precisions(device: torch.device) -> list[str]:
    """The half precisions that `device` computes in hardware, best first. Emulating one is slower than fp32."""
    if device.type == "cuda":
        return ["bf16", "fp16"] if torch.cuda.is_bf16_supported(including_emulation=False) else ["fp16"]
    if device.type == "xpu":
        return ["bf16"] if torch.xpu.is_bf16_supported() else []
    has_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return ["bf16"] if device.type == "cpu" and has_bf16() else []
