"""F1 and its hierarchical kin, counted over (row, node) pairs. Only numpy is needed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from constrained_generation.arrays import Floats, ranks
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Label, Lookup
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.metrics.counts import Counts, exact_matches, mean_percent
from modeling_hidec.metrics.ranking import Scored, ranking_scores


def hierarchical_metrics(
    taxonomy: Taxonomy,
    references: Sequence[Sequence[Label]],
    predictions: Sequence[Sequence[Label]],
    *,
    add_ancestors: bool = True,
    per_label: bool = False,
    scores: Sequence[Mapping[str, float]] | None = None,
) -> dict[str, Any]:
    """Score any classifier's answers, in percent. Each row is a list of labels, and a label is an id, a name or a path.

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
    labels = _node_sets(lookup, references)
    predicted = _node_sets(lookup, predictions)
    if add_ancestors:
        predicted = predicted.with_ancestors(taxonomy)
    result = score(taxonomy, labels, predicted, per_label)
    if scores is None:
        return result

    if len(scores) != len(references):
        raise HidecError(f"Expected scores for each of the {len(references)} rows, got {len(scores)}.")
    endings = _scored_nodes(lookup, scores)
    nodes = _with_scored_ancestors(taxonomy, endings)
    return result | ranking_scores(labels.deepest(taxonomy), labels.with_ancestors(taxonomy), endings, nodes)


def score(
    taxonomy: Taxonomy, labels: NodeSets, predicted: NodeSets, per_label: bool = False, weights: Floats | None = None
) -> dict[str, Any]:
    """`hierarchical_metrics` on node numbers. Ancestors are added to `labels`, but not to `predicted`."""
    gold = labels.with_ancestors(taxonomy)
    counts = Counts.of(len(taxonomy), gold, predicted, weights)
    constrained = counts._replace(hits=Counts.of(len(taxonomy), gold, _connected(taxonomy, predicted), weights).hits)
    hierarchical = Counts.of(len(taxonomy), gold, predicted.with_ancestors(taxonomy), weights).total()
    by_level = counts.grouped(taxonomy.levels[: taxonomy.root])
    scores: dict[str, Any] = {
        "rows": gold.size,
        "micro_f1": counts.micro_f1(),
        "macro_f1": counts.macro_f1(),
        "macro_f1_all_labels": float(counts.f1().mean()),
        "c_micro_f1": constrained.micro_f1(),
        "c_macro_f1": constrained.macro_f1(),
        "c_macro_f1_all_labels": float(constrained.f1().mean()),
        "hierarchical_precision": hierarchical.precision().item(),
        "hierarchical_recall": hierarchical.recall().item(),
        "hierarchical_f1": hierarchical.f1().item(),
        "exact_match": mean_percent(exact_matches(gold, predicted), weights),
        "per_level": [{"level": level, **row} for level, row in _breakdown(by_level).items()],
    }
    if per_label:
        scores["per_label"] = [
            {"id": taxonomy.ids[node], "path": taxonomy.path(node), **row} for node, row in _breakdown(counts).items()
        ]
    return scores


def _node_sets(lookup: Lookup, rows: Sequence[Sequence[Label]]) -> NodeSets:
    """A row that is a bare text is one label."""
    nodes_by_row = []
    for row in rows:
        labels = [row] if isinstance(row, str) else row
        nodes_by_row.append(lookup.find_all(labels))
    return NodeSets.from_lists(nodes_by_row)


def _scored_nodes(lookup: Lookup, scores: Sequence[Mapping[str, float]]) -> Scored:
    rows = []
    nodes = []
    values = []
    for row, probabilities in enumerate(scores):
        for label, probability in probabilities.items():
            rows.append(row)
            nodes.append(lookup.find(label))
            values.append(probability)
    return np.array(rows, np.int64), np.array(nodes, np.int64), np.array(values, np.float64)


def _with_scored_ancestors(taxonomy: Taxonomy, scored: Scored) -> Scored:
    """Adds the ancestors, and gives each node the highest score at or below it in its row."""
    rows, nodes, values = scored
    pairs = np.arange(len(rows))
    lineages = NodeSets(len(pairs), pairs, nodes).with_ancestors(taxonomy)  # One set for each scored pair.
    rows = rows[lineages.rows]
    values = values[lineages.rows]
    is_highest = ranks(pair_keys(rows, lineages.nodes), values) == 0
    return rows[is_highest], lineages.nodes[is_highest], values[is_highest]


def _connected(taxonomy: Taxonomy, predicted: NodeSets) -> NodeSets:
    """Seq2Tree's path constraint: a prediction can be right only if all its ancestors are predicted too.

    The paper's words also allow dropping such a node, but then these scores could exceed micro-F1, which they never do
    in its Table 1.
    """
    while True:
        positions, parents = taxonomy.parents_of(predicted.nodes)
        is_predicted = predicted.contains(predicted.rows[positions], parents)
        is_missing = (parents != taxonomy.root) & ~is_predicted
        if not is_missing.any():
            return predicted
        missing_parents = np.bincount(positions[is_missing], minlength=len(predicted.rows))
        predicted = predicted.where(missing_parents == 0)


def _breakdown(counts: Counts) -> dict[int, dict[str, float]]:
    """The scores of each node or level that is ever gold or predicted, by its number."""
    columns = {
        "precision": counts.precision(),
        "recall": counts.recall(),
        "f1": counts.f1(),
        "support": counts.gold,
    }
    breakdown = {}
    for number in np.flatnonzero(counts.gold + counts.predicted).tolist():
        breakdown[number] = {name: column[number].item() for name, column in columns.items()}
    return breakdown
