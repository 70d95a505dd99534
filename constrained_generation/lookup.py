"""Finds the node that a label in a user's data means."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from .errors import HidecError
from .path_text import join_path, split_path
from .taxonomy import Taxonomy

Label = str | Sequence[str]
"""An id, a name, a written path such as `A > B`, or a list of names."""


def fold(text: str) -> str:
    """The text without differences of case, spacing or Unicode composition."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


class Lookup:
    """Resolves labels, trying the strictest reading first: an id, a path from the top, then the end of a path."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self._found: dict[str | tuple[str, ...], int] = {id_: node for node, id_ in enumerate(taxonomy.ids)}

    def find(self, label: Label) -> int:
        """The one node that `label` means. No match, or several, is an error that lists the candidates."""
        key = label if isinstance(label, str) else tuple(label)
        if key not in self._found:
            self._found[key] = self._resolve(key)
        return self._found[key]

    def _resolve(self, label: str | tuple[str, ...]) -> int:
        written = label if isinstance(label, str) else join_path(label)
        matches = self._matches(label)
        if len(matches) == 1:
            return matches[0]
        if matches:
            listed = ", ".join(self._describe(node) for node in matches[:5])
            raise HidecError(f"the label {written!r} fits {len(matches)} nodes ({listed}). Give its full path or id.")
        last = fold(split_path(written)[-1])
        close = difflib.get_close_matches(last, self._named, n=3, cutoff=0.5)
        nearest = ", ".join([self._describe(node) for name in close for node in self._named[name]][:3])
        hint = f"Nearest: {nearest}." if nearest else "Correct it, or add it to the taxonomy."
        raise HidecError(f"the label {written!r} is not in the taxonomy. {hint}")

    def _matches(self, label: str | tuple[str, ...]) -> list[int]:
        readings = [split_path(label), [label], label.split(">")] if isinstance(label, str) else [list(label)]
        spellings: tuple[Callable[[str], str], ...] = (str, fold)
        for spell in spellings:
            for from_top in (True, False):
                for names in readings:
                    if matches := self._follow(names, spell, from_top):
                        return matches
        return self._identified.get(fold(label if isinstance(label, str) else join_path(label)), [])

    def _follow(self, names: Sequence[str], spell: Callable[[str], str], from_top: bool) -> list[int]:
        """The nodes at which a chain of parents and children with these names ends."""
        taxonomy = self.taxonomy
        nodes = [taxonomy.root] if from_top else None
        for name in names:
            named = self._named.get(fold(name), [])
            if nodes is not None:
                named = np.intersect1d(taxonomy.children_of(np.array(nodes))[1], named).tolist() if named else []
            nodes = [node for node in named if spell(taxonomy.names[node]) == spell(name)]
            if not nodes:
                break
        return nodes if names and nodes else []

    def _describe(self, node: int) -> str:
        path, id_ = join_path(self.taxonomy.path(node)), self.taxonomy.ids[node]
        return repr(path) if id_ in (path, self.taxonomy.names[node]) else f"{path!r} with id {id_!r}"

    @cached_property
    def _named(self) -> dict[str, list[int]]:
        return _by_folded(self.taxonomy.names)

    @cached_property
    def _identified(self) -> dict[str, list[int]]:
        return _by_folded(self.taxonomy.ids)


def _by_folded(texts: Sequence[str]) -> dict[str, list[int]]:
    nodes = defaultdict(list)
    for node, text in enumerate(texts):
        nodes[fold(text)].append(node)
    return dict(nodes)
