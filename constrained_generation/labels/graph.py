"""The links between a taxonomy's nodes, in flat arrays."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from constrained_generation.arrays import Bools, Ints, offsets_of, ranks, runs, spans
from constrained_generation.errors import HidecError
from constrained_generation.labels.path_text import SEPARATOR

MAX_DEPTH = 10_000


class Graph:
    """An immutable acyclic graph of numbered nodes. `Taxonomy` adds their names and other texts.

    Nodes are numbered from 0. One more, numbered `root`, is the parent of the top level.

    Args:
        ids: A unique text for each node.
        parents: For each node the numbers of its parents, none for a top-level node.
    """

    def __init__(self, ids: Sequence[str], parents: Sequence[Sequence[int]]) -> None:
        self.ids = tuple(ids)
        self.root = len(self.ids)
        self._parents, self._parent_offsets = _flatten_parents(parents, self.root)
        self._children, self._child_offsets = _invert_links(self._parents, self._parent_offsets)
        self._child_counts = np.diff(self._child_offsets)
        self._is_leaf = self._child_counts == 0
        self._layers = self._sort_into_layers()
        self._first_parents, self._levels = self._choose_routes()
        for array in (self._first_parents, self._levels, self._child_counts, self._is_leaf, *self._layers):
            array.flags.writeable = False

    def __len__(self) -> int:
        return self.root

    @property
    def depth(self) -> int:
        """The number of nodes on the longest path."""
        return len(self._layers)

    @property
    def layers(self) -> tuple[Ints, ...]:
        """The nodes in topological order: all parents of a layer's nodes are in earlier layers."""
        return self._layers

    @property
    def first_parents(self) -> Ints:
        """`[nodes + 1]`: the parent on each node's fixed route. The root has itself."""
        return self._first_parents

    @property
    def levels(self) -> Ints:
        """`[nodes + 1]`: the length of each node's fixed route. The top level has 1, the root 0."""
        return self._levels

    @property
    def is_tree(self) -> bool:
        """Whether no node has several parents."""
        return len(self._parents) == self.root

    @property
    def is_leaf(self) -> Bools:
        """`[nodes + 1]`: whether each node has no children."""
        return self._is_leaf

    @property
    def child_counts(self) -> Ints:
        """`[nodes + 1]`"""
        return self._child_counts

    def route(self, node: int) -> list[int]:
        """The node's fixed route, which is its shortest: the nodes from the top level down to it."""
        nodes = []
        while node != self.root:
            nodes.append(int(node))
            node = self._first_parents[node]
        return nodes[::-1]

    def children_of(self, nodes: Ints) -> tuple[Ints, Ints]:
        """All children of the 1-D `nodes`, as (the parent's position in `nodes`, the child)."""
        [children] = runs(self._child_offsets[nodes], self._child_offsets[nodes + 1], self._children)
        return np.arange(len(nodes)).repeat(self._child_counts[nodes]), children

    def parents_of(self, nodes: Ints) -> tuple[Ints, Ints]:
        """All parents of the 1-D `nodes`, as (the child's position in `nodes`, the parent).

        The parent of a top-level node is the root.
        """
        owners, positions = spans(self._parent_offsets[nodes], self._parent_offsets[nodes + 1])
        return owners, self._parents[positions]

    def links_to(self, nodes: Ints) -> tuple[Ints, Ints, Ints]:
        """As `parents_of`, and also the node's number among that parent's children, from 0."""
        owners, positions = spans(self._parent_offsets[nodes], self._parent_offsets[nodes + 1])
        return owners, self._parents[positions], self._sibling_numbers[positions]

    @cached_property
    def _sibling_numbers(self) -> Ints:
        return ranks(self._parents)

    def _parent_lists(self) -> list[list[int]]:
        """The parents in the form that `__init__` takes."""
        parents = self._parents.tolist()
        offsets = self._parent_offsets.tolist()
        lists = []
        for node in range(len(self)):
            start = offsets[node]
            is_top_level = parents[start] == self.root
            lists.append([] if is_top_level else parents[start : offsets[node + 1]])
        return lists

    def _sort_into_layers(self) -> tuple[Ints, ...]:
        """Kahn's topological sort, a whole layer at a time."""
        unsorted_parents = np.diff(self._parent_offsets)
        layers: list[Ints] = []
        layer = np.array([self.root])
        while True:
            _, children = self.children_of(layer)
            children, link_counts = np.unique(children, return_counts=True)
            unsorted_parents[children] -= link_counts
            layer = children[unsorted_parents[children] == 0]
            if not len(layer):
                break
            layers.append(layer)
            if len(layers) > MAX_DEPTH:
                raise HidecError(f"The taxonomy's depth is over the limit of {MAX_DEPTH:,}. Check its parent links.")
        if unsorted_parents.any():
            cycle = self._find_cycle(unsorted_parents > 0)
            written = SEPARATOR.join(self.ids[node] for node in cycle)
            raise HidecError(f"The taxonomy has a cycle: {written}. Remove one of these links.")
        return tuple(layers)

    def _find_cycle(self, is_unsorted: Bools) -> list[int]:
        """A cycle from parent to child, with its first node repeated at the end.

        `is_unsorted` is `[nodes + 1]`. Every node that the topological sort left over has a parent
        that was left over too, so a walk upwards must come back on itself.
        """
        step_of: dict[int, int] = {}
        node = int(is_unsorted.argmax())
        while node not in step_of:
            step_of[node] = len(step_of)
            _, parents = self.parents_of(np.array([node]))
            node = int(parents[is_unsorted[parents]][0])
        upwards = list(step_of)[step_of[node] :]
        return [node, *reversed(upwards)]

    def _choose_routes(self) -> tuple[Ints, Ints]:
        """`first_parents` and `levels`. Of the parents nearest the root, a node takes its first."""
        first_parents = np.full(self.root + 1, self.root)
        levels = np.zeros(self.root + 1, np.int64)
        for layer in self._layers:
            owners, parents = self.parents_of(layer)
            is_nearest = ranks(owners, -levels[parents].astype(float)) == 0
            first_parents[layer] = parents[is_nearest]
            levels[layer] = levels[first_parents[layer]] + 1
        return first_parents, levels


def _flatten_parents(parents: Sequence[Sequence[int]], root: int) -> tuple[Ints, Ints]:
    """All nodes' distinct parents as `[links]`, and the `[nodes + 2]` offsets of each node's."""
    distinct = [own if len(own) < 2 else list(dict.fromkeys(own)) for own in parents]
    counts = np.fromiter(map(len, distinct), np.int64, root)
    flat = np.fromiter(chain.from_iterable(distinct), np.int64)
    if ((flat < 0) | (flat >= root)).any():
        raise HidecError(f"Parents must be node numbers from 0 to {root - 1}.")

    is_top_level = counts == 0
    starts = offsets_of(counts)[:-1]
    flat = np.insert(flat, starts[is_top_level], root)
    counts[is_top_level] = 1
    return flat, offsets_of(np.append(counts, 0))  # The root comes last, and has no parent.


def _invert_links(parents: Ints, parent_offsets: Ints) -> tuple[Ints, Ints]:
    """From `[links]` parents and their `[nodes + 2]` offsets, the same two arrays for children."""
    parent_counts = np.diff(parent_offsets)
    size = len(parent_counts)
    children = np.repeat(np.arange(size), parent_counts)
    by_parent = np.argsort(parents, kind="stable")
    child_counts = np.bincount(parents, minlength=size)
    return children[by_parent], offsets_of(child_counts)
