"""HiDEC: hierarchical text classification as sub-hierarchy sequence generation (Im et al., AAAI 2023)."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from constrained_generation.arrays import Bools, Floats, Ints
from constrained_generation.errors import HidecError
from constrained_generation.masking import group_logsumexp

from .batching import Text
from .classifier import pair_products
from .configuration_hidec import HiDecConfig
from .decisions import Paths
from .encoder_classifier import EncoderClassifier
from .hierarchy_decoder import HierarchyDecoder
from .node_sets import NodeSets
from .search import Level, search
from .subhierarchy import CLOSE, END, MARKERS, OPEN, SubHierarchy, Targets, roots, spell, to_sequence, unfold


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
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if module is self.decoder_output or module is self.label_biases:
            for parameter in module.parameters():
                nn.init.zeros_(parameter)
        else:
            super()._init_weights(module)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.label_embeddings.weight.device)

    def embed(self, tokens: Ints, levels: Ints) -> Tensor:
        """Equations 2 and 3. The arguments' shapes broadcast, and the result has one more axis."""
        x = self.label_embeddings(self.tensor(tokens))
        if self.level_embeddings is not None:
            x = x + self.level_embeddings(self.tensor(levels))
        return self.embedding_dropout(x)

    def decode(self, text: Text, tree: SubHierarchy, inner: Ints, accepted: Bools) -> Tensor:
        """`[inner, hidden]`: the states of the paths at `inner`, from the whole sub-hierarchy sequence."""
        if self.config.hierarchy_mask:  # No inner node sees a leaf, so leaves need no tokens.
            sequence = to_sequence(self.taxonomy, tree, included=(~self.taxonomy.is_leaf[tree.nodes]).nonzero()[0])
        else:
            sequence = to_sequence(self.taxonomy, tree, shown=accepted)
        x = self.embed(sequence.tokens, sequence.levels)
        return self.decoder(x, sequence.rows, self.tensor(sequence.visible), sequence.anchors[inner], text)[0]

    def score_children(
        self, states: Tensor, pooled: Tensor, nodes: Ints, owners: Ints, children: Ints
    ) -> tuple[Tensor, Tensor]:
        """Equation 8: the logits of `children`, and of `[END]` under each of `nodes`.

        Args:
            states: `[nodes, hidden]`, from the decoder.
            pooled: `[nodes, hidden]`, from each node's text.
            owners: For each of `children`, its parent's position in `nodes`.
        """
        end = self.label_embeddings(self.tensor(np.array([self.taxonomy.root + END])))
        if self.decoder_output is not None:
            states = pooled + self.decoder_output(states) * self.config.hidden_size**-0.5
            end = end + self.label_embeddings(self.tensor(nodes))  # To stop is to fit the node better than a child.
        queries = states.float() * self.config.scale
        child_logits = pair_products(queries, self.label_embeddings, owners, children)
        end_logits = (queries * end.float()).sum(-1)
        if self.label_biases is not None:
            child_logits = child_logits + self.label_biases(self.tensor(children))[:, 0]
            end_logits = end_logits + self.label_biases(self.tensor(nodes))[:, 1]
        return child_logits, end_logits

    def teacher_forced(self, text: Text, labels: NodeSets) -> tuple[Tensor, Tensor, Ints, Targets]:
        """The logits of children and of `[END]` along the labels' paths, the nodes asked, and the right choices."""
        tree, targets = unfold(self.taxonomy, labels, one_route=self.config.single_path)
        states = self.decode(text, tree, targets.inner, accepted=np.ones(len(tree.rows), bool))
        pooled = self.pool(text).index_select(0, self.tensor(tree.rows[targets.inner]))
        nodes = tree.nodes[targets.inner]
        return *self.score_children(states, pooled, nodes, targets.owners, targets.children), nodes, targets

    def head_loss(self, text: Text, labels: NodeSets) -> Tensor:
        """Equation 10, or on single-path data the cross-entropy of each node's softmax."""
        child_logits, end_logits, nodes, targets = self.teacher_forced(text, labels)
        logits = torch.cat([child_logits, end_logits])
        gold = np.concatenate([targets.is_gold, targets.stops])
        if not self.config.single_path:
            return functional.binary_cross_entropy_with_logits(logits, self.tensor(gold).float(), reduction="sum")
        owners = np.concatenate([targets.owners, np.arange(len(nodes))])
        shares = (gold / np.bincount(owners, gold)[owners]).astype(np.float32)  # A stray row may have two paths.
        return group_logsumexp(logits, self.tensor(owners), len(nodes)).sum() - (logits * self.tensor(shares)).sum()

    def summed_log_scores(self, text: Text, nodes: Ints) -> Tensor:
        labels = NodeSets(len(nodes), np.arange(len(nodes)), nodes)
        child_logits, end_logits, asked, targets = self.teacher_forced(text, labels)
        logits, owners = child_logits, self.tensor(targets.owners)
        if self.config.single_path:
            logits = logits - torch.logaddexp(group_logsumexp(logits, owners, len(asked)), end_logits)[owners]
        return (logits if self.config.single_path else functional.logsigmoid(logits))[
            self.tensor(targets.is_gold)
        ].sum()

    def head_paths(self, text: Text, plain: bool = False) -> Paths:
        """Algorithm 1 with a beam. `plain` decodes the whole sequence again at each level, as the paper does."""
        config, pooled = self.config, self.pool(text)
        states_of = (IncrementalDecoding if config.hierarchy_mask and not plain else PlainDecoding)(self, text)

        def step(level: Level, owners: Ints, children: Ints) -> tuple[Floats, Floats]:
            rows, nodes = level.rows[level.inner], level.nodes[level.inner]
            logits = self.score_children(states_of(level), pooled[self.tensor(rows)], nodes, owners, children)
            return logits[0].cpu().numpy(), logits[1].cpu().numpy()

        return search(
            self.taxonomy,
            len(text.states),
            step,
            single_path=config.single_path,
            beam_size=config.beam,
            threshold=config.threshold,
            paper_rule=config.paper_rule,
        )

    def head_attentions(self, text: Text, labels: NodeSets) -> dict[str, Any]:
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
    """The states of each level's inner nodes. A path is computed once, from its ancestors' keys and values."""

    def __init__(self, model: HiDecForHierarchicalClassification, text: Text) -> None:
        self.model, self.text, self.depth = model, text, 0
        self.past: list[Tensor] = []
        self.expanded = np.empty(0, np.int64)

    def __call__(self, level: Level) -> Tensor:
        model, root = self.model, self.model.taxonomy.root
        tokens = np.stack(np.broadcast_arrays(root + OPEN, level.nodes[level.inner], root + CLOSE), axis=1)
        parents = model.tensor(np.searchsorted(self.expanded, level.parents[level.inner]))
        past = [memory[parents] for memory in self.past]
        x = model.embed(tokens, np.array([self.depth]))
        states, self.past = model.decoder.step(x, level.rows[level.inner], past, self.text)
        self.expanded, self.depth = level.inner, self.depth + 1
        return states


class PlainDecoding:
    """The same states from the whole sequence so far. Only this way can a node see its siblings."""

    def __init__(self, model: HiDecForHierarchicalClassification, text: Text) -> None:
        self.model, self.text, self.start = model, text, 0
        self.tree = roots(model.taxonomy, len(text.states))
        self.accepted = np.empty(0, bool)

    def __call__(self, level: Level) -> Tensor:
        if len(self.accepted):
            self.tree = self.tree.extend(self.start + level.parents, level.nodes)
        self.start = len(self.accepted)
        self.accepted = np.concatenate([self.accepted, level.accepted])
        return self.model.decode(self.text, self.tree, self.start + level.inner, self.accepted)
