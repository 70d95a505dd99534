"""Starts each label's vector from its name and its training texts, so that the model classifies before any step."""

from collections.abc import Iterator

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.functional import normalize

from constrained_generation.arrays import Ints
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.models.encoders.classifier import NAME_TOKENS, EncoderClassifier, describe
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled

NAME_WEIGHT = 2.0
"""A label's name counts as much as this many training texts."""
MOST_TEXT_SHARE = 0.7


@torch.no_grad()
def warm_start(model: EncoderClassifier, corpus: Corpus, accelerator: Accelerator | None, progress: Progress) -> None:
    """Set the label vectors. The processes share the encoding."""
    taxonomy = model.taxonomy
    texts = [describe(taxonomy, node) for node in range(len(taxonomy))]
    name_corpus = Corpus(model, Labelled(texts, []), read_tokens=min(NAME_TOKENS, model.config.max_tokens))
    names = torch.zeros(len(taxonomy), model.config.hidden_size, device=model.device)
    for rows, vectors in _embeddings(name_corpus, "Labels", accelerator, progress):
        names[rows] = vectors

    text_sums = torch.zeros_like(names)
    for rows, vectors in _embeddings(corpus, "Warm start", accelerator, progress):
        gold = corpus.labels_of(rows).with_ancestors(taxonomy)
        text_sums.index_add_(0, torch.as_tensor(gold.nodes, device=model.device), vectors[gold.rows])
    if accelerator:
        names = accelerator.reduce(names, "sum")
        text_sums = accelerator.reduce(text_sums, "sum")

    counts = torch.as_tensor(np.bincount(corpus.gold().nodes, minlength=len(taxonomy)), device=model.device)
    is_unseen = counts == 0
    names[is_unseen] += _names_below(taxonomy, names)[is_unseen]
    text_share = (MOST_TEXT_SHARE * counts / (counts + NAME_WEIGHT))[:, None]
    mixed = (1 - text_share) * normalize(names, dim=-1) + text_share * normalize(text_sums, dim=-1)
    model.set_node_vectors(normalize(mixed, dim=-1))


def _embeddings(
    corpus: Corpus, title: str, accelerator: Accelerator | None, progress: Progress
) -> Iterator[tuple[Ints, Tensor]]:
    """This process's row numbers and pooled texts, a batch at a time."""
    model = corpus.model
    processes = accelerator.num_processes if accelerator else 1
    with model.inference(), progress.bar(title, int(corpus.lengths.sum()) // processes, "token") as bar:
        for rows, inputs in corpus.share(accelerator):
            yield rows, model.pool(model.encode(**inputs))
            bar.update(int(corpus.lengths[rows].sum()))


def _names_below(taxonomy: Taxonomy, names: Tensor) -> Tensor:
    """A heading such as "Other services" says little, so the names below it stand in for its missing examples."""
    below = names.new_zeros(len(names) + 1, names.shape[1])
    for layer in reversed(taxonomy.layers):
        nodes = torch.tensor(layer, device=names.device)
        parents = torch.tensor(taxonomy.first_parents[layer], device=names.device)
        below.index_add_(0, parents, names[nodes] + below[nodes])
    return normalize(below[:-1], dim=-1)
