"""Collects the nodes that a reader finds, and makes the taxonomy."""

from collections import Counter
from collections.abc import Iterable, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, MAX_NODES, check_limit
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy, warn_of_twins

TOP = -1
"""In place of a top-level node's parent."""
EMPTY_NAME = "a name in the path is empty. Fill it in, or remove the separator beside it."


class Nodes:
    """Nodes are numbered in the order of their first mention."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.ids: list[str] = []
        self.names: list[str] = []
        self.parents: list[tuple[int, ...]] = []
        self._descriptions: dict[int, str] = {}
        self._codes: dict[int, tuple[str, ...]] = {}
        self._synonyms: dict[int, tuple[str, ...]] = {}
        self._has_own_ids = False

    def add(self, id_: str, name: str = "") -> int:
        """The node with this id, which is new or was mentioned before."""
        node = self.numbers.get(id_)
        if node is None:
            node = self._new(id_, name, ())
            self._has_own_ids = self._has_own_ids or name not in ("", id_)
        elif name and self.names[node] != name:
            if self.names[node]:
                raise HidecError(
                    f"the id {id_!r} is given to both {self.names[node]!r} and {name!r}. Give each its own id."
                )
            self.names[node], self._has_own_ids = name, self._has_own_ids or name != id_
        return node

    def child(self, parent: int, name: str) -> int:
        """The child with this name. A new one has its path as its id."""
        if not name:
            raise HidecError(EMPTY_NAME)
        id_, parents = join_path([name]) if ">" in name else name, () if parent == TOP else (parent,)
        if parents:
            id_ = self.ids[parent] + SEPARATOR + id_
        node = self.numbers.get(id_)
        if node is None:
            return self._new(id_, name, parents)
        if self.names[node] != name:
            raise HidecError(f"{id_!r} is the name of one node and the id of another. Give every node an id.")
        return node

    def below_known_path(self, text: str) -> int | None:
        """The node of a written path, if that is a known id and one plain name more. It spares splitting the path."""
        above, _, name = text.rpartition(SEPARATOR)
        parent = self.numbers.get(above)
        if parent is None or not name or ">" in name or name.strip() != name:
            return None
        if len(text) > MAX_NESTING and text.count(SEPARATOR) >= MAX_NESTING:
            return None
        return self.child(parent, name) if text in self.numbers else self._new(text, name, (parent,))

    def path(self, names: Sequence[str]) -> int:
        node = TOP
        for name in names:
            node = self.child(node, name)
        return node

    def link(self, parent: int, child: int) -> None:
        if parent != TOP:
            self.parents[child] += (parent,)

    def describe(
        self, node: int, description: str = "", codes: Iterable[str] = (), synonyms: Iterable[str] = ()
    ) -> None:
        if description:
            self._descriptions.setdefault(node, description)
        for kept, texts, own in ((self._codes, codes, self.ids[node]), (self._synonyms, synonyms, self.names[node])):
            if new := [text for text in texts if text and text != own]:
                kept[node] = tuple(dict.fromkeys([*kept.get(node, ()), *new]))

    def link_ids(self, links: Iterable[tuple[str, str]]) -> None:
        """Add (parent id, child id) links from a vocabulary, which may point to terms that it does not hold."""
        lost = []
        for parent, child in links:
            if parent in self.numbers:
                self.link(self.numbers[parent], self.numbers[child])
            else:
                lost.append(f"{parent} (of {child})")
        if lost:
            warn(f"Links to unknown or retired parents are left out of the taxonomy: {some(lost)}.")

    def build(self, drop_root: bool = False) -> Taxonomy:
        """`drop_root`: a node called `Root` that stands above all the others is not a label."""
        if not self.ids:
            raise HidecError("it holds no nodes. Check that the file is whole.")
        kept: Sequence[int] = range(len(self.ids))
        names = [name or id_ for name, id_ in zip(self.names, self.ids, strict=True)]
        ids, parents = self.ids, self.parents
        tops = [node for node in kept if not parents[node]] if drop_root else []
        if len(tops) == 1 < len(ids) and names[root := tops[0]].casefold() == "root":
            kept = [node for node in kept if node != root]
            ids = [ids[node].removeprefix(ids[root] + SEPARATOR) for node in kept]
            parents = [tuple(above - (above > root) for above in parents[node] if above != root) for node in kept]
            del names[root]
        taxonomy = Taxonomy(
            ids,
            names,
            parents,
            [self._descriptions.get(node, "") for node in kept] if self._descriptions else None,
            codes=[self._codes.get(node, ()) for node in kept] if self._codes else None,
            synonyms=[self._synonyms.get(node, ()) for node in kept] if self._synonyms else None,
        )
        if self._has_own_ids:
            warn_of_twins(taxonomy)
        elif _differ_in_case(names) and _differ_in_case(ids):  # Names are shorter, and rule most files out.
            counts = Counter(map(str.casefold, ids))
            warn(
                f"Nodes that differ only in case stay distinct: {quoted([x for x in ids if counts[x.casefold()] > 1])}."
            )
        return taxonomy

    def _new(self, id_: str, name: str, parents: tuple[int, ...]) -> int:
        node = self.numbers[id_] = len(self.ids)
        if node >= MAX_NODES:
            check_limit(node + 1, MAX_NODES, "the number of nodes")
        self.ids.append(id_)
        self.names.append(name)
        self.parents.append(parents)
        return node


def _differ_in_case(texts: Iterable[str]) -> bool:
    distinct = set(texts)
    return len(set(map(str.casefold, distinct))) < len(distinct)
