"""F1 and its hierarchical kin, counted over (row, node) pairs. Only numpy is needed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Floats, Ints, ranks
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evaluation.ranking import ranking_scores


class Counts(NamedTuple):
    """Per node: the rows where it is right, where it is gold, and where it is predicted."""

    hits: Ints
    gold: Ints
    predicted: Ints

    @classmethod
    def of(cls, nodes: int, gold: NodeSets, predicted: NodeSets) -> Self:
        hits = predicted.nodes[gold.contains(predicted.rows, predicted.nodes)]
        return cls(*(np.bincount(found, minlength=nodes) for found in (hits, gold.nodes, predicted.nodes)))

    def grouped(self, groups: Ints) -> "Counts":
        """Summed within each node's group."""
        return Counts(*(np.bincount(groups, column).astype(np.int64) for column in self))

    def total(self) -> "Counts":
        return Counts(*(column.sum(keepdims=True) for column in self))

    def precision(self) -> Floats:
        return _percent(self.hits, self.predicted)

    def recall(self) -> Floats:
        return _percent(self.hits, self.gold)

    def f1(self) -> Floats:
        return _percent(2 * self.hits, self.gold + self.predicted)

    def micro_f1(self) -> float:
        return self.total().f1().item()

    def macro_f1(self) -> float:
        """Over the nodes that have a gold row."""
        return float(self.f1()[self.gold > 0].mean()) if self.gold.any() else 0.0


def hierarchical_metrics(
    taxonomy: Taxonomy,
    references: Sequence[Sequence[Label]],
    predictions: Sequence[Sequence[Label]],
    *,
    add_ancestors: bool = True,
    per_label: bool = False,
    scores: Sequence[Mapping[str, float]] | None = None,
) -> dict[str, Any]:
    """Scores in percent. Each row is a list of labels, and a label is an id, a name or a path.

    Args:
        add_ancestors: A predicted label implies its ancestors, as a reference always does. Turn it off to score a
            flat classifier's raw decisions; only then do the path-constrained scores differ from the plain ones.
        per_label: Also list each label that is in the references or the predictions.
        scores: For each row, the probabilities of its likeliest labels. These add the metrics of rankings, for which
            an ancestor has at least the probability of any label below it.
    """
    if len(references) != len(predictions) or not len(references):
        raise HidecError(f"Expected as many predictions as references, got {len(predictions)} and {len(references)}.")
    lookup = Lookup(taxonomy)
    gold, predicted = (
        NodeSets.from_lists(
            [[lookup.find(label) for label in ([row] if isinstance(row, str) else row)] for row in rows]
        )
        for rows in (references, predictions)
    )
    result = score(taxonomy, gold, predicted.with_ancestors(taxonomy) if add_ancestors else predicted, per_label)
    if scores is None:
        return result
    if len(scores) != len(references):
        raise HidecError(f"Expected scores for each of the {len(references)} rows, got {len(scores)}.")
    rows = np.repeat(np.arange(len(scores)), [len(own) for own in scores])
    nodes = np.array([lookup.find(label) for own in scores for label in own], np.int64)
    values = np.array([value for own in scores for value in own.values()], np.float64)
    above = NodeSets(len(rows), np.arange(len(rows)), nodes).with_ancestors(taxonomy)
    best = ranks(pair_keys(rows[above.rows], above.nodes), values[above.rows]) == 0
    raised = rows[above.rows[best]], above.nodes[best], values[above.rows[best]]
    return result | ranking_scores(gold.deepest(taxonomy), gold.with_ancestors(taxonomy), (rows, nodes, values), raised)


def score(taxonomy: Taxonomy, labels: NodeSets, predicted: NodeSets, per_label: bool = False) -> dict[str, Any]:
    """`hierarchical_metrics` on node numbers. `predicted` is taken as it is."""
    gold = labels.with_ancestors(taxonomy)
    counts = Counts.of(len(taxonomy), gold, predicted)
    constrained = Counts.of(len(taxonomy), gold, _connected(taxonomy, predicted))
    closed = Counts.of(len(taxonomy), gold, predicted.with_ancestors(taxonomy)).total()
    hits = predicted.where(gold.contains(predicted.rows, predicted.nodes)).counts()
    levels = counts.grouped(taxonomy.levels[:-1])
    scores: dict[str, Any] = {
        "rows": gold.size,
        "micro_f1": counts.micro_f1(),
        "macro_f1": counts.macro_f1(),
        "macro_f1_all_labels": float(counts.f1().mean()),
        "c_micro_f1": constrained.micro_f1(),
        "c_macro_f1": constrained.macro_f1(),
        "c_macro_f1_all_labels": float(constrained.f1().mean()),
        "hierarchical_precision": closed.precision().item(),
        "hierarchical_recall": closed.recall().item(),
        "hierarchical_f1": closed.f1().item(),
        "exact_match": 100 * float(((hits == gold.counts()) & (hits == predicted.counts())).mean()),
        "per_level": [{"level": level, **row} for level, row in _rows(levels)],
    }
    if per_label:
        scores["per_label"] = [
            {"id": taxonomy.ids[node], "path": taxonomy.path(node), **row} for node, row in _rows(counts)
        ]
    return scores


def _connected(taxonomy: Taxonomy, predicted: NodeSets) -> NodeSets:
    """Seq2Tree's path constraint: a node counts as predicted only if all its ancestors are."""
    while True:
        owners, parents = taxonomy.parents_of(predicted.nodes)
        lacking = (parents != taxonomy.root) & ~predicted.contains(predicted.rows[owners], parents)
        if not lacking.any():
            return predicted
        predicted = predicted.where(np.bincount(owners, lacking, len(predicted.rows)) == 0)


def _rows(counts: Counts) -> list[tuple[int, dict[str, float]]]:
    columns = {"precision": counts.precision(), "recall": counts.recall(), "f1": counts.f1(), "support": counts.gold}
    used = (counts.gold + counts.predicted).nonzero()[0].tolist()
    return [(index, {name: column[index].item() for name, column in columns.items()}) for index in used]


def _percent(parts: Ints, wholes: Ints) -> Floats:
    return 100 * parts / np.maximum(wholes, 1)
