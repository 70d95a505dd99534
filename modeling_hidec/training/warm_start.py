"""Starts each label's vector from its name and its training texts, so that the model classifies before any step."""

from collections.abc import Iterator

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.functional import normalize

from constrained_generation.arrays import Ints
from constrained_generation.taxonomy import Taxonomy

from ..encoder_classifier import EncoderClassifier
from ..modeling_flat import FlatForHierarchicalClassification
from ..modeling_hidec import HiDecForHierarchicalClassification
from ..node_sets import NodeSets
from ..progress import Progress
from ..subhierarchy import END
from .corpus import Corpus
from .inputs import Labelled

NAME_TOKENS = 64
NAME_WEIGHT = 2.0
"""A label's name counts as much as this many training texts."""
MOST_TEXT_SHARE = 0.7


def describe(taxonomy: Taxonomy, node: int) -> str:
    """The text that stands for a node: its name, its parent's for context, and its description."""
    names = dict.fromkeys(taxonomy.path(node)[:-3:-1])
    return ". ".join(filter(None, [", ".join(names), taxonomy.descriptions[node]]))


@torch.no_grad()
def warm_start(model: EncoderClassifier, corpus: Corpus, accelerator: Accelerator, progress: Progress) -> None:
    """Set the label vectors. The processes share the encoding."""
    taxonomy, size = model.taxonomy, model.config.hidden_size

    def embeddings(texts: Corpus, title: str) -> Iterator[tuple[Ints, Tensor]]:
        with model.inference(), progress.bar(title, len(texts.tokens) // accelerator.num_processes, "token") as bar:
            for rows, batch in texts.share(accelerator):
                yield rows, model.pool(model.encode(**batch))
                bar.update(int(texts.lengths[rows].sum()))

    names, sums = (torch.zeros(len(taxonomy), size, device=model.device) for _ in range(2))
    descriptions = Labelled([describe(taxonomy, node) for node in range(len(taxonomy))], [])
    for rows, vectors in embeddings(Corpus(model, descriptions, min(NAME_TOKENS, model.config.max_tokens)), "Labels"):
        names[rows] = vectors
    for rows, vectors in embeddings(corpus, "Warm start"):
        gold = NodeSets.from_lists([corpus.labels[row] for row in rows]).with_ancestors(taxonomy)
        sums.index_add_(0, torch.as_tensor(gold.nodes, device=model.device), vectors[gold.rows])
    names, sums = (accelerator.reduce(part, "sum") for part in (names, sums))

    gold = NodeSets.from_lists(corpus.labels).with_ancestors(taxonomy)
    counts = torch.as_tensor(np.bincount(gold.nodes, minlength=len(taxonomy)), device=model.device)[:, None]
    share = MOST_TEXT_SHARE * counts / (counts + NAME_WEIGHT)
    vectors = normalize((1 - share) * normalize(names, dim=-1) + share * normalize(sums, dim=-1), dim=-1)

    if isinstance(model, FlatForHierarchicalClassification):
        model.classifier.weight.copy_(vectors)
    else:
        assert isinstance(model, HiDecForHierarchicalClassification)
        model.label_embeddings.weight[: len(taxonomy)] = vectors
        model.label_embeddings.weight[[taxonomy.root, taxonomy.root + END]] = 0
