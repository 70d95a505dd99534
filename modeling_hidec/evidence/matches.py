"""How well each label matches a text: the cosine with its name, plus its regression on the text, and at least 0."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, least_per_key
from constrained_generation.labels.node_sets import NODE_BITS, NODE_MASK, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.evidence.cells import Cells, Routes
from modeling_hidec.evidence.lexicon import LABELS, NAMES, Bag, Hits, Lexicon

NO_MATCH = -1
"""In place of a match's number. It indexes the 0 at the end of `Matches.scores`."""


class Matches:
    """The (text, node) pairs of a batch that match above 0, numbered in order.

    A text's `most` best matches also count for their ancestors, so that a rare label can be found from the top.
    """

    def __init__(self, taxonomy: Taxonomy, lexicon: Lexicon, bag: Bag, most: int) -> None:
        self._lexicon = lexicon
        self._bag = bag
        self._query_rows = np.arange(bag.size).repeat(2)
        self._query_parents = np.tile([LABELS, NAMES], bag.size)

        keys = [np.zeros(0, np.int64)]
        scores: list[Floats] = [np.zeros(0)]
        is_best = [np.zeros(0, bool)]
        for row, (nodes, own_scores) in self._by_text(taxonomy.root):
            keys.append((row << 32) | nodes)
            scores.append(own_scores)
            is_best.append(among_best(own_scores, most))
        self.keys = np.concatenate(keys)
        """The `pair_keys` of each match."""
        self.scores = np.append(np.concatenate(scores), 0)
        best = np.concatenate(is_best).nonzero()[0]
        self._best = best[np.argsort(-self.scores[best], kind="stable")]
        self._routes = Routes(taxonomy, self.keys[self._best] >> NODE_BITS, self.keys[self._best] & NODE_MASK)

    def best_of(self, cells: Cells) -> tuple[Ints, Ints]:
        """The number of each cell's match, and of the best match at or below each query's node.

        A child has the best match at or below it, and `[END]` its node's own.
        """
        reached = self._routes.reaching(cells)
        of_cells = self._best_reaching(reached.cells, reached.sources, cells.sizes.sum())
        of_cells[cells.ends] = _find(self.keys, pair_keys(cells.rows, cells.nodes))
        return of_cells, self._best_reaching(reached.queries, reached.sources, len(cells.ends))

    def _best_reaching(self, places: Ints, sources: Ints, size: int) -> Ints:
        distinct, first_sources, _ = least_per_key(places, sources)
        matches = np.full(size, NO_MATCH)
        matches[distinct] = self._best[first_sources]
        return matches

    def hits(self) -> Hits:
        """The weights that add up to the matches, with each one's text in place of its query."""
        hits = self._lexicon.look_up(self._bag, self._query_rows, self._query_parents)
        return hits._replace(queries=self._query_rows[hits.queries])

    def _by_text(self, node_count: int) -> Iterator[tuple[int, tuple[Ints, Floats]]]:
        """Each text that has matches, with their nodes and scores. One text's terms fit in the processor's cache."""
        lexicon = self._lexicon
        ranges = lexicon.ranges(self._bag, self._query_rows, self._query_parents)
        values = self._bag.values[ranges.items]
        rows, firsts = np.unique(self._query_rows[ranges.queries], return_index=True)
        for row, (first, last) in zip(rows.tolist(), pairwise([*firsts.tolist(), len(values)]), strict=True):
            own = slice(first, last)
            nodes, amounts = lexicon.products(ranges.starts[own], ranges.ends[own], values[own], lexicon.targets)
            yield row, positive_sums(nodes, amounts, node_count)


def positive_sums(nodes: Ints, amounts: Floats, node_count: int) -> tuple[Ints, Floats]:
    """The nodes whose amounts add up to more than 0, in order, and these sums."""
    if node_count <= 8 * len(nodes):  # A table that small is quicker than a sort.
        sums: Floats = np.bincount(nodes, amounts).astype(np.float64, copy=False)
        kept = (sums > 0).nonzero()[0]
        return kept, sums[kept]
    packed = np.sort(pair_keys(nodes, np.arange(len(nodes))))  # This is quicker than `argsort`.
    nodes = packed >> 32
    sums = amounts.take(packed & NODE_MASK)
    repeats = 1 + (nodes[1:] == nodes[:-1]).nonzero()[0]  # Most nodes occur once.
    np.add.at(sums, nodes.searchsorted(nodes[repeats]), sums[repeats])
    sums[repeats] = 0
    kept = (sums > 0).nonzero()[0]
    return nodes[kept], sums[kept]


def among_best(scores: Floats, count: int) -> Bools:
    """Marks the `count` highest. Of equal scores, the first are taken."""
    if not 0 < count < len(scores):
        return np.full(len(scores), count > 0)
    lowest = np.partition(scores, -count)[-count]
    taken = scores > lowest
    tied = (scores == lowest).nonzero()[0]
    taken[tied[: count - np.count_nonzero(taken)]] = True
    return taken


def _find(known: Ints, keys: Ints) -> Ints:
    """Each key's position among the sorted `known`, or `NO_MATCH`."""
    if not len(known):
        return np.full(len(keys), NO_MATCH)
    places = known.searchsorted(keys)
    return np.where(known.take(places, mode="clip") == keys, places, NO_MATCH)
