"""JSON or YAML in which names or records hold their children, or list their children's ids."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import naming, quoted, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.cells import means_no_parent, split_items
from constrained_generation.readers.choices import Outcome
from constrained_generation.readers.key_meanings import KeyMeanings, or_keys_as_names
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.records import (
    Record,
    as_cell,
    as_list,
    children_keys,
    field_of,
    is_record,
    keys_with_role,
)

_ROLES = ("id", "code", "name", "description", "synonyms", "parent")

_Entry = tuple[str | None, Any]
"""One node as it is written: (its key, what the key holds), or (None, a name or a record)."""


class _Branch(NamedTuple):
    """A node whose children are being read."""

    parent: int
    entries: Iterator[_Entry]


class _Reference(NamedTuple):
    """A text in a node's record that names another node, which may come later in the file."""

    node: int
    text: str


def read_tree(value: Any, options: TaxonomyOptions) -> Outcome:
    return Outcome(_TreeReader(options).read(value), "Each entry holds the labels below it, or lists their ids.")


class _TreeReader:
    def __init__(self, options: TaxonomyOptions) -> None:
        self._language = options.language
        self._keys = KeyMeanings(options.keys)
        self._unused_keys: dict[str, None] = {}
        self._nodes = Nodes()
        self._nodes_with_ids: set[int] = set()
        self._listed_children: list[_Reference] = []
        self._named_parents: list[_Reference] = []

    def read(self, value: Any) -> Taxonomy:
        with or_keys_as_names():
            self._walk(value)
            self._link_references()
        self._keys.refuse_if_doubtful()
        if self._unused_keys:
            warn(
                f"These keys are left out of the taxonomy: {quoted(self._unused_keys, 20)}. "
                "If they are nodes, give --keys names."
            )
        return self._nodes.build(drop_root=True)

    def _walk(self, value: Any) -> None:
        """Depth first, with a stack in place of recursion."""
        stack = [_Branch(TOP, self._entries(value))]
        while stack:
            check_limit(len(stack), MAX_NESTING, "the depth of nesting")
            parent, entries = stack[-1]
            with naming(self._place(parent)):
                entry = next(entries, None)
                if entry is None:
                    stack.pop()
                elif branch := self._add_entry(parent, entry):
                    stack.append(branch)

    def _entries(self, value: Any) -> Iterator[_Entry]:
        """The nodes directly inside `value`."""
        items = as_list(value)
        self._keys.compare(items)
        for item in items:
            if isinstance(item, str) or self._keys.is_record(item):
                yield None, item
            elif isinstance(item, dict):
                self._keys.compare(item.values())
                yield from item.items()
            elif item is not None:
                raise HidecError(f"expected a name or a record, but found {item!r:.60}. Write it as a name, in quotes.")

    def _place(self, parent: int) -> str:
        if parent == TOP:
            return "at the top level"
        return f"under {self._nodes.ids[parent]!r:.200}"

    def _add_entry(self, parent: int, entry: _Entry) -> _Branch | None:
        """Add one node, and return what is still to be read below it."""
        key, value = entry
        if key is None and isinstance(value, str):
            if parent in self._nodes_with_ids:  # The text may then be an id.
                self._listed_children.append(_Reference(parent, clean(value)))
            else:
                self._nodes.child(parent, clean(value))
            return None
        if key is None or self._keys.describes_key(value):
            return self._add_record(parent, clean(key or ""), value)
        node = self._nodes.child(parent, clean(key))
        if isinstance(value, str):
            self._nodes.describe(node, description=clean(value))
            return None
        return _Branch(node, self._entries(value))

    def _add_record(self, parent: int, key: str, record: Record) -> _Branch:
        """The `key` above a record, if any, is its name. If the record has a name, it is its id."""
        self._keys.note_record(record)
        children = []
        used_keys = children_keys(record)
        for children_key in used_keys:
            children += as_list(record[children_key])
        for role in _ROLES:
            used_keys += [key for key in keys_with_role(record, role) if record[key] is not None][:1]
        self._unused_keys.update(dict.fromkeys(key for key in record if key not in used_keys and record[key]))
        own_id = as_cell(field_of(record, "id") or field_of(record, "code"), self._language)
        if not own_id and children and all(map(_names_its_parent, children)):
            return _Branch(parent, self._entries(children))  # The record only groups others, and is no node.

        id_ = own_id
        name = self._cell(record, "name")
        if not name:
            name = key
        elif not id_:
            id_ = key
        if id_:
            node = self._nodes.add(id_, name)
            self._nodes.link(parent, node)
        else:
            node = self._nodes.child(parent, name)
        if own_id:
            self._nodes_with_ids.add(node)

        self._nodes.describe(
            node,
            description=self._cell(record, "description"),
            codes=split_items(self._cell(record, "code")),
            synonyms=split_items(self._cell(record, "synonyms")),
        )
        for parent_id in split_items(self._cell(record, "parent")):
            self._named_parents.append(_Reference(node, parent_id))
        return _Branch(node, self._entries(children))

    def _cell(self, record: Record, role: str) -> str:
        return as_cell(field_of(record, role), self._language)

    def _link_references(self) -> None:
        """If any listed child is the id of a record, all must be. Otherwise they are names."""
        nodes = self._nodes
        children_are_ids = any(text in nodes.numbers for _, text in self._listed_children)
        self._refuse_unknown_ids(children_are_ids)
        for parent, text in self._listed_children:
            if children_are_ids:
                nodes.link(parent, nodes.numbers[text])
            else:
                nodes.child(parent, text)
        self._link_named_parents()

    def _refuse_unknown_ids(self, children_are_ids: bool) -> None:
        wanted = [text for _, text in self._listed_children] if children_are_ids else []
        wanted += [text for _, text in self._named_parents if not means_no_parent(text)]
        unknown = [text for text in wanted if text not in self._nodes.numbers]
        if unknown:
            raise HidecError(
                f"unknown children or parents, which no record has as its id: {quoted(unknown)}. Add them."
            )

    def _link_named_parents(self) -> None:
        nodes = self._nodes
        with_second_parent = []
        for node, parent_id in self._named_parents:
            parent = nodes.numbers.get(parent_id)
            if parent is None or parent == node or parent in nodes.parents[node]:
                continue
            if nodes.parents[node]:
                with_second_parent.append(nodes.ids[node])
            nodes.link(parent, node)
        if with_second_parent:
            warn(
                f"The nodes {quoted(with_second_parent)} are children of one node, "
                "but name another as their parent. Both are kept."
            )


def _names_its_parent(value: Any) -> bool:
    return is_record(value) and bool(keys_with_role(value, "parent"))
