"""Keeps digests of the training texts among a model's weights, so that no score or promise is measured on them."""

import numpy as np
import torch

from constrained_generation.arrays import Ints
from modeling_hidec.inference.predictor import Predictor
from modeling_hidec.models.array_buffers import ArrayBuffers


def digest_buffers(digests: Ints) -> ArrayBuffers | None:
    return ArrayBuffers({"digests": digests}) if len(digests) else None


class TrainingTextsMixin(Predictor):
    training_texts: ArrayBuffers | None
    device: torch.device

    @property
    def training_digests(self) -> Ints:
        if self.training_texts is None:
            return super().training_digests
        return self.training_texts.read(lambda arrays: arrays["digests"])

    def remember_texts(self, digests: Ints, are_all: bool) -> None:
        """`digests` are the `text_digests` of the texts that it has learnt from, and `are_all` says of no others."""
        distinct = np.unique(digests)
        buffers = digest_buffers(distinct)
        self.training_texts = buffers and buffers.to(self.device)
        self.config.update({"text_digests": len(distinct), "has_all_digests": are_all})
