"""Turns a pretrained T5 into Seq2Tree's start, whose decoder has a token for each label."""

import os
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, T5Config, T5ForConditionalGeneration

from constrained_generation.errors import HidecError
from modeling_hidec.models.tokenizing import pad

NAME_TOKENS = 64
POP_WORD = "back"
"""The token that closes a node starts from this word."""


def load_t5(source: str | os.PathLike[str]) -> T5ForConditionalGeneration:
    kind = AutoConfig.from_pretrained(source, trust_remote_code=False).model_type
    if kind != "t5":
        raise HidecError(f"Seq2Tree starts from a T5, such as google-t5/t5-small, but {source} is a {kind}.")
    return T5ForConditionalGeneration.from_pretrained(source, dtype=torch.float32, use_kernels=False)


def settings_of(t5: T5ForConditionalGeneration) -> dict[str, Any]:
    names = (T5Config.__annotations__.keys() & vars(t5.config).keys()) | {"scale_decoder_outputs"}
    return {name: getattr(t5.config, name) for name in names} | {"text_vocab_size": len(t5.shared.weight)}


def first_weights(t5: T5ForConditionalGeneration, words: list[list[int]]) -> dict[str, Tensor]:
    """T5's weights, with each row of the decoder's two tables the mean of some text tokens' rows.

    `words` has the tokens of `POP_WORD` and then of each label. The root and the end come before these.
    """
    end = t5.config.eos_token_id
    pieces = [[t5.config.pad_token_id], [end]]
    for tokens in words:
        pieces.append([token for token in tokens if token != end] or [end])
    lengths = torch.tensor([[len(piece)] for piece in pieces])
    shares = pad([[1] * len(piece) for piece in pieces], 0) / lengths
    weights = t5.state_dict()
    for name in ("decoder.embed_tokens.weight", "lm_head.weight"):  # flan-T5 does not tie the two.
        table = weights[name].float().cpu()
        weights[name] = nn.functional.embedding_bag(pad(pieces, 0), table, mode="sum", per_sample_weights=shares)
    return weights
