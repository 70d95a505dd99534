"""Runs a causal or encoder-decoder model a chunk of tokens at a time, and scores only the tokens asked for."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from constrained_generation.arrays import Ints


class SelectiveHead(nn.Module):
    """Stands in for the output layer: the last position's logits of `tokens`, and 0 for the others.

    It keeps the full width, so that whatever the model does to its logits afterwards still happens.
    """

    tokens: Tensor

    def __init__(self, head: nn.Linear | nn.Embedding) -> None:
        super().__init__()
        self.weight, self.bias = head.weight, getattr(head, "bias", None)

    def forward(self, states: Tensor) -> Tensor:
        bias = None if self.bias is None else self.bias[self.tokens]
        logits = nn.functional.linear(states[:, -1:], self.weight[self.tokens], bias)
        return logits.new_zeros(len(states), 1, len(self.weight)).index_copy_(2, self.tokens, logits)


class Stepper:
    """The rows of one batch, which all have the same length. Rows may be dropped or repeated between steps."""

    def __init__(self, model: Any, input_ids: Tensor, attention_mask: Tensor) -> None:
        """A causal model's prompts are padded on the left."""
        self.model, self.head = _with_selective_head(model)
        self.accepted = inspect.signature(model.forward).parameters
        self.cache_name = "cache" if "cache" in self.accepted else "past_key_values"
        self.use_cache = not getattr(model, "_is_stateful", False)  # A recurrent state cannot take several tokens.
        self.cache: Any = None
        self.mask, self.waiting = attention_mask, input_ids
        self.encoded: Tensor | None = None
        if model.config.is_encoder_decoder:
            self.encoded = model.get_encoder()(input_ids=input_ids, attention_mask=attention_mask)[0]
            config = model.generation_config
            start = config.bos_token_id if config.decoder_start_token_id is None else config.decoder_start_token_id
            tokens = [token for token in (start, config.forced_bos_token_id) if token is not None]
            self.waiting = input_ids.new_tensor(tokens).expand(len(input_ids), -1)

    def keep(self, rows: list[int]) -> None:
        if rows != list(range(len(self.mask))):
            index = torch.tensor(rows, device=self.mask.device)
            self.mask, self.waiting = self.mask[index], self.waiting[index]
            self.encoded = None if self.encoded is None else self.encoded[index]
            if self.cache is not None:
                self.cache.reorder_cache(index)

    def append(self, chunk: list[list[int]]) -> None:
        """Add the same number of tokens to each row."""
        tokens = self.waiting.new_tensor(chunk)
        self.waiting = torch.cat([self.waiting, tokens], 1)
        if self.encoded is None:
            self.mask = torch.cat([self.mask, torch.ones_like(tokens)], 1)

    def logits(self, rows: Ints, tokens: Ints) -> Tensor:
        """`[pairs]`: the logit of each (row, next token)."""
        inputs = {"attention_mask": self.mask, "use_cache": self.use_cache}
        if self.encoded is not None:
            inputs |= {"encoder_outputs": BaseModelOutput(self.encoded), "decoder_input_ids": self.waiting}
        else:
            inputs["input_ids"] = self.waiting
            if "position_ids" in self.accepted:
                inputs["position_ids"] = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -self.waiting.shape[1] :]
        if self.cache is not None:
            inputs[self.cache_name] = self.cache
        wanted = torch.as_tensor(tokens, device=self.mask.device)
        if self.head is not None:
            self.head.tokens = wanted.unique()
        output = self.model(**inputs)
        if self.use_cache:
            self.cache, self.waiting = getattr(output, self.cache_name), self.waiting[:, :0]
        return output.logits[rows, -1, wanted].float()


def _with_selective_head(model: Any) -> tuple[Any, SelectiveHead | None]:
    """A shallow copy, so that the caller's model is never touched. An unusual or quantised head stays as it is."""
    head = model.get_output_embeddings()
    names = [name for name, child in model.named_children() if child is head]
    if not names or not (type(head) is nn.Linear or isinstance(head, nn.Embedding)) or "forward" in vars(model):
        return model, None
    selective, twin = SelectiveHead(head), copy.copy(model)
    twin._modules = {**model._modules, names[0]: selective}
    return twin, selective
