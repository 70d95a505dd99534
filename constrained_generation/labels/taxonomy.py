"""An immutable graph of labels: their texts, and the ways to build and save one."""

import copy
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

from constrained_generation.errors import HidecError
from constrained_generation.labels.graph import Graph
from constrained_generation.labels.path_text import SEPARATOR, join_path, split_path

FORMAT_VERSION = 1
MAX_TWINS_SHOWN = 5
_NO_PARENT = -1
_IS_COPY = not __name__.startswith("constrained_generation.")
"""A checkpoint has this code, but not the readers and writers. It leaves their work to the installed class."""


class Taxonomy(Graph):
    """A tree or an acyclic graph of labels.

    Nodes are numbered from 0 in the order given. One more, numbered `root`, stands above the top
    level. It is not a label, and `len` does not count it.

    Args:
        ids: A unique, stable text for each node.
        names: What people call each node. Names may repeat.
        parents: For each node the numbers of its parents, none for a top-level node.
        descriptions: A text for each node, which may be empty.
        codes: For each node its notations other than its id, such as `V.01`. The first is given
            with answers.
        synonyms: For each node its other names.
        translations: For each language, such as `de`, each node's name in it, which may be empty.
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
        translations: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        ids = tuple(ids)
        self.names = tuple(names)
        self.descriptions = ("",) * len(ids) if descriptions is None else tuple(descriptions)
        self.codes = _text_lists(codes, len(ids))
        self.synonyms = _text_lists(synonyms, len(ids))
        self.translations = {language: tuple(own) for language, own in dict(translations or {}).items()}
        if not all(len(own) == len(ids) and _are_texts(own) for own in self.translations.values()):
            raise HidecError("A translation must have one text per node.")
        _check_nodes(ids, self.names, self.descriptions, parents)
        super().__init__(ids, parents)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: str | int | bool | None) -> "Taxonomy":
        """Read a taxonomy, detecting its form from the file's content. Doubtful data gives warnings.

        `options` are the reading flags of `hidec taxonomy`, with underscores: `language="de"`,
        `id_column="key"`.
        """
        if _IS_COPY:
            return _installed_class().from_file(path, **options)
        return importlib.import_module("constrained_generation.readers").read_taxonomy(path, **options)

    @classmethod
    def from_paths(
        cls,
        paths: Iterable[Sequence[str] | str],
        descriptions: Mapping[str, str] | None = None,
    ) -> "Taxonomy":
        """Build a tree from paths, each `["A", "B"]` or `"A > B"`. A node's id is its full path.

        `descriptions` maps ids to texts.
        """
        numbers: dict[tuple[int, str], int] = {}  # (parent, name) -> node
        ids: list[str] = []
        for path in paths:
            steps = split_path(path) if isinstance(path, str) else path
            parent = _NO_PARENT
            for name in steps:
                if not isinstance(name, str) or not name.strip():
                    raise HidecError(f"The path {path!r} has a name that is empty or not text: {name!r}.")
                node = numbers.setdefault((parent, name), len(numbers))
                if node == len(ids):
                    prefix = "" if parent == _NO_PARENT else ids[parent] + SEPARATOR
                    ids.append(prefix + join_path([name]))
                parent = node
        names = [name for _, name in numbers]
        parents = [[] if parent == _NO_PARENT else [parent] for parent, _ in numbers]
        return cls(ids, names, parents, _texts_in_order(descriptions, ids))

    @classmethod
    def from_edges(
        cls,
        edges: Iterable[tuple[str | None, str]],
        names: Mapping[str, str] | None = None,
        descriptions: Mapping[str, str] | None = None,
    ) -> "Taxonomy":
        """Build a tree or graph from (parent id, child id) pairs.

        A parent of `None` only declares the child. `names` and `descriptions` map ids to texts.
        A node without a name is called by its id.
        """
        parent_ids: dict[str, list[str]] = {}
        for parent, child in edges:
            if parent is None:
                parent_ids.setdefault(child, [])
            else:
                parent_ids.setdefault(parent, [])
                parent_ids.setdefault(child, []).append(parent)
        ids = list(parent_ids)
        numbers = {id_: number for number, id_ in enumerate(ids)}
        parents = [[numbers[parent] for parent in own] for own in parent_ids.values()]
        given_names = _texts_in_order(names, ids)
        all_names = [name or id_ for name, id_ in zip(given_names, ids, strict=True)]
        taxonomy = cls(ids, all_names, parents, _texts_in_order(descriptions, ids))
        warn_of_twins(taxonomy)
        return taxonomy

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Taxonomy":
        """The inverse of `to_dict`."""
        if not isinstance(data, Mapping) or "format_version" not in data:
            raise HidecError("The saved taxonomy is damaged: it has no format version. Restore it from a copy.")
        version = data["format_version"]
        if version != FORMAT_VERSION:
            raise HidecError(
                f"The taxonomy has format version {version!r}, and this release reads {FORMAT_VERSION}. Upgrade hidec."
            )
        try:
            return cls(
                data["ids"],
                data["names"],
                data["parents"],
                data.get("descriptions"),
                codes=data.get("codes"),
                synonyms=data.get("synonyms"),
                translations=data.get("translations"),
            )
        except HidecError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise HidecError(f"The saved taxonomy is damaged ({error!r}). Restore it from a copy.") from error

    def to_dict(self) -> dict[str, Any]:
        """The whole taxonomy as JSON values, one list per field."""
        data = {
            "format_version": FORMAT_VERSION,
            "ids": list(self.ids),
            "names": list(self.names),
            "parents": self._parent_lists(),
        }
        if any(self.descriptions):
            data["descriptions"] = list(self.descriptions)
        if any(self.codes):
            data["codes"] = [list(codes) for codes in self.codes]
        if any(self.synonyms):
            data["synonyms"] = [list(synonyms) for synonyms in self.synonyms]
        if self.translations:
            data["translations"] = {language: list(names) for language, names in self.translations.items()}
        return data

    def save(self, path: str | os.PathLike[str], *, path_lines: bool = False) -> None:
        """Write JSON, which `from_file` reads back equal.

        With `path_lines`, write one path a line instead. A warning says what that form loses.
        """
        if path_lines and _IS_COPY:
            return _installed_class().from_dict(self.to_dict()).save(path, path_lines=True)
        if path_lines:
            text = importlib.import_module("constrained_generation.labels.summary").path_lines(self)
        else:
            text = json.dumps(self.to_dict(), ensure_ascii=False, separators=(",", ":")) + "\n"
        Path(path).write_text(text, encoding="utf-8", errors="backslashreplace")

    def __eq__(self, other: object) -> bool:
        """Translations do not count, since no model learns them."""
        untranslated = {"translations": None}
        return isinstance(other, Taxonomy) and self.to_dict() | untranslated == other.to_dict() | untranslated

    def __hash__(self) -> int:
        return hash(self.ids)

    def __repr__(self) -> str:
        return f"Taxonomy({len(self):,} nodes, depth {self.depth})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def index(self, id_: str) -> int:
        """The number of the node with this id."""
        if id_ not in self._numbers:
            raise HidecError(f"The taxonomy has no node with the id {id_!r}.")
        return self._numbers[id_]

    def path(self, node: int) -> list[str]:
        """The names along `route(node)`."""
        return [self.names[step] for step in self.route(node)]

    def in_language(self, language: str | None) -> Self:
        """The same nodes under their names in one of the `translations`. A node that lacks one keeps its name."""
        if language is None:
            return self
        tag = language.lower().replace("_", "-").partition("-")[0]
        if tag not in self.translations:
            others = ", ".join(self.translations)
            remedy = f"Choose one of {others}." if others else "Only a SKOS or OWL file can bring several languages."
            raise HidecError(f"The taxonomy has no names in {language!r}. {remedy}")
        translated = copy.copy(self)
        translated.names = tuple(own or name for own, name in zip(self.translations[tag], self.names, strict=True))
        return translated

    def branch(self, label: str | Sequence[str], *more: str | Sequence[str]) -> "Taxonomy":
        """The part at and below a label, or several. Each is an id, a code, a name or a path.

        The nodes above them stay, so ids and paths mean the same as in the whole taxonomy.
        """
        if _IS_COPY:
            return _installed_class().from_dict(self.to_dict()).branch(label, *more)
        return importlib.import_module("constrained_generation.labels.branches").branches_of(self, [label, *more])

    def twins(self) -> list[str]:
        """The names that two children of one parent share."""
        nodes, parents = self.parents_of(np.arange(len(self)))

        # Comparing hashes first leaves few links whose names must be compared as texts.
        name_hashes = np.fromiter(map(hash, self.names), np.int64, len(self))
        link_hashes = name_hashes[nodes] ^ parents
        _, groups, sizes = np.unique(link_hashes, return_inverse=True, return_counts=True)
        is_candidate = sizes[groups] > 1

        names = [self.names[node] for node in nodes[is_candidate].tolist()]
        counts = Counter(zip(parents[is_candidate].tolist(), names, strict=True))
        repeated = [name for (_, name), count in counts.items() if count > 1]
        return list(dict.fromkeys(repeated))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {id_: number for number, id_ in enumerate(self.ids)}


def warn_of_twins(taxonomy: Taxonomy) -> None:
    """Warn if two children of one parent share a name."""
    twins = taxonomy.twins()
    if not twins:
        return
    listed = ", ".join(f"{name!r:.80}" for name in twins[:MAX_TWINS_SHOWN])
    if len(twins) > MAX_TWINS_SHOWN:
        listed += f" and {len(twins) - MAX_TWINS_SHOWN:,} more"
    message = f"Siblings share a name but not an id, and stay distinct: {listed}."
    warnings.warn(message, stacklevel=3)


def _installed_class() -> type[Taxonomy]:
    try:
        return importlib.import_module("constrained_generation").Taxonomy
    except ModuleNotFoundError as error:
        raise HidecError("This needs the hidec package, not only a checkpoint's code; install it.") from error


def _check_nodes(
    ids: Sequence[str],
    names: Sequence[str],
    descriptions: Sequence[str],
    parents: Sequence[Sequence[int]],
) -> None:
    if not ids:
        raise HidecError("A taxonomy needs at least one node.")
    if not len(ids) == len(names) == len(descriptions) == len(parents):
        raise HidecError("A taxonomy needs as many names, descriptions and lists of parents as ids.")
    if not _are_texts(descriptions):
        raise HidecError("Descriptions must be text.")
    for texts in (ids, names):
        if not (_are_texts(texts) and all(map(str.strip, texts))):
            wrong = next(text for text in texts if not isinstance(text, str) or not text.strip())
            raise HidecError(f"Ids and names must be text and not empty, but one is {wrong!r}.")
    if len(set(ids)) < len(ids):
        [(repeated, _)] = Counter(ids).most_common(1)
        raise HidecError(f"Ids must be unique, but {repeated!r} repeats.")


def _are_texts(values: Iterable[object]) -> bool:
    """Checks each distinct type once, which is quicker than `isinstance` on every value."""
    return all(issubclass(kind, str) for kind in set(map(type, values)))


def _text_lists(lists: Sequence[Sequence[str]] | None, size: int) -> tuple[tuple[str, ...], ...]:
    """The codes or synonyms of `size` nodes, checked and made immutable."""
    if lists is None:
        return ((),) * size
    has_bare_text = any(isinstance(texts, str) for texts in lists)
    if len(lists) != size or has_bare_text or not _are_texts(chain.from_iterable(lists)):
        raise HidecError("Codes and synonyms must each be one list of texts per node.")
    return tuple(map(tuple, lists))


def _texts_in_order(texts: Mapping[str, str] | None, ids: Sequence[str]) -> list[str]:
    """The text of each id, which is empty where none is given."""
    if not texts:
        return [""] * len(ids)
    if unknown := texts.keys() - set(ids):
        raise HidecError(f"A name or description is given for {min(unknown)!r}, which is not the id of any node.")
    return [texts.get(id_, "") for id_ in ids]
