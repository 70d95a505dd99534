"""Which node of a new edition each old node is."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from constrained_generation.arrays import Bools, Ints
from constrained_generation.errors import HidecError
from constrained_generation.lookup import Lookup
from constrained_generation.path_text import SEPARATOR, join_path
from constrained_generation.readers.messages import naming
from constrained_generation.readers.text import open_text
from constrained_generation.taxonomy import Taxonomy

from ..data.options import TextOptions
from ..data.rows import is_blank
from ..data.tables import open_table
from ..node_sets import NodeSets

Changes = dict[str, list[dict[str, str]]]
"""The `added`, `renamed`, `moved` and `retired` nodes, each with its `id` and its `old` path, its `new` one or both."""
Pairs = list[tuple[str, str, str]]
"""(where it stands, an old label, a new label)"""


@dataclass(frozen=True)
class Match:
    old: Taxonomy
    new: Taxonomy
    sources: Ints
    """`[new nodes + 1]`: each one's number in the old edition, or -1 if it was added. The roots match."""

    @cached_property
    def targets(self) -> Ints:
        """The other way round: -1 if retired."""
        targets = np.full(self.old.root + 1, -1)
        targets[self.sources[self.sources >= 0]] = (self.sources >= 0).nonzero()[0]
        return targets

    @property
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
        moved[kept[np.setxor1d(before.keys, NodeSets(len(kept), owners, parents + 1).keys) >> 32]] = True
        return moved

    @property
    def renamed(self) -> Bools:
        pairs = zip(self.sources.tolist(), self.new.names, strict=False)
        return np.array([*(source >= 0 and self.old.names[source] != name for source, name in pairs), False])

    def changes(self) -> Changes:
        def entry(source: int, node: int) -> dict[str, str]:
            paths = {"old": (self.old, source), "new": (self.new, node)}
            id_ = self.new.ids[node] if node >= 0 else self.old.ids[source]
            return {"id": id_} | {key: join_path(own.path(at)) for key, (own, at) in paths.items() if at >= 0}

        kinds = {"added": self.added, "renamed": self.renamed, "moved": self.moved}
        changes = {
            kind: [entry(self.sources[n], n) for n in marks.nonzero()[0].tolist()] for kind, marks in kinds.items()
        }
        return changes | {"retired": [entry(source, -1) for source in (self.targets < 0).nonzero()[0].tolist()]}


def match_nodes(old: Taxonomy, new: Taxonomy, mapping: Pairs) -> Match:
    """By the mapping, then by id. Where an edition has no ids, a node also matches its parent's child of that name."""
    sources, taken = np.append(np.full(len(new), -1), old.root), np.zeros(old.root + 1, bool)

    def link(source: int | None, node: int) -> None:
        if source is not None and sources[node] < 0 and not taken[source]:
            sources[node], taken[source] = source, True

    lookups = Lookup(old), Lookup(new)
    for place, *labels in mapping:
        with naming(place):
            source, node = (lookup.find(label) for lookup, label in zip(lookups, labels, strict=True))
            link(source, node)
            if sources[node] != source:
                raise HidecError("a node can be mapped once. In a merge or a split, name the one that lives on.")
    by_path = not (_has_ids(old) and _has_ids(new))
    numbers = {id_: node for node, id_ in enumerate(old.ids)}
    nodes, parents = old.parents_of(np.arange(len(old) * by_path))
    children = {(parent, old.names[node]): node for node, parent in zip(nodes.tolist(), parents.tolist(), strict=True)}
    by_id = _has_ids(old) == _has_ids(new)  # The id "1" is not the node that has no id and is named "1".
    for node, id_ in enumerate(new.ids if by_id else ()):
        link(numbers.get(id_), node)
    for layer in new.layers if by_path else ():
        owners, parents = new.parents_of(layer)
        for node, parent in zip(layer[owners].tolist(), parents.tolist(), strict=True):
            link(children.get((sources[parent], new.names[node])), node)
    return Match(old, new, sources)


def read_mapping(mapping: Mapping[str, str] | str | os.PathLike[str] | None) -> Pairs:
    if mapping is None or isinstance(mapping, Mapping):
        return [("The mapping", old, new) for old, new in (mapping or {}).items()]
    if os.fspath(mapping).lower().endswith(".json"):
        with open_text(mapping) as file:
            try:
                value = json.load(file)
            except ValueError as error:
                raise HidecError(f"expected JSON: {error}.") from error
        if isinstance(value, dict) and all(isinstance(new, str) for new in value.values()):
            return [(os.fspath(mapping), old, new) for old, new in value.items()]
    with open_table(mapping, TextOptions(text_column=["old", "new"], format=_format_of(mapping)), "train") as table:
        columns = [next((own for own in table.columns if own.strip().lower() == name), "") for name in ("old", "new")]
        if not all(columns):
            raise HidecError(f"{table.name}: a mapping needs a header with the columns old and new.")
        pairs = [(place, *(row.get(column) for column in columns)) for place, row in table.records()]
    for place, old, new in pairs:
        if is_blank(old) or is_blank(new):
            raise HidecError(f"{place}: give both labels. Added and retired nodes need no row.")
    return [(str(place), str(old).strip(), str(new).strip()) for place, old, new in pairs]


def _format_of(path: str | os.PathLike[str]) -> str | None:
    return None if ".json" in os.path.basename(path).lower() else "table"


def _has_ids(taxonomy: Taxonomy) -> bool:
    """Without ids in its file, a node's id is its path, or in an edge list its name."""
    ids, parents = [*taxonomy.ids, ""], taxonomy.first_parents.tolist()
    return any(
        id_ not in (name, (ids[parent] and ids[parent] + SEPARATOR) + join_path([name]))
        for id_, name, parent in zip(taxonomy.ids, taxonomy.names, parents, strict=False)
    )
