"""What a model type must provide. Training, updating and export use these methods, and never a model's class."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from constrained_generation.arrays import Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import PADDING, NodeSets, pad_rows
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.batching import sorted_batches
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.core.decisions import Answer, Choice, Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.core.predictor import TRAINING_TEXTS
from modeling_hidec.core.text import text_digests
from modeling_hidec.metrics.counts import Counts, exact_matches
from modeling_hidec.models.configuration import HierarchicalConfig
from modeling_hidec.models.evidence import EvidenceMixin
from modeling_hidec.models.explanations import add_explanations
from modeling_hidec.models.moving import moved
from modeling_hidec.models.other_processes import PicklableRemoteCode, run_forks_in_one_thread
from modeling_hidec.models.pretrained import WholeCheckpointModel
from modeling_hidec.models.records import (
    BiasCounts,
    CalibrationFeatures,
    ClassifierOutput,
    EncodedBatch,
    NodeTable,
    TextInputs,
)
from modeling_hidec.models.tokenizing import TokenizingMixin

REPLICA_ANSWERS = 256
"""`DataParallel` joins its replicas' outputs, so there every row has room for just this many answers."""

SearchUnder = Callable[[Rule], Paths]
"""Scores the same texts under another rule."""


@dataclass
class _Usage:
    """An object of its own, so that `DataParallel`'s replicas share it with their model."""

    has_trained: bool = False


class HierarchicalClassifier(TokenizingMixin, EvidenceMixin, PicklableRemoteCode, WholeCheckpointModel):
    """A model that carries its taxonomy and its tokenizer."""

    config: HierarchicalConfig
    accepts_loss_kwargs = False
    generates_labels: ClassVar[bool] = False
    """Whether a pretrained decoder writes the labels as tokens. Its cost and its rates then follow that decoder."""

    def __init__(self, config: HierarchicalConfig) -> None:
        run_forks_in_one_thread()
        super().__init__(config)
        self.make_room_for_evidence()
        self._usage = _Usage()

    # Scoring

    def encoder_outputs(self, mask: Tensor, with_layers: bool, **tokens: Tensor) -> BaseModelOutput:
        """`tokens` is `input_ids` or `inputs_embeds`. `with_layers` asks for the `hidden_states` too."""
        raise NotImplementedError

    def head_paths(self, batch: EncodedBatch, rule: Rule) -> Paths:
        """The paths that the rule needs."""
        raise NotImplementedError

    def head_attentions(self, batch: EncodedBatch, labels: NodeSets) -> dict[str, Any]:
        """The fields of the output that `output_attentions` asks for."""
        raise HidecError(f"{type(self).__name__} has no decoder, and so no attentions to show.")

    def head_loss(self, batch: EncodedBatch, labels: NodeSets) -> Tensor:
        """The loss summed over the rows."""
        raise NotImplementedError

    def summed_log_scores(self, batch: EncodedBatch, nodes: Ints) -> Tensor:
        """The sum of the log-scores of one node per row, for explanations to differentiate."""
        raise NotImplementedError

    def calibration_features(self, batch: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        raise NotImplementedError

    # The weights that belong to nodes

    def node_vectors(self) -> list[NodeTable]:
        raise NotImplementedError

    def node_biases(self) -> Tensor | None:
        """The parameter with the nodes' biases, if there is one. It starts with a row for each node."""
        return None

    def lookup_tables(self) -> list[nn.Embedding]:
        """The tables of which a step uses only a few rows, so that they can have sparse gradients."""
        return []

    def embed_names(self, nodes: Sequence[int]) -> Tensor:
        """`[nodes, hidden]`: what the model makes of each node's name."""
        raise NotImplementedError

    # The start of a training

    @property
    def is_trained(self) -> bool:
        """False if it was made without labelled rows, whether or not it has been calibrated since."""
        return True

    @property
    def is_tuned(self) -> bool:
        """Whether gradient steps have moved the network from its warm start."""
        return True

    def allow_length(self, tokens: int) -> None:
        """Read this many tokens of a text, in windows, if the model can and does not yet."""

    def note_endings(self, labels: list[list[int]], keep_earlier: bool) -> None:
        """Learn at which inner nodes a single path may end, if that is not learnt by gradients."""

    def bias_counts(self, labels: NodeSets) -> list[BiasCounts]:
        """The biases that start from the training rows' `labels`. `bias_samples` must match them."""
        return []

    # A new edition of the taxonomy

    @torch.no_grad()
    def for_taxonomy(self, taxonomy: Taxonomy, sources: Ints) -> Self:
        """A copy in float32 and without closed-form evidence, whose nodes have the weights of their `sources` here.

        `sources` is `[new nodes + 1]`. It has -1 for an added node, whose rows the caller must then fill.
        """
        config = copy.deepcopy(self.config)
        config.move_to(taxonomy)
        for own in (config, *(getattr(config, name) for name in config.sub_configs)):
            own.dtype = torch.float32
        with torch.random.fork_rng(devices=[]):
            model = type(self)(config)

        first_rows = {id(table.weight): table.first_row for table in self._per_node_tables()}
        weights = {}
        for name, weight in self.state_dict(keep_vars=True).items():
            if id(weight) in first_rows:
                first = first_rows[id(weight)]
                behind = np.arange(first + len(self.taxonomy), len(weight))
                weights[name] = weight[np.concatenate([np.arange(first), first + sources[:-1].clip(0), behind])]
            elif not name.startswith(("lexical.", "prototype_buffers.")):
                weights[name] = weight
        model.load_state_dict(weights | self._weights_for_depth(taxonomy.depth))
        model.tokenizer = self.tokenizer
        model.set_calibration(self.calibration)
        if self.can_generate():
            model.generation_config = self.generation_config
        return model.to(self.device).eval()

    def reset_endings(self, added: Ints, former_leaves: Ints) -> None:
        """In a new edition, set where paths may end: at its `added` nodes, and at leaves that now have children."""

    def _per_node_tables(self) -> list[NodeTable]:
        biases = self.node_biases()
        return self.node_vectors() + ([] if biases is None else [NodeTable(biases)])

    def _weights_for_depth(self, depth: int) -> dict[str, Tensor]:
        """Those whose shape depends on the taxonomy's depth."""
        return {}

    # What all types share

    @property
    def on_cpu(self) -> bool:
        return self.head_device.type == "cpu"

    @property
    def head_device(self) -> torch.device:
        """Unlike `device`, this also works in a replica of `DataParallel`, and beside an offloaded encoder."""
        return self.node_vectors()[0].weight.device

    @property
    def head_dtype(self) -> torch.dtype:
        return self.node_vectors()[0].weight.dtype

    def check_placement(self) -> None:
        offloaded = {id(table.weight) for table in self.node_vectors() if table.weight.is_meta}
        if names := [name.removesuffix(".weight") for name, own in self.named_parameters() if id(own) in offloaded]:
            raise HidecError(f"{' and '.join(names)} cannot be offloaded. Keep that on the main device in device_map.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        run_forks_in_one_thread()
        super().__setstate__(state)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "peft_config":  # PEFT attaches an adapter, which the calibration knows nothing of.
            self._usage.has_trained = True
        super().__setattr__(name, value)

    @property
    def calibration(self) -> Calibration:
        calibration = Calibration.from_settings(self.config)
        return calibration.expired() if self._usage.has_trained and calibration.status else calibration

    @property
    def knows_its_texts(self) -> bool:
        """Whether it has the digest of every text that it has learnt from. Steps under `Trainer` record none."""
        return not self._usage.has_trained and (self.config.has_all_digests or not self.is_trained)

    def remember_texts(self, texts: Sequence[str], are_all: bool) -> None:
        """Add the digests of texts that it has learnt from. With `are_all`, it then has those of all such texts."""
        digests = np.union1d(self.training_digests, text_digests(texts))
        self.store(TRAINING_TEXTS, {"digests": digests} if len(digests) else None)
        self.config.has_all_digests = are_all

    def set_calibration(self, calibration: Calibration) -> None:
        self.config.update(calibration.to_settings() | {"has_all_digests": self.knows_its_texts})
        self._usage = _Usage()

    def add_explanations(self, texts: list[str], answers: list[list[Answer]], routes: list[list[list[int]]]) -> None:
        add_explanations(self, texts, answers, routes)

    def score_batch(self, tokens: Sequence[Tokens], rules: Sequence[Rule]) -> list[Paths]:
        with self.inference():
            batch = self.encode_tokens(tokens)
            is_wanted = self.corrections or rules[0].with_embeddings
            embeddings = self.pool(batch).float().cpu().numpy() if is_wanted else None
            return [self.head_paths(batch, rule)._replace(embeddings=embeddings) for rule in rules]

    def encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        encoder_states: Tensor | None = None,
        lexical_ids: Tensor | None = None,
    ) -> EncodedBatch:
        """Run the encoder, unless its `[rows, length, hidden]` states are given."""
        texts = TextInputs(input_ids, attention_mask, None, lexical_ids, encoder_states)
        return self._read(texts, with_words=True, with_layers=False)[0]

    def encode_tokens(self, tokens: Sequence[Tokens]) -> EncodedBatch:
        """For prediction."""
        return self.encode(**self.inputs_of(tokens))

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        return self.embed_tokens(self.tokenize(texts, self.config.max_tokens)).cpu().numpy()

    def embed_tokens(self, tokens: Sequence[Tokens]) -> Tensor:
        lengths = np.array([len(ids) for ids in tokens], np.int64)
        vectors = torch.zeros(len(tokens), self.config.hidden_size, device=self.head_device)
        with self.inference():
            for rows in sorted_batches(lengths, self.on_cpu):
                vectors[rows] = self.pool(self.encode(**self.inputs_of([tokens[row] for row in rows])))
        return vectors

    def pool(self, batch: EncodedBatch) -> Tensor:
        """`[rows, hidden]`: one vector of length 1 for each text."""
        return nn.functional.normalize((batch.states.float() * batch.mask[:, :, None]).sum(1), dim=-1)

    def inputs_of(self, tokens: Sequence[Tokens]) -> dict[str, Tensor]:
        """The arguments of `encode` for tokenised texts, on the model's device."""
        return moved(self.collate([{"input_ids": ids} for ids in tokens]), self.head_device)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """No gradients and no dropout inside. Afterwards each module's mode is as before."""
        in_training = [module for module in self.modules() if module.training] if self.training else []
        if in_training:
            self.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module in in_training:
                module.training = True

    def compute_metrics(self, prediction: Any) -> dict[str, float]:
        """Micro-F1, macro-F1 and exact match in percent. This is `Trainer`'s `compute_metrics`."""
        gold = self._node_sets(torch.from_numpy(prediction.label_ids)).with_ancestors(self.taxonomy)
        predicted = self._answers_in(prediction.predictions)
        if self.config.implies_ancestors:
            predicted = predicted.with_ancestors(self.taxonomy)
        counts = Counts.of(len(self.taxonomy), gold, predicted)
        exact_match = 100 * float(exact_matches(gold, predicted).mean())
        return {"micro_f1": counts.micro_f1(), "macro_f1": counts.macro_f1(), "exact_match": exact_match}

    # The steps of `forward`

    def _classify(
        self,
        texts: TextInputs,
        labels: Tensor | NodeSets | None,
        output_attentions: bool | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
    ) -> Any:
        """A training step does not search, and makes the calibration stale."""
        is_training_step = labels is not None and self.training
        gold = self._node_sets(labels) if isinstance(labels, Tensor) else labels
        batch, layers = self._read(texts, not is_training_step, bool(output_hidden_states))
        fields: dict[str, Any] = {"hidden_states": layers}
        shown = gold
        if is_training_step:
            self._usage.has_trained = True
        else:
            with torch.no_grad():
                search = partial(self._readable_paths, texts, batch)
                choice = self.rule().choose(search(self.rule()), self.taxonomy)
                fields |= moved(self._answer_fields(choice, search), self.head_device)
            shown = gold or choice.answered
        if gold is not None:
            fields["loss"] = self.head_loss(batch, gold) / gold.size
        if output_attentions and shown is not None:
            fields |= self.head_attentions(batch, shown)
        output = ClassifierOutput(**fields)
        return output.to_tuple() if return_dict is False else output

    def _read(
        self, texts: TextInputs, with_words: bool, with_layers: bool
    ) -> tuple[EncodedBatch, tuple[Tensor, ...] | None]:
        """The encoded texts, and the states of all the encoder's layers if they are asked for."""
        name = "input_ids" if texts.inputs_embeds is None else "inputs_embeds"
        tokens = getattr(texts, name)
        if tokens is None:
            raise HidecError("forward needs input_ids or inputs_embeds.")
        mask = texts.attention_mask
        if mask is None:
            mask = tokens.new_ones(tokens.shape[:2], dtype=torch.int64)
        if texts.encoder_states is None:
            output = self.encoder_outputs(mask, with_layers, **{name: tokens})
        else:
            output = BaseModelOutput(texts.encoder_states)
        states = output.last_hidden_state.to(self.head_device, self.head_dtype)
        words = (texts.input_ids, texts.lexical_ids) if with_words else (None, None)
        return self.with_words(states, mask, *words), output.hidden_states

    def _readable_paths(self, texts: TextInputs, batch: EncodedBatch, rule: Rule) -> Paths:
        """As in `predict`, a text with nothing readable has no paths."""
        paths = self.head_paths(batch, rule)
        tokens = texts.input_ids if texts.lexical_ids is None else texts.lexical_ids
        if tokens is None or self.tokenizer is None:
            return paths
        rows = [ids[(ids != PADDING) & (ids != self.pad_id)] for ids in tokens.cpu().numpy()]
        return paths.of_rows(self.has_text(rows))

    def _node_sets(self, labels: Tensor) -> NodeSets:
        """`forward`'s `labels`, checked."""
        nodes = labels.cpu().numpy().reshape(len(labels), -1)
        given = nodes[nodes != PADDING]
        if labels.is_floating_point() or (given < 0).any() or (given >= len(self.taxonomy)).any():
            raise HidecError(
                f"labels must hold node numbers from 0 to {len(self.taxonomy) - 1}, padded with {PADDING}. "
                "model.prepare() and model.collate() build them."
            )
        return NodeSets.from_padded(nodes)

    def _answer_fields(self, choice: Choice, search: SearchUnder) -> dict[str, Tensor]:
        """The output's `nodes` and `scores`, on the CPU."""
        size = choice.paths.size
        nodes = torch.from_numpy(pad_rows(size, choice.rows, choice.nodes, PADDING))
        scores = torch.from_numpy(pad_rows(size, choice.rows, choice.scores.astype(np.float32), 0))
        is_replica = next(self.parameters(), None) is None
        if is_replica and not self.config.decides_one_path:
            margins = (0, min(REPLICA_ANSWERS, len(self.taxonomy)) - nodes.shape[1])
            nodes = nn.functional.pad(nodes, margins, value=PADDING)
            scores = nn.functional.pad(scores, margins)
        return {"nodes": nodes, "scores": scores}

    def _answers_in(self, outputs: Any) -> NodeSets:
        """`outputs` is what `Trainer` has gathered of the `_answer_fields`."""
        return NodeSets.from_padded(outputs[0])
