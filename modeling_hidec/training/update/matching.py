"""Which node of a new edition each old node is, by the user's mapping and by ids and paths."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from constrained_generation.arrays import Bools, Ints
from constrained_generation.errors import HidecError
from constrained_generation.files.messages import naming
from constrained_generation.files.text import open_text
from constrained_generation.labels.lookup import Lookup, with_plain_quotes
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.data.rule_files import read_concordance
from modeling_hidec.data.tables import Source
from modeling_hidec.evidence.fitting.names import label_text

Changes = dict[str, list[dict[str, str]]]
"""The `added`, `renamed`, `moved` and `retired` nodes, each with its `id` and its `old` path, its `new` one or both."""

LabelMapping = Mapping[str, str | Sequence[str]] | Source
"""Each old label's new one, or its several new ones. Or a file or a frame of these."""


def read_mapping(
    mapping: LabelMapping | None, old: Taxonomy, new: Taxonomy, exact_codes: bool = False
) -> list[tuple[int, int]]:
    """Pairs of an old node and a new one."""
    place = "The mapping"
    if isinstance(mapping, str | os.PathLike) and os.fspath(mapping).lower().endswith(".json"):
        with open_text(mapping) as file:
            try:
                value = json.load(file)
            except ValueError as error:
                raise HidecError(f"expected JSON: {error}.") from error
        if isinstance(value, dict):
            place, mapping = os.fspath(mapping), value
    if mapping is not None and not isinstance(mapping, Mapping):
        return list(dict.fromkeys(read_concordance(mapping, old, new, exact_codes)))
    find_old, find_new = Lookup(old).find, Lookup(new).find
    with naming(place):
        lists = {label: own if isinstance(own, list | tuple) else [own] for label, own in (mapping or {}).items()}
        return [(find_old(str(label)), find_new(str(heir))) for label, heirs in lists.items() for heir in heirs]


@dataclass(frozen=True)
class Match:
    old: Taxonomy
    new: Taxonomy
    sources: Ints
    """`[new nodes + 1]`: each one's number in the old edition, or -1 if it was added. The roots match."""
    heirs: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The new nodes that the mapping gives each old one."""

    @cached_property
    def bequests(self) -> tuple[Ints, Ints]:
        """Old nodes, and the new ones that inherit what they knew, in a split or a merge.

        An old node that lives on leaves nothing to another that does, or the two would be confused.
        """
        pairs = [
            (source, node)
            for source, nodes in self.heirs.items()
            for node in nodes
            if self.added[node] or self.targets[source] < 0
        ]
        sources, nodes = np.array(pairs, np.int64).reshape(-1, 2).T
        return sources, nodes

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
        return self._differs_in(_name_of)

    @cached_property
    def reworded(self) -> Bools:
        """The surviving nodes with another name, other synonyms or another description."""
        return self._differs_in(lambda taxonomy, node: with_plain_quotes(label_text(taxonomy, node)))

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


def match_nodes(old: Taxonomy, new: Taxonomy, mapping: Iterable[tuple[int, int]]) -> Match:
    """By the mapping, then by id. Where an edition has no ids, a node also matches its parent's child of that name.

    In a split or a merge, a node that both editions have lives on. Failing one, a merge's first node does.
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
    heirs = {source: [node] for node, sources in matcher.absorbed.items() for source in sources}
    return Match(old, new, matcher.sources, heirs | matcher.targets)


class _Matcher:
    """A `source` is a node of the old edition, and a `node` one of the new."""

    def __init__(self, old: Taxonomy, new: Taxonomy, mapping: Iterable[tuple[int, int]]) -> None:
        self.old = old
        self.new = new
        self.sources: Ints = np.append(np.full(len(new), -1), old.root)
        self.taken = np.zeros(old.root + 1, bool)
        self.targets: dict[int, list[int]] = {}
        """The nodes that each source in the mapping is mapped onto."""
        self.mapped: dict[int, list[int]] = {}
        """The other way round, for the sources that are not split."""
        self.absorbed: dict[int, list[int]] = {}
        """The sources that went into a node, wholly or in part. Their children may stand below it now."""
        for source, node in dict.fromkeys(mapping):
            self.targets.setdefault(source, []).append(node)
        for source, nodes in self.targets.items():
            for node in nodes:
                (self.mapped if len(nodes) == 1 else self.absorbed).setdefault(node, []).append(source)

    def link_by_id(self, ids_are_paths: bool) -> None:
        numbers = {with_plain_quotes(id_): source for source, id_ in enumerate(self.old.ids)}
        for node, id_ in enumerate(map(with_plain_quotes, self.new.ids)):
            if ids_are_paths and node in self.mapped and SEPARATOR in id_:
                continue  # The old node at this path may have left with a mapped parent. `link_by_path` tells.
            if id_ in numbers:
                self._link(numbers[id_], node)

    def link_by_path(self) -> None:
        """From the top down, so that a subtree follows its mapped or merged parent."""
        sources, parents = self.old.parents_of(np.arange(len(self.old)))
        links = zip(sources.tolist(), parents.tolist(), strict=True)
        children = {(parent, _name_of(self.old, source)): source for source, parent in links}
        for layer in self.new.layers:
            owners, parents = self.new.parents_of(layer)
            steps = list(zip(layer[owners].tolist(), parents.tolist(), strict=True))
            for node, parent in steps:
                if (source := children.get((self.sources[parent], _name_of(self.new, node)))) is not None:
                    self._link(source, node)
            for node, parent in steps:  # Second, as the children of a node that lives on go first.
                for absorbed in self.absorbed.get(parent, ()):
                    if (source := children.get((absorbed, _name_of(self.new, node)))) is not None:
                        self._link(source, node)
                        if not self.taken[source] and source not in self.targets:
                            self.absorbed.setdefault(node, []).append(source)
            self.link_mapped([node for node in layer.tolist() if node in self.mapped])

    def link_mapped(self, nodes: list[int]) -> None:
        """A node that found no match of its own gets its mapped source. Into any other, the sources are merged."""
        for node in nodes:
            mapped = self.mapped[node]
            if self.sources[node] < 0:
                self.sources[node] = mapped[0]
                self.taken[mapped[0]] = True
            self.absorbed.setdefault(node, []).extend(source for source in mapped if source != self.sources[node])

    def _link(self, source: int, node: int) -> None:
        """Match the two, unless either has a match or the mapping says otherwise."""
        if self.sources[node] >= 0 or self.taken[source] or node not in self.targets.get(source, [node]):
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


def _name_of(taxonomy: Taxonomy, node: int) -> str:
    return with_plain_quotes(taxonomy.names[node])


def _has_ids(taxonomy: Taxonomy) -> bool:
    """Without ids in its file, a node's id is its path, or in an edge list its name."""
    for id_, name, parent in zip(taxonomy.ids, taxonomy.names, taxonomy.first_parents.tolist(), strict=False):
        above = "" if parent == taxonomy.root else taxonomy.ids[parent] + SEPARATOR
        if id_ not in (name, above + join_path([name])):
            return True
    return False
