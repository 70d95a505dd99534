"""Fits the added nodes' vectors to their names and any examples. Only a model without prototypes needs this."""

import numpy as np
import torch
from scipy.optimize import minimize

from constrained_generation.arrays import Floats, ranks
from modeling_hidec.evidence.fitting.names import label_text
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.update.matching import Match

MOST_RIVALS = 32
PENALTY = 1.0
"""On the square of a vector's shift, in units of its length."""
MOST_PASSES = 25


def with_name_examples(match: Match, examples: Labelled) -> Labelled:
    """The examples, then the names of the nodes that changed, and as their rivals the nearest names and some others."""
    taxonomy = match.new
    changed = match.changed.nonzero()[0]
    _, parents = taxonomy.parents_of(changed)
    parents = np.unique(parents)
    spread_out = np.arange(0, len(taxonomy), 1 + len(taxonomy) // (4 * MOST_RIVALS))
    candidates = [changed, parents[match.was_leaf[parents]], spread_out]
    owners, below = taxonomy.children_of(parents)
    for _ in ("siblings", "their children"):
        is_near = ranks(owners) < MOST_RIVALS
        candidates.append(below[is_near])
        positions, below = taxonomy.children_of(below[is_near])
        owners = owners[is_near][positions]
    nodes = np.unique(np.concatenate(candidates))
    endings = nodes[taxonomy.is_leaf[nodes] | match.was_leaf[nodes]].tolist()
    texts = examples.texts + [label_text(taxonomy, node) for node in endings]
    return Labelled(texts, examples.labels + [[node] for node in endings])


def fit_new_vectors(model: HierarchicalClassifier, match: Match, corpus: Corpus, progress: Progress) -> None:
    """Move the added nodes' vectors as little as it takes for the network to tell the corpus's rows apart."""
    added = torch.as_tensor(match.added.nonzero()[0], device=model.device)
    weights = [table.weight for table in model.node_vectors()]
    rows = [table.first_row + added for table in model.node_vectors()]
    starts = torch.stack([weight.detach()[own] for weight, own in zip(weights, rows, strict=True)])
    """`[tables, added, hidden]`"""
    lengths = starts.norm(dim=-1).mean(1).clamp(min=1e-3)[:, None, None]
    with model.inference():
        batches = [(model.encode(**inputs), corpus.labels_of(numbers)) for numbers, inputs in corpus.share(None)]

    @torch.no_grad()
    def move(shifts: Floats) -> None:
        moved = starts + lengths * starts.new_tensor(shifts).view_as(starts)
        for weight, own, vectors in zip(weights, rows, moved, strict=True):
            weight[own] = vectors

    def loss_and_gradient(shifts: Floats) -> tuple[float, Floats]:
        move(shifts)
        total = PENALTY * float(shifts @ shifts)
        slopes = torch.zeros_like(starts)
        for batch, labels in batches:
            loss = model.head_loss(batch, labels)
            total += loss.item()
            for slope, own, gradient in zip(slopes, rows, torch.autograd.grad(loss, weights), strict=True):
                slope += gradient.index_select(0, own).to_dense()
        bar.update()
        return total, (lengths * slopes).flatten().cpu().double().numpy() + 2 * PENALTY * shifts

    for table in model.lookup_tables():
        table.sparse = True
    with progress.bar("Fitting new labels", MOST_PASSES, "pass") as bar, torch.enable_grad():
        options = {"maxfun": MOST_PASSES}
        move(minimize(loss_and_gradient, np.zeros(starts.numel()), jac=True, method="L-BFGS-B", options=options).x)
    for table in model.lookup_tables():
        table.sparse = False
