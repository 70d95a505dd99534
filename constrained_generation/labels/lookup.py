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

Index = dict[str, list[int]]
"""The nodes that have each folded text."""

NO_LABEL_TEXT = "no label"
"""What is typed, in any table, for a text that belongs nowhere."""

MAX_MATCHES_SHOWN = 5
MAX_SUGGESTIONS = 3

# Limits on the search for suggestions, which compares texts with the slow `difflib`.
MAX_TEXTS_COMPARED = 20_000
MAX_PATHS_COMPARED = 200
MAX_NAME_LENGTH = 200
MAX_PATH_LENGTH = 999

_PLAIN_QUOTES = str.maketrans("‘’‚ʼ“”„", "''''\"\"\"")


def with_plain_quotes(text: str) -> str:
    """Word processors curl apostrophes and quotes, and publishers are not consistent about it."""
    return text if text.isascii() else text.translate(_PLAIN_QUOTES)


def fold(text: str) -> str:
    """The text without differences of case, spacing, quotes or Unicode composition."""
    folded = with_plain_quotes(unicodedata.normalize("NFKC", text)).casefold()
    return "".join(folded.split())


def says_no_label(label: Label) -> bool:
    """Whether it is the words for a text that belongs nowhere. A node may be called so too."""
    names = [label] if isinstance(label, str) else label
    return len(names) == 1 and names[0].strip().casefold() == NO_LABEL_TEXT


class Lookup:
    """Resolves labels to nodes.

    The strictest reading comes first: an id, a path from the top, the end of a path, a code, a
    synonym or a translation.
    """

    def __init__(self, taxonomy: Taxonomy) -> None:
        self.taxonomy = taxonomy
        self._numbers = {id_: node for node, id_ in enumerate(taxonomy.ids)}
        self._cache: dict[str | tuple[str, ...], list[int]] = {}

    def find(self, label: Label) -> int:
        """The one node that `label` means. No match, or several, is an error with candidates."""
        matches = self.matches(label)
        if len(matches) == 1:
            return matches[0]
        written = _as_text(label)
        if matches:
            listed = ", ".join(self._describe(node) for node in matches[:MAX_MATCHES_SHOWN])
            raise HidecError(f"the label {written!r} fits {len(matches)} nodes ({listed}). Give its full path or id.")
        nearest = ", ".join(self._describe(node) for node in self._suggestions(written))
        hint = f"Nearest: {nearest}." if nearest else "Correct it, or add it to the taxonomy."
        raise HidecError(f"the label {written!r:.300} is not in the taxonomy. {hint}")

    def find_all(self, labels: Iterable[Label]) -> list[int]:
        """The nodes of one text. A blank means none, and so does "no label" unless a node is called that."""
        return [self.find(label) for label in labels if len(label) and not self._means_none(label)]

    def _means_none(self, label: Label) -> bool:
        return says_no_label(label) and not self.matches(label)

    def matches(self, label: Label) -> list[int]:
        """The nodes that `label` fits, under the strictest reading that gives any."""
        if isinstance(label, str) and label in self._numbers:
            return [self._numbers[label]]
        key = label if isinstance(label, str) else tuple(label)
        if key not in self._cache:
            self._cache[key] = self._search(key)
        return self._cache[key]

    def _search(self, label: str | tuple[str, ...]) -> list[int]:
        readings = _readings_as_path(label)
        for find in (self._with_exact_name, self._with_name):
            for from_top in (True, False):
                for names in readings:
                    if matches := self._follow(names, find, from_top):
                        return matches
        for names in readings:
            if matches := self._follow(names, self._with_any_text, from_top=False):
                return matches
        return self._id_index.get(fold(_as_text(label)), [])

    def _with_name(self, name: str) -> list[int]:
        return self._name_index.get(fold(name), [])

    def _with_exact_name(self, name: str) -> list[int]:
        return [node for node in self._with_name(name) if self.taxonomy.names[node] == name]

    def _with_any_text(self, text: str) -> list[int]:
        """The nodes with this id, or else this code, name or synonym."""
        key = fold(text)
        nodes = (
            self._id_index.get(key)
            or self._code_index.get(key)
            or self._name_index.get(key)
            or self._synonym_index.get(key)
        )
        if not nodes and re.fullmatch(r"\d+\.0", key):
            key = key.removesuffix(".0")  # A spreadsheet may have turned the id 12 into 12.0.
            nodes = self._id_index.get(key) or self._code_index.get(key)
        return nodes or []

    def _follow(
        self,
        names: Sequence[str],
        find: Callable[[str], list[int]],
        from_top: bool,
    ) -> list[int]:
        """The nodes at which a chain of parents and children with these names ends.

        `find` gives the nodes that one name fits. With `from_top`, the chain starts at the top level.
        """
        nodes: list[int] = []
        parents = [self.taxonomy.root] if from_top else None
        for name in names:
            nodes = find(name)
            if nodes and parents is not None:
                nodes = self._children_among(nodes, set(parents))
            if not nodes:
                break
            parents = nodes
        return nodes

    def _children_among(self, nodes: list[int], wanted_parents: set[int]) -> list[int]:
        """Those of `nodes` that have one of the wanted parents, sorted."""
        owners, parents = self.taxonomy.parents_of(np.array(nodes))
        links = zip(owners.tolist(), parents.tolist(), strict=True)
        return sorted({nodes[owner] for owner, parent in links if parent in wanted_parents})

    def _suggestions(self, written: str) -> list[int]:
        """The nodes whose names, or else ids or codes, are nearest to the last name in `written`."""
        last_name = fold(split_path(written)[-1])[:MAX_NAME_LENGTH]
        for index in (self._name_index, self._id_index, self._code_index):
            texts = _nearest_texts(last_name, list(index))
            if not texts:
                continue
            nodes = self._sort_by_path(index[texts[0]][:MAX_PATHS_COMPARED], written)
            for text in texts[1:]:
                nodes += index[text]
            return nodes[:MAX_SUGGESTIONS]
        return []

    def _sort_by_path(self, nodes: list[int], written: str) -> list[int]:
        """The node whose whole path is most like `written` comes first."""
        wanted = fold(written[:MAX_PATH_LENGTH])

        def similarity(node: int) -> float:
            path = fold(join_path(self.taxonomy.path(node)))
            return difflib.SequenceMatcher(None, path, wanted).ratio()

        return sorted(nodes, key=similarity, reverse=True)

    def _describe(self, node: int) -> str:
        path = join_path(self.taxonomy.path(node))
        id_ = self.taxonomy.ids[node]
        if id_ in (path, self.taxonomy.names[node]):
            return repr(path)
        return f"{path!r} with id {id_!r}"

    @cached_property
    def _name_index(self) -> Index:
        return _build_index([name] for name in self.taxonomy.names)

    @cached_property
    def _id_index(self) -> Index:
        return _build_index([id_] for id_ in self.taxonomy.ids)

    @cached_property
    def _code_index(self) -> Index:
        return _build_index(self.taxonomy.codes)

    @cached_property
    def _synonym_index(self) -> Index:
        by_node = zip(self.taxonomy.synonyms, *self.taxonomy.translations.values(), strict=True)
        return _build_index([*synonyms, *filter(None, translated)] for synonyms, *translated in by_node)


def _as_text(label: Label) -> str:
    return label if isinstance(label, str) else join_path(label)


def _readings_as_path(label: Label) -> list[list[str]]:
    """The lists of names that a label may stand for. A text is `A > B`, one name, or `A>B`."""
    if isinstance(label, str):
        return [split_path(label), [label], label.split(">")]
    return [list(label)]


def _nearest_texts(wanted: str, texts: list[str]) -> list[str]:
    """Best first. Among very many texts, only those that start or end like `wanted` are compared."""
    if len(texts) > MAX_TEXTS_COMPARED:
        alike = [text for text in texts if text[:3] == wanted[:3] or text[-3:] == wanted[-3:]]
        texts = alike[:MAX_TEXTS_COMPARED]
    return difflib.get_close_matches(wanted, texts, n=MAX_SUGGESTIONS, cutoff=0.5)


def _build_index(texts_of_nodes: Iterable[Sequence[str]]) -> Index:
    index = defaultdict(list)
    for node, texts in enumerate(texts_of_nodes):
        for key in {fold(text) for text in texts}:
            index[key].append(node)
    return dict(index)
