"""Where a model goes wrong, as the plain data that the report shows."""

from dataclasses import replace
from typing import Any

import numpy as np

from constrained_generation.arrays import ranks, spans
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.examples import Examples
from modeling_hidec.evaluation.answers import answer_scores
from modeling_hidec.evaluation.metrics import Counts
from modeling_hidec.evaluation.ranking import reliability
from modeling_hidec.inference.decisions import Choice, Rule
from modeling_hidec.inference.paths import Paths
from modeling_hidec.inference.predictor import Predictor

HEADLINE = {
    "micro_f1": "Micro-F1",
    "macro_f1": "Macro-F1",
    "hierarchical_precision": "Precision",
    "hierarchical_recall": "Recall",
    "exact_match": "Exact match",
}
FREQUENCIES = {"1": 1, "2 to 4": 2, "5 to 19": 5, "20 to 99": 20, "100 or more": 100}
LEAST_SCORES = (*(step / 20 for step in range(1, 20)), 0.975, 0.99)
MOST_CONFUSIONS, MOST_MISTAKES, SHOWN_CHARACTERS = 15, 25, 1500


def analyse(
    model: Predictor,
    examples: Examples,
    labels: NodeSets,
    paths: Paths,
    rule: Rule,
    scores: dict[str, Any],
) -> dict[str, Any]:
    taxonomy = model.taxonomy
    gold, predicted = labels.with_ancestors(taxonomy), rule.node_sets(paths, taxonomy)
    counts = Counts.of(len(taxonomy), gold, predicted)
    bins = np.digitize(counts.gold, list(FREQUENCIES.values()))
    return {
        "rows": labels.size,
        "headline": [(title, scores[key]) for key, title in HEADLINE.items()],
        "levels": scores["per_level"],
        "frequencies": [
            {"title": title, "labels": int((bins == number).sum()), "f1": float(counts.f1()[bins == number].mean())}
            for number, title in enumerate(FREQUENCIES, 1)
            if (bins == number).any()
        ],
        "calibrated": model.is_calibrated,
        "calibration_error": scores["calibration_error"],
        "reliability": reliability(gold, rule.calibrated(paths).scored_nodes()),
        "trade_off": trade_off(taxonomy, rule, paths, gold),
        "nodes": _nodes(taxonomy, counts),
        "confusions": confused_siblings(taxonomy, gold, predicted),
        "mistakes": _mistakes(model, examples, labels, gold, rule.choose(paths, taxonomy)),
    }


def trade_off(taxonomy: Taxonomy, rule: Rule, paths: Paths, gold: NodeSets) -> list[dict[str, float]]:
    """How precision, coverage and depth change with the least score of an answer."""
    tried = ((least, replace(rule, min_score=least).choose(paths, taxonomy)) for least in LEAST_SCORES)
    return [{"min_score": least, **answer_scores(choice, gold)} for least, choice in tried if len(choice.rows)]


def confused_siblings(taxonomy: Taxonomy, gold: NodeSets, predicted: NodeSets) -> list[list[int]]:
    """[missed node, its sibling that was given instead, their parent, rows], the most frequent first."""

    def by_parent(own: NodeSets, other: NodeSets) -> tuple[np.ndarray, ...]:
        only = own.where(~other.contains(own.rows, own.nodes))
        owners, parents = taxonomy.parents_of(only.nodes)
        keys = pair_keys(only.rows[owners], parents)
        order = np.argsort(keys, kind="stable")
        return keys[order], only.nodes[owners][order], parents[order]

    (missed_keys, missed, parents), (given_keys, given, _) = by_parent(gold, predicted), by_parent(predicted, gold)
    left, right = spans(given_keys.searchsorted(missed_keys), given_keys.searchsorted(missed_keys, "right"))
    triples, rows = np.unique(np.stack([missed[left], given[right], parents[left]], 1), return_counts=True, axis=0)
    return np.column_stack([triples, rows])[np.argsort(-rows, kind="stable")[:MOST_CONFUSIONS]].tolist()


def _nodes(taxonomy: Taxonomy, counts: Counts) -> dict[str, Any]:
    """The root is the last node of `offsets`, which cuts `children` into each node's own."""
    parents, children = taxonomy.children_of(np.arange(len(taxonomy) + 1))
    is_used = (counts.gold + counts.predicted > 0).tolist()
    return {
        "names": taxonomy.names,
        "ids": [
            "" if id_.endswith(join_path([name])) else id_
            for id_, name in zip(taxonomy.ids, taxonomy.names, strict=True)
        ],
        "parents": taxonomy.first_parents.tolist(),
        "children": children.tolist(),
        "offsets": parents.searchsorted(np.arange(len(taxonomy) + 2)).tolist(),
        "f1": [round(f1, 1) if used else None for f1, used in zip(counts.f1().tolist(), is_used, strict=True)],
        "support": counts.gold.tolist(),
    }


def _mistakes(
    model: Predictor, examples: Examples, labels: NodeSets, gold: NodeSets, choice: Choice
) -> list[dict[str, Any]]:
    """Each row's most confident wrong answer, for the rows where that is highest."""
    wrong = (~gold.contains(choice.rows, choice.nodes)).nonzero()[0]
    wrong = wrong[ranks(choice.rows[wrong]) == 0]
    wrong = wrong[np.argsort(-choice.scores[wrong], kind="stable")[:MOST_MISTAKES]]
    shown = Choice(choice.paths, choice.positions[wrong], choice.scores[wrong])
    answers, mistakes = shown.answers(model.taxonomy), []
    model.add_explanations(examples.texts, answers, shown.routes())
    for row in shown.rows.tolist():
        text, steps = examples.texts[row], answers[row][0]["explanation"]
        end = max([SHOWN_CHARACTERS, *(word["end"] for step in steps for word in step["words"])])
        mistakes.append(
            {
                "place": examples.places[row].replace("\\", "/").rpartition("/")[2],  # The page may be passed on.
                "text": text[:end] + " …" * (len(text) > end),
                "gold": labels.nodes[labels.rows == row].tolist(),
                "score": answers[row][0]["score"],
                "steps": steps,
            }
        )
    return mistakes
