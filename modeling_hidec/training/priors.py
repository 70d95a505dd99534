"""Fits a new model's biases, so that it predicts each label, and stops at each node, as often as the data does."""

import numpy as np
import torch

from constrained_generation.arrays import Floats, Ints, sigmoid
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.core.batching import sorted_batches
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.models.records import BiasSample
from modeling_hidec.training.corpus import Corpus

MOST_PAIRS = 2_000_000
"""The sample on which logits are measured has at most about this many (row, candidate) pairs."""
MOST_CACHED_ROWS = 8192
MOST_ENCODED_ROWS = 256
BATCH_ROWS = 16
PSEUDO_ROWS = 2.0
"""Each node's rate is smoothed with this many rows at the overall rate."""
NEWTON_STEPS = 15
NEVER_TAKEN = -40.0
"""The bias of `[END]` where no row stops early. A text that names an inner node is a known answer instead."""


def fit_biases(model: HierarchicalClassifier, corpus: Corpus, seed: int) -> None:
    """Each bias is the log-odds of a rate counted on all rows, plus an offset for the logits, fitted on a sample."""
    kinds = model.bias_counts(NodeSets.from_lists(corpus.labels))
    if not kinds:
        return
    root = model.taxonomy.root
    for counts in kinds:
        counts.biases.zero_()
    for counts, sample in zip(kinds, _measure(model, corpus, seed), strict=True):
        if counts.is_fitted:
            prior = _log_odds(counts.taken, counts.offered)[: len(counts.biases)]
            biases = _fit(prior, sample)
            for part in (slice(root), slice(root, None)):  # The nodes, and the root.
                if not counts.taken[part].any():  # The warm start knows the sample, so on it a weak bias would do.
                    biases[part] = biases[part].clip(max=NEVER_TAKEN)
            counts.biases.copy_(torch.from_numpy(biases))


def _measure(model: HierarchicalClassifier, corpus: Corpus, seed: int) -> list[BiasSample]:
    random = np.random.default_rng(seed)
    is_cheap = corpus.cache is not None or model.config.is_static
    chosen = random.permutation(len(corpus))[: MOST_CACHED_ROWS if is_cheap else MOST_ENCODED_ROWS]
    batches = sorted_batches(corpus.lengths[chosen], model.on_cpu, BATCH_ROWS)
    by_batch = []
    pairs = 0
    with model.inference():
        for index in random.permutation(len(batches)):
            rows = chosen[batches[index]]
            samples = model.bias_samples(model.encode(**corpus.batch(rows, with_labels=False)), corpus.labels_of(rows))
            by_batch.append(samples)
            pairs += len(samples[0].nodes)
            if pairs >= MOST_PAIRS:
                break
    return [_joined(parts) for parts in zip(*by_batch, strict=True)]


def _joined(samples: tuple[BiasSample, ...]) -> BiasSample:
    return BiasSample._make(map(np.concatenate, zip(*samples, strict=True)))


def _log_odds(taken: Ints, offered: Ints) -> Floats:
    """Finite for every node, also for one that was never offered."""
    offered = np.maximum(offered, taken)
    overall = taken.sum() / offered.sum()
    rates = ((taken + PSEUDO_ROWS * overall) / (offered + PSEUDO_ROWS)).clip(1e-6, 1 - 1e-6)
    return np.log(rates / (1 - rates))


def _fit(prior: Floats, sample: BiasSample) -> Floats:
    """Logistic regression by damped Newton steps: one offset for all nodes, and then a penalised one for each."""
    size = len(prior)
    biases = prior - sample.logits.mean()
    for groups in (np.zeros(size, np.int64), np.arange(size)):
        offsets = np.zeros(size)
        owners = groups[sample.nodes]
        logits = sample.logits + biases[sample.nodes]
        for _ in range(NEWTON_STEPS):
            probabilities = sigmoid(logits + offsets[owners])
            slope = np.bincount(owners, probabilities - sample.truth, size) + offsets
            curvature = np.bincount(owners, probabilities * (1 - probabilities), size) + 1
            offsets -= np.clip(slope / curvature, -1, 1)
        biases = biases + offsets[groups]
    return biases
