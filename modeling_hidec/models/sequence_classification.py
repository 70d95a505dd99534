"""A model as `AutoModelForSequenceClassification` and the `text-classification` pipeline expect it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from constrained_generation.arrays import Floats
from constrained_generation.labels.node_sets import PADDING, NodeSets
from modeling_hidec.core.batching import shortened
from modeling_hidec.core.decisions import Choice
from modeling_hidec.core.paths import Paths
from modeling_hidec.models.classifier import HierarchicalClassifier, SearchUnder
from modeling_hidec.models.moving import moved
from modeling_hidec.models.records import EncodedBatch, TextInputs

RANKED = 10
"""On single-path data, a second search finds this many of the likeliest labels."""
LEAST_PROBABILITY = 1e-12
"""It keeps the logits finite."""
RUNNER_UP_SHARE = 0.999
"""No label gets more than this share of the answer's probability, even if the second search finds a likelier one."""


class NodeLogits(HierarchicalClassifier):
    """Gives `logits` in place of `nodes` and `scores`. They come from the search, and have no gradient.

    On single-path data their softmax is the probability that the text's path ends at each node. Otherwise their
    sigmoid is each node's score.
    """

    def post_init(self) -> None:
        kind = "single" if self.config.decides_one_path else "multi"
        self.config.problem_type = f"{kind}_label_classification"
        super().post_init()

    def _read(
        self, texts: TextInputs, with_words: bool, with_layers: bool
    ) -> tuple[EncodedBatch, tuple[Tensor, ...] | None]:
        """A tokenizer's output may be longer than the model reads, so it is cut as `tokenize` and `collate` cut it."""
        ids, mask, *others = texts
        if ids is not None and ids.shape[1] > self.config.max_tokens and all(other is None for other in others):
            padded = ids if mask is None else ids.where(mask.bool(), PADDING)
            closing = self.closing_tokens
            rows = [shortened(row[row != PADDING], self.config.read_tokens, closing) for row in padded.cpu().numpy()]
            texts = TextInputs(**moved(self.collate([{"input_ids": row} for row in rows]), ids.device))
        return super()._read(texts, with_words, with_layers)

    def _node_sets(self, labels: Tensor) -> NodeSets:
        """The stock form of several labels is accepted too: `[rows, nodes]`, with 1.0 for a label."""
        if labels.is_floating_point() and labels.shape[1:] == (len(self.taxonomy),):
            return NodeSets(len(labels), *np.nonzero(labels.float().cpu().numpy() >= 0.5)).deepest(self.taxonomy)
        return super()._node_sets(labels)

    def _answer_fields(self, choice: Choice, search: SearchUnder) -> dict[str, Tensor]:
        if self.config.decides_one_path:
            logits = np.log(self._ending_probabilities(choice, search))
        else:
            scores = self._by_node(choice.paths, endings=False).clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
            logits = np.log(scores / (1 - scores))
        return {"logits": torch.from_numpy(logits).float()}

    def _ending_probabilities(self, choice: Choice, search: SearchUnder) -> Floats:
        """`[rows, nodes]`. What belongs to "no label", or to nodes that no search reached, is spread over all nodes."""
        endings = self._by_node(search(replace(self.rule(), top_k=RANKED)), endings=True)
        endings[choice.rows] = np.minimum(endings[choice.rows], RUNNER_UP_SHARE * choice.scores[:, None])
        endings[choice.rows, choice.nodes] = choice.scores
        rest = np.maximum(1 - endings.sum(1, keepdims=True), LEAST_PROBABILITY)
        return endings + rest / len(self.taxonomy)

    def _by_node(self, paths: Paths, endings: bool) -> Floats:
        """`[rows, nodes]`: the scores or the endings, and 0 for a node that was not reached."""
        table = np.zeros((paths.size, len(self.taxonomy)))
        found = paths.scored_nodes(endings=endings)
        table[found.rows, found.nodes] = found.scores
        return table

    def _answers_in(self, outputs: Any) -> NodeSets:
        logits = outputs if isinstance(outputs, np.ndarray) else outputs[0]
        if self.config.decides_one_path:
            return NodeSets.from_padded(logits.argmax(1, keepdims=True))
        threshold = np.clip(self.calibration.threshold, 2 * LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return NodeSets(len(logits), *np.nonzero(logits >= np.log(threshold / (1 - threshold))))
