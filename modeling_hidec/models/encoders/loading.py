"""Builds or loads any transformers encoder, or one of our own two."""

import inspect
import os
from typing import Any

import torch
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from constrained_generation.errors import HidecError
from modeling_hidec.models.encoders.bigru import BiGruConfig, BiGruModel
from modeling_hidec.models.encoders.static import StaticConfig, StaticModel


def build_encoder(config: PreTrainedConfig | None) -> PreTrainedModel:
    """With random weights."""
    if config is None:
        raise HidecError("The config has no encoder_config. Give one, or build the model with from_encoder().")
    if isinstance(config, BiGruConfig):
        return BiGruModel(config)
    if isinstance(config, StaticConfig):
        return StaticModel(config)
    return _auto_class(config).from_config(config)


def load_encoder(source: str | os.PathLike[str]) -> PreTrainedModel:
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    return _auto_class(config).from_pretrained(source, trust_remote_code=False, dtype=torch.float32, use_kernels=False)


def remove_pooler(encoder: PreTrainedModel) -> None:
    """BERT's pooler would get no gradient, which distributed training does not allow."""
    if "add_pooling_layer" in inspect.signature(type(encoder).__init__).parameters:
        encoder.pooler = None


def longest_input(encoder: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> float:
    """In tokens. It is infinite for an encoder without absolute positions."""
    longest = getattr(encoder.config, "max_position_embeddings", None) or float("inf")
    embeddings = getattr(encoder, "embeddings", None)
    padding_position = getattr(embeddings, "padding_idx", None)
    if padding_position is not None:  # RoBERTa's positions start behind it.
        longest -= padding_position + 1
    return longest if tokenizer is None else min(longest, tokenizer.model_max_length)


def _auto_class(config: PreTrainedConfig) -> Any:
    """For T5 and its kin, `AutoModel` would build the decoder too."""
    return AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel
