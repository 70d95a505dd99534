"""Runs a causal or encoder-decoder model a chunk of tokens at a time, scoring only some tokens."""

import copy
import inspect
from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from constrained_generation.arrays import Ints


class SelectiveHead(nn.Module):
    """Stands in for the output layer, and computes only the last position's logits of `tokens`.

    The other logits are 0. The result keeps the vocabulary's full width, so that whatever the model
    does to its logits afterwards, such as adding a bias, still works.
    """

    tokens: Tensor

    def __init__(self, head: nn.Linear | nn.Embedding) -> None:
        super().__init__()
        self.weight = head.weight
        self.bias = getattr(head, "bias", None)

    def forward(self, states: Tensor) -> Tensor:
        """`[rows, length, hidden] -> [rows, 1, vocabulary]`."""
        bias = None if self.bias is None else self.bias[self.tokens]
        selected = nn.functional.linear(states[:, -1:], self.weight[self.tokens], bias)
        logits = selected.new_zeros(len(states), 1, len(self.weight))
        return logits.index_copy_(2, self.tokens, selected)


class Stepper:
    """Decodes one batch, whose rows all have the same length and may be dropped or repeated.

    Args:
        input_ids: `[rows, length]`: the prompts. A causal model's are padded on the left.
        attention_mask: `[rows, length]`: 1 for a token, and 0 for padding.
        encoded: `[rows, length, hidden]`: the encoder's states, if they are at hand. `input_ids` is then not read.
    """

    def __init__(self, model: Any, input_ids: Tensor, attention_mask: Tensor, encoded: Tensor | None = None) -> None:
        self.model, self.head = _with_selective_head(model)
        parameters = inspect.signature(model.forward).parameters
        self.takes_positions = "position_ids" in parameters
        self.cache_name = "cache" if "cache" in parameters else "past_key_values"
        # A recurrent model's state cannot take several tokens at once, so it reads all again.
        self.use_cache = not getattr(model, "_is_stateful", False)
        self.cache: Any = None

        self.mask = attention_mask
        self.pending = input_ids
        """`[rows, tokens]`: the tokens that are not in the cache yet."""
        self.encoded = encoded
        if model.config.is_encoder_decoder:
            if encoded is None:
                self.encoded = model.get_encoder()(input_ids=input_ids, attention_mask=attention_mask)[0]
            start = input_ids.new_tensor(_decoder_start(model.generation_config))
            self.pending = start.expand(len(input_ids), -1)

    def keep(self, rows: list[int]) -> None:
        """Continue with these rows, in this order."""
        if rows == list(range(len(self.mask))):
            return
        index = torch.tensor(rows, device=self.mask.device)
        self.mask = self.mask[index]
        self.pending = self.pending[index]
        if self.encoded is not None:
            self.encoded = self.encoded[index]
        if self.cache is not None:
            self.cache.reorder_cache(index)

    def append(self, chunk: list[list[int]]) -> None:
        """Add the same number of tokens to each row."""
        tokens = self.pending.new_tensor(chunk)
        self.pending = torch.cat([self.pending, tokens], dim=1)
        if self.encoded is None:
            self.mask = torch.cat([self.mask, torch.ones_like(tokens)], dim=1)

    def logits(self, rows: Ints, tokens: Ints) -> Tensor:
        """The logit of each (row, next token). The arguments and the result are `[pairs]`."""
        wanted = torch.as_tensor(tokens, device=self.mask.device)
        if self.head is not None:
            self.head.tokens = wanted.unique()
        output = self.model(**self._model_inputs())
        if self.use_cache:
            self.cache = getattr(output, self.cache_name)
            self.pending = self.pending[:, :0]
        return output.logits[rows, -1, wanted].float()

    def _model_inputs(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {"attention_mask": self.mask, "use_cache": self.use_cache}
        if self.cache is not None:
            inputs[self.cache_name] = self.cache
        if self.encoded is not None:
            inputs["encoder_outputs"] = BaseModelOutput(self.encoded)
            inputs["decoder_input_ids"] = self.pending
            return inputs
        inputs["input_ids"] = self.pending
        if self.takes_positions:
            positions = (self.mask.cumsum(dim=1) - 1).clamp(min=0)
            inputs["position_ids"] = positions[:, -self.pending.shape[1] :]
        return inputs


def _decoder_start(generation_config: Any) -> list[int]:
    """The tokens that `generate` would put before an encoder-decoder model's answer."""
    start = generation_config.decoder_start_token_id
    if start is None:
        start = generation_config.bos_token_id
    return [token for token in (start, generation_config.forced_bos_token_id) if token is not None]


def _with_selective_head(model: Any) -> tuple[Any, SelectiveHead | None]:
    """A shallow copy of the model with a `SelectiveHead`. The caller's model is never touched.

    A model whose output layer cannot be swapped, such as a quantised one, is returned as it is.
    """
    head = model.get_output_embeddings()
    head_names = [name for name, child in model.named_children() if child is head]
    is_plain_layer = type(head) is nn.Linear or isinstance(head, nn.Embedding)
    has_patched_forward = "forward" in vars(model)  # It would stay bound to the original model.
    if not head_names or not is_plain_layer or has_patched_forward:
        return model, None
    selective_head = SelectiveHead(head)
    model_copy = copy.copy(model)
    model_copy._modules = {**model._modules, head_names[0]: selective_head}
    return model_copy, selective_head
