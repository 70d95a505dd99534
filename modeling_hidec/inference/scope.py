"""Which part of the taxonomy each text may be answered from. Only numpy is needed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints, spans
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy

LIMITS = ("allow", "block", "start")


class Scope(NamedTuple):
    """A subtree is a node and all below it, by any route."""

    taxonomy: Taxonomy
    starts: Ints
    """Each text's known node, which is the root if it has none."""
    blocked: NodeSets
    allowed: list[NodeSets]
    """An answer lies in a subtree of each of these. A text that one does not limit has the root in it."""

    @classmethod
    def of(cls, lookup: Lookup, call: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> "Scope | None":
        """From the `LIMITS` of a call and of its rows. Both hold, but a row's start replaces the call's."""
        if all(given.get(name) is None for given in (call, *rows) for name in LIMITS):
            return None
        root = lookup.taxonomy.root

        def nodes(given: Mapping[str, Any], name: str, default: list[int]) -> list[int]:
            labels = given.get(name)
            if labels is None:
                return default
            labels = [labels] if name == "start" or not isinstance(labels, list | tuple | set) else labels
            for label in labels:
                if not all(isinstance(part, str) for part in (label if isinstance(label, list | tuple) else [label])):
                    raise HidecError(f"{name}: expected an id, a name or a path as text, but got {label!r:.60}.")
            try:
                return [lookup.find(label) for label in labels]
            except HidecError as error:
                raise HidecError(f"{name}: {error}") from None

        start, block, allow = nodes(call, "start", [root]), nodes(call, "block", []), nodes(call, "allow", [root])
        starts = [nodes(row, "start", start) for row in rows]
        blocked = NodeSets.from_lists([block + nodes(row, "block", []) for row in rows])
        allowed = map(NodeSets.from_lists, (starts, [allow] * len(rows), [nodes(row, "allow", [root]) for row in rows]))
        limiting = [sets for sets in allowed if (sets.nodes == root).sum() < len(rows)]
        return cls(lookup.taxonomy, np.array(starts, np.int64)[:, 0], blocked, limiting)

    def take(self, rows: Ints) -> "Scope":
        def part(sets: NodeSets) -> NodeSets:
            owners, places = spans(sets.rows.searchsorted(rows), sets.rows.searchsorted(rows, "right"))
            return NodeSets(len(rows), owners, sets.nodes[places])

        return Scope(self.taxonomy, self.starts[rows], part(self.blocked), [*map(part, self.allowed)])

    def answerable(self, rows: Ints, nodes: Ints) -> Bools:
        result = ~self._within(self.blocked, rows, nodes)
        for sets in self.allowed:
            result &= self._within(sets, rows, nodes)
        return result

    def passable(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether a path through each node may lead to an answer."""
        result = ~self._within(self.blocked, rows, nodes)
        for sets in self.allowed:
            result &= self._within(sets, rows, nodes) | sets.ancestors(self.taxonomy).contains(rows, nodes)
        return result

    def known(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether each node is its text's start, or above it."""
        starts = NodeSets(len(self.starts), np.arange(len(self.starts)), self.starts)
        return starts.with_ancestors(self.taxonomy).contains(rows, nodes)

    def _within(self, tops: NodeSets, rows: Ints, nodes: Ints) -> Bools:
        found = np.zeros(len(rows), bool)
        walking = NodeSets(len(rows), np.arange(len(rows)), nodes)
        while len(tops.keys) and len(walking.keys):
            found[walking.rows[tops.contains(rows[walking.rows], walking.nodes)]] = True
            owners, parents = self.taxonomy.parents_of(walking.nodes)
            going = ~found[walking.rows[owners]]
            walking = NodeSets(len(rows), walking.rows[owners][going], parents[going])
        return found
