"""What HiDEC and the flat baseline share: a text encoder under a head."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.inference.batching import windows
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.configuration import EncoderClassifierConfig
from modeling_hidec.models.encoders.loading import build_encoder, load_encoder, longest_input, remove_pooler
from modeling_hidec.models.encoders.pooling import Pooling
from modeling_hidec.models.encoders.sentence_modules import SentenceModules, read_sentence_modules
from modeling_hidec.models.records import BiasSample, ClassifierOutput, EncodedBatch, Graph, GraphInput
from modeling_hidec.models.transformers_private import AnyAttention, attention_of, set_attention, set_own_attention

NAME_TOKENS = 64
WINDOW_TOKENS = 256


def describe(taxonomy: Taxonomy, node: int) -> str:
    """The text that stands for a node before the encoder: its name, and its description."""
    return ". ".join(filter(None, [taxonomy.names[node], taxonomy.descriptions[node]]))


class EncoderClassifier(AnyAttention, HierarchicalClassifier):
    """A subclass adds the head."""

    config: EncoderClassifierConfig
    base_model_prefix = "hierarchical"
    supports_gradient_checkpointing = True

    def __init__(self, config: EncoderClassifierConfig, encoder: PreTrainedModel | None = None) -> None:
        asked_attention = attention_of(config)
        is_encoder_given = encoder is not None
        if encoder is None:
            encoder = build_encoder(config.encoder_config)
        super().__init__(config)
        set_own_attention(config, asked_attention or attention_of(encoder.config))
        config.encoder_config = encoder.config
        remove_pooler(encoder)
        self.encoder = encoder
        self.pooling = Pooling(config.pooling, config.dense_layers)
        self._is_encoder_given = is_encoder_given

    @classmethod
    def from_encoder(
        cls,
        encoder: str | os.PathLike[str] | PreTrainedModel,
        taxonomy: Taxonomy,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **settings: Any,
    ) -> Self:
        """A new head on a pretrained encoder, given as a name, a folder or a model. `settings` go to the config."""
        cls.config_class.check_names(settings)
        modules = SentenceModules({}, {})
        if isinstance(encoder, str | os.PathLike):
            if tokenizer is None:
                tokenizer = AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
            source = encoder
            encoder = load_encoder(source)
            modules = read_sentence_modules(source, tokenizer, encoder.config.hidden_size)
        assert isinstance(encoder, PreTrainedModel)
        attention = attention_of(encoder.config)
        config = cls.config_class(taxonomy=taxonomy, encoder_config=encoder.config, **modules.settings | settings)
        set_attention(encoder.config, attention)  # Nesting it in a new config has reset this.
        config.limit_passes_to(longest_input(encoder, tokenizer))
        model = cls(config, encoder)
        model.pooling.load_state_dict(modules.weights, strict=False)
        for part in model._head_parts():
            part.to(encoder.device, encoder.dtype)
        model.tokenizer = tokenizer
        return model.eval()

    # What a head provides

    def head_paths(self, batch: EncodedBatch, rule: Rule) -> Paths:
        raise NotImplementedError

    def head_attentions(self, batch: EncodedBatch, labels: NodeSets) -> dict[str, Any]:
        """The fields of the output that `output_attentions` asks for."""
        raise HidecError(f"{type(self).__name__} has no decoder, and so no attentions to show.")

    def set_node_vectors(self, vectors: Tensor) -> None:
        """Start from `[nodes, hidden]` vectors of length 1 in the space of `pool`."""
        raise NotImplementedError

    def bias_samples(self, batch: EncodedBatch, labels: NodeSets) -> list[BiasSample]:
        """One for each of `bias_counts`."""
        raise NotImplementedError

    def export_head(self, text_inputs: dict[str, GraphInput]) -> Graph:
        """`text_inputs` are the encoder's `states` and their `mask`."""
        raise NotImplementedError

    def export_tables(self) -> dict[str, np.ndarray]:
        """The weights that stay outside the graphs."""
        raise NotImplementedError

    def export_settings(self) -> dict[str, Any]:
        """Those that only this head has."""
        raise NotImplementedError

    # The encoder

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def text_encoder(self) -> nn.Module:
        return self.encoder.get_encoder() if self.encoder.config.is_encoder_decoder else self.encoder

    def encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        encoder_states: Tensor | None = None,
        lexical_ids: Tensor | None = None,
    ) -> EncodedBatch:
        """Run the encoder, unless its `[rows, length, hidden]` states are given."""
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        if encoder_states is None:
            encoder_states = self.run_encoder(input_ids, mask)
        return EncodedBatch(encoder_states.to(self.dtype), mask.bool(), self.bag_of(input_ids, mask, lexical_ids))

    def run_encoder(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        """Each window begins with the text's first token, such as `[CLS]`. A result never depends on the padding."""
        parts = []
        for columns, repeated in windows(input_ids.shape[1], self.config.window_tokens):
            parts.append(self.encode_window(input_ids[:, columns], mask[:, columns])[:, repeated:])
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def encode_window(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        """One pass of the encoder. Any prompt stands behind the opening tokens, and its states are dropped."""
        encoder = self.text_encoder()
        if not self.config.prompt_ids:
            return encoder(input_ids=input_ids, attention_mask=mask).last_hidden_state
        start = self.config.prompt_start
        prompt = input_ids.new_tensor(self.config.prompt_ids).expand(input_ids.shape[0], -1)
        input_ids = torch.cat([input_ids[:, :start], prompt, input_ids[:, start:]], 1)
        mask = torch.cat([mask[:, :start], torch.ones_like(prompt), mask[:, start:]], 1)
        states = encoder(input_ids=input_ids, attention_mask=mask).last_hidden_state
        return torch.cat([states[:, :start], states[:, start + prompt.shape[1] :]], 1)

    def pool(self, batch: EncodedBatch) -> Tensor:
        return nn.functional.normalize(self.pooling(batch.states, batch.mask), dim=-1)

    def embed_names(self, nodes: Sequence[int]) -> Tensor:
        texts = [describe(self.taxonomy, node) for node in nodes]
        return self.embed_tokens(self.tokenize(texts, min(NAME_TOKENS, self.config.max_tokens)))

    def allow_length(self, tokens: int) -> None:
        config = self.config
        if tokens > config.max_tokens:
            window = min(WINDOW_TOKENS, config.window_tokens or config.max_tokens)
            config.update({"max_tokens": tokens, "window_tokens": window})

    def check_exportable(self) -> None:
        if self.config.has_bigru:
            raise HidecError("A model with the BiGRU cannot be exported.")

    # The whole model

    def score_paths(self, rule: Rule | None = None, **inputs: Tensor) -> Paths:
        with torch.no_grad():
            return self.head_paths(self.encode(**inputs), rule or self.rule())

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        encoder_states: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        output_attentions: bool = False,
        lexical_ids: Tensor | None = None,
    ) -> ClassifierOutput:
        """
        Args:
            input_ids: `[rows, length]`.
            attention_mask: `[rows, length]`, 1 for a token and 0 for padding.
            labels: `[rows, most labels]`: node numbers padded with -100. Ancestors are implied.
            encoder_states: `[rows, length, hidden]`, if the texts are already encoded.
            token_type_ids: Accepted because tokenizers return it; a single text has only one type.
            output_attentions: Return the decoder's attentions over the labels, or without them over the answers.
            lexical_ids: `[rows, length]`, padded with -100: the texts for the lexical channel, if it should read more.
        """
        batch = self.encode(input_ids, attention_mask, encoder_states, lexical_ids)
        fields: dict[str, Any] = {}
        if self._wants_answers(labels):
            with torch.no_grad():
                fields = self._answer_fields(self.head_paths(batch, self.rule()))
        node_sets = self._node_sets(fields["nodes"] if labels is None else labels)
        if labels is not None:
            fields["loss"] = self.head_loss(batch, node_sets) / len(input_ids)
        if output_attentions:
            fields |= self.head_attentions(batch, node_sets)
        return ClassifierOutput(**fields)

    def init_weights(self) -> None:
        """An encoder that was passed in keeps its weights."""
        if not self._is_encoder_given:
            super().init_weights()
            return
        for part in self._head_parts():
            part.apply(self._init_weights)

    def _head_parts(self) -> list[nn.Module]:
        return [part for part in self.children() if part is not self.encoder]

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=module.embedding_dim**-0.5)
        elif isinstance(module, nn.LayerNorm):
            module.reset_parameters()
