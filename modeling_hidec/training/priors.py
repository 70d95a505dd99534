"""Fits a new model's biases, so that it predicts each label, and stops at each node, as often as the data does."""

import numpy as np
import torch

from constrained_generation.arrays import Bools, Floats, Ints, sigmoid
from constrained_generation.generation.masking import group_logsumexp
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.inference.batching import sorted_batches
from modeling_hidec.models.encoders.classifier import EncoderClassifier
from modeling_hidec.models.flat.model import FlatForHierarchicalClassification
from modeling_hidec.models.hidec.model import HiDecForHierarchicalClassification
from modeling_hidec.training.corpus import Corpus

MOST_PAIRS = 2_000_000
"""The sample on which logits are measured has at most about this many (row, candidate) pairs."""
MOST_ROWS_CACHED, MOST_ROWS_ENCODED = 8192, 256
PSEUDO_ROWS = 2.0
"""Each node's rate is smoothed with this many rows at the rate of its level."""


def mark_endings(model: FlatForHierarchicalClassification, labels: list[list[int]], keep: bool) -> None:
    """A single path may end at a leaf, or where a training row does. `keep` adds to the marks so far."""
    may_end = model.taxonomy.is_leaf | (model.may_end.cpu().numpy() & keep)
    may_end[[node for nodes in labels for node in nodes or [model.taxonomy.root]]] = True
    model.may_end.copy_(torch.from_numpy(may_end))


@torch.no_grad()
def fit_biases(model: EncoderClassifier, corpus: Corpus, seed: int) -> None:
    """Each bias is the log-odds of a rate counted on all rows, plus an offset for the logits, fitted on a sample."""
    taxonomy = model.taxonomy
    for name, parameter in model.named_parameters():
        if name in ("classifier.bias", "label_biases.weight"):
            parameter.zero_()
    labels = NodeSets.from_lists(corpus.labels)
    visits = np.bincount(labels.with_ancestors(taxonomy).nodes, minlength=taxonomy.root + 1)
    visits[taxonomy.root] = labels.size
    if isinstance(model, FlatForHierarchicalClassification):
        prior = _log_odds(taxonomy, visits, np.full_like(visits, labels.size))[:-1]
        model.classifier.bias.copy_(torch.from_numpy(_fit(prior, *_measure(model, corpus, seed)[0])))
    elif isinstance(model, HiDecForHierarchicalClassification) and model.label_biases is not None:
        children, ends = _measure(model, corpus, seed)
        stops = np.bincount(labels.nodes, minlength=taxonomy.root + 1) * ~taxonomy.is_leaf
        stops[taxonomy.root] = (labels.counts() == 0).sum()
        prior = _log_odds(taxonomy, stops, visits * ~taxonomy.is_leaf)
        model.label_biases.weight[:, 1] = torch.from_numpy(_fit(prior, *ends))
        if not model.config.single_path:
            prior = _log_odds(taxonomy, visits, visits[taxonomy.first_parents])
            model.label_biases.weight[:, 0] = torch.from_numpy(_fit(prior, *children))


def _measure(model: EncoderClassifier, corpus: Corpus, seed: int) -> list[tuple[np.ndarray, ...]]:
    """(node, logit, truth) over a sample of rows: for the children, and in HiDEC also for `[END]`."""
    random = np.random.default_rng(seed)
    sample = random.permutation(len(corpus))[: MOST_ROWS_CACHED if corpus.cache else MOST_ROWS_ENCODED]
    batches, found, pairs = sorted_batches(corpus.lengths[sample], model.on_cpu, 16), [], 0
    with model.inference():
        for index in random.permutation(len(batches)):
            rows = sample[batches[index]]
            text = model.encode(**corpus.batch(rows, with_labels=False))
            labels = NodeSets.from_lists([corpus.labels[row] for row in rows])
            if isinstance(model, FlatForHierarchicalClassification):
                logits = model.logits(text).cpu().numpy()
                owners, nodes = np.indices(logits.shape).reshape(2, -1)
                found.append([(nodes, logits.ravel(), labels.with_ancestors(model.taxonomy).contains(owners, nodes))])
            else:
                child_logits, end_logits, nodes, targets = model.teacher_forced(text, labels)
                if model.config.single_path:  # In a softmax, the odds of [END] are against all the children.
                    end_logits = end_logits - group_logsumexp(child_logits, model.tensor(targets.owners), len(nodes))
                children = (targets.children, child_logits.cpu().numpy(), targets.is_gold)
                found.append([children, (nodes, end_logits.cpu().numpy(), targets.stops)])
            pairs += len(found[-1][0][0])
            if pairs >= MOST_PAIRS:
                break
    return [tuple(map(np.concatenate, zip(*parts, strict=True))) for parts in zip(*found, strict=True)]


def _log_odds(taxonomy: Taxonomy, events: Ints, chances: Ints) -> Floats:
    """Finite for every node, also for one that never had a chance."""
    chances = np.maximum(chances, events)
    overall = events.sum() / chances.sum()
    by_level = _smooth(np.bincount(taxonomy.levels, events), np.bincount(taxonomy.levels, chances), overall)
    rates = _smooth(events, chances, by_level[taxonomy.levels]).clip(1e-6, 1 - 1e-6)
    return np.log(rates / (1 - rates))


def _smooth(events: np.ndarray, chances: np.ndarray, fallback: Floats) -> Floats:
    return (events + PSEUDO_ROWS * fallback) / (chances + PSEUDO_ROWS)


def _fit(prior: Floats, nodes: Ints, logits: Floats, truth: Bools) -> Floats:
    """Logistic regression by damped Newton steps: one offset for all nodes, then a penalised one for each."""
    biases = prior - logits.mean()
    for groups in (np.zeros(len(prior), np.int64), np.arange(len(prior))):
        offsets, owners, base = np.zeros(len(prior)), groups[nodes], logits + biases[nodes]
        for _ in range(15):
            probabilities = sigmoid(base + offsets[owners])
            slope = np.bincount(owners, probabilities - truth, len(prior)) + offsets
            curvature = np.bincount(owners, probabilities * (1 - probabilities), len(prior)) + 1
            offsets -= np.clip(slope / curvature, -1, 1)
        biases = biases + offsets[groups]
    return biases
