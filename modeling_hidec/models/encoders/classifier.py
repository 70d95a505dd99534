"""What HiDEC and the flat baseline share: a text encoder under a head."""

import inspect
import os
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.inference.batching import windows
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.models.classifier import ClassifierOutput, HierarchicalClassifier
from modeling_hidec.models.configuration import EncoderClassifierConfig
from modeling_hidec.models.encoders.bigru import BiGruConfig, BiGruModel
from modeling_hidec.models.tensors import EncodedBatch


def _auto_class(config: PreTrainedConfig) -> Any:
    """For T5 and its kin, `AutoModel` would build the decoder too."""
    return AutoModelForTextEncoding if type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING else AutoModel


def _build_encoder(config: PreTrainedConfig | None) -> PreTrainedModel:
    if config is None:
        raise HidecError("The config has no encoder_config. Give one, or build the model with from_encoder().")
    return BiGruModel(config) if isinstance(config, BiGruConfig) else _auto_class(config).from_config(config)


def _longest_input(encoder: PreTrainedModel, tokenizer: PreTrainedTokenizerBase | None) -> float:
    positions = getattr(encoder.config, "max_position_embeddings", None) or float("inf")
    padding = getattr(getattr(encoder, "embeddings", None), "padding_idx", None)  # RoBERTa's positions follow it.
    return min(positions - (0 if padding is None else padding + 1), getattr(tokenizer, "model_max_length", positions))


class EncoderClassifier(HierarchicalClassifier):
    """A subclass adds its head with `head_loss` and `head_paths`."""

    config: EncoderClassifierConfig
    base_model_prefix = "hierarchical"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _supports_flash_attn = True

    def __init__(self, config: EncoderClassifierConfig, encoder: PreTrainedModel | None = None) -> None:
        asked = config._attn_implementation
        if encoder is None:
            encoder = _build_encoder(config.encoder_config)
        super().__init__(config)
        config._attn_implementation_internal = asked or encoder.config._attn_implementation
        if "add_pooling_layer" in inspect.signature(type(encoder).__init__).parameters:
            encoder.pooler = None  # It would get no gradient.
        config.encoder_config = encoder.config
        self.encoder = encoder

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
        if isinstance(encoder, str | os.PathLike):
            if tokenizer is None:
                tokenizer = AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
            auto = _auto_class(AutoConfig.from_pretrained(encoder, trust_remote_code=False))
            encoder = auto.from_pretrained(encoder, trust_remote_code=False, dtype=torch.float32)
        assert isinstance(encoder, PreTrainedModel)
        for module in encoder.modules():
            module._is_hf_initialized = True  # Or the new model's initialisation could overwrite it.
        attention = encoder.config._attn_implementation
        config = cls.config_class(taxonomy=taxonomy, encoder_config=encoder.config, **settings)
        encoder.config._attn_implementation = attention
        limited = "window_tokens" if config.window_tokens else "max_tokens"
        setattr(config, limited, int(min(getattr(config, limited), _longest_input(encoder, tokenizer))))
        model = cls(config, encoder)
        for part in model.children():
            if part is not encoder:
                part.to(encoder.device, encoder.dtype)
        model.tokenizer = tokenizer
        return model.eval()

    def head_paths(self, text: EncodedBatch, rule: Rule) -> Paths:
        raise NotImplementedError

    def head_attentions(self, text: EncodedBatch, labels: NodeSets) -> dict[str, Any]:
        """The fields of the output that `output_attentions` asks for."""
        raise HidecError(f"{type(self).__name__} has no decoder, and so no attentions to show.")

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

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
        encoder = self.encoder.get_encoder() if self.encoder.config.is_encoder_decoder else self.encoder
        window, length = self.config.window_tokens, input_ids.shape[1]
        states = [
            encoder(input_ids=input_ids[:, places], attention_mask=mask[:, places]).last_hidden_state[:, skipped:]
            for places, skipped in windows(length, window)
        ]
        return torch.cat(states, 1) if len(states) > 1 else states[0]

    def mean_state(self, text: EncodedBatch) -> Tensor:
        """`[rows, hidden]`: the mean over each text's tokens."""
        weights = text.mask / text.mask.sum(1, keepdim=True)
        return torch.einsum("bl,bld->bd", weights.to(text.states.dtype), text.states).float()

    def pool(self, text: EncodedBatch) -> Tensor:
        """`[rows, hidden]`: the text's side of the warm start's similarity."""
        return nn.functional.normalize(self.mean_state(text), dim=-1)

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
        text = self.encode(input_ids, attention_mask, encoder_states, lexical_ids)
        fields: dict[str, Any] = {}
        if labels is None or not self.training:
            with torch.no_grad():
                fields = self.answer_fields(self.head_paths(text, self.rule()))
        else:
            self.expire_calibration()
        node_sets = self.node_sets(fields["nodes"] if labels is None else labels)
        if labels is not None:
            fields["loss"] = self.head_loss(text, node_sets) / len(input_ids)
        if output_attentions:
            fields |= self.head_attentions(text, node_sets)
        return ClassifierOutput(**fields)

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            nn.init.xavier_uniform_(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=module.embedding_dim**-0.5)
        elif isinstance(module, nn.LayerNorm):
            module.reset_parameters()
