"""Where a model goes wrong, as the plain data that the report shows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Floats, Ints, ranks, spans
from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import Choice, Rule
from modeling_hidec.core.paths import Paths, ScoredNodes
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.text import readable
from modeling_hidec.data.examples import Examples
from modeling_hidec.metrics.answers import answer_scores
from modeling_hidec.metrics.counts import Counts
from modeling_hidec.metrics.ranking import reliability
from modeling_hidec.tasks.evaluate.headline import describe_options, sentences, tiles

FREQUENCIES = {"1": 1, "2 to 4": 2, "5 to 19": 5, "20 to 99": 20, "100 or more": 100}
"""Groups of labels by their number of gold rows: each group's title, and its smallest number."""
MIN_SCORES = (*[step / 20 for step in range(1, 20)], 0.975, 0.99)
"""The values of `min_score` at which precision is plotted against coverage."""
MAX_CONFUSIONS = 15
MAX_MISTAKES = 25
SHOWN_CHARACTERS = 1500
"""A text is cut here, or after the last word of its explanation if that comes later."""


def analyse(
    model: Predictor,
    examples: Examples,
    labels: NodeSets,
    paths: Paths,
    nodes: ScoredNodes,
    rule: Rule,
    scores: dict[str, Any],
) -> dict[str, Any]:
    """The data for `report_page`. `scores` is the result of `evaluate` on the same examples."""
    taxonomy = model.taxonomy
    gold = labels.with_ancestors(taxonomy)
    predicted = rule.node_sets(paths, taxonomy)
    weights = np.array(examples.weights) if examples.weights else None
    rows = Counts.of(len(taxonomy), gold, predicted).gold
    counts = Counts.of(len(taxonomy), gold, predicted, weights)
    return {
        "rows": labels.size,
        "model": scores["model"],
        "file": scores["data"],
        "options": describe_options(scores["options"]),
        "sentences": sentences(scores),
        "tiles": tiles(scores),
        "automation": scores["automation"],
        "against": _shortened(scores["against"]) if "against" in scores else None,
        "levels": scores["per_level"],
        "frequencies": _f1_by_frequency(counts, rows),
        "calibrated": model.is_calibrated,
        "calibration_error": scores["calibration_error"],
        "reliability": reliability(gold, nodes),
        "trade_off": _trade_off(taxonomy, rule, paths, gold, weights),
        "nodes": _tree(taxonomy, counts, rows),
        "confusions": confused_siblings(taxonomy, gold, predicted),
        "mistakes": _mistakes(model, examples, labels, gold, rule.choose(paths, taxonomy)),
    }


def confused_siblings(taxonomy: Taxonomy, gold: NodeSets, predicted: NodeSets) -> list[list[int]]:
    """[missed node, its sibling that was predicted instead, their parent, rows], the most frequent first."""
    missed = _unmatched(taxonomy, gold, predicted)
    spurious = _unmatched(taxonomy, predicted, gold)

    # Pair each missed node with every spurious one that has the same row and parent.
    starts = spurious.keys.searchsorted(missed.keys, side="left")
    ends = spurious.keys.searchsorted(missed.keys, side="right")
    in_missed, in_spurious = spans(starts, ends)
    confusions = np.column_stack([missed.nodes[in_missed], spurious.nodes[in_spurious], missed.parents[in_missed]])

    distinct, counts = np.unique(confusions, return_counts=True, axis=0)
    most_frequent = np.argsort(-counts, kind="stable")[:MAX_CONFUSIONS]
    return np.column_stack([distinct, counts])[most_frequent].tolist()


class _Links(NamedTuple):
    """Nodes of some rows, once with each of their parents. Each field is `[links]`."""

    keys: Ints
    """The `pair_keys` of row and parent, in rising order."""
    nodes: Ints
    parents: Ints


def _unmatched(taxonomy: Taxonomy, sets: NodeSets, others: NodeSets) -> _Links:
    """The nodes of `sets` that the same row of `others` lacks."""
    unmatched = sets.where(~others.contains(sets.rows, sets.nodes))
    positions, parents = taxonomy.parents_of(unmatched.nodes)
    keys = pair_keys(unmatched.rows[positions], parents)
    order = np.argsort(keys, kind="stable")
    return _Links(keys=keys[order], nodes=unmatched.nodes[positions[order]], parents=parents[order])


def _shortened(comparison: dict[str, Any]) -> dict[str, Any]:
    return comparison | {name: comparison[name][:MAX_MISTAKES] for name in ("better", "worse")}


def _f1_by_frequency(counts: Counts, rows: Ints) -> list[dict[str, Any]]:
    groups = np.digitize(rows, list(FREQUENCIES.values()))  # Group 0 is the nodes without a gold row.
    f1 = counts.f1()
    result = []
    for number, title in enumerate(FREQUENCIES, start=1):
        members = f1[groups == number]
        if len(members):
            result.append({"title": title, "labels": len(members), "f1": float(members.mean())})
    return result


def _trade_off(
    taxonomy: Taxonomy, rule: Rule, paths: Paths, gold: NodeSets, weights: Floats | None
) -> list[dict[str, float]]:
    """How precision, coverage and depth change with `min_score`."""
    points = []
    for min_score in MIN_SCORES:
        choice = replace(rule, min_score=min_score).choose(paths, taxonomy)
        if len(choice.rows):
            points.append({"min_score": min_score, **answer_scores(choice, gold, weights)})
    return points


def _tree(taxonomy: Taxonomy, counts: Counts, rows: Ints) -> dict[str, Any]:
    """The nodes as columns. Node n has the children `children[offsets[n]:offsets[n + 1]]`, and the root comes last."""
    nodes_with_root = len(taxonomy) + 1
    parents, children = taxonomy.children_of(np.arange(nodes_with_root))
    offsets = parents.searchsorted(np.arange(nodes_with_root + 1))

    shown_ids = []
    for id_, name in zip(taxonomy.ids, taxonomy.names, strict=True):
        repeats_name = id_.endswith(join_path([name]))
        shown_ids.append("" if repeats_name else id_)

    f1 = counts.f1().tolist()
    shown_f1: list[float | None] = [None] * len(taxonomy)
    for node in np.flatnonzero(counts.gold + counts.predicted).tolist():
        shown_f1[node] = round(f1[node], 1)

    return {
        "names": taxonomy.names,
        "ids": shown_ids,
        "parents": taxonomy.first_parents.tolist(),
        "children": children.tolist(),
        "offsets": offsets.tolist(),
        "f1": shown_f1,
        "support": rows.tolist(),
    }


def _mistakes(
    model: Predictor, examples: Examples, labels: NodeSets, gold: NodeSets, choice: Choice
) -> list[dict[str, Any]]:
    """The wrong answers with the highest scores, at most one per row, with their explanations."""
    wrong = np.flatnonzero(~gold.contains(choice.rows, choice.nodes))
    first_in_row = wrong[ranks(choice.rows[wrong]) == 0]  # A row's answers come best first.
    by_score = np.argsort(-choice.scores[first_in_row], kind="stable")
    most_confident = first_in_row[by_score[:MAX_MISTAKES]]
    shown = Choice(choice.paths, choice.positions[most_confident], choice.scores[most_confident])
    answers = shown.answers(model.taxonomy)
    texts = [readable(text) if own else text for text, own in zip(examples.texts, answers, strict=True)]
    model.add_explanations(texts, answers, shown.routes())

    mistakes = []
    for row in shown.rows.tolist():
        [answer] = answers[row]
        word_ends = [word["end"] for step in answer["explanation"] for word in step["words"]]
        mistakes.append(
            {
                "place": _without_folders(examples.places[row]),
                "text": _cut(texts[row], max([SHOWN_CHARACTERS, *word_ends])),
                "gold": labels.nodes[labels.rows == row].tolist(),
                "score": answer["score"],
                "steps": answer["explanation"],
            }
        )
    return mistakes


def _without_folders(place: str) -> str:
    """The report may be passed on, so it shows a file's name but not the user's folders."""
    _, _, name = place.replace("\\", "/").rpartition("/")
    return name


def _cut(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    return text[:length] + " …"
