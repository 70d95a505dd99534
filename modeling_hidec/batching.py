"""Cuts rows into batches of similar length, so that little of the work is padding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Ints

TOKENS_PER_BATCH = 4096
"""Inference batches hold about this many tokens on a CPU, where larger ones fall out of the cache."""


class Text(NamedTuple):
    states: Tensor
    """`[rows, length, hidden]`"""
    mask: Tensor
    """`[rows, length]`"""


def valid_unicode(text: str) -> str:
    """Tokenizers refuse lone surrogates. Each becomes a question mark, so offsets stay the same."""
    return text.encode("utf-8", "replace").decode()


def sorted_batches(lengths: Ints, device: torch.device, batch_size: int | None = None) -> list[Ints]:
    """Row numbers for inference, longest first: `batch_size` at a time, or as many as suit the device."""
    order = np.argsort(-lengths, kind="stable")
    budget = TOKENS_PER_BATCH * (1 if device.type == "cpu" else 8)
    batches, start = [], 0
    while start < len(order):
        count = batch_size or int(np.clip(budget // lengths[order[start]], 1, 256))
        batches.append(order[start : start + count])
        start += count
    return batches


def pad(rows: Sequence[Sequence[int] | np.ndarray], fill: int) -> Tensor:
    """`[rows, longest]`, filled on the right. The width is at least 1."""
    padded = np.full((len(rows), max(1, *map(len, rows))), fill, np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded)
