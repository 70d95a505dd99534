"""A model for the new edition, with the old one's weights and prototypes. A new node's are guessed from its name."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Floats, Ints, ranks
from modeling_hidec.evidence.fitting.prototypes import centred_sums, with_rows
from modeling_hidec.evidence.lexicon import UNIT
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.prototype_fit import sum_names, sum_rows, warm_start
from modeling_hidec.training.spelling_fit import extend_spelling
from modeling_hidec.training.update.matching import Match

MOST_PEERS = 32
SAMPLE_NODES = 2000
NAMES_AT_ONCE = 4096


@torch.no_grad()
def transfer(
    old: HierarchicalClassifier, match: Match, examples: list[str], progress: Progress
) -> HierarchicalClassifier:
    """The lexical channel is left out. The model is in float32, as half precision is too coarse to fit new vectors."""
    model = old.for_taxonomy(match.new, match.sources)
    extend_spelling(model, examples)  # Or a new name would be read as a typo of an old word.
    # The calibration names the nodes above all its rows by their ids, which a new edition may change.
    shared = [match.targets[old.taxonomy.index(id_)] for id_ in old.calibration.shared]
    model.set_calibration(replace(old.calibration, shared=tuple(match.new.ids[node] for node in shared if node >= 0)))
    if match.added.any():
        _start_new_nodes(model, old, match, progress)
    former_leaves = match.was_leaf & ~match.new.is_leaf
    model.reset_endings(match.added.nonzero()[0], former_leaves.nonzero()[0])
    return model


class _Peers:
    """A node's peers are its surviving siblings. Failing those, its parent, or if that is new, the parent's peers."""

    def __init__(self, match: Match) -> None:
        self.taxonomy = match.new
        self.is_added = match.added
        first_parents = self.taxonomy.first_parents
        survivors = (~self.is_added[:-1]).nonzero()[0]
        survivors = survivors[ranks(first_parents[survivors]) < MOST_PEERS]
        self.survivors = survivors[np.argsort(first_parents[survivors], kind="stable")]
        self.parents = first_parents[self.survivors]

    def of(self, node: int) -> Ints:
        upwards = self.taxonomy.first_parents[self.taxonomy.route(node)[::-1]]
        for parent in upwards.tolist():
            siblings = self.survivors[self.parents.searchsorted(parent) : self.parents.searchsorted(parent, "right")]
            if len(siblings):
                return siblings
            if parent != self.taxonomy.root and not self.is_added[parent]:
                return np.array([parent])
        return self.survivors[:MOST_PEERS]

    def sample(self) -> Ints:
        """Some whole families of survivors."""
        parents = np.unique(self.parents)[:: 1 + len(self.survivors) // SAMPLE_NODES]
        return self.survivors[np.isin(self.parents, parents)]


def _start_new_nodes(
    model: HierarchicalClassifier, old: HierarchicalClassifier, match: Match, progress: Progress
) -> None:
    """A new node differs from its peers as its name differs from theirs, by a factor measured on the old nodes.

    One that inherits starts from the old nodes that it continues.
    """
    finder = _Peers(match)
    added = match.added.nonzero()[0]
    sample = finder.sample()
    peers = {node: finder.of(node) for node in [*added.tolist(), *sample.tolist()]}
    named = np.unique(np.concatenate([added, *peers.values()]))
    names = torch.cat(
        [model.embed_names(part) for part in progress.in_parts("Labels", named.tolist(), NAMES_AT_ONCE, "label")]
    )

    def name_vectors(nodes: Ints) -> Tensor:
        return names[named.searchsorted(nodes)]

    def peer_means(rows_of: Callable[[Ints], Tensor], nodes: Ints) -> Tensor:
        return torch.stack([rows_of(peers[node]).mean(0) for node in nodes.tolist()])

    def starts(rows: Tensor, old_rows: Tensor) -> Tensor:
        result = peer_means(rows.__getitem__, added)
        sources, heirs = match.bequests
        for position in np.isin(added, heirs).nonzero()[0].tolist():
            result[position] = old_rows[sources[heirs == added[position]]].mean(0)
        return result

    added_name_offsets = name_vectors(added) - peer_means(name_vectors, added)
    sample_name_offsets = name_vectors(sample) - peer_means(name_vectors, sample)
    for table, old_table in zip(model.node_vectors(), old.node_vectors(), strict=True):
        vectors = table.weight[table.first_row :]
        sample_offsets = vectors[sample] - peer_means(vectors.__getitem__, sample)
        slope = (sample_offsets * sample_name_offsets).sum() / sample_name_offsets.square().sum().clamp(min=1e-9)
        old_vectors = old_table.weight[old_table.first_row :]
        vectors[added] = starts(vectors, old_vectors) + slope.clamp(min=0) * added_name_offsets

    biases, old_biases = model.node_biases(), old.node_biases()
    if biases is not None and old_biases is not None:
        biases[added] = starts(biases, old_biases)


def update_prototypes(
    model: HierarchicalClassifier, old_model: HierarchicalClassifier, match: Match, examples: Corpus, progress: Progress
) -> None:
    """A reworded node keeps its rows, and exchanges its old name for the new one."""
    old = old_model.prototypes
    assert old is not None
    name_centre = old.name_centre / UNIT
    added = match.added.nonzero()[0]
    reworded = match.reworded.nonzero()[0]
    sums = old.sums()[match.sources]
    sums[added] = _name_rows(model, added, name_centre, progress)
    sums[reworded] += _name_rows(model, reworded, name_centre, progress)
    sums[reworded] -= _name_rows(old_model, match.sources[reworded], name_centre, progress)
    sources, heirs = match.bequests  # In a split all old rows count as one, or they would drown the heirs' names.
    is_split = np.array([len(match.heirs[own]) > 1 for own in sources], bool)
    np.add.at(sums, heirs, np.where(is_split[:, None], old.vectors(sources), old.sums()[sources]))
    prototypes = Prototypes.from_sums(match.new, old.text_centre / UNIT, name_centre, sums)
    prototypes = with_rows(prototypes, sum_rows(examples, None, progress))
    model.set_prototypes(prototypes)
    if not old_model.is_tuned:
        warm_start(model, prototypes)


def _name_rows(model: HierarchicalClassifier, nodes: Ints, centre: Floats, progress: Progress) -> Floats:
    """`[nodes, hidden]`: what each node's name and synonyms add to its prototype."""
    return centred_sums(sum_names(model, None, progress, nodes), centre)[nodes]
