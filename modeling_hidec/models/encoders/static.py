"""The `instant` recipe's encoder: one fixed vector per token, whatever its context."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

LARGEST_COMPONENT = 127


class StaticConfig(PreTrainedConfig):
    model_type = "hidec-static"

    vocab_size: int = 30_522
    hidden_size: int = 384


class TokenVectors(nn.Module):
    """A token's vector is its row of `directions`, in one byte per component, times its scale."""

    directions: Tensor

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.register_buffer("directions", torch.zeros(tokens, width, dtype=torch.int8))
        self.scales = nn.Embedding(tokens, 1)

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.scales(input_ids) * self.directions[input_ids]


class StaticModel(PreTrainedModel):
    config_class = StaticConfig

    def __init__(self, config: StaticConfig) -> None:
        super().__init__(config)
        self.words = TokenVectors(config.vocab_size, config.hidden_size)
        self.post_init()

    @classmethod
    def from_vectors(cls, vectors: Tensor) -> Self:
        """`vectors` is `[tokens, hidden]`."""
        model = cls(StaticConfig(vocab_size=len(vectors), hidden_size=vectors.shape[1]))
        scales = vectors.abs().amax(1, keepdim=True) / LARGEST_COMPONENT
        directions = (vectors / scales.clamp(min=1e-30)).round()
        model.words.load_state_dict({"directions": directions, "scales.weight": scales})
        return model

    def get_input_embeddings(self) -> TokenVectors:
        return self.words

    def forward(
        self,
        input_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool = False,
        **_: Any,
    ) -> BaseModelOutput:
        states = self.words(input_ids) if inputs_embeds is None else inputs_embeds
        return BaseModelOutput(states, (states,) if output_hidden_states else None)
