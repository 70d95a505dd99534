"""Which labels of the new taxonomy an old category lies in."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Floats
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.predictor import WINDOW, Predictor
from modeling_hidec.progress import Progress
from modeling_hidec.tasks.map.categories import Category, named

MOST_TEXTS = 20
"""Of a category's products, this many are read."""
CANDIDATES = 10
"""Each text votes for this many labels, by their probabilities."""
NAME_VOTES = 2
"""The category's own name counts as this many products."""
COST = 0.05
"""A label must cover this share of the votes, and as much again each time that its subtree doubles in size."""
MOST_LABELS = 3


class Proposal(NamedTuple):
    nodes: list[int]
    confidence: float
    """The share of the votes at or below them."""
    suggestions: list[int]
    """The nodes with the most votes of their own."""


def proposals(model: Predictor, categories: Sequence[Category], progress: Progress) -> Iterator[Proposal]:
    taxonomy = model.taxonomy
    voters = list(map(_voters, categories))
    texts = list(dict.fromkeys(text for own in voters for text in own))
    parts = progress.in_parts("Comparing", texts, WINDOW)
    answers = dict(zip(texts, (own for part in parts for own in model.predict(part, top_k=CANDIDATES)), strict=True))
    costs = COST * (1 + np.log2(_subtree_sizes(taxonomy)))
    for category, weights in zip(categories, voters, strict=True):
        votes: dict[int, float] = defaultdict(float)
        for text, weight in weights.items():
            total = max(1.0, sum(answer["score"] for answer in answers[text]))
            for answer in answers[text]:
                votes[taxonomy.index(answer["id"])] += weight * answer["score"] / total / weights.total()
        suggestions = sorted(votes, key=votes.__getitem__, reverse=True)[:MOST_LABELS]
        same = [node for node in model.lookup.matches(category.path) if len(taxonomy.route(node)) == len(category.path)]
        if len(same) == 1 and (len(category.path) > 1 or not category.texts):  # The new taxonomy has this very path.
            yield Proposal(same, 1.0, suggestions)
        else:
            yield Proposal(*_cover(taxonomy, votes, costs, may_divide=len(category.texts) > 1), suggestions)


def _voters(category: Category) -> Counter[str]:
    """Products are taken from all through the file."""
    members = list(dict.fromkeys(filter(None, category.texts))) or category.parts
    voters = Counter(members[position] for position in np.random.default_rng(0).permutation(len(members))[:MOST_TEXTS])
    voters[named(category.path)] += NAME_VOTES // 2
    voters[category.path[-1]] += NAME_VOTES // 2
    return voters


def _subtree_sizes(taxonomy: Taxonomy) -> Floats:
    counts = np.ones(len(taxonomy) + 1)
    for layer in reversed(taxonomy.layers):
        np.add.at(counts, taxonomy.first_parents[layer], counts[layer])
    return counts


def _cover(taxonomy: Taxonomy, votes: dict[int, float], costs: Floats, may_divide: bool) -> tuple[list[int], float]:
    """The nodes whose votes exceed their costs by most, and their votes. A scattered category may get none."""
    below: dict[int, float] = defaultdict(float)
    for node, share in votes.items():
        for step in taxonomy.route(node):
            below[step] += share
    gains = {node: share - costs[node] for node, share in below.items()}
    chosen = sorted(gains, key=lambda node: (-gains[node], -taxonomy.levels[node]))[:1]
    if may_divide:
        best_below: dict[int, list[int]] = defaultdict(list)
        for node in sorted(gains, key=lambda node: -taxonomy.levels[node]):
            parts = sorted(best_below[node], key=lambda part: -gains[part])[:MOST_LABELS]
            is_better = gains[node] > sum(map(gains.__getitem__, parts)) + 1e-9
            best_below[int(taxonomy.first_parents[node])] += [node] if is_better else parts
        chosen = sorted(best_below[taxonomy.root], key=lambda node: -gains[node])[:MOST_LABELS]
    return chosen, sum(below[node] for node in chosen)
