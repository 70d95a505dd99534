"""What every reader gives: the nodes that it found, and what the user is told about them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, MAX_NODES, check_limit
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.labels.path_text import SEPARATOR, join_path, split_path
from constrained_generation.labels.taxonomy import Taxonomy, warn_of_twins
from constrained_generation.readers.outlines import TOP

NO_NODES = "it holds no nodes. Check that the file is whole."
_EMPTY_NAME = "a name in the path is empty. Fill it in, or remove the separator beside it."


class Draft:
    """A taxonomy under construction. Nodes are numbered in the order of their first mention.

    Attributes:
        sentences: How the file is read.
        notes: What is left out. They become warnings if this reading is taken.
        flags: The options that were detected.
        drop_root: Whether a single top node called `Root` is no label.
        numbers: The node with each id.
        names: Empty for a node that has only been mentioned by its id.
    """

    def __init__(self, *sentences: str, drop_root: bool = False) -> None:
        self.sentences = list(sentences)
        self.notes: list[str] = []
        self.flags: dict[str, Any] = {}
        self.drop_root = drop_root
        self.numbers: dict[str, int] = {}
        self.ids: list[str] = []
        self.names: list[str] = []
        self.parents: list[tuple[int, ...]] = []
        self._descriptions: dict[int, str] = {}
        self._codes: dict[int, tuple[str, ...]] = {}
        self._synonyms: dict[int, tuple[str, ...]] = {}

    def add(self, id_: str, name: str = "", parent: int = TOP) -> int:
        """The node with this id, which is new or was mentioned before. Without an id, its path is its id."""
        if not id_:
            if not name:
                raise HidecError(_EMPTY_NAME)
            id_ = join_path([name]) if parent == TOP else self.ids[parent] + SEPARATOR + join_path([name])
        node = self.numbers.setdefault(id_, len(self.ids))
        if node == len(self.ids):
            check_limit(node + 1, MAX_NODES, "the number of nodes")
            self.ids.append(id_)
            self.names.append(name)
            self.parents.append(() if parent == TOP else (parent,))
            return node
        if name and self.names[node] not in ("", name):
            raise HidecError(f"the id {id_!r} is given to both {self.names[node]!r} and {name!r}. Give each its own.")
        self.names[node] = name or self.names[node]
        self.link(parent, node)
        return node

    def link(self, parent: int, child: int) -> None:
        if parent not in (TOP, child, *self.parents[child]):
            self.parents[child] += (parent,)

    def link_ids(self, links: Sequence[tuple[str, str]]) -> None:
        """Add (parent id, child id) links, except those to unknown parents."""
        for parent, child in links:
            self.link(self.numbers.get(parent, TOP), self.numbers[child])
        lost = [f"{parent} (of {child})" for parent, child in links if parent not in self.numbers]
        self.note("Links to unknown or retired parents are left out of the taxonomy", lost)

    def add_edges(self, rows: Iterable[Sequence[str]]) -> None:
        """Each row has a parent and then its children, if any. A node's name is its id."""
        self.sentences.append("Each row has a label, and then the labels below it.")
        self.drop_root = True
        for cells in filter(any, rows):
            first, *children = filter(None, cells)
            parent = self.add(first)
            for child in children:
                self.add(child, parent=parent)

    def add_paths(self, paths: Sequence[str], ids: Sequence[str], place: Callable[[int], str]) -> list[int]:
        """The node at the end of each path, which is written by `join_path`. There are no `ids`, or one for each.

        `place` tells where the path with some index stands, such as "line 7".
        """
        first_ids = dict(zip(reversed(paths), reversed(ids), strict=False))  # A parent may come after its child.
        known = {"": TOP}
        ends: list[int] = []
        try:
            for path, id_ in zip(paths, ids or repeat(""), strict=False):
                check_limit(path.count(SEPARATOR) + 1, MAX_NESTING, "the number of names in the path")
                below = []
                while True:
                    above, _, name = path.rpartition(SEPARATOR)
                    if not name or path[0] == " ":
                        raise HidecError(_EMPTY_NAME)
                    if above not in known:
                        below.append((path, id_))
                        path, id_ = above, first_ids.get(above, "")
                        continue
                    node = self.add(id_ or path, split_path(name)[0] if ">" in name else name, known[above])
                    known.setdefault(path, node)
                    if not below:
                        break
                    path, id_ = below.pop()
                ends.append(node)
        except HidecError as error:
            raise HidecError(f"{place(len(ends))}: {error}") from None
        return ends

    def is_at_or_above(self, node: int, other: int) -> bool:
        seen = {other}
        waiting = [other]
        while waiting and node not in seen:
            new = set(self.parents[waiting.pop()]) - seen
            seen |= new
            waiting += new
        return node in seen

    def describe(self, node: int, text: str = "", codes: Iterable[str] = (), synonyms: Iterable[str] = ()) -> None:
        """Over several calls, a node keeps its first description, and gathers codes and synonyms."""
        if text:
            self._descriptions.setdefault(node, text)
        for gathered, texts, own in ((self._codes, codes, self.ids), (self._synonyms, synonyms, self.names)):
            if new := [each for each in texts if each not in ("", own[node])]:
                gathered[node] = tuple(dict.fromkeys([*gathered.get(node, ()), *new]))

    def note(self, remark: str, items: Sequence[str]) -> None:
        if items:
            self.notes.append(f"{remark}: {some(items)}.")

    @cached_property
    def taxonomy(self) -> Taxonomy:
        if not self.ids:
            raise HidecError(NO_NODES)
        kept = list(range(len(self.ids)))
        ids, parents = self.ids, self.parents
        names = [name or id_ for name, id_ in zip(self.names, ids, strict=True)]
        tops = [node for node in kept if not parents[node]] if self.drop_root else []
        if len(tops) == 1 < len(ids) and names[tops[0]].casefold() == "root":
            [root] = tops
            del kept[root], names[root]
            ids = [ids[node].removeprefix(ids[root] + SEPARATOR) for node in kept]
            parents = [tuple(above - (above > root) for above in parents[node] if above != root) for node in kept]
        descriptions = [self._descriptions.get(node, "") for node in kept] if self._descriptions else None
        codes = [self._codes.get(node, ()) for node in kept] if self._codes else None
        synonyms = [self._synonyms.get(node, ()) for node in kept] if self._synonyms else None
        return Taxonomy(ids, names, parents, descriptions, codes=codes, synonyms=synonyms)

    def take(self) -> Taxonomy:
        """The taxonomy, with the warnings about it."""
        for note in self.notes:
            warn(note)
        ids, names = self.taxonomy.ids, self.taxonomy.names
        if not all(map(str.endswith, ids, names)):
            warn_of_twins(self.taxonomy)
        elif len(set(map(str.casefold, names))) < len(set(names)):  # Names are shorter, and rule out most files.
            counts = Counter(map(str.casefold, ids))
            if alike := [id_ for id_ in ids if counts[id_.casefold()] > 1]:
                warn(f"Nodes that differ only in case stay distinct: {quoted(alike)}.")
        return self.taxonomy
