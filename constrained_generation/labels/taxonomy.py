"""An immutable graph of labels in flat arrays."""

import importlib
import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np

from constrained_generation.arrays import Bools, Ints, offsets_of, ranks, spans
from constrained_generation.errors import HidecError
from constrained_generation.labels.path_text import SEPARATOR, join_path, split_path

FORMAT_VERSION = 1
MAX_DEPTH = 10_000


class Taxonomy:
    """A tree or an acyclic graph of labels.

    Nodes are numbered from 0 in the order given. One more, numbered `root`, stands above the top level. It is
    not a label, and `len` does not count it.

    Args:
        ids: A unique, stable text for each node.
        names: What people call each node. Names may repeat.
        parents: For each node the numbers of its parents, none for a top-level node.
        descriptions: A text for each node, which may be empty.
        codes: For each node its notations other than its id, such as `V.01`. The first is given with answers.
        synonyms: For each node its other names.
    """

    def __init__(
        self,
        ids: Sequence[str],
        names: Sequence[str],
        parents: Sequence[Sequence[int]],
        descriptions: Sequence[str] | None = None,
        *,
        codes: Sequence[Sequence[str]] | None = None,
        synonyms: Sequence[Sequence[str]] | None = None,
    ) -> None:
        self.ids = tuple(ids)
        self.names = tuple(names)
        self.descriptions = ("",) * len(ids) if descriptions is None else tuple(descriptions)
        self.codes = _text_lists(codes, len(ids))
        self.synonyms = _text_lists(synonyms, len(ids))
        self.root = len(self.ids)
        self._check_nodes(len(parents))
        self._link(parents)
        self._layers = self._sort_into_layers()
        self._first_parents, self._levels = self._choose_routes()
        for array in (self._first_parents, self._levels, self._is_leaf, *self._layers):
            array.flags.writeable = False

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: str | None) -> "Taxonomy":
        """Read a taxonomy, whose form is detected from the file's content. What looks wrong comes as warnings.

        `options` are the reading flags of `hidec taxonomy`, with underscores: `language="de"`, `id_column="key"`.
        """
        return _from_package("readers").read_taxonomy(path, **options)

    @classmethod
    def from_paths(
        cls, paths: Iterable[Sequence[str] | str], descriptions: Mapping[str, str] | None = None
    ) -> "Taxonomy":
        """Build a tree from paths, each `["A", "B"]` or `"A > B"`. A node's id is its full path.

        `descriptions` maps ids to texts.
        """
        numbers: dict[tuple[int, str], int] = {}
        ids: list[str] = []
        for path in paths:
            node = -1
            for name in split_path(path) if isinstance(path, str) else path:
                if not isinstance(name, str) or not name.strip():
                    raise HidecError(f"The path {path!r} has a name that is empty or not text: {name!r}.")
                parent, node = node, numbers.setdefault((node, name), len(numbers))
                if node == len(ids):
                    ids.append((ids[parent] + SEPARATOR if parent >= 0 else "") + join_path([name]))
        parents = [[parent] if parent >= 0 else [] for parent, _ in numbers]
        return cls(ids, [name for _, name in numbers], parents, _in_order(descriptions, ids))

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[tuple[str | None, str]],
        names: Mapping[str, str] | None = None,
        descriptions: Mapping[str, str] | None = None,
    ) -> "Taxonomy":
        """Build a tree or graph from (parent id, child id) pairs. A parent of `None` only declares the child.

        `names` and `descriptions` map ids to texts. A node without a name is called by its id.
        """
        parents: dict[str, list[str]] = {}
        for parent, child in edges:
            if parent is not None:
                parents.setdefault(parent, [])
            parents.setdefault(child, []).extend([] if parent is None else [parent])
        ids = list(parents)
        numbers = {id_: number for number, id_ in enumerate(ids)}
        taxonomy = cls(
            ids,
            [name or id_ for name, id_ in zip(_in_order(names, ids), ids, strict=True)],
            [[numbers[parent] for parent in above] for above in parents.values()],
            _in_order(descriptions, ids),
        )
        warn_of_twins(taxonomy)
        return taxonomy

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Taxonomy":
        """The inverse of `to_dict`."""
        if not isinstance(data, Mapping) or "format_version" not in data:
            raise HidecError("The saved taxonomy is damaged: it has no format version. Restore it from a copy.")
        if (version := data["format_version"]) != FORMAT_VERSION:
            raise HidecError(
                f"The taxonomy has format version {version!r}, and this release reads {FORMAT_VERSION}. Upgrade hidec."
            )
        try:
            lists = {"codes": data.get("codes"), "synonyms": data.get("synonyms")}
            return cls(data["ids"], data["names"], data["parents"], data.get("descriptions"), **lists)
        except HidecError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise HidecError(f"The saved taxonomy is damaged ({error!r}). Restore it from a copy.") from error

    def to_dict(self) -> dict[str, Any]:
        """The whole taxonomy as JSON values, one list per field."""
        flat, offsets = self._parents.tolist(), self._parent_offsets.tolist()
        parents = [flat[offsets[n] : offsets[n + 1]] if flat[offsets[n]] != self.root else [] for n in range(len(self))]
        data = {"format_version": FORMAT_VERSION, "ids": list(self.ids), "names": list(self.names), "parents": parents}
        if any(self.descriptions):
            data["descriptions"] = list(self.descriptions)
        lists = {"codes": self.codes, "synonyms": self.synonyms}
        return data | {field: list(map(list, texts)) for field, texts in lists.items() if any(texts)}

    def save(self, path: str | os.PathLike[str], *, path_lines: bool = False) -> None:
        """Write JSON that `from_file` reads back equal, or else path lines, with a warning that says what they lose."""
        if path_lines:
            text = _from_package("labels.summary").path_lines(self)
        else:
            text = json.dumps(self.to_dict(), ensure_ascii=False, separators=(",", ":")) + "\n"
        Path(path).write_text(text, "utf-8", "backslashreplace")

    def __len__(self) -> int:
        return self.root

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Taxonomy) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.ids)

    def __repr__(self) -> str:
        return f"Taxonomy({len(self):,} nodes, depth {self.depth})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    @property
    def depth(self) -> int:
        """The number of nodes on the longest path."""
        return len(self._layers)

    @property
    def layers(self) -> tuple[Ints, ...]:
        """The nodes in groups, each after the groups that hold its nodes' parents."""
        return self._layers

    @property
    def first_parents(self) -> Ints:
        """`[nodes + 1]`: the parent on each node's fixed route, which is its shortest. The root has itself."""
        return self._first_parents

    @property
    def levels(self) -> Ints:
        """`[nodes + 1]`: the length of each node's fixed route: 1 at the top level, 0 for the root."""
        return self._levels

    @property
    def is_leaf(self) -> Bools:
        """`[nodes + 1]`: whether each node has no children."""
        return self._is_leaf

    def index(self, id_: str) -> int:
        """The number of the node with this id."""
        if id_ not in self._numbers:
            raise HidecError(f"The taxonomy has no node with the id {id_!r}.")
        return self._numbers[id_]

    def route(self, node: int) -> list[int]:
        """The nodes on the fixed route from the top level down to `node`."""
        nodes = []
        while node != self.root:
            nodes.append(int(node))
            node = self._first_parents[node]
        return nodes[::-1]

    def path(self, node: int) -> list[str]:
        """The names along `route(node)`."""
        return [self.names[step] for step in self.route(node)]

    def children_of(self, nodes: Ints) -> tuple[Ints, Ints]:
        """All children of `nodes`, as (the parent's position in `nodes`, the child)."""
        owners, places = spans(self._child_offsets[nodes], self._child_offsets[nodes + 1])
        return owners, self._children[places]

    def parents_of(self, nodes: Ints) -> tuple[Ints, Ints]:
        """All parents of `nodes`, as (the child's position in `nodes`, the parent). The top level has the root."""
        owners, places = spans(self._parent_offsets[nodes], self._parent_offsets[nodes + 1])
        return owners, self._parents[places]

    def twins(self) -> list[str]:
        """The names that two children of one parent share."""
        nodes, parents = self.parents_of(np.arange(len(self)))
        hashes = np.fromiter(map(hash, self.names), np.int64, len(self))[nodes] ^ parents
        _, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
        nodes, parents = nodes[sizes[groups] > 1], parents[sizes[groups] > 1]  # Few are left to compare as texts.
        counts = Counter(zip(parents.tolist(), (self.names[node] for node in nodes.tolist()), strict=True))
        return list(dict.fromkeys(name for (_, name), count in counts.items() if count > 1))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {id_: number for number, id_ in enumerate(self.ids)}

    def _check_nodes(self, parent_lists: int) -> None:
        if not self.ids:
            raise HidecError("A taxonomy needs at least one node.")
        if not len(self.ids) == len(self.names) == len(self.descriptions) == parent_lists:
            raise HidecError("A taxonomy needs as many names, descriptions and lists of parents as ids.")
        if not _are_texts(self.descriptions):
            raise HidecError("Descriptions must be text.")
        for texts in (self.ids, self.names):
            if not (_are_texts(texts) and all(map(str.strip, texts))):
                wrong = next(text for text in texts if not isinstance(text, str) or not text.strip())
                raise HidecError(f"Ids and names must be text and not empty, but one is {wrong!r}.")
        if len(set(self.ids)) < len(self.ids):
            raise HidecError(f"Ids must be unique, but {Counter(self.ids).most_common(1)[0][0]!r} repeats.")

    def _link(self, parents: Sequence[Sequence[int]]) -> None:
        distinct = [above if len(above) < 2 else list(dict.fromkeys(above)) for above in parents]
        counts = np.fromiter(map(len, distinct), np.int64, len(self))
        given = np.fromiter(chain.from_iterable(distinct), np.int64)
        if ((given < 0) | (given >= len(self))).any():
            raise HidecError(f"Parents must be node numbers from 0 to {len(self) - 1}.")
        self._parents = np.insert(given, offsets_of(counts)[:-1][counts == 0], self.root)
        counts = np.maximum(counts, 1)
        self._parent_offsets = offsets_of(np.append(counts, 0))
        self._children = np.repeat(np.arange(len(self)), counts)[np.argsort(self._parents, kind="stable")]
        self._child_offsets = offsets_of(np.bincount(self._parents, minlength=self.root + 1))
        self._is_leaf = np.diff(self._child_offsets) == 0

    def _sort_into_layers(self) -> tuple[Ints, ...]:
        waiting = np.diff(self._parent_offsets)
        layers = [np.array([self.root])]
        while len(layers[-1]):
            if len(layers) > MAX_DEPTH + 1:
                raise HidecError(f"The taxonomy's depth is over the limit of {MAX_DEPTH:,}. Check its parent links.")
            children, counts = np.unique(self.children_of(layers[-1])[1], return_counts=True)
            waiting[children] -= counts
            layers.append(children[waiting[children] == 0])
        if waiting.any():
            raise HidecError(f"The taxonomy has a cycle: {self._find_cycle(waiting > 0)}. Remove one of these links.")
        return tuple(layers[1:-1])

    def _find_cycle(self, unsorted: Bools) -> str:
        """Every unsorted node has an unsorted parent, so a walk upwards must come back on itself."""
        seen: dict[int, int] = {}
        node = int(unsorted.argmax())
        while node not in seen:
            seen[node] = len(seen)
            parents = self.parents_of(np.array([node]))[1]
            node = int(parents[unsorted[parents]][0])
        return SEPARATOR.join(self.ids[step] for step in [node, *reversed(list(seen)[seen[node] :])])

    def _choose_routes(self) -> tuple[Ints, Ints]:
        first_parents = np.full(self.root + 1, self.root)
        levels = np.zeros(self.root + 1, np.int64)
        for layer in self._layers:
            owners, parents = self.parents_of(layer)
            first_parents[layer] = parents[ranks(owners, -levels[parents].astype(float)) == 0]
            levels[layer] = levels[first_parents[layer]] + 1
        return first_parents, levels


def warn_of_twins(taxonomy: Taxonomy) -> None:
    if twins := taxonomy.twins():
        named = ", ".join(f"{name!r:.80}" for name in twins[:5]) + (
            f" and {len(twins) - 5:,} more" if len(twins) > 5 else ""
        )
        warnings.warn(f"Siblings share a name but not an id, and stay distinct: {named}.", stacklevel=3)


def _from_package(module: str) -> Any:
    """By name, because a checkpoint holds this file but not the whole package."""
    try:
        return importlib.import_module(f"constrained_generation.{module}")
    except ModuleNotFoundError as error:
        raise HidecError("This form of taxonomy file needs the hidec package; install it.") from error


def _are_texts(values: Iterable[object]) -> bool:
    return all(issubclass(kind, str) for kind in set(map(type, values)))


def _text_lists(lists: Sequence[Sequence[str]] | None, size: int) -> tuple[tuple[str, ...], ...]:
    if lists is None:
        return ((),) * size
    has_bare_text = any(isinstance(texts, str) for texts in lists)
    if len(lists) != size or has_bare_text or not _are_texts(chain.from_iterable(lists)):
        raise HidecError("Codes and synonyms must each be one list of texts per node.")
    return tuple(map(tuple, lists))


def _in_order(texts: Mapping[str, str] | None, ids: Sequence[str]) -> list[str]:
    if not texts:
        return [""] * len(ids)
    if unknown := texts.keys() - set(ids):
        raise HidecError(f"A name or description is given for {min(unknown)!r}, which is not the id of any node.")
    return [texts.get(id_, "") for id_ in ids]
