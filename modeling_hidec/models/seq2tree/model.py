"""Seq2Tree: constrained sequence-to-tree generation for hierarchical text classification (Yu et al., SIGIR 2022)."""

import functools
import os
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers import (
    AutoConfig,
    AutoTokenizer,
    LogitsProcessorList,
    PreTrainedTokenizerBase,
    T5Config,
    T5ForConditionalGeneration,
)

from constrained_generation.arrays import Bools, Ints
from constrained_generation.errors import HidecError
from constrained_generation.generation.masking import GrammarLogitsProcessor, as_rows, group_logsumexp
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
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.models.classifier import ClassifierOutput, HierarchicalClassifier
from modeling_hidec.models.lexicon_buffers import LexicalChannel
from modeling_hidec.models.seq2tree.configuration import Seq2TreeConfig
from modeling_hidec.models.seq2tree.search import places_among_children, sequence_paths
from modeling_hidec.models.tensors import CalibrationFeatures, EncodedBatch, pad, pair_products

SPECIAL_TOKENS = {"pad_token_id": ROOT_TOKEN, "decoder_start_token_id": ROOT_TOKEN, "eos_token_id": EOS_TOKEN}
NAME_TOKENS = 64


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


def _cross_entropy(steps: Steps, smoothing: float) -> Tensor:
    logits, owners = steps.logits, steps.owners
    shares = (1 - smoothing) * steps.is_right + smoothing / np.bincount(owners)[owners]
    totals = group_logsumexp(logits, torch.as_tensor(owners, device=logits.device), len(steps.rows))
    return totals.sum() - (logits * logits.new_tensor(shares)).sum()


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
    label_tables: ClassVar[tuple[str, ...]] = ("decoder.embed_tokens", "lm_head")
    _tied_weights_keys: ClassVar[dict[str, str]] = {"encoder.embed_tokens.weight": "shared.weight"}

    def __init__(self, config: Seq2TreeConfig) -> None:
        config.vocab_size = FIRST_LABEL + len(config.taxonomy)
        config.update(SPECIAL_TOKENS)
        super().__init__(config)
        self.set_input_embeddings(nn.Embedding(config.text_vocab_size, config.d_model))
        self.lm_head = OutputLayer(config.vocab_size, config.d_model)
        self.lexical = LexicalChannel.empty(config.lexical_size)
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
        source: Any = encoder
        if isinstance(encoder, str | os.PathLike):
            if (kind := AutoConfig.from_pretrained(encoder, trust_remote_code=False).model_type) != "t5":
                raise HidecError(f"Seq2Tree starts from a T5, such as google-t5/t5-small, but {encoder} is a {kind}.")
            tokenizer = (
                AutoTokenizer.from_pretrained(encoder, trust_remote_code=False) if tokenizer is None else tokenizer
            )
            source = T5ForConditionalGeneration.from_pretrained(encoder, dtype=torch.float32)
        if tokenizer is None:
            raise HidecError("Seq2Tree needs the T5's tokenizer, to read the labels' names.")
        own = T5Config.__annotations__.keys() & vars(source.config).keys() | {"scale_decoder_outputs"}
        values = {name: getattr(source.config, name) for name in own} | {"text_vocab_size": len(source.shared.weight)}
        model = cls(cls.config_class(taxonomy=taxonomy, **(values | settings)))
        model.tokenizer = tokenizer

        eos, names = source.config.eos_token_id, model.tokenize(["back", *taxonomy.names], NAME_TOKENS)
        # In the order of the decoder's tokens: the root, the end, POP (which starts from "back") and the labels.
        pieces = [[source.config.pad_token_id], [eos], *([t for t in name if t != eos] or [eos] for name in names)]
        padded, weights = pad(pieces, 0), source.state_dict()
        shares = pad([[1] * len(piece) for piece in pieces], 0) / torch.tensor([[len(piece)] for piece in pieces])
        for name in ("decoder.embed_tokens.weight", "lm_head.weight"):  # Apart, as flan-T5 does not tie them.
            table = weights[name].float().cpu()
            weights[name] = nn.functional.embedding_bag(padded, table, mode="sum", per_sample_weights=shares)
        model.load_state_dict(weights)
        return model.to(source.device, source.dtype).eval()

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        self.shared = embeddings
        self.encoder.set_input_embeddings(embeddings)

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
        labels, lexical_ids = inputs.pop("labels", None), inputs.pop("lexical_ids", None)
        if labels is None and any(
            inputs.get(name) is not None for name in ("decoder_input_ids", "decoder_inputs_embeds")
        ):
            return super().forward(input_ids, attention_mask, **inputs)
        if input_ids is None:
            raise HidecError("Seq2Tree needs input_ids.")
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        fields: dict[str, Any] = {}
        if labels is None or not self.training:
            fields = self.answer_fields(
                self.score_paths(input_ids=input_ids, attention_mask=mask, lexical_ids=lexical_ids)
            )
        else:
            self.expire_calibration()
        if labels is not None:
            fields["loss"] = self.head_loss(self.encode(input_ids, mask), self.node_sets(labels)) / len(input_ids)
        return ClassifierOutput(**fields)

    def encode(self, input_ids: Tensor, attention_mask: Tensor, lexical_ids: Tensor | None = None) -> EncodedBatch:
        states = self.encoder(input_ids=input_ids, attention_mask=attention_mask)[0]
        return EncodedBatch(states, attention_mask.bool(), self.bag_of(input_ids, attention_mask, lexical_ids))

    def head_loss(self, text: EncodedBatch, labels: NodeSets) -> Tensor:
        """Equations 3 and 4, summed over the rows."""
        return _cross_entropy(self._teacher_forced(text, self._targets(labels)), self.config.label_smoothing)

    def summed_log_scores(self, text: EncodedBatch, nodes: Ints) -> Tensor:
        """Of the sequences that begin with each node's route."""
        routes = [[FIRST_LABEL + step for step in self.taxonomy.route(node)] for node in nodes.tolist()]
        steps = self._teacher_forced(text, routes)
        if self.config.decides_one_path:
            places = places_among_children(self.taxonomy, steps.nodes, steps.owners, steps.tokens)
            words = self.word_logits(text, steps.rows, steps.nodes)[places]
            steps = steps._replace(logits=self.config.logit_scale * steps.logits + words)
        return -_cross_entropy(steps, smoothing=0.0)

    def choices(self, text: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        """Only single-path calibration asks."""
        steps = self._teacher_forced(text, self._targets(labels))
        places = places_among_children(self.taxonomy, steps.nodes, steps.owners, steps.tokens)
        features = np.column_stack(
            [steps.logits.cpu().numpy(), self.words(text).features(steps.rows, steps.nodes)[places]]
        )
        parents = steps.nodes[steps.owners]
        links = (
            steps.rows[steps.owners],
            parents,
            np.where(steps.tokens < FIRST_LABEL, parents, steps.tokens - FIRST_LABEL),
        )
        return CalibrationFeatures(features, steps.owners, steps.is_right.astype(np.float32), links)

    def _targets(self, labels: NodeSets) -> list[list[int]]:
        write = linearize if self.config.linearized else list_flat
        most = 1 if self.config.decides_one_path else None  # That vocabulary cannot write a stray row's second path.
        return [write(self.taxonomy, nodes[:most]) for nodes in labels.deepest(self.taxonomy).to_lists()]

    def _teacher_forced(self, text: EncodedBatch, sequences: list[list[int]]) -> Steps:
        grammar = self.grammar(for_targets=True)
        fed, places, states, targets = [], [], [], []
        for row, tokens in enumerate(sequences):
            state = grammar.start
            for position, token in enumerate(tokens):
                if len(grammar.options(state)) > 1:
                    places.append((row, position))
                    states.append(state)
                    targets.append(token)
                state = grammar.step(state, token)
            fed.append([ROOT_TOKEN, *tokens[: places[-1][1]]])

        context = {"encoder_hidden_states": text.states, "encoder_attention_mask": text.mask}
        hidden = self.decoder(pad(fed, ROOT_TOKEN).to(self.device), **context, use_cache=False)[0]
        queries = hidden[tuple(zip(*places, strict=True))].float()
        queries = queries * (self.config.d_model**-0.5 if self.config.scale_decoder_outputs else 1)
        owners, allowed = grammar.allowed(states)
        logits = pair_products(queries, self.lm_head.rows, owners, allowed)
        last = np.array([sequences[row][at - 1] - FIRST_LABEL if at else self.taxonomy.root for row, at in places])
        return Steps(np.array(places)[:, 0], last, owners, allowed, logits, allowed == np.array(targets)[owners])

    @torch.no_grad()
    def score_paths(self, rule: Rule | None = None, **inputs: Any) -> Paths:
        stepper = Stepper(self, inputs["input_ids"], inputs["attention_mask"])
        words = LexicalScorer(self.taxonomy, self.config, self.lexicon, self.bag_of(**inputs))
        return sequence_paths(self.config, rule or self.rule(), self.grammar(), stepper, words)

    def generate(self, *args: Any, logits_processor: Any = None, **kwargs: Any) -> Any:
        """T5's `generate`, over the dynamic vocabulary and long enough to finish, unless the config turns that off."""
        kwargs.pop("lexical_ids", None)
        processors = LogitsProcessorList(logits_processor or [])
        if self.config.constrained:
            processors.append(GrammarLogitsProcessor(self.grammar(), renormalize=True, prompt_length=1))
        given = kwargs.get("generation_config") or self.generation_config
        if not ({"max_length", "max_new_tokens"} & (kwargs.keys() | given.to_diff_dict().keys())):
            kwargs["max_new_tokens"] = 2 * self.config.most_labels + 1
        if (kwargs.get("num_beams") or given.num_beams or 1) > 1 and given.length_penalty is None:
            kwargs.setdefault("length_penalty", 0.0)  # Equation 5 ranks by probability alone.
        return super().generate(*args, logits_processor=processors, **kwargs)

    def parse(self, sequences: Any) -> list[Parsed]:
        """Read `generate`'s output back, as one `(status, ids, paths)` per row."""
        grammar = self.grammar()
        return [grammar.parse(row[1:]) for row in as_rows(sequences)]
