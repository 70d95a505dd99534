"""Which node of a new edition each old node is, by the user's mapping and by ids and paths."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints
from constrained_generation.errors import HidecError
from constrained_generation.files.messages import naming, some, warn
from constrained_generation.files.readings import without_flags
from constrained_generation.files.text import open_text
from constrained_generation.labels.lookup import Lookup
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import is_blank
from modeling_hidec.data.tables import open_table
from modeling_hidec.evidence.fitting.names import label_text

Changes = dict[str, list[dict[str, str]]]
"""The `added`, `renamed`, `moved` and `retired` nodes, each with its `id` and its `old` path, its `new` one or both."""

_MAPPED_ONCE = "a node can be mapped once. In a split, or a merge into a new node, name the one that lives on."


class MappedLabel(NamedTuple):
    place: str
    """Where it stands, for messages."""
    old: str
    new: str


def read_mapping(mapping: Mapping[str, str] | str | os.PathLike[str] | None) -> list[MappedLabel]:
    if mapping is None or isinstance(mapping, Mapping):
        return [MappedLabel("The mapping", old, new) for old, new in (mapping or {}).items()]
    path = os.fspath(mapping)
    if path.lower().endswith(".json"):
        with open_text(path) as file:
            try:
                value = json.load(file)
            except ValueError as error:
                raise HidecError(f"expected JSON: {error}.") from error
        if isinstance(value, dict) and all(isinstance(new, str) for new in value.values()):
            return [MappedLabel(path, old, new) for old, new in value.items()]
    return _read_table(path)


def _read_table(path: str) -> list[MappedLabel]:
    is_json = ".json" in os.path.basename(path).lower()
    options = TextOptions(text_column=["old", "new"], format=None if is_json else "table")
    pairs = []
    with without_flags("Keep only the mapping in it."), open_table(path, options, "train") as table:
        columns = {column.strip().lower(): column for column in reversed(table.columns)}
        if "old" not in columns or "new" not in columns:
            raise HidecError(f"{table.name}: a mapping needs a header with the columns old and new.")
        for place, row in table.records():
            old = row.get(columns["old"])
            new = row.get(columns["new"])
            if is_blank(old) != is_blank(new):
                raise HidecError(f"{place}: give both labels. Added and retired nodes need no row.")
            if not is_blank(old):
                pairs.append(MappedLabel(place, str(old).strip(), str(new).strip()))
    return pairs


@dataclass(frozen=True)
class Match:
    old: Taxonomy
    new: Taxonomy
    sources: Ints
    """`[new nodes + 1]`: each one's number in the old edition, or -1 if it was added. The roots match."""
    merged: Mapping[int, int] = field(default_factory=dict)
    """For each old node that was merged into another, that one's number in the new edition."""

    @cached_property
    def targets(self) -> Ints:
        """The other way round: -1 if retired."""
        targets = np.full(self.old.root + 1, -1)
        targets[self.sources[self.sources >= 0]] = (self.sources >= 0).nonzero()[0]
        return targets

    @cached_property
    def added(self) -> Bools:
        return self.sources < 0

    @cached_property
    def moved(self) -> Bools:
        """The surviving nodes whose parents are others now."""
        kept = (~self.added[:-1]).nonzero()[0]
        owners, parents = self.old.parents_of(self.sources[kept])
        before = NodeSets(len(kept), owners, self.targets[parents] + 1)
        owners, parents = self.new.parents_of(kept)
        moved = np.zeros(len(self.sources), bool)
        after = NodeSets(len(kept), owners, parents + 1)
        moved[kept[before.rows[~after.contains(before.rows, before.nodes)]]] = True
        moved[kept[after.rows[~before.contains(after.rows, after.nodes)]]] = True
        return moved

    @cached_property
    def renamed(self) -> Bools:
        return self._differs_in(lambda taxonomy, node: taxonomy.names[node])

    @cached_property
    def reworded(self) -> Bools:
        """The surviving nodes with another name, other synonyms or another description."""
        return self._differs_in(label_text)

    @cached_property
    def changed(self) -> Bools:
        return self.added | self.moved | self.renamed

    @cached_property
    def was_leaf(self) -> Bools:
        """The surviving nodes that were leaves in the old edition."""
        return ~self.added & self.old.is_leaf[self.sources]

    def changes(self) -> Changes:
        changes = {}
        for kind, marks in {"added": self.added, "renamed": self.renamed, "moved": self.moved}.items():
            changes[kind] = [self._entry(self.sources[node], node) for node in marks.nonzero()[0].tolist()]
        changes["retired"] = [self._entry(source, -1) for source in (self.targets < 0).nonzero()[0].tolist()]
        return changes

    def _differs_in(self, text_of: Callable[[Taxonomy, int], str]) -> Bools:
        """The surviving nodes that have another such text in the new edition."""
        differs = np.zeros(len(self.sources), bool)
        for node, source in enumerate(self.sources[:-1].tolist()):
            differs[node] = source >= 0 and text_of(self.old, source) != text_of(self.new, node)
        return differs

    def _entry(self, source: int, node: int) -> dict[str, str]:
        """Either may be -1."""
        entry = {"id": self.new.ids[node] if node >= 0 else self.old.ids[source]}
        if source >= 0:
            entry["old"] = join_path(self.old.path(source))
        if node >= 0:
            entry["new"] = join_path(self.new.path(node))
        return entry


def match_nodes(old: Taxonomy, new: Taxonomy, mapping: list[MappedLabel]) -> Match:
    """By the mapping, then by id. Where an edition has no ids, a node also matches its parent's child of that name.

    A mapping onto a node that lives on is a merge: that node keeps its match, and the mapped one is retired.
    """
    matcher = _Matcher(old, new, mapping)
    old_has_ids = _has_ids(old)
    new_has_ids = _has_ids(new)
    by_path = not (old_has_ids and new_has_ids)
    if old_has_ids == new_has_ids:  # The id "1" is not the node that has no id and is named "1".
        matcher.link_by_id(ids_are_paths=by_path)
    if by_path:
        matcher.link_by_path()
    else:
        matcher.link_mapped(list(matcher.mapped))
    if matcher.merges:
        warn(
            f"The mapping is a merge of {some(matcher.merges)}. The node that lives on keeps its own weights, and the "
            "other is retired. To teach it the other's texts, use `hidec train --start-from`."
        )
    merged = {source: node for node, sources in matcher.absorbed.items() for source in sources}
    return Match(old, new, matcher.sources, merged)


class _Matcher:
    """A `source` is a node of the old edition, and a `node` one of the new."""

    def __init__(self, old: Taxonomy, new: Taxonomy, mapping: list[MappedLabel]) -> None:
        self.old = old
        self.new = new
        self.sources: Ints = np.append(np.full(len(new), -1), old.root)
        self.taken = np.zeros(old.root + 1, bool)
        self.targets: dict[int, int] = {}
        """The node that each source in the mapping is mapped onto."""
        self.mapped: dict[int, dict[int, str]] = {}
        """The other way round: a node's sources, each with its place in the mapping."""
        self.absorbed: dict[int, list[int]] = {}
        """The sources that were merged into a node. Their children may stand below it now."""
        self.merges: list[str] = []
        old_lookup = Lookup(old)
        new_lookup = Lookup(new)
        for place, old_label, new_label in mapping:
            with naming(place):
                source = old_lookup.find(old_label)
                node = new_lookup.find(new_label)
                if self.targets.setdefault(source, node) != node:
                    raise HidecError(_MAPPED_ONCE)
            self.mapped.setdefault(node, {}).setdefault(source, place)

    def link_by_id(self, ids_are_paths: bool) -> None:
        numbers = {id_: source for source, id_ in enumerate(self.old.ids)}
        for node, id_ in enumerate(self.new.ids):
            if ids_are_paths and node in self.mapped and SEPARATOR in id_:
                continue  # The old node at this path may have left with a mapped parent. `link_by_path` tells.
            if id_ in numbers:
                self._link(numbers[id_], node)

    def link_by_path(self) -> None:
        """From the top down, so that a subtree follows its mapped or merged parent."""
        sources, parents = self.old.parents_of(np.arange(len(self.old)))
        links = zip(sources.tolist(), parents.tolist(), strict=True)
        children = {(parent, self.old.names[source]): source for source, parent in links}
        for layer in self.new.layers:
            owners, parents = self.new.parents_of(layer)
            steps = list(zip(layer[owners].tolist(), parents.tolist(), strict=True))
            for node, parent in steps:
                if (source := children.get((self.sources[parent], self.new.names[node]))) is not None:
                    self._link(source, node)
            for node, parent in steps:  # Second, as the children of a node that lives on go first.
                for absorbed in self.absorbed.get(parent, ()):
                    if (source := children.get((absorbed, self.new.names[node]))) is not None:
                        self._link(source, node)
                        if not self.taken[source] and source not in self.targets:
                            self.absorbed.setdefault(node, []).append(source)
            self.link_mapped([node for node in layer.tolist() if node in self.mapped])

    def link_mapped(self, nodes: list[int]) -> None:
        """A node that found no match of its own gets its mapped source. Into any other, the sources are merged."""
        for node in nodes:
            mapped = self.mapped[node]
            if self.sources[node] < 0:
                first, *others = mapped
                if others:
                    with naming(mapped[others[0]]):
                        raise HidecError(_MAPPED_ONCE)
                self.sources[node] = first
                self.taken[first] = True
            for source in mapped:
                if source != self.sources[node]:
                    self.absorbed.setdefault(node, []).append(source)
                    self.merges.append(f"{join_path(self.old.path(source))!r} into {join_path(self.new.path(node))!r}")

    def _link(self, source: int, node: int) -> None:
        """Match the two, unless either has a match or the mapping says otherwise."""
        if self.sources[node] >= 0 or self.taken[source] or self.targets.get(source, node) != node:
            return
        if node in self.mapped and self._is_renumbered(source, node):
            return
        self.sources[node] = source
        self.taken[source] = True

    def _is_renumbered(self, source: int, node: int) -> bool:
        """Whether `node` only took over the id of `source`: its name or its path is that of its one mapped source."""
        if len(self.mapped[node]) > 1:
            return False
        [mapped] = self.mapped[node]
        if self.old.names[mapped] == self.new.names[node] != self.old.names[source]:
            return True
        return self.old.path(mapped) == self.new.path(node) != self.old.path(source)


def _has_ids(taxonomy: Taxonomy) -> bool:
    """Without ids in its file, a node's id is its path, or in an edge list its name."""
    for id_, name, parent in zip(taxonomy.ids, taxonomy.names, taxonomy.first_parents.tolist(), strict=False):
        above = "" if parent == taxonomy.root else taxonomy.ids[parent] + SEPARATOR
        if id_ not in (name, above + join_path([name])):
            return True
    return False
