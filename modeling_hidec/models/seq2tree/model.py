"""Seq2Tree: T5 with a decoder that reads and writes labels. Equation numbers are the paper's."""

import copy
import functools
import os
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, LogitsProcessorList, PreTrainedTokenizerBase, T5ForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from constrained_generation.arrays import Bools, Ints
from constrained_generation.errors import HidecError
from constrained_generation.generation.masking import GrammarLogitsProcessor, as_rows
from constrained_generation.generation.stepping import Stepper
from constrained_generation.grammars.grammar import Grammar, Parsed
from constrained_generation.grammars.label_grammars import (
    EOS_TOKEN,
    FIRST_LABEL,
    ROOT_TOKEN,
    DynamicVocabulary,
    FreeVocabulary,
    linearize,
    list_flat,
)
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.tensors import group_logsumexp
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.manifest.hub import hub_or_cache
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.moving import moved
from modeling_hidec.models.products import Pairs
from modeling_hidec.models.records import CalibrationFeatures, EncodedBatch, Links, NodeTable, TextInputs
from modeling_hidec.models.seq2tree.configuration import Seq2TreeConfig
from modeling_hidec.models.seq2tree.from_t5 import NAME_TOKENS, POP_WORD, first_weights, load_t5, settings_of
from modeling_hidec.models.seq2tree.search import places_among_children, sequence_paths
from modeling_hidec.models.sequence_classification import NodeLogits
from modeling_hidec.models.tokenizing import pad

SPECIAL_TOKENS = {"pad_token_id": ROOT_TOKEN, "decoder_start_token_id": ROOT_TOKEN, "eos_token_id": EOS_TOKEN}


class _Decision(NamedTuple):
    """A place in a target sequence at which more than one token is allowed."""

    row: int
    position: int
    state: Any
    """The grammar's."""
    node: int
    target: int


class Steps(NamedTuple):
    """The steps of some sequences at which more than one token is allowed."""

    rows: Ints
    nodes: Ints
    """On a single path, the node that each step stands at."""
    owners: Ints
    """The step of each allowed token."""
    tokens: Ints
    logits: Tensor
    is_right: Bools
    groups: Tensor
    """`owners`, on the logits' device."""
    probabilities: Tensor
    """What each token should get, with any smoothing."""

    def cross_entropy(self) -> Tensor:
        totals = group_logsumexp(self.logits, self.groups, len(self.rows))
        return totals.sum() - (self.logits * self.probabilities).sum()


class OutputLayer(nn.Embedding):
    """A linear layer whose rows can also be looked up, and so updated, a few at a time."""

    def forward(self, states: Tensor) -> Tensor:
        return nn.functional.linear(states, self.weight)

    def rows(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens)


class Seq2TreeForHierarchicalClassification(HierarchicalClassifier, T5ForConditionalGeneration):
    """T5 with a decoder that reads and writes labels. Its tokens are not the tokenizer's: read them with `parse`."""

    config_class = Seq2TreeConfig
    config: Seq2TreeConfig
    generates_labels: ClassVar[bool] = True
    _tied_weights_keys: ClassVar[dict[str, str]] = {"encoder.embed_tokens.weight": "shared.weight"}

    def __init__(self, config: Seq2TreeConfig) -> None:
        config.update(SPECIAL_TOKENS | {"vocab_size": FIRST_LABEL + len(config.taxonomy)})
        super().__init__(config)
        self.set_input_embeddings(nn.Embedding(config.text_vocab_size, config.d_model))
        self.lm_head = OutputLayer(config.vocab_size, config.d_model)
        self.post_init()

    @classmethod
    def from_encoder(
        cls,
        encoder: str | os.PathLike[str] | T5ForConditionalGeneration,
        taxonomy: Taxonomy,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **settings: Any,
    ) -> Self:
        """Start from a T5, given as a name, a folder or a model. Each label starts from its name's tokens."""
        cls.config_class.check_names(settings)
        t5: Any = encoder
        if isinstance(encoder, str | os.PathLike):
            with hub_or_cache(os.fspath(encoder)):
                t5 = load_t5(encoder)
                if tokenizer is None:
                    tokenizer = AutoTokenizer.from_pretrained(encoder, trust_remote_code=False)
        if tokenizer is None:
            raise HidecError("Seq2Tree needs the T5's tokenizer, to read the labels' names.")
        model = cls(cls.config_class(taxonomy=taxonomy, **(settings_of(t5) | settings)))
        model.tokenizer = tokenizer
        words = model.tokenize([POP_WORD, *taxonomy.names], NAME_TOKENS)
        model.load_state_dict(first_weights(t5, words))
        return model.to(t5.device, t5.dtype).eval()

    def node_vectors(self) -> list[NodeTable]:
        return [NodeTable(table.weight, FIRST_LABEL) for table in self.lookup_tables()]

    def lookup_tables(self) -> list[nn.Embedding]:
        return [self.decoder.embed_tokens, self.lm_head]

    def embed_names(self, nodes: Sequence[int]) -> Tensor:
        """The mean of each name's token embeddings."""
        names = self.tokenize([self.taxonomy.names[node] for node in nodes], self.config.max_tokens)
        closing = self.closing_tokens
        return torch.stack([self.shared.weight[ids[: len(ids) - closing] or ids].mean(0) for ids in names])

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        self.shared = embeddings
        self.encoder.set_input_embeddings(embeddings)

    def __setattr__(self, name: str, value: Any) -> None:
        has_output_layer = isinstance(self.__dict__.get("_modules", {}).get("lm_head"), OutputLayer)
        if name == "lm_head" and has_output_layer and not hasattr(value, "rows"):
            raise HidecError(
                "Seq2Tree reads its lm_head a few rows at a time, so that layer cannot be replaced or adapted. "
                "With PEFT, name it in modules_to_save instead of target_modules."
            )
        super().__setattr__(name, value)

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        raise HidecError("Seq2Tree's output layer holds labels, not the tokenizer's tokens, so it cannot be resized.")

    def grammar(self, for_targets: bool = False) -> Grammar:
        """Gold sequences may be longer than generated ones."""
        config = self.config
        most = len(self.taxonomy) + 1 if for_targets else config.most_labels
        if not config.constrained:
            return FreeVocabulary(self.taxonomy, most)
        return DynamicVocabulary(self.taxonomy, most, config.single_path and not config.paper_rule)

    @functools.wraps(T5ForConditionalGeneration.forward, assigned=())  # `generate` and `Trainer` read the signature.
    def forward(self, input_ids: Tensor | None = None, attention_mask: Tensor | None = None, **inputs: Any) -> Any:
        """With decoder inputs, T5's own forward pass. Otherwise as the other model types: `labels` holds nodes."""
        has_decoder_inputs = any(
            inputs.get(name) is not None for name in ("decoder_input_ids", "decoder_inputs_embeds")
        )
        if has_decoder_inputs and inputs.get("labels") is None:
            inputs.pop("lexical_ids", None)
            return super().forward(input_ids, attention_mask, **inputs)
        texts = TextInputs(input_ids, attention_mask, inputs.get("inputs_embeds"), inputs.get("lexical_ids"))
        return self._classify(
            texts,
            labels=inputs.get("labels"),
            output_hidden_states=inputs.get("output_hidden_states"),
            return_dict=inputs.get("return_dict"),
        )

    def encoder_outputs(self, mask: Tensor, with_layers: bool, **tokens: Tensor) -> BaseModelOutput:
        return self.encoder(**tokens, attention_mask=mask, output_hidden_states=with_layers)

    def head_loss(self, batch: EncodedBatch, labels: NodeSets) -> Tensor:
        """Equations 3 and 4, summed over the rows."""
        return self._teacher_forced(batch, self._targets(labels), self.config.label_smoothing).cross_entropy()

    def summed_log_scores(self, batch: EncodedBatch, nodes: Ints) -> Tensor:
        """Of the sequences that begin with each node's route."""
        routes = [[FIRST_LABEL + step for step in self.taxonomy.route(node)] for node in nodes.tolist()]
        steps = self._teacher_forced(batch, routes)
        if self.config.decides_one_path:
            places = places_among_children(self.taxonomy, steps.nodes, steps.owners, steps.tokens)
            lexical = self.evidence_logits(batch, steps.rows, steps.nodes)[places]
            steps = steps._replace(logits=self.config.logit_scale * steps.logits + lexical)
        return -steps.cross_entropy()

    def calibration_features(self, batch: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        """For single-path data."""
        steps = self._teacher_forced(batch, self._targets(labels))
        places = places_among_children(self.taxonomy, steps.nodes, steps.owners, steps.tokens)
        lexical = self.scorer(batch.bag).features(steps.rows, steps.nodes)
        features = np.column_stack([steps.logits.cpu().numpy(), lexical[places]])
        parents = steps.nodes[steps.owners]
        children = np.where(steps.tokens < FIRST_LABEL, parents, steps.tokens - FIRST_LABEL)
        links = Links(steps.rows[steps.owners], parents, children)
        return CalibrationFeatures(features, steps.owners, steps.is_right.astype(np.float32), links)

    def _targets(self, labels: NodeSets) -> list[list[int]]:
        write = linearize if self.config.linearized else list_flat
        # Single-path data may hold a few rows with several labels, of which the grammar can write only one.
        most = 1 if self.config.decides_one_path else None
        return [write(self.taxonomy, nodes[:most]) for nodes in labels.deepest(self.taxonomy).to_lists()]

    def _teacher_forced(self, batch: EncodedBatch, sequences: list[list[int]], smoothing: float = 0.0) -> Steps:
        grammar = self.grammar(for_targets=True)
        fed = []
        decisions = []
        for row, tokens in enumerate(sequences):
            state = grammar.start
            for position, token in enumerate(tokens):
                if len(grammar.options(state)) > 1:
                    node = tokens[position - 1] - FIRST_LABEL if position else self.taxonomy.root
                    decisions.append(_Decision(row, position, state, node, token))
                state = grammar.step(state, token)
            fed.append([ROOT_TOKEN, *tokens[: decisions[-1].position]])
        rows, positions, states, nodes, targets = zip(*decisions, strict=True)
        owners, allowed = grammar.allowed(list(states))
        is_right = allowed == np.array(targets)[owners]
        right = (1 - smoothing) * is_right + smoothing / np.bincount(owners)[owners]
        on_cpu = (pad(fed, ROOT_TOKEN), torch.tensor([rows, positions]), Pairs.of(owners, allowed))
        (fed_ids, places, pairs), probabilities = moved((on_cpu, torch.from_numpy(right).float()), self.head_device)

        context = {"encoder_hidden_states": batch.states, "encoder_attention_mask": batch.mask}
        hidden = self.decoder(fed_ids, **context, use_cache=False)[0]
        queries = hidden[places[0], places[1]].float()
        if self.config.scale_decoder_outputs:
            queries = queries * self.config.d_model**-0.5
        logits = pairs.products(queries, self.lm_head.rows)
        return Steps(np.array(rows), np.array(nodes), owners, allowed, logits, is_right, pairs.owners, probabilities)

    def head_paths(self, batch: EncodedBatch, rule: Rule) -> Paths:
        plain = copy.copy(self)
        plain.__dict__.pop("forward", None)  # Mixed precision puts one here, with which every label would be scored.
        stepper = Stepper(plain, batch.mask.long(), batch.mask.long(), encoded=batch.states)
        return sequence_paths(self.config, rule, self.grammar(), stepper, self.scorer(batch.bag))

    def generate(self, *args: Any, logits_processor: Any = None, **kwargs: Any) -> Any:
        """T5's `generate`, over the dynamic vocabulary and long enough to finish, unless the config turns that off."""
        kwargs.pop("lexical_ids", None)
        processors = LogitsProcessorList(logits_processor or [])
        if self.config.constrained:
            processors.append(GrammarLogitsProcessor(self.grammar(), renormalize=True, prompt_length=1))
        given = kwargs.get("generation_config") or self.generation_config
        named = kwargs.keys() | given.to_diff_dict().keys()
        if not named & {"max_length", "max_new_tokens"}:
            kwargs["max_new_tokens"] = 2 * self.config.most_labels + 1
        beams = kwargs.get("num_beams") or given.num_beams or 1
        if beams > 1 and given.length_penalty is None:
            kwargs.setdefault("length_penalty", 0.0)  # Equation 5 ranks by probability alone.
        return super().generate(*args, logits_processor=processors, **kwargs)

    def parse(self, sequences: Any) -> list[Parsed]:
        """Read `generate`'s output back, as one `(status, ids, paths)` per row."""
        grammar = self.grammar()
        return [grammar.parse(row[1:]) for row in as_rows(sequences)]


class Seq2TreeForSequenceClassification(NodeLogits, Seq2TreeForHierarchicalClassification):
    """Seq2Tree with `logits` over the nodes."""

    config_class = Seq2TreeConfig
