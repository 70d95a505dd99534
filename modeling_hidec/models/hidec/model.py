"""HiDEC: hierarchical text classification as sub-hierarchy sequence generation (Im et al., AAAI 2023)."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.errors import HidecError
from constrained_generation.generation.masking import group_logsumexp
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from modeling_hidec.inference.decisions import Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.hidec.configuration import HiDecConfig
from modeling_hidec.models.hidec.decoder import Grid, HierarchyDecoder
from modeling_hidec.models.hidec.search import Level, Step, search_paths
from modeling_hidec.models.hidec.subhierarchy import (
    MARKERS,
    SubHierarchy,
    Targets,
    label_terms,
    own_tokens,
    roots,
    spell,
    to_sequence,
    unfold,
)
from modeling_hidec.models.lexicon_buffers import LexicalChannel
from modeling_hidec.models.tensors import CalibrationFeatures, EncodedBatch, pair_products


class HiDecForHierarchicalClassification(EncoderClassifier):
    """A text encoder under the hierarchy decoder."""

    config_class = HiDecConfig
    config: HiDecConfig
    label_tables: ClassVar[tuple[str, ...]] = ("label_embeddings", "label_biases")

    def __init__(self, config: HiDecConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config, encoder)
        size, nodes = config.hidden_size, len(config.taxonomy)
        if size % config.decoder_heads:
            raise HidecError(f"decoder_heads must divide the encoder's width, {size}, but is {config.decoder_heads}.")
        self.label_embeddings = nn.Embedding(nodes + len(MARKERS), size)
        self.level_embeddings = nn.Embedding(config.taxonomy.depth + 2, size) if config.level_embedding else None
        self.label_biases = nn.Embedding(nodes + 1, 2) if config.label_bias else None  # As a child; of its [END].
        self.embedding_dropout = nn.Dropout(config.embedding_dropout)
        self.decoder = HierarchyDecoder(config)
        self.decoder_output = nn.Linear(size, size) if config.pooled_text else None
        self.lexical = LexicalChannel.empty(config.lexical_size)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.decoder_output or module is self.label_biases:
            for parameter in module.parameters():
                nn.init.zeros_(parameter)
        else:
            super()._init_weights(module)

    @property
    def is_trained(self) -> bool:
        """The decoder's output layer starts at zero, and any gradient step moves it."""
        has_no_rows = self.lexicon is not None and self.config.lexical_rows == 0
        return not has_no_rows or self.decoder_output is None or bool(self.decoder_output.weight.any())

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.label_embeddings.weight.device)

    def embed(self, tokens: Ints, levels: Ints) -> Tensor:
        """Equations 2 and 3. The arguments' shapes broadcast, and the result has one more axis."""
        x = self.label_embeddings(self.tensor(tokens))
        if self.level_embeddings is not None:
            x = x + self.level_embeddings(self.tensor(levels))
        return self.embedding_dropout(x)

    def decode(self, text: EncodedBatch, tree: SubHierarchy, inner: Ints, accepted: Bools) -> Tensor:
        """`[inner, hidden]`: the states of the paths at `inner`, from the whole sub-hierarchy sequence."""
        if self.config.hierarchy_mask:  # No inner node sees a leaf, so leaves need no tokens.
            sequence = to_sequence(self.taxonomy, tree, included=(~self.taxonomy.is_leaf[tree.nodes]).nonzero()[0])
        else:
            sequence = to_sequence(self.taxonomy, tree, shown=accepted)
        x = self.embed(sequence.tokens, sequence.levels)
        return self.decoder(x, sequence.rows, self.tensor(sequence.visible), sequence.anchors[inner], text)[0]

    def queries(self, states: Tensor, pooled: Tensor) -> Tensor:
        """`[nodes, hidden]`, as are the decoder's states and each node's pooled text."""
        if self.decoder_output is not None:
            states = pooled + self.decoder_output(states) * self.config.hidden_size**-0.5
        return states.float() * self.config.scale

    def score_children(self, queries: Tensor, nodes: Ints, owners: Ints, children: Ints) -> Tensor:
        """Equation 8: the logits of `children`, and then of `[END]` under each of `nodes`.

        `owners` has each child's parent, as a position in `nodes`.
        """
        terms, places, vectors = label_terms(self.taxonomy, self.config.pooled_text, nodes, owners, children)
        products = pair_products(queries, self.label_embeddings, terms, vectors)
        logits = products.new_zeros(len(children) + len(nodes)).index_add_(0, self.tensor(places), products)
        if self.label_biases is not None:
            biases = self.label_biases(self.tensor(np.concatenate([children, nodes])))
            logits = logits + torch.cat([biases[: len(children), 0], biases[len(children) :, 1]])
        return logits

    def teacher_forced(self, text: EncodedBatch, labels: NodeSets) -> tuple[Tensor, Tensor, Ints, Targets]:
        """The logits of children and of `[END]` along the labels' paths, the nodes asked, and the right choices."""
        tree, targets = unfold(self.taxonomy, labels, one_route=self.config.single_path)
        states = self.decode(text, tree, targets.inner, accepted=np.ones(len(tree.rows), bool))
        queries = self.queries(states, self.pool(text).index_select(0, self.tensor(targets.rows)))
        nodes, count = tree.nodes[targets.inner], len(targets.children)
        logits = self.score_children(queries, nodes, targets.owners, targets.children)
        return logits[:count], logits[count:], nodes, targets

    def head_loss(self, text: EncodedBatch, labels: NodeSets) -> Tensor:
        """Equation 10, or on single-path data the cross-entropy of each node's softmax."""
        child_logits, end_logits, nodes, targets = self.teacher_forced(text, labels)
        logits, (groups, shares) = torch.cat([child_logits, end_logits]), map(self.tensor, self._outcomes(targets))
        if not self.config.single_path:
            return functional.binary_cross_entropy_with_logits(logits, shares, reduction="sum")
        return group_logsumexp(logits, groups, len(nodes)).sum() - (logits * shares).sum()

    def summed_log_scores(self, text: EncodedBatch, nodes: Ints) -> Tensor:
        config, labels = self.config, NodeSets(len(nodes), np.arange(len(nodes)), nodes)
        child_logits, end_logits, asked, targets = self.teacher_forced(text, labels)
        logits = config.logit_scale * torch.cat([child_logits, end_logits]) + self.word_logits(
            text, targets.rows, asked
        )
        if config.single_path:
            owners = self.tensor(np.concatenate([targets.owners, np.arange(len(asked))]))
            logits = logits - group_logsumexp(logits, owners, len(asked))[owners]
        right = logits[self.tensor(targets.is_gold.nonzero()[0])]
        return (right if config.single_path else functional.logsigmoid(right)).sum()

    def choices(self, text: EncodedBatch, labels: NodeSets) -> CalibrationFeatures:
        child_logits, end_logits, nodes, targets = self.teacher_forced(text, labels)
        logits, (groups, shares) = torch.cat([child_logits, end_logits]).cpu().numpy(), self._outcomes(targets)
        features = np.column_stack([logits, self.words(text).features(targets.rows, nodes)])
        return CalibrationFeatures(
            features, groups, shares, (targets.rows[groups], nodes[groups], np.append(targets.children, nodes))
        )

    def _outcomes(self, targets: Targets) -> tuple[Ints, Floats]:
        """For the children and then each `[END]`: the node asked, and the right probability."""
        groups = np.concatenate([targets.owners, np.arange(len(targets.inner))])
        gold = np.concatenate([targets.is_gold, targets.stops])
        shares = gold / np.bincount(groups, gold)[groups] if self.config.single_path else gold  # A row may stray.
        return groups, shares.astype(np.float32)

    def head_paths(self, text: EncodedBatch, rule: Rule, plain: bool = False) -> Paths:
        """Algorithm 1 with a beam. `plain` decodes the whole sequence again at each level, as the paper does."""
        step = self._batch_step(text, plain)
        return search_paths(self.taxonomy, self.config, rule, len(text.states), step, self.words(text))

    def _batch_step(self, text: EncodedBatch, plain: bool) -> Step:
        config, pooled = self.config, self.pool(text)
        states_of = (IncrementalDecoding if config.hierarchy_mask and not plain else PlainDecoding)(self, text)

        def network(level: Level, inner: Ints, owners: Ints, children: Ints) -> Floats:
            queries = self.queries(states_of(level, inner), pooled.index_select(0, self.tensor(level.rows[inner])))
            return self.score_children(queries, level.nodes[inner], owners, children).cpu().numpy()

        return network

    def head_attentions(self, text: EncodedBatch, labels: NodeSets) -> dict[str, Any]:
        tree = unfold(self.taxonomy, labels, one_route=self.config.single_path)[0].with_ends(self.taxonomy)
        shown = None if self.config.hierarchy_mask else np.ones(len(tree.rows), bool)
        sequence = to_sequence(self.taxonomy, tree, shown)
        x, everything = self.embed(sequence.tokens, sequence.levels), np.arange(len(sequence.rows))
        weights = self.decoder(x, sequence.rows, self.tensor(sequence.visible), everything, text)[1]
        real = self.tensor(np.arange(sequence.visible.shape[1]) < np.bincount(sequence.rows)[:, None])[:, None, :, None]
        return {
            "sequences": spell(self.taxonomy, sequence),
            "attentions": tuple(own * real for own, _ in weights),
            "cross_attentions": tuple(cross * real for _, cross in weights),
        }


class IncrementalDecoding:
    """The states of the paths to expand. A path is computed once, from its ancestors' keys and values.

    In a decoder of one layer these do not depend on the text, so the texts that follow one path share that work.
    """

    def __init__(self, model: HiDecForHierarchicalClassification, text: EncodedBatch) -> None:
        self.model, self.text, self.memory = model, text, text.states.new_empty(0, *model.decoder.memory_shape)
        self.places = np.empty(0, np.int64)
        """Of each expanded path in `memory`."""

    def __call__(self, level: Level, inner: Ints) -> Tensor:
        model, nodes, ancestors = self.model, level.nodes[inner], self.places[level.ancestors[inner]]
        keys = pair_keys(ancestors[:, -1], nodes) if ancestors.size else nodes
        is_shared = model.config.decoder_layers == 1
        keys = keys if is_shared else np.arange(len(nodes))
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        self.places, ancestors = np.append(self.places, len(self.memory) + copies), ancestors[firsts]
        x = model.embed(own_tokens(model.taxonomy, nodes[firsts]), np.array([ancestors.shape[1]]))
        rows = Grid.of(level.rows[inner], len(self.text.states), x.device, copies if is_shared else None)
        past = self.memory.index_select(0, model.tensor(ancestors.ravel()))
        states, memory = model.decoder.step(x, past.view(*ancestors.shape, *past.shape[1:]), rows, self.text)
        self.memory = torch.cat([self.memory, memory])
        return states


class PlainDecoding:
    """The same states from the whole sequence so far, in one sweep. Only this way can a node see its siblings."""

    def __init__(self, model: HiDecForHierarchicalClassification, text: EncodedBatch) -> None:
        self.model, self.text, self.start = model, text, 0
        self.tree = roots(model.taxonomy, len(text.states))
        self.accepted = np.empty(0, bool)

    def __call__(self, level: Level, inner: Ints) -> Tensor:
        if len(self.accepted):
            self.tree = self.tree.extend(self.start + level.parents, level.nodes)
        self.start = len(self.accepted)
        self.accepted = np.concatenate([self.accepted, level.accepted])
        return self.model.decode(self.text, self.tree, self.start + inner, self.accepted)
