"""What HiDEC and the flat baseline share: a text encoder under a head."""

import os
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.modeling_outputs import BaseModelOutput

from constrained_generation.arrays import Tokens
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.batching import windows
from modeling_hidec.manifest.hub import hub_or_cache
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.configuration import EncoderClassifierConfig
from modeling_hidec.models.encoders.loading import build_encoder, load_encoder, longest_input, remove_pooler
from modeling_hidec.models.encoders.packing import can_pack, packed_states
from modeling_hidec.models.encoders.pooling import Pooling
from modeling_hidec.models.encoders.sentence_modules import SentenceModules, read_sentence_modules
from modeling_hidec.models.moving import moved
from modeling_hidec.models.records import BiasSample, ClassifierOutput, EncodedBatch, TextInputs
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
        self.pooling = Pooling(config)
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
        modules = SentenceModules({}, {}, tokenizer)
        if isinstance(encoder, str | os.PathLike):
            source = encoder
            with hub_or_cache(os.fspath(source)):
                if tokenizer is None:
                    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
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
        model.tokenizer = modules.tokenizer
        return model.eval()

    # What a head provides

    def set_node_vectors(self, vectors: Tensor) -> None:
        """Start from `[nodes, hidden]` vectors of length 1 in the space of `pool`."""
        raise NotImplementedError

    def bias_samples(self, batch: EncodedBatch, labels: NodeSets) -> list[BiasSample]:
        """One for each of `bias_counts`."""
        raise NotImplementedError

    # The encoder

    def get_input_embeddings(self) -> nn.Module:
        return self.encoder.get_input_embeddings()

    def text_encoder(self) -> nn.Module:
        return self.encoder.get_encoder() if self.encoder.config.is_encoder_decoder else self.encoder

    def encoder_outputs(self, mask: Tensor, with_layers: bool, **tokens: Tensor) -> BaseModelOutput:
        """Each window begins with the text's first token, such as `[CLS]`. A result never depends on the padding."""
        by_window = []
        for columns, repeated in windows(mask.shape[1], self.config.window_tokens):
            window = {name: values[:, columns] for name, values in tokens.items()}
            layers = self.encode_window(mask[:, columns], with_layers, **window)
            by_window.append([states[:, repeated:] for states in layers])
        last, *layers = (torch.cat(own, 1) if len(own) > 1 else own[0] for own in zip(*by_window, strict=True))
        return BaseModelOutput(last, tuple(layers) if with_layers else None)

    def encode_window(self, mask: Tensor, with_layers: bool, **tokens: Tensor) -> list[Tensor]:
        """One pass of the encoder: its final states, and then those of any layers.

        Any prompt stands behind the opening tokens. Its states are dropped, or pooled into the first token's.
        """
        start = self.config.prompt_start
        prompt_ids = self.config.prompt_ids
        if prompt_ids:
            [(name, text)] = tokens.items()
            ids = moved(torch.tensor([prompt_ids]), mask.device).expand(mask.shape[0], -1)
            prompt = ids if name == "input_ids" else self.get_input_embeddings()(ids)
            tokens = {name: torch.cat([text[:, :start], prompt, text[:, start:]], 1)}
            mask = torch.cat([mask[:, :start], torch.ones_like(ids), mask[:, start:]], 1)
        output = self.text_encoder()(**tokens, attention_mask=mask, output_hidden_states=with_layers)
        layers = [output.last_hidden_state, *(output.hidden_states or ())]
        if not prompt_ids:
            return layers
        if self.config.include_prompt:
            return [self.pooling.fold_prompt(states) for states in layers]
        return [torch.cat([states[:, :start], states[:, start + len(prompt_ids) :]], 1) for states in layers]

    def encode_tokens(self, tokens: Sequence[Tokens]) -> EncodedBatch:
        """On a CPU, short texts are packed together. A server's small batches would otherwise be half padding."""
        inputs = self.inputs_of(tokens)
        ids = inputs["input_ids"]
        is_one_pass = len(windows(ids.shape[1], self.config.window_tokens)) == 1 and not self.config.prompt_ids
        if self.on_cpu and is_one_pass and can_pack(self.encoder):
            states = packed_states(self.encoder, ids, inputs["attention_mask"])
            if states is not None:
                inputs["encoder_states"] = states
        return self.encode(**inputs)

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

    # The whole model

    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | NodeSets | None = None,
        encoder_states: Tensor | None = None,
        token_type_ids: Tensor | None = None,
        output_attentions: bool = False,
        lexical_ids: Tensor | None = None,
        inputs_embeds: Tensor | None = None,
        output_hidden_states: bool = False,
        return_dict: bool | None = None,
    ) -> ClassifierOutput:
        """
        Args:
            input_ids: `[rows, length]`.
            attention_mask: `[rows, length]`, 1 for a token and 0 for padding.
            labels: `[rows, most labels]`: node numbers padded with -100. Ancestors are implied.
                As `NodeSets` they need not be copied back from the device.
            encoder_states: `[rows, length, hidden]`, if the texts are already encoded.
            token_type_ids: Accepted because tokenizers return it; a single text has only one type.
            output_attentions: Return the decoder's attentions over the labels, or without them over the answers.
            lexical_ids: `[rows, length]`, padded with -100: the texts for the TF-IDF model, if it should read more.
            inputs_embeds: `[rows, length, embedding size]`, which the encoder reads in place of `input_ids`. The
                TF-IDF model counts only if `input_ids` or `lexical_ids` is given too.
            output_hidden_states: Return the states of all the encoder's layers.
        """
        texts = TextInputs(input_ids, attention_mask, inputs_embeds, lexical_ids, encoder_states)
        return self._classify(texts, labels, output_attentions, output_hidden_states, return_dict)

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
