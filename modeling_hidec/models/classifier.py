"""What a model type must provide. Training, updating and export use these methods, and never a model's class."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from constrained_generation.arrays import Floats, Ints, Tokens
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import PADDING, NodeSets, pad_rows
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.inference.batching import sorted_batches
from modeling_hidec.inference.calibration import Calibration
from modeling_hidec.inference.decisions import Answer, Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.models.configuration import HierarchicalConfig
from modeling_hidec.models.explanations import add_explanations
from modeling_hidec.models.lexical_channel import LexicalMixin
from modeling_hidec.models.prototype_channel import PrototypeMixin
from modeling_hidec.models.records import BiasCounts, CalibrationFeatures, EncodedBatch, NodeTable
from modeling_hidec.models.storage.pretrained import WholeCheckpointModel
from modeling_hidec.models.tokenizing import TokenizingMixin


@dataclass
class _Usage:
    """An object of its own, so that `DataParallel`'s replicas share it with their model."""

    has_trained: bool = False


class HierarchicalClassifier(TokenizingMixin, LexicalMixin, PrototypeMixin, WholeCheckpointModel):
    """A model that carries its taxonomy and its tokenizer."""

    config: HierarchicalConfig
    accepts_loss_kwargs = False
    generates_labels: ClassVar[bool] = False
    """Whether a pretrained decoder writes the labels as tokens. Its cost and its rates then follow that decoder."""

    def __init__(self, config: HierarchicalConfig) -> None:
        super().__init__(config)
        self.lexical = None
        self.prototype_buffers = None
        self._usage = _Usage()

    # Scoring

    def score_paths(self, rule: Rule | None = None, **inputs: Tensor) -> Paths:
        """The paths that the rule needs, for a batch from `collate` without its labels."""
        raise NotImplementedError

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

    def child_biases(self) -> Tensor | None:
        """`[nodes]`: a view of the part of `node_biases` that is added to a node's logit as a child."""
        biases = self.node_biases()
        if biases is None:
            return None
        return biases.detach().view(len(biases), -1)[: len(self.taxonomy), 0]

    def lookup_tables(self) -> list[nn.Embedding]:
        """The tables of which a step uses only a few rows, so that they can have sparse gradients."""
        return []

    def embed_names(self, nodes: Sequence[int]) -> Tensor:
        """`[nodes, hidden]`: what the model makes of each node's name."""
        raise NotImplementedError

    # The start of a training

    @property
    def is_trained(self) -> bool:
        """False if it was made from the labels' names alone, whether or not it has been calibrated since."""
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

    # Export

    def check_exportable(self) -> None:
        """A model that passes has the `export_` methods of `EncoderClassifier`."""
        raise HidecError("Only HiDEC and flat models can be exported. Seq2Tree's search needs T5's cache in PyTorch.")

    # What all types share

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    @property
    def calibration(self) -> Calibration:
        calibration = Calibration.from_settings(self.config)
        return calibration.expired() if self._usage.has_trained and calibration.status else calibration

    def set_calibration(self, calibration: Calibration) -> None:
        self.config.update(calibration.to_settings())
        self._usage = _Usage()

    def add_explanations(self, texts: list[str], answers: list[list[Answer]], routes: list[list[list[int]]]) -> None:
        add_explanations(self, texts, answers, routes)

    def score_batch(self, tokens: Sequence[Tokens], rule: Rule) -> Paths:
        with self.inference():
            return self.score_paths(rule, **self.inputs_of(tokens))

    def embed_texts(self, texts: Sequence[str]) -> Floats:
        """`[texts, hidden]`: the encoder's vector for each text, of length 1."""
        return self.embed_tokens(self.tokenize(texts, self.config.max_tokens)).cpu().numpy()

    def embed_tokens(self, tokens: Sequence[Tokens]) -> Tensor:
        lengths = np.array([len(ids) for ids in tokens], np.int64)
        vectors = torch.zeros(len(tokens), self.config.hidden_size, device=self.device)
        with self.inference():
            for rows in sorted_batches(lengths, self.on_cpu):
                vectors[rows] = self.pool(self.encode(**self.inputs_of([tokens[row] for row in rows])))
        return vectors

    def pool(self, batch: EncodedBatch) -> Tensor:
        """`[rows, hidden]`: one vector of length 1 for each text."""
        return nn.functional.normalize((batch.states.float() * batch.mask[:, :, None]).sum(1), dim=-1)

    def inputs_of(self, tokens: Sequence[Tokens]) -> dict[str, Tensor]:
        """The arguments of `encode` for tokenised texts, on the model's device."""
        device = self.device
        inputs = self.collate([{"input_ids": ids} for ids in tokens])
        return {name: value.to(device) for name, value in inputs.items()}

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

    def _wants_answers(self, labels: Tensor | None) -> bool:
        """Whether `forward` searches. If not, the call is a training step, which makes the calibration stale."""
        is_training_step = labels is not None and self.training
        if is_training_step:
            self._usage.has_trained = True
        return not is_training_step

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

    def _answer_fields(self, paths: Paths) -> dict[str, Any]:
        """The output's `nodes` and `scores`."""
        choice = self.rule().choose(paths, self.taxonomy)
        nodes = pad_rows(paths.size, choice.rows, choice.nodes, PADDING)
        scores = pad_rows(paths.size, choice.rows, choice.scores.astype(np.float32), 0)
        return {"nodes": torch.from_numpy(nodes).to(self.device), "scores": torch.from_numpy(scores).to(self.device)}
