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
"""The options that make up a scope. A call may set them, and so may each of its rows."""


class Scope(NamedTuple):
    """The subtrees that each text of a batch is kept in and kept out of.

    A subtree is a node and all below it, by any route. The methods take `rows` and `nodes`, each `[pairs]`.
    """

    taxonomy: Taxonomy
    starts: Ints
    """`[texts]`: the node that each text is known to belong to, or else the root."""
    blocked: NodeSets
    """An answer lies in no subtree of these nodes."""
    allowed: list[NodeSets]
    """An answer lies in a subtree of each of these. One that sets no limit for a text holds the root for it."""

    @classmethod
    def of(cls, lookup: Lookup, call: Mapping[str, Any], rows: Sequence[Mapping[str, Any]]) -> "Scope":
        """From the `LIMITS` of a call and of its rows.

        The call's limits and a row's both hold, except that a row's start replaces the call's.
        """
        root = lookup.taxonomy.root
        call_start = _find_nodes(lookup, call, "start", [root])
        call_block = _find_nodes(lookup, call, "block", [])
        call_allow = _find_nodes(lookup, call, "allow", [root])
        starts = [_find_nodes(lookup, row, "start", call_start) for row in rows]
        blocked = [call_block + _find_nodes(lookup, row, "block", []) for row in rows]
        row_allows = [_find_nodes(lookup, row, "allow", [root]) for row in rows]

        allowed = []
        for nodes_by_row in (starts, [call_allow] * len(rows), row_allows):
            if any(root not in nodes for nodes in nodes_by_row):
                allowed.append(NodeSets.from_lists(nodes_by_row))
        start_nodes = np.array([start for [start] in starts], np.int64)
        return cls(lookup.taxonomy, start_nodes, NodeSets.from_lists(blocked), allowed)

    def take(self, rows: Ints) -> "Scope":
        """The scope of some texts, which are numbered again from 0."""
        allowed = [_take_rows(tops, rows) for tops in self.allowed]
        return Scope(self.taxonomy, self.starts[rows], _take_rows(self.blocked, rows), allowed)

    def answerable(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether each node is allowed and not blocked."""
        result = ~self._in_subtrees(self.blocked, rows, nodes)
        for tops in self.allowed:
            result &= self._in_subtrees(tops, rows, nodes)
        return result

    def passable(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether a path through each node may lead to an answer."""
        result = ~self._in_subtrees(self.blocked, rows, nodes)
        for tops in self.allowed:
            is_above = tops.ancestors(self.taxonomy).contains(rows, nodes)
            result &= is_above | self._in_subtrees(tops, rows, nodes)
        return result

    def known(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether each node is its text's start, or above it."""
        size = len(self.starts)
        starts = NodeSets(size, np.arange(size), self.starts)
        return starts.with_ancestors(self.taxonomy).contains(rows, nodes)

    def _in_subtrees(self, tops: NodeSets, rows: Ints, nodes: Ints) -> Bools:
        """Whether a walk up from each node meets one of its text's `tops`."""
        count = len(rows)
        found = np.zeros(count, bool)
        if not len(tops.keys):
            return found
        reached = NodeSets(count, np.arange(count), nodes)  # Its rows are positions in `nodes`.
        while len(reached.keys):
            is_top = tops.contains(rows[reached.rows], reached.nodes)
            found[reached.rows[is_top]] = True
            owners, parents = self.taxonomy.parents_of(reached.nodes)
            positions = reached.rows[owners]
            goes_on = ~found[positions]
            reached = NodeSets(count, positions[goes_on], parents[goes_on])
        return found


def _find_nodes(lookup: Lookup, options: Mapping[str, Any], name: str, default: list[int]) -> list[int]:
    """The nodes that the option `name` gives, or `default` if it is not set."""
    labels = options.get(name)
    if labels is None:
        return default
    if name == "start" or not isinstance(labels, list | tuple | set):  # A list given as the start is one path.
        labels = [labels]
    for label in labels:
        parts = label if isinstance(label, list | tuple) else [label]
        if not all(isinstance(part, str) for part in parts):
            raise HidecError(f"{name}: expected an id, a name or a path as text, but got {label!r:.60}.")
    try:
        return [lookup.find(label) for label in labels]
    except HidecError as error:
        raise HidecError(f"{name}: {error}") from None


def _take_rows(sets: NodeSets, rows: Ints) -> NodeSets:
    starts = sets.rows.searchsorted(rows)
    ends = sets.rows.searchsorted(rows, "right")
    new_rows, positions = spans(starts, ends)
    return NodeSets(len(rows), new_rows, sets.nodes[positions])
