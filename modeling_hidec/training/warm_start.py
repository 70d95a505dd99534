"""Starts each label's vector from its name and its training texts, so that the model classifies before any step."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.functional import normalize

from constrained_generation.arrays import Ints
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.flat.model import FlatForHierarchicalClassification
from modeling_hidec.models.hidec.model import HiDecForHierarchicalClassification
from modeling_hidec.models.hidec.subhierarchy import END
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled

NAME_TOKENS = 64
NAME_WEIGHT = 2.0
"""A label's name counts as much as this many training texts."""
MOST_TEXT_SHARE = 0.7


def describe(taxonomy: Taxonomy, node: int) -> str:
    """The text that stands for a node: its name, its parent's for context, and its description."""
    names = dict.fromkeys(taxonomy.path(node)[:-3:-1])
    return ". ".join(filter(None, [", ".join(names), taxonomy.descriptions[node]]))


def embeddings(
    texts: Corpus, title: str, accelerator: Accelerator | None, progress: Progress
) -> Iterator[tuple[Ints, Tensor]]:
    """This process's row numbers and pooled texts, a batch at a time."""
    model, tokens = texts.model, int(texts.lengths.sum()) // (accelerator.num_processes if accelerator else 1)
    with model.inference(), progress.bar(title, tokens, "token") as bar:
        for rows, batch in texts.share(accelerator):
            yield rows, model.pool(model.encode(**batch))
            bar.update(int(texts.lengths[rows].sum()))


def name_vectors(
    model: EncoderClassifier, nodes: Sequence[int], accelerator: Accelerator | None, progress: Progress
) -> Tensor:
    """`[nodes, hidden]`: the encoder's embedding of each node's `describe`."""
    texts = Labelled([describe(model.taxonomy, node) for node in nodes], [])
    names = torch.zeros(len(nodes), model.config.hidden_size, device=model.device)
    corpus = Corpus(model, texts, min(NAME_TOKENS, model.config.max_tokens))
    for rows, vectors in embeddings(corpus, "Labels", accelerator, progress):
        names[rows] = vectors
    return accelerator.reduce(names, "sum") if accelerator else names


@torch.no_grad()
def warm_start(model: EncoderClassifier, corpus: Corpus, accelerator: Accelerator | None, progress: Progress) -> None:
    """Set the label vectors. The processes share the encoding."""
    taxonomy = model.taxonomy
    names = name_vectors(model, range(len(taxonomy)), accelerator, progress)
    sums = torch.zeros_like(names)
    for rows, vectors in embeddings(corpus, "Warm start", accelerator, progress):
        gold = NodeSets.from_lists([corpus.labels[row] for row in rows]).with_ancestors(taxonomy)
        sums.index_add_(0, torch.as_tensor(gold.nodes, device=model.device), vectors[gold.rows])
    sums = accelerator.reduce(sums, "sum") if accelerator else sums

    gold = NodeSets.from_lists(corpus.labels).with_ancestors(taxonomy)
    counts = torch.as_tensor(np.bincount(gold.nodes, minlength=len(taxonomy)), device=model.device)[:, None]
    names += (counts == 0) * _names_below(taxonomy, names)
    share = MOST_TEXT_SHARE * counts / (counts + NAME_WEIGHT)
    vectors = normalize((1 - share) * normalize(names, dim=-1) + share * normalize(sums, dim=-1), dim=-1)

    if isinstance(model, FlatForHierarchicalClassification):
        model.classifier.weight.copy_(vectors)
    else:
        assert isinstance(model, HiDecForHierarchicalClassification)
        model.label_embeddings.weight[: len(taxonomy)] = vectors
        model.label_embeddings.weight[[taxonomy.root, taxonomy.root + END]] = 0


def _names_below(taxonomy: Taxonomy, names: Tensor) -> Tensor:
    """A heading such as "Other services" says little, so the names below it stand in for its missing examples."""
    below = names.new_zeros(len(names) + 1, names.shape[1])
    for layer in reversed(taxonomy.layers):
        nodes, parents = (torch.tensor(x, device=names.device) for x in (layer, taxonomy.first_parents[layer]))
        below.index_add_(0, parents, names[nodes] + below[nodes])
    return normalize(below[:-1], dim=-1)
