"""Encodes the labels' names and the rows, for the prototypes and for the warm start. The processes share the work."""

import numpy as np
import torch
from accelerate import Accelerator

from constrained_generation.arrays import Ints
from modeling_hidec.evidence.fitting.names import label_entries
from modeling_hidec.evidence.fitting.prototypes import RowSums, subtree_vectors
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.encoders.classifier import NAME_TOKENS, EncoderClassifier, describe
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled


def sum_names(
    model: HierarchicalClassifier, accelerator: Accelerator | None, progress: Progress, nodes: Ints | None = None
) -> RowSums:
    """Those of the `label_entries` of some nodes, by default of all."""
    taxonomy = model.taxonomy
    wanted = range(len(taxonomy)) if nodes is None else nodes.tolist()
    entries = Labelled([describe(taxonomy, node) for node in wanted], [[node] for node in wanted])
    if model.config.embeds_synonyms:
        entries = Labelled(*label_entries(taxonomy, wanted))
    corpus = Corpus(model, entries, read_tokens=min(NAME_TOKENS, model.config.max_tokens))
    return sum_rows(corpus, accelerator, progress, "Labels")


def sum_rows(corpus: Corpus, accelerator: Accelerator | None, progress: Progress, title: str = "Prototypes") -> RowSums:
    model = corpus.model
    root = model.taxonomy.root
    endings = [nodes or [root] for nodes in corpus.labels]
    by_node = torch.zeros(root + 1, model.config.hidden_size, device=model.device)
    total = torch.zeros_like(by_node[0])
    processes = accelerator.num_processes if accelerator else 1
    with model.inference(), progress.bar(title, int(corpus.lengths.sum()) // processes, "token") as bar:
        for rows, inputs in corpus.share(accelerator):
            vectors = model.pool(model.encode(**inputs)) * torch.from_numpy(corpus.weights[rows, None]).to(model.device)
            places, nodes = torch.tensor([(place, node) for place, row in enumerate(rows) for node in endings[row]]).T
            by_node.index_add_(0, nodes.to(model.device), vectors[places])
            total += vectors.sum(0)
            bar.update(int(corpus.lengths[rows].sum()))
    if accelerator:
        by_node, total = accelerator.reduce([by_node, total], "sum")
    weights = np.repeat(corpus.weights, list(map(len, endings)))
    counts = np.bincount([node for nodes in endings for node in nodes], weights, root + 1).astype(np.float32)
    return RowSums(by_node.cpu().numpy(), counts, total.cpu().numpy(), round(corpus.weights.sum()))


def warm_start(model: EncoderClassifier, prototypes: Prototypes) -> None:
    """Point each label's vector at the names and rows at or below it, so that the network classifies before a step."""
    model.set_node_vectors(torch.from_numpy(subtree_vectors(prototypes)))
