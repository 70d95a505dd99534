"""HiDEC: a text encoder under the hierarchy decoder. Equation numbers are the paper's."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.tensors import group_logsumexp
from modeling_hidec.core.decisions import Rule
from modeling_hidec.core.paths import Paths
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.hidec.configuration import HiDecConfig
from modeling_hidec.models.hidec.decoder import HierarchyDecoder, Layout
from modeling_hidec.models.hidec.decoding import IncrementalDecoding, PlainDecoding
from modeling_hidec.models.hidec.search import Level, search_paths
from modeling_hidec.models.hidec.subhierarchy import (
    CHILD_BIAS,
    END,
    END_BIAS,
    MARKERS,
    SubHierarchy,
    Targets,
    label_terms,
    spell,
    to_sequence,
    unfold,
)
from modeling_hidec.models.moving import moved
from modeling_hidec.models.products import Pairs
from modeling_hidec.models.records import BiasCounts, BiasSample, CalibrationFeatures, EncodedBatch, Links, NodeTable
from modeling_hidec.models.sequence_classification import NodeLogits

RARE_END = -10.0
"""The least bias of `[END]` where a row has stopped."""


class Candidates(NamedTuple):
    """The children of some nodes, and then `[END]` under each of these nodes."""

    terms: Pairs
    """The products that add up to the logits."""
    term_logits: Tensor
    """`[terms]`: the candidate that each is added to."""
    rows: Tensor
    """`[nodes]`: the text of each node."""
    bias_rows: Tensor
    """`[candidates]`: the children, and then the nodes."""


class TeacherForced(NamedTuple):
    """The decisions along some labels' paths. The candidates are the children, and then `[END]` under each node."""

    logits: Tensor
    """`[candidates]`"""
    groups: Tensor
    """`[candidates]`: each one's position in `nodes`."""
    probabilities: Tensor
    """`[candidates]`: the right ones."""
    nodes: Ints
    """The nodes at which the decisions are made."""
    targets: Targets


class HiDecForHierarchicalClassification(EncoderClassifier):
    """A text encoder under the hierarchy decoder."""

    config_class = HiDecConfig
    config: HiDecConfig

    def __init__(self, config: HiDecConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config, encoder)
        size = config.hidden_size
        nodes = len(config.taxonomy)
        if size % config.decoder_heads:
            raise HidecError(f"decoder_heads must divide the encoder's width, {size}, but is {config.decoder_heads}.")
        if not config.decoder_layers and not config.pooled_text:
            raise HidecError("A model without decoder_layers needs pooled_text.")
        self.label_embeddings = nn.Embedding(nodes + len(MARKERS), size)
        self.level_embeddings = nn.Embedding(config.taxonomy.depth + 2, size) if config.level_embedding else None
        self.label_biases = nn.Embedding(nodes + 1, 2) if config.label_bias else None
        self.embedding_dropout = nn.Dropout(config.embedding_dropout)
        self.decoder = HierarchyDecoder(config)
        self.decoder_output = nn.Linear(size, size) if config.pooled_text and config.decoder_layers else None
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.decoder_output or module is self.label_biases:
            for parameter in module.parameters():
                nn.init.zeros_(parameter)
        elif isinstance(module, nn.Embedding) and self.config.label_spread:
            nn.init.normal_(module.weight, std=self.config.label_spread)
        else:
            super()._init_weights(module)

    # The network

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.head_device)

    def embed(self, tokens: Tensor, levels: Tensor) -> Tensor:
        """Equations 2 and 3. The arguments' shapes broadcast, and the result has one more axis."""
        x = self.label_embeddings(tokens)
        if self.level_embeddings is not None:
            x = x + self.level_embeddings(levels)
        return self.embedding_dropout(x)

    def lay_out(self, tree: SubHierarchy, inner: Ints, accepted: Bools, texts: int) -> Layout:
        """On the CPU: the sequence that gives the states of the paths at `inner`."""
        if self.config.hierarchy_mask:  # No inner node sees a leaf, so leaves need no tokens.
            is_inner = ~self.taxonomy.is_leaf[tree.nodes]
            sequence = to_sequence(self.taxonomy, tree, included=is_inner.nonzero()[0])
        else:
            sequence = to_sequence(self.taxonomy, tree, shown=accepted)
        return Layout.of(sequence, sequence.anchors[inner], texts)

    def decode(self, batch: EncodedBatch, layout: Layout) -> Tensor:
        """`[wanted, hidden]`, from the whole sub-hierarchy sequence."""
        states, _ = self.decoder(self.embed(layout.tokens, layout.levels), layout, batch)
        return states

    def queries(self, states: Tensor | None, pooled: Tensor) -> Tensor:
        """`[nodes, hidden]`, as are each node's pooled text and the states of a decoder, if there is one."""
        if states is None:
            states = pooled
        elif self.decoder_output is not None:
            states = pooled + self.decoder_output(states) * self.config.hidden_size**-0.5
        return states.float() * self.config.scale

    def candidates(self, rows: Ints, nodes: Ints, owners: Ints, children: Ints) -> Candidates:
        """On the CPU. `rows` has each node's text, and `owners` each child's parent as a position in `nodes`."""
        terms = label_terms(self.taxonomy, self.config.pooled_text, nodes, owners, children)
        return Candidates(
            terms=Pairs.of(terms.queries, terms.tokens),
            term_logits=torch.from_numpy(terms.logits),
            rows=torch.from_numpy(rows),
            bias_rows=torch.from_numpy(np.concatenate([children, nodes])),
        )

    def score_children(self, states: Tensor | None, pooled: Tensor, candidates: Candidates) -> Tensor:
        """Equation 8: `[candidates]`, from the decoder's `[nodes, hidden]` states and the `[rows, hidden]` texts."""
        queries = self.queries(states, pooled.index_select(0, candidates.rows))
        products = candidates.terms.products(queries, self.label_embeddings)
        logits = products.new_zeros(len(candidates.bias_rows)).index_add_(0, candidates.term_logits, products)
        if self.label_biases is None:
            return logits
        biases = self.label_biases(candidates.bias_rows)
        children = len(biases) - len(queries)
        return logits + torch.cat([biases[:children, CHILD_BIAS], biases[children:, END_BIAS]])

    def teacher_forced(self, batch: EncodedBatch, labels: NodeSets) -> TeacherForced:
        tree, targets = unfold(self.taxonomy, labels, one_route=self.config.single_path)
        nodes = tree.nodes[targets.inner]
        layout = self.lay_out(tree, targets.inner, np.ones(len(tree.rows), bool), labels.size)
        candidates = self.candidates(targets.rows, nodes, targets.owners, targets.children)
        groups = torch.from_numpy(targets.groups())
        right = torch.from_numpy(targets.probabilities(self.config.single_path))
        layout, candidates, groups, right = moved((layout, candidates, groups, right), self.head_device)
        states = self.decode(batch, layout) if self.config.decoder_layers else None
        logits = self.score_children(states, self.pool(batch), candidates)
        return TeacherForced(logits, groups, right, nodes, targets)

    def head_loss(self, batch: EncodedBatch, labels: NodeSets) -> Tensor:
        """Equation 10, or on single-path data the cross-entropy of each node's softmax."""
        steps = self.teacher_forced(batch, labels)
        if not self.config.single_path:
            return functional.binary_cross_entropy_with_logits(steps.logits, steps.probabilities, reduction="sum")
        totals = group_logsumexp(steps.logits, steps.groups, len(steps.nodes))
        return totals.sum() - (steps.logits * steps.probabilities).sum()

    def head_paths(self, batch: EncodedBatch, rule: Rule, plain: bool = False) -> Paths:
        """Algorithm 1 with a beam. `plain` decodes the whole sequence again at each level, as the paper does."""
        pooled = self.pool(batch)
        decoding = IncrementalDecoding if self.config.hierarchy_mask and not plain else PlainDecoding
        states_of = decoding(self, batch) if self.config.decoder_layers else None

        def step(level: Level, inner: Ints, owners: Ints, children: Ints) -> Floats:
            candidates = moved(self.candidates(level.rows[inner], level.nodes[inner], owners, children), pooled.device)
            states = states_of(level, inner) if states_of else None
            return self.score_children(states, pooled, candidates).cpu().numpy()

        return search_paths(self.taxonomy, self.config, rule, len(pooled), step, self.batch_scorer(batch, pooled))

    # Explanations and calibration

    def head_attentions(self, batch: EncodedBatch, labels: NodeSets) -> dict[str, Any]:
        if not self.config.decoder_layers:
            raise HidecError("This model has no decoder, and so no attentions to show.")
        tree, _ = unfold(self.taxonomy, labels, one_route=self.config.single_path)
        tree = tree.with_ends(self.taxonomy)
        shown = None if self.config.hierarchy_mask else np.ones(len(tree.rows), bool)
        sequence = to_sequence(self.taxonomy, tree, shown)
        layout = moved(Layout.of(sequence, np.arange(len(sequence.rows)), labels.size), self.head_device)
        _, weights = self.decoder(self.embed(layout.tokens, layout.levels), layout, batch)
        is_token = np.arange(sequence.visible.shape[1]) < np.bincount(sequence.rows)[:, None]
        is_padding = self.tensor(~is_token)[:, None, :, None]
        return {
            "sequences": spell(self.taxonomy, sequence),
            "attentions": tuple(own.masked_fill(is_padding, 0) for own, _ in weights),
            "cross_attentions": tuple(cross.masked_fill(is_padding, 0) for _, cross in weights),
        }

    def summed_log_scores(self, batch: EncodedBatch, nodes: Ints) -> Tensor:
        steps = self.teacher_forced(batch, NodeSets(len(nodes), np.arange(len(nodes)), nodes))
        evidence = self.evidence_logits(batch, steps.targets.rows, steps.nodes, self.pool(batch))
        logits = self.config.logit_scale * steps.logits + evidence
        taken = self.tensor(steps.targets.is_gold.nonzero()[0])
        if not self.config.single_path:
            return functional.logsigmoid(logits[taken]).sum()
        log_probabilities = logits - group_logsumexp(logits, steps.groups, len(steps.nodes))[steps.groups]
        return log_probabilities[taken].sum()

    def calibration_features(self, batch: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        steps = self.teacher_forced(batch, labels)
        rows = steps.targets.rows
        lexical = self.batch_scorer(batch, self.pool(batch)).features(rows, steps.nodes)
        features = np.column_stack([steps.logits.cpu().numpy(), lexical])
        groups = steps.targets.groups()
        links = Links(rows[groups], steps.nodes[groups], np.append(steps.targets.children, steps.nodes))
        return CalibrationFeatures(features, groups, steps.targets.probabilities(self.config.single_path), links)

    # The weights that belong to nodes

    @property
    def is_trained(self) -> bool:
        shape = self.config.lexicon_shape
        return shape is None or shape.rows > 0 or self.is_tuned

    @property
    def is_tuned(self) -> bool:
        """The decoder's output layer starts at zero, and any gradient step moves it."""
        if self.config.is_static:
            return False
        return self.decoder_output is None or bool(self.decoder_output.weight.any())

    def node_vectors(self) -> list[NodeTable]:
        return [NodeTable(self.label_embeddings.weight)]

    def node_biases(self) -> Tensor | None:
        return None if self.label_biases is None else self.label_biases.weight

    def lookup_tables(self) -> list[nn.Embedding]:
        return [table for table in (self.label_embeddings, self.label_biases) if table is not None]

    @torch.no_grad()
    def set_node_vectors(self, vectors: Tensor) -> None:
        root = self.taxonomy.root
        self.label_embeddings.weight[:root] = vectors
        self.label_embeddings.weight[[root, root + END]] = 0

    @torch.no_grad()
    def set_end_biases(self, nodes: Ints | slice, value: float) -> None:
        if self.label_biases is not None:
            self.label_biases.weight[nodes, END_BIAS] = value

    @torch.no_grad()
    def note_endings(self, labels: list[list[int]], keep_earlier: bool) -> None:
        """A continued model may never have stopped where its new rows do."""
        if keep_earlier and self.label_biases is not None:
            ends = sorted({node for nodes in labels for node in nodes or [self.taxonomy.root]})
            self.label_biases.weight[ends, END_BIAS] = self.label_biases.weight[ends, END_BIAS].clamp(min=RARE_END)

    def bias_counts(self, labels: NodeSets) -> list[BiasCounts]:
        if self.label_biases is None:
            return []
        taxonomy = self.taxonomy
        visits = np.bincount(labels.with_ancestors(taxonomy).nodes, minlength=taxonomy.root + 1)
        visits[taxonomy.root] = labels.size
        stops = np.bincount(labels.nodes, minlength=taxonomy.root + 1)
        stops[taxonomy.is_leaf] = 0
        stops[taxonomy.root] = np.count_nonzero(labels.counts() == 0)
        biases = self.label_biases.weight.detach()
        return [
            BiasCounts(biases[:, CHILD_BIAS], visits, visits[taxonomy.first_parents], not self.config.single_path),
            BiasCounts(biases[:, END_BIAS], stops, np.where(taxonomy.is_leaf, 0, visits)),
        ]

    def bias_samples(self, batch: EncodedBatch, labels: NodeSets) -> list[BiasSample]:
        logits, _, _, nodes, targets = self.teacher_forced(batch, labels)
        child_logits, end_logits = logits.split([len(targets.children), len(nodes)])
        if self.config.single_path:  # In a softmax, the odds of [END] are against all the children.
            end_logits = end_logits - group_logsumexp(child_logits, self.tensor(targets.owners), len(nodes))
        return [
            BiasSample(targets.children, child_logits.cpu().numpy(), targets.is_gold),
            BiasSample(nodes, end_logits.cpu().numpy(), targets.stops),
        ]

    def reset_endings(self, added: Ints, former_leaves: Ints) -> None:
        self.set_end_biases(former_leaves, 0)  # These were never trained.

    def _weights_for_depth(self, depth: int) -> dict[str, Tensor]:
        """New levels start from the deepest trained one."""
        if self.level_embeddings is None:
            return {}
        levels = np.arange(depth + 2)
        if depth > self.taxonomy.depth:
            levels = levels.clip(max=self.taxonomy.depth - 1)
        return {"level_embeddings.weight": self.level_embeddings.weight[levels]}


class HiDecForSequenceClassification(NodeLogits, HiDecForHierarchicalClassification):
    """HiDEC with `logits` over the nodes."""

    config_class = HiDecConfig
