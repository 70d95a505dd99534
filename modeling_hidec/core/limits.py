"""What `max_depth`, `leaves_only`, `start`, `allow` and `block` mean. Only numpy is needed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Floats, Ints, spans
from constrained_generation.errors import HidecError
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.paths import Paths

LIMITS = ("allow", "block", "start")
"""The options that make up a scope. A call may set them, and so may each of its rows."""
NOT_FORCED = -1
"""From `Limits.forced_nodes`: the path may go on to any node."""

Depths = Ints | int
"""The number of nodes on each path, or one number for all. The root has depth 0."""


class Scope(NamedTuple):
    """The subtrees that each text of a batch is kept in and kept out of.

    A subtree is a node and all below it, by any route. The methods take `rows` and `nodes`, each `[pairs]`.
    So in a graph a node is blocked if any route to it is. Seq2Tree and the flat model reach a node by its shortest
    route only, so they can miss one below a start.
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
        positions = np.arange(count)
        while len(positions):
            found[positions[tops.contains(rows[positions], nodes)]] = True
            goes_on = ~found[positions]
            owners, nodes = self.taxonomy.parents_of(nodes[goes_on])
            positions = positions[goes_on][owners]
            if len(owners) > np.count_nonzero(goes_on):  # In a graph, routes part and meet again.
                reached = NodeSets(count, positions, nodes)
                positions, nodes = reached.rows, reached.nodes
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


class Limits(NamedTuple):
    """Where the paths of a batch may go and end. Every search asks it, and so does the decision rule.

    The methods take `rows`, `nodes` and `depths`, each `[paths]`: a path's text, its last node and its length.
    """

    taxonomy: Taxonomy
    max_depth: int | None
    leaves_only: bool
    scope: Scope | None

    # The depth: `max_depth` cuts the taxonomy, and the nodes at the cut become leaves.

    def is_at_cut(self, depths: Depths) -> Bools | bool:
        return self.max_depth is not None and depths == self.max_depth

    def is_leaf(self, nodes: Ints, depths: Depths) -> Bools:
        """Whether each node is a leaf of the taxonomy as it is cut."""
        if self.max_depth is None:
            return self.taxonomy.is_leaf[nodes]
        return self.taxonomy.is_leaf[nodes] | self.is_at_cut(depths)

    def cut_endings(self, depths: Depths, scores: Floats, endings: Floats) -> Floats:
        """A path at the cut takes over the endings below it, so its ending is its score."""
        if self.max_depth is None:
            return endings
        return np.where(self.is_at_cut(depths), scores, endings)

    # Where a path may go.

    def may_pass(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether each node is in its text's scope, or on the way to it."""
        if self.scope is None:
            return np.ones(len(nodes), bool)
        return self.scope.passable(rows, nodes)

    def may_enter(self, rows: Ints, nodes: Ints, depths: Depths) -> Bools:
        """As `may_pass`, except for the nodes outside the scope at which a path would have to stop."""
        if self.scope is None:
            return np.ones(len(nodes), bool)
        is_open = self.may_pass(rows, nodes)
        leaves = is_open & self.is_leaf(nodes, depths)
        is_open[leaves] = self.scope.answerable(rows[leaves], nodes[leaves])
        return is_open

    # Where a path may end.

    def contains(self, rows: Ints, nodes: Ints, depths: Depths) -> Bools:
        """Whether each node is in its text's scope and not below the cut. The arguments' shapes may broadcast."""
        return self._in_scope(rows, nodes) & self._within_depth(depths)

    def may_stop(self, rows: Ints, nodes: Ints, depths: Depths) -> Bools:
        """Whether each node is in its text's scope, and a leaf if only leaves are wanted."""
        in_scope = self._in_scope(rows, nodes)
        if self.leaves_only:
            return in_scope & self.is_leaf(nodes, depths)
        return in_scope

    def apply_to(self, paths: Paths) -> tuple[Bools, Floats]:
        """Which paths may be answers, and their endings in the taxonomy as it is cut."""
        # Finding the depths takes a walk up every path, and they matter only if there is a cut.
        depths = 0 if self.max_depth is None else paths.depths()
        may_answer = self.may_stop(paths.rows, paths.nodes, depths) & self._within_depth(depths)
        return may_answer, self.cut_endings(depths, paths.scores, paths.endings)

    # The start: a node that a text is known to belong to.

    def starts(self, size: int) -> Ints:
        """`[size]`: each text's start, which is the root if it has none."""
        if self.scope is None:
            return np.full(size, self.taxonomy.root)
        return self.scope.starts

    def is_known(self, rows: Ints, nodes: Ints) -> Bools:
        """Whether each node is its text's start, or above it by any route."""
        if self.scope is None:
            return np.zeros(len(nodes), bool)
        return self.scope.known(rows, nodes)

    def forced_nodes(self, rows: Ints, depths: Ints) -> Ints:
        """Each path's next node on the fixed route to its text's start, or `NOT_FORCED` once it has arrived."""
        forced = np.full(len(rows), NOT_FORCED)
        if self.scope is None:
            return forced
        for position, (row, depth) in enumerate(zip(rows.tolist(), depths.tolist(), strict=True)):
            route = self.taxonomy.route(self.scope.starts[row])
            if depth < len(route):
                forced[position] = route[depth]
        return forced

    def passes_start(self, size: int) -> Bools:
        """`[nodes + 1, size]`: whether each node's fixed route leads through each text's start."""
        taxonomy = self.taxonomy
        shape = (len(taxonomy) + 1, size)
        if self.scope is None:
            return np.ones(shape, bool)
        passes = np.zeros(shape, bool)
        passes[self.scope.starts, np.arange(size)] = True
        for layer in taxonomy.layers:
            passes[layer] |= passes[taxonomy.first_parents[layer]]
        return passes

    def _within_depth(self, depths: Depths) -> Bools | bool:
        return self.max_depth is None or depths <= self.max_depth

    def _in_scope(self, rows: Ints, nodes: Ints) -> Bools:
        if self.scope is None:
            return np.ones(np.broadcast(rows, nodes).shape, bool)
        rows, nodes = np.broadcast_arrays(rows, nodes)
        return self.scope.answerable(rows.ravel(), nodes.ravel()).reshape(nodes.shape)
