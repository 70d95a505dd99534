"""A model for the new edition, with the old one's weights. A new node's rows are guessed from its name."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Ints, ranks
from constrained_generation.grammars.label_grammars import FIRST_LABEL
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.warm_start import name_vectors
from modeling_hidec.updating.matching import Match

VECTORS = {
    "label_embeddings.weight": 0,
    "classifier.weight": 0,
    "decoder.embed_tokens.weight": FIRST_LABEL,
    "lm_head.weight": FIRST_LABEL,
}
"""The weights with a vector per node, and the row of the first node. Other rows come before or after the nodes'."""
SCALARS = {"label_biases.weight": 0, "classifier.bias": 0, "may_end": 0}
MOST_PEERS, SAMPLE_NODES = 32, 2000
HANDICAP = 2.0
"""A new node starts this many logits behind its peers, so that a text which fits both keeps its answer."""


def tables_of(model: HierarchicalClassifier, kinds: dict[str, int]) -> dict[str, int]:
    weights = model.state_dict()
    return {name: first for name, first in kinds.items() if name in weights}


@torch.no_grad()
def transfer(old: HierarchicalClassifier, match: Match, progress: Progress) -> HierarchicalClassifier:
    """The lexical channel is left out. The model is in float32, as half precision is too coarse to fit new vectors."""
    config = copy.deepcopy(old.config)
    config._taxonomy = match.new
    config.lexical_size = None
    config.dtype = torch.float32
    if isinstance(old, EncoderClassifier):
        config.encoder_config.dtype = torch.float32
    if hasattr(config, "most_labels"):
        config.most_labels = max(config.most_labels, match.new.depth)
    weights = {name: value for name, value in old.state_dict().items() if not name.startswith("lexical.")}
    for name, first in tables_of(old, VECTORS | SCALARS).items():
        rest = np.arange(first + len(match.old), len(weights[name]))
        weights[name] = weights[name][np.concatenate([np.arange(first), first + match.sources[:-1].clip(0), rest])]
    if (levels := weights.get("level_embeddings.weight")) is not None:  # New levels start from the deepest trained one.
        wanted = np.arange(match.new.depth + 2)
        weights["level_embeddings.weight"] = levels[
            np.minimum(wanted, match.old.depth - 1 if match.new.depth > match.old.depth else wanted)
        ]
    with torch.random.fork_rng(devices=[]):
        model = type(old)(config)
    model.load_state_dict(weights)
    model.tokenizer, model.generation_config = old.tokenizer, getattr(old, "generation_config", None)
    model.to(old.device).eval()
    if match.added.any():
        _start_new_nodes(model, match, progress)
    if hasattr(model, "may_end"):
        model.may_end[match.new.is_leaf.nonzero()[0]] = True
        model.may_end[(match.added & ~match.new.is_leaf).nonzero()[0]] = False
    if getattr(model, "label_biases", None) is not None:  # A former leaf's [END] was never trained.
        model.label_biases.weight[
            (~match.added & match.old.is_leaf[match.sources] & ~match.new.is_leaf).nonzero()[0], 1
        ] = 0
    return model


def _start_new_nodes(model: HierarchicalClassifier, match: Match, progress: Progress) -> None:
    """A new node differs from its peers as its name differs from theirs, by a factor measured on the old nodes.

    Its peers are its surviving siblings. Failing those they are its parent, or if that is new, the parent's peers.
    """
    taxonomy, weights = match.new, model.state_dict()
    added, kept = match.added.nonzero()[0], (~match.added[:-1]).nonzero()[0]
    kept = kept[ranks(taxonomy.first_parents[kept]) < MOST_PEERS]
    kept = kept[np.argsort(taxonomy.first_parents[kept], kind="stable")]
    parents = taxonomy.first_parents[kept]

    def peers(node: int) -> Ints:
        for parent in taxonomy.first_parents[taxonomy.route(node)[::-1]].tolist():
            if len(siblings := kept[parents.searchsorted(parent) : parents.searchsorted(parent, "right")]):
                return siblings
            if parent != taxonomy.root and not match.added[parent]:
                return np.array([parent])
        return kept[:MOST_PEERS]

    sample = kept[np.isin(parents, np.unique(parents)[:: 1 + len(kept) // SAMPLE_NODES])]
    groups = {node: peers(node) for node in [*added.tolist(), *sample.tolist()]}
    named = np.unique(np.concatenate([added, *groups.values()]))
    names = _name_vectors(model, named.tolist(), progress)

    def from_peers(table: Tensor, rows: Ints | None, nodes: Ints) -> tuple[Tensor, Tensor]:
        """The peers' mean, and each node's difference from it. `rows` lists the nodes that the table has."""
        place = (lambda own: own) if rows is None else rows.searchsorted
        means = torch.stack([table[place(groups[node])].mean(0) for node in nodes.tolist()])
        return means, table[place(nodes)] - means

    new_names, old_names = (from_peers(names, named, nodes)[1] for nodes in (added, sample))
    for name, first in tables_of(model, VECTORS | SCALARS).items():
        table = weights[name][first:]
        if table.is_floating_point():
            table[added] = from_peers(table, None, added)[0]
        if name in ("label_biases.weight", "classifier.bias"):
            table.view(len(table), -1)[added, 0] -= HANDICAP
        if name in VECTORS:
            factor = (from_peers(table, None, sample)[1] * old_names).sum() / old_names.square().sum().clamp(min=1e-9)
            table[added] += factor.clamp(min=0) * new_names


def _name_vectors(model: HierarchicalClassifier, nodes: Sequence[int], progress: Progress) -> Tensor:
    if isinstance(model, EncoderClassifier):
        return name_vectors(model, nodes, None, progress)
    names = model.tokenize([model.taxonomy.names[node] for node in nodes], model.config.max_tokens)
    return torch.stack([model.shared.weight[ids[: len(ids) - model.closing_tokens] or ids].mean(0) for ids in names])
