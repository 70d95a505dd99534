"""Compares two models' answers on the same rows."""

from typing import Any

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.promise import binomial_tail
from modeling_hidec.data.examples import Examples
from modeling_hidec.metrics.counts import Counts, exact_matches, hits_and_sizes

MAX_LABELS = 15
SHOWN_CHARACTERS = 300
PERMUTATIONS = 9999
CHANCE = 0.05
"""A difference exceeds chance if its p-value is below this."""


def compare(
    taxonomy: Taxonomy, examples: Examples, labels: NodeSets, new: NodeSets, old_taxonomy: Taxonomy, old: NodeSets
) -> dict[str, Any]:
    """How the `new` answers differ from the `old` ones, whose nodes are those of `old_taxonomy`."""
    moved, is_lost = _move(old, old_taxonomy, taxonomy)
    gold = labels.with_ancestors(taxonomy)
    new_nodes = new.with_ancestors(taxonomy)
    old_nodes = moved.with_ancestors(taxonomy)
    is_right = exact_matches(gold, new_nodes)
    was_right = exact_matches(gold, old_nodes) & ~is_lost
    better = np.flatnonzero(is_right & ~was_right)
    worse = np.flatnonzero(was_right & ~is_right)

    new_counts = Counts.of(len(taxonomy), gold, new_nodes)
    old_counts = Counts.of(len(taxonomy), gold, old_nodes)
    columns = {"labels": (labels, taxonomy), "old": (old, old_taxonomy), "new": (new, taxonomy)}
    return {
        "exact_match": _change(100 * was_right.mean(), 100 * is_right.mean(), sign_test(len(better), len(worse))),
        "micro_f1": _change(old_counts.micro_f1(), new_counts.micro_f1(), micro_f1_test(gold, old_nodes, new_nodes)),
        "better": _rows(examples, better, columns),
        "worse": _rows(examples, worse, columns),
        "labels": _moved_labels(taxonomy, labels, moved, new),
    }


def sign_test(better: int, worse: int) -> float:
    """The two-sided p-value of McNemar's exact test."""
    return min(1.0, 2 * binomial_tail(min(better, worse), better + worse, 0.5))


def micro_f1_test(gold: NodeSets, old: NodeSets, new: NodeSets) -> float:
    """The two-sided p-value of a permutation test, in which the two models swap their answers in random rows."""
    old_rows = np.column_stack(hits_and_sizes(gold, old))
    new_rows = np.column_stack(hits_and_sizes(gold, new))
    # Rows with the same change are alike, so only the number of them that swap is drawn.
    changes, counts = np.unique(new_rows - old_rows, axis=0, return_counts=True)
    swapped = np.random.default_rng(0).binomial(counts, 0.5, (PERMUTATIONS, len(counts))) @ changes

    def gap(shift: Ints) -> Any:
        old_hits, old_size = (old_rows.sum(0) + shift).T
        new_hits, new_size = (new_rows.sum(0) - shift).T
        return np.abs(new_hits / np.maximum(new_size, 1) - old_hits / np.maximum(old_size, 1))

    as_large = int((gap(swapped) >= gap(np.zeros(2, np.int64)) - 1e-12).sum())
    return (as_large + 1) / (PERMUTATIONS + 1)


def _change(old: float, new: float, p_value: float) -> dict[str, Any]:
    return {"old": float(old), "new": float(new), "p_value": p_value, "exceeds_chance": p_value < CHANCE}


def _move(answers: NodeSets, source: Taxonomy, target: Taxonomy) -> tuple[NodeSets, np.ndarray]:
    """The answers as nodes of another edition, and for each row whether one of them is missing there.

    A node is found by its id, or else its path. A missing one becomes its nearest ancestor that is found.
    """
    if source == target:
        return answers, np.zeros(answers.size, bool)
    lookup = Lookup(target)
    ids = set(target.ids)

    def find(node: int) -> int | None:
        if source.ids[node] in ids:
            return target.index(source.ids[node])
        path = source.path(node)
        return next((match for match in lookup.matches(path) if target.path(match) == path), None)

    routes = {node: [find(step) for step in source.route(node)] for node in set(answers.nodes.tolist())}
    moved: list[list[int]] = [[] for _ in range(answers.size)]
    is_lost = np.zeros(answers.size, bool)
    for row, node in zip(answers.rows.tolist(), answers.nodes.tolist(), strict=True):
        moved[row] += [step for step in routes[node] if step is not None][-1:]
        is_lost[row] |= routes[node][-1] is None
    return NodeSets.from_lists(moved), is_lost


def _rows(examples: Examples, rows: Ints, columns: dict[str, tuple[NodeSets, Taxonomy]]) -> list[dict[str, Any]]:
    lists = {name: (sets.to_lists(), taxonomy) for name, (sets, taxonomy) in columns.items()}
    shown = []
    for row in rows.tolist():
        item: dict[str, Any] = {"row": examples.row_numbers[row], "text": examples.texts[row][:SHOWN_CHARACTERS]}
        for name, (nodes, taxonomy) in lists.items():
            item[name] = [join_path(taxonomy.path(node)) for node in nodes[row]]
        shown.append(item)
    return shown


def _moved_labels(taxonomy: Taxonomy, labels: NodeSets, old: NodeSets, new: NodeSets) -> list[dict[str, Any]]:
    """Those whose number of mistakes, missed or wrongly given, changed most. Ancestors do not count."""
    before = Counts.of(len(taxonomy), labels, old)
    after = Counts.of(len(taxonomy), labels, new)
    old_mistakes = before.gold + before.predicted - 2 * before.hits
    new_mistakes = after.gold + after.predicted - 2 * after.hits
    movement = np.abs(new_mistakes - old_mistakes)
    nodes = np.argsort(-movement, kind="stable")[:MAX_LABELS]
    return [
        {
            "id": taxonomy.ids[node],
            "label": join_path(taxonomy.path(node)),
            "support": int(after.gold[node]),
            "old_mistakes": int(old_mistakes[node]),
            "new_mistakes": int(new_mistakes[node]),
        }
        for node in nodes[movement[nodes] > 0].tolist()
    ]
