"""Collects the nodes that a reader finds, and makes the taxonomy."""

from collections import Counter
from collections.abc import Iterable, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, MAX_NODES, check_limit
from constrained_generation.files.messages import quoted, some, warn
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy, warn_of_twins

TOP = -1
"""Stands in for the parent of a top-level node."""
EMPTY_NAME = "a name in the path is empty. Fill it in, or remove the separator beside it."

TextsByNode = dict[int, tuple[str, ...]]


class Nodes:
    """A taxonomy under construction. Nodes are numbered in the order of their first mention."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        """The node with each id."""
        self.ids: list[str] = []
        self.names: list[str] = []
        """Empty for a node that has only been mentioned by its id."""
        self.parents: list[tuple[int, ...]] = []
        self._descriptions: dict[int, str] = {}
        self._codes: TextsByNode = {}
        self._synonyms: TextsByNode = {}
        self._has_own_ids = False  # Whether some id is neither its node's name nor its path.

    def add(self, id_: str, name: str = "") -> int:
        """The node with this id, which is new or was mentioned before."""
        node = self.numbers.get(id_)
        if node is None:
            node = self._new(id_, name, ())
        elif not name or self.names[node] == name:
            return node
        elif self.names[node]:
            raise HidecError(
                f"the id {id_!r} is given to both {self.names[node]!r} and {name!r}. Give each its own id."
            )
        else:
            self.names[node] = name
        if name and name != id_:
            self._has_own_ids = True
        return node

    def child(self, parent: int, name: str) -> int:
        """The child with this name. A new one has its path as its id."""
        if not name:
            raise HidecError(EMPTY_NAME)
        id_ = join_path([name]) if ">" in name else name
        parents: tuple[int, ...] = ()
        if parent != TOP:
            id_ = self.ids[parent] + SEPARATOR + id_
            parents = (parent,)
        node = self.numbers.get(id_)
        if node is None:
            return self._new(id_, name, parents)
        if self.names[node] != name:
            raise HidecError(f"{id_!r} is the name of one node and the id of another. Give every node an id.")
        return node

    def path(self, names: Sequence[str]) -> int:
        """The node at the end of this path. Missing nodes along it are added."""
        node = TOP
        for name in names:
            node = self.child(node, name)
        return node

    def below_known_path(self, text: str) -> int | None:
        """A shortcut for `path` that spares splitting the written path `text`.

        It applies if `text` is a known node's id and one plain name more, and else gives None.
        """
        parent_id, _, name = text.rpartition(SEPARATOR)
        parent = self.numbers.get(parent_id)
        if parent is None or not name or ">" in name or name.strip() != name:
            return None
        if len(text) > MAX_NESTING and text.count(SEPARATOR) >= MAX_NESTING:
            return None
        if text in self.numbers:
            return self.child(parent, name)
        return self._new(text, name, (parent,))

    def link(self, parent: int, child: int) -> None:
        if parent != TOP:
            self.parents[child] += (parent,)

    def is_at_or_above(self, node: int, other: int) -> bool:
        """Whether `node` is `other` or one of its ancestors."""
        seen = {other}
        waiting = [other]
        while waiting and node not in seen:
            new = set(self.parents[waiting.pop()]) - seen
            seen |= new
            waiting += new
        return node in seen

    def link_ids(self, links: Iterable[tuple[str, str]]) -> None:
        """Add (parent id, child id) links. Those to unknown parents are left out with a warning."""
        lost = []
        for parent, child in links:
            if parent in self.numbers:
                self.link(self.numbers[parent], self.numbers[child])
            else:
                lost.append(f"{parent} (of {child})")
        if lost:
            warn(f"Links to unknown or retired parents are left out of the taxonomy: {some(lost)}.")

    def describe(
        self,
        node: int,
        description: str = "",
        codes: Iterable[str] = (),
        synonyms: Iterable[str] = (),
    ) -> None:
        """Over several calls, a node keeps its first description, and gathers codes and synonyms."""
        if description:
            self._descriptions.setdefault(node, description)
        _gather(self._codes, node, codes, unless=self.ids[node])
        _gather(self._synonyms, node, synonyms, unless=self.names[node])

    def build(self, drop_root: bool = False) -> Taxonomy:
        """With `drop_root`, a node called `Root` that stands above all the others is left out."""
        if not self.ids:
            raise HidecError("it holds no nodes. Check that the file is whole.")
        kept: Sequence[int] = range(len(self.ids))
        ids = self.ids
        names = [name or id_ for name, id_ in zip(self.names, self.ids, strict=True)]
        parents = self.parents

        root = self._find_root(names) if drop_root else None
        if root is not None:
            kept = [node for node in kept if node != root]
            root_prefix = ids[root] + SEPARATOR
            ids = [ids[node].removeprefix(root_prefix) for node in kept]
            parents = [_renumbered(parents[node], removed=root) for node in kept]
            del names[root]

        descriptions = [self._descriptions.get(node, "") for node in kept] if self._descriptions else None
        codes = [self._codes.get(node, ()) for node in kept] if self._codes else None
        synonyms = [self._synonyms.get(node, ()) for node in kept] if self._synonyms else None
        taxonomy = Taxonomy(ids, names, parents, descriptions, codes=codes, synonyms=synonyms)
        if self._has_own_ids:
            warn_of_twins(taxonomy)
        elif _differ_in_case(names):  # Names are shorter than ids, and rule out most files sooner.
            _warn_of_case(ids)
        return taxonomy

    def _find_root(self, names: Sequence[str]) -> int | None:
        """The only top-level node, if it is called `Root` and there are other nodes."""
        tops = [node for node, parents in enumerate(self.parents) if not parents]
        if len(tops) == 1 and len(names) > 1 and names[tops[0]].casefold() == "root":
            return tops[0]
        return None

    def _new(self, id_: str, name: str, parents: tuple[int, ...]) -> int:
        node = len(self.ids)
        if node >= MAX_NODES:
            check_limit(node + 1, MAX_NODES, "the number of nodes")
        self.numbers[id_] = node
        self.ids.append(id_)
        self.names.append(name)
        self.parents.append(parents)
        return node


def _gather(by_node: TextsByNode, node: int, texts: Iterable[str], unless: str) -> None:
    """Add the texts to the node's, without empty ones, repeats and the text `unless`."""
    new = [text for text in texts if text and text != unless]
    if new:
        joined = [*by_node.get(node, ()), *new]
        by_node[node] = tuple(dict.fromkeys(joined))


def _renumbered(nodes: Iterable[int], removed: int) -> tuple[int, ...]:
    """The numbers that the nodes have once the node `removed` is gone."""
    return tuple(node - 1 if node > removed else node for node in nodes if node != removed)


def _differ_in_case(texts: Iterable[str]) -> bool:
    """Whether two of the texts differ only in case."""
    distinct = set(texts)
    return len(set(map(str.casefold, distinct))) < len(distinct)


def _warn_of_case(ids: Sequence[str]) -> None:
    if _differ_in_case(ids):
        counts = Counter(map(str.casefold, ids))
        alike = [id_ for id_ in ids if counts[id_.casefold()] > 1]
        warn(f"Nodes that differ only in case stay distinct: {quoted(alike)}.")
