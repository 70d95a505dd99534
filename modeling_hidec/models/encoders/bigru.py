"""The HiDEC paper's own text encoder: word embeddings under one bidirectional GRU layer."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput


class BiGruConfig(PreTrainedConfig):
    """`hidden_size` is the size of each direction's state, and of the output that joins them."""

    model_type = "hidec-bigru"

    vocab_size: int = 60_000
    embedding_size: int = 300
    hidden_size: int = 300
    embedding_dropout: float = 0.5


class BiGruModel(PreTrainedModel):
    config_class = BiGruConfig

    def __init__(self, config: BiGruConfig) -> None:
        super().__init__(config)
        self.words = nn.Embedding(config.vocab_size, config.embedding_size)
        self.dropout = nn.Dropout(config.embedding_dropout)
        self.gru = nn.GRU(config.embedding_size, config.hidden_size, batch_first=True, bidirectional=True)
        self.join = nn.Linear(2 * config.hidden_size, config.hidden_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=0.4)  # About the spread of GloVe's components.
        elif isinstance(module, nn.GRU | nn.Linear):
            module.reset_parameters()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.words

    def train(self, mode: bool = True) -> Self:
        """cuDNN has no backward pass through a GRU in eval mode. With one layer, the mode changes no result."""
        super().train(mode)
        self.gru.train()
        return self

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool = False,
    ) -> BaseModelOutput:
        """The ids and the mask are `[rows, length]`, padded on the right."""
        words = self.words(input_ids) if inputs_embeds is None else inputs_embeds
        rows, length, _ = words.shape
        lengths = torch.full((rows,), length) if attention_mask is None else attention_mask.sum(1).cpu()
        packed = pack_padded_sequence(self.dropout(words), lengths, batch_first=True, enforce_sorted=False)
        with torch.autocast(words.device.type, enabled=False):  # cuDNN would take fp16, even under bf16.
            packed, _ = self.gru(packed)
        states, _ = pad_packed_sequence(packed, batch_first=True, total_length=length)
        states = self.join(states)
        return BaseModelOutput(states, (words, states) if output_hidden_states else None)
