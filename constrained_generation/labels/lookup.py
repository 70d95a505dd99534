"""Finds the node that a label in a user's data means."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from constrained_generation.errors import HidecError
from constrained_generation.labels.path_text import join_path, split_path
from constrained_generation.labels.taxonomy import Taxonomy

Label = str | Sequence[str]
"""An id, a code, a name, a written path such as `A > B`, or a list of names."""

_COMPARED = 20_000
"""The search for near matches compares at most this many names."""


def fold(text: str) -> str:
    """The text without differences of case, spacing or Unicode composition."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


class Lookup:
    """Resolves labels, strictest reading first: an id, a path from the top, the end of a path, a code, a synonym."""

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self._numbers = {id_: node for node, id_ in enumerate(taxonomy.ids)}
        self._found: dict[str | tuple[str, ...], list[int]] = {}

    def find(self, label: Label) -> int:
        """The one node that `label` means. No match, or several, is an error that lists the candidates."""
        matches = self.matches(label)
        if len(matches) == 1:
            return matches[0]
        written = label if isinstance(label, str) else join_path(label)
        if matches:
            listed = ", ".join(self._describe(node) for node in matches[:5])
            raise HidecError(f"the label {written!r} fits {len(matches)} nodes ({listed}). Give its full path or id.")
        nearest = ", ".join(self._describe(node) for node in self._nearest(written))
        hint = f"Nearest: {nearest}." if nearest else "Correct it, or add it to the taxonomy."
        raise HidecError(f"the label {written!r:.300} is not in the taxonomy. {hint}")

    def matches(self, label: Label) -> list[int]:
        """All nodes that fit the strictest reading that any node fits."""
        if isinstance(label, str) and label in self._numbers:
            return [self._numbers[label]]
        key = label if isinstance(label, str) else tuple(label)
        if key not in self._found:
            self._found[key] = self._search(key)
        return self._found[key]

    def _search(self, label: str | tuple[str, ...]) -> list[int]:
        readings = [split_path(label), [label], label.split(">")] if isinstance(label, str) else [list(label)]
        for find in (self._by_exact_name, self._by_name, self._by_any_text):
            for from_top in (True, False) if find != self._by_any_text else (False,):
                for names in readings:
                    if matches := self._follow(names, find, from_top):
                        return matches
        return self._identified.get(fold(label if isinstance(label, str) else join_path(label)), [])

    def _by_name(self, name: str) -> list[int]:
        return self._named.get(fold(name), [])

    def _by_exact_name(self, name: str) -> list[int]:
        return [node for node in self._by_name(name) if self.taxonomy.names[node] == name]

    def _by_any_text(self, text: str) -> list[int]:
        """A spreadsheet may have turned the id 12 into 12.0."""
        key = fold(text)
        whole = key.removesuffix(".0") if re.fullmatch(r"\d+\.0", key) else key
        found = self._identified.get(key) or self._coded.get(key) or self._named.get(key) or self._synonymous.get(key)
        return found or self._identified.get(whole) or self._coded.get(whole, [])

    def _follow(self, names: Sequence[str], find: Callable[[str], list[int]], from_top: bool) -> list[int]:
        """The nodes at which a chain of parents and children with these names ends."""
        nodes = [self.taxonomy.root] if from_top else None
        for name in names:
            named = find(name)
            if nodes is not None and named:
                owners, parents = self.taxonomy.parents_of(np.array(named))
                above = set(nodes)
                named = sorted({named[at] for at, node in zip(owners, parents.tolist(), strict=True) if node in above})
            nodes = named
            if not nodes:
                break
        return nodes if names and nodes else []

    def _nearest(self, written: str) -> list[int]:
        """Near names, or else near ids. Among nodes of one name, those whose whole path is nearest come first."""
        last = fold(split_path(written)[-1])[:200]
        for index in (self._named, self._identified, self._coded):
            texts = list(index)
            if len(texts) > _COMPARED:
                texts = [text for text in texts if text[:3] == last[:3] or text[-3:] == last[-3:]][:_COMPARED]
            if close := difflib.get_close_matches(last, texts, n=3, cutoff=0.5):
                paths = {node: fold(join_path(self.taxonomy.path(node))) for node in index[close[0]][:200]}
                best = sorted(
                    paths, key=lambda n: -difflib.SequenceMatcher(None, paths[n], fold(written[:999])).ratio()
                )
                return [*best, *(node for text in close[1:] for node in index[text])][:3]
        return []

    def _describe(self, node: int) -> str:
        path, id_ = join_path(self.taxonomy.path(node)), self.taxonomy.ids[node]
        return repr(path) if id_ in (path, self.taxonomy.names[node]) else f"{path!r} with id {id_!r}"

    @cached_property
    def _named(self) -> dict[str, list[int]]:
        return _by_folded([name] for name in self.taxonomy.names)

    @cached_property
    def _identified(self) -> dict[str, list[int]]:
        return _by_folded([id_] for id_ in self.taxonomy.ids)

    @cached_property
    def _coded(self) -> dict[str, list[int]]:
        return _by_folded(self.taxonomy.codes)

    @cached_property
    def _synonymous(self) -> dict[str, list[int]]:
        return _by_folded(self.taxonomy.synonyms)


def _by_folded(texts_of_nodes: Iterable[Sequence[str]]) -> dict[str, list[int]]:
    nodes = defaultdict(list)
    for node, texts in enumerate(texts_of_nodes):
        for key in {fold(text) for text in texts}:
            nodes[key].append(node)
    return dict(nodes)
