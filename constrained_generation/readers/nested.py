"""JSON and YAML values: nested names, nested or id-linked records, lists of paths, or our own saved form."""

from collections.abc import Iterator
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import key_of, level_groups
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import naming, quoted, warn
from constrained_generation.files.text import clean
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.edges import read_edges
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.path_lines import add_paths, add_written_paths
from constrained_generation.readers.roles import is_plain_column_name, role_of
from constrained_generation.readers.table import NO_PARENT, read_table, split_items

_LISTS = {"categories", "nodes", "items", "terms", "concepts", "labels", "classes", "topics", "child", "subs"}
_WRAPPERS = _LISTS | {"taxonomy", "data", "tree", "hierarchy", "verticals", "records", "results"}
_ABOUT = {"version", "meta", "metadata", "schema", "language", "license", "source", "updated", "count"}


def read_nested(value: Any, options: TaxonomyOptions) -> Taxonomy:
    if isinstance(value, dict) and "@context" in value:
        raise HidecError("JSON-LD is not read. Export the vocabulary as Turtle or RDF/XML.")
    value = _unwrap(value)
    if not isinstance(value, list | dict) or not value:
        raise HidecError("it holds no list or mapping of nodes. Check that the file is whole, or give --form.")
    nodes = Nodes()
    if isinstance(value, dict) and not _is_record(value):
        if all(map(_is_record, value.values())) and any(_field(item, "name") for item in value.values()):
            value = [item if _field(item, "id") else {"id": key, **item} for key, item in value.items()]
        elif edges := _edges(value):
            return read_edges(edges)
    if isinstance(value, list):
        if all(isinstance(item, str) for item in value):
            add_written_paths(nodes, list(map(clean, value)), None, options.path_separator, _item)
            return nodes.build()
        if all(_is_names(item) and item for item in value):
            paths = [list(map(clean, item)) for item in value]
            if {len(path) for path in paths} == {2} and {a for a, _ in paths} & {b for a, b in paths if a != b}:
                return read_edges(path for path in paths if any(path))
            add_paths(nodes, paths, None, _item)
            return nodes.build()
        if all(_is_row(item, options) for item in value):
            header = list(dict.fromkeys(key for item in value for key in item))
            rows = ((n, [_text(item.get(key), options) for key in header]) for n, item in enumerate(value, 1))
            return read_table(header, rows, "item", options)
    return _read_tree(value, nodes, options)


def _item(at: int) -> str:
    return f"item {at + 1}"


def _unwrap(value: Any) -> Any:
    """`{"version": 3, "categories": [...]}` is its list."""
    while isinstance(value, dict):
        about = any(key_of(key) in _ABOUT for key in value)
        inner = [key for key, item in value.items() if isinstance(item, list | dict) and key_of(key) not in _ABOUT]
        if len(inner) != 1 or (_is_record(value) and not about):
            break
        holds_records = isinstance(value[inner[0]], list) and any(map(_is_record, value[inner[0]]))
        if not (about and holds_records) and not (
            inner[0] in _WRAPPERS and (about or holds_records or len(value) == 1)
        ):
            break
        value = value[inner[0]]
    return value


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _keys(record: dict[str, Any], role: str) -> list[str]:
    keys = [key for key in record if role_of(key) == role and is_plain_column_name(key)]
    keys = [key for key in keys if " " not in key or all(map(role_of, key.split()))]  # "Discount code" is a name.
    return sorted(keys, key=lambda key: (key_of(key) != role, len(key), key))


def _field(record: dict[str, Any], role: str) -> Any:
    return next((record[key] for key in _keys(record, role) if record[key] is not None), None)


def _is_record(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(_field(value, role), str) for role in ("id", "code", "name"))


def _children_keys(record: dict[str, Any]) -> list[str]:
    keys = [key for key, item in record.items() if isinstance(item, list | dict)]
    if named := [key for key in keys if role_of(key) == "children" or key_of(key) in _LISTS]:
        return named
    if any(role_of(key) in ("children", "parent") for key in record):
        return []
    own = record.keys() - set(keys)  # Under any other key, children look like their parent.
    lists = [key for key in keys if isinstance(record[key], list) and record[key] and role_of(key) is None]
    return [key for key in lists if all(_is_record(item) and own & item.keys() for item in record[key])]


def _is_row(value: Any, options: TaxonomyOptions) -> bool:
    if not isinstance(value, dict) or _children_keys(value):
        return False
    has_links = any(isinstance(_field(value, role), str) for role in ("path", "parent"))
    return bool(options.columns) or _is_record(value) or has_links or bool(level_groups(list(value)))


def _text(value: Any, options: TaxonomyOptions) -> str:
    """A value as a table's cell. A mapping refers to a node, or holds one text per language."""
    if isinstance(value, list):
        return "\n".join(_text(item, options) for item in value if not isinstance(item, list))
    if isinstance(value, dict):
        choices = (value.get("id"), value.get(options.language or "en"), *value.values())
        value = next((choice for choice in choices if isinstance(choice, str)), None)
    return clean(value) if isinstance(value, str) else ""


def _edges(mapping: dict[str, Any]) -> list[list[str]] | None:
    """`{parent: [children]}` or `{child: parent}`, if some name is both a key and a value."""
    if all(item is None or _is_names(item) for item in mapping.values()):
        if any(child in mapping and child != key for key, item in mapping.items() for child in item or ()):
            return [row for key, item in mapping.items() if any(row := list(map(clean, [key, *(item or ())])))]
    elif all(isinstance(item, str | None) for item in mapping.values()) and not mapping.keys().isdisjoint(
        mapping.values()
    ):
        return [row for key, item in mapping.items() if any(row := [clean(item or ""), clean(key)])]
    return None


def _entries(value: Any) -> Iterator[tuple[str | None, Any]]:
    """(The key or None, what it holds) for each node directly inside `value`."""
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and not _is_record(item):
            yield from item.items()
        elif isinstance(item, dict | str):
            yield None, item
        elif item is not None:
            raise HidecError(f"expected a name or a record, but found {item!r:.60}. Write it as a name, in quotes.")


def _read_tree(value: Any, nodes: Nodes, options: TaxonomyOptions) -> Taxonomy:
    stack = [(TOP, _entries(value))]
    mentions: list[tuple[int, str]] = []  # Texts in a record's list of children: ids or names.
    named_parents: list[tuple[str, int]] = []
    linked: set[int] = set()
    while stack:
        parent, entries = stack[-1]
        check_limit(len(stack), MAX_NESTING, "the depth of nesting")
        with naming("at the top level" if parent == TOP else f"under {nodes.ids[parent]!r:.200}"):
            key, item = next(entries, (None, None))
            if key is None and item is None:
                stack.pop()
            elif key is None and isinstance(item, str):
                if parent in linked:
                    mentions.append((parent, clean(item)))
                else:
                    nodes.child(parent, clean(item))
            elif isinstance(item, dict) and (key is None or _describes_node(item)):
                below = [child for name in _children_keys(item) for child in _as_list(item[name])]
                id_ = _text(_field(item, "id") or _field(item, "code"), options)
                if not id_ and below and all(_is_record(child) and _keys(child, "parent") for child in below):
                    stack.append((parent, _entries(below)))  # Only a heading over records that name their parents.
                    continue
                node = _add_record(nodes, parent, id_, key, item, options)
                linked.update([node] if id_ else [])
                named_parents += [(above, node) for above in split_items(_text(_field(item, "parent"), options))]
                stack.append((node, _entries(below)))
            else:
                node = nodes.child(parent, clean(key or ""))
                if isinstance(item, str):
                    nodes.describe(node, clean(item))
                else:
                    stack.append((node, _entries(item)))
    _link_by_id(nodes, mentions, named_parents)
    return nodes.build(drop_root=True)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _describes_node(mapping: dict[str, Any]) -> bool:
    """`Shoes: {description: ..., children: [...]}` describes Shoes, while `Shoes: {Boots: []}` lists its children."""
    has_text = any(isinstance(_field(mapping, role), str) for role in ("description", "id", "code", "name"))
    return has_text or not mapping.keys().isdisjoint(("children", "subcategories", "synonyms"))


def _add_record(nodes: Nodes, parent: int, id_: str, key: str | None, record: Any, options: TaxonomyOptions) -> int:
    name = _text(_field(record, "name"), options)
    id_, name = id_ or (clean(key or "") if name else ""), name or clean(key or "")
    node = nodes.add(id_, name) if id_ else nodes.child(parent, name)
    if id_:
        nodes.link(parent, node)
    description, codes, synonyms = (
        _text(_field(record, role), options) for role in ("description", "code", "synonyms")
    )
    nodes.describe(node, description, split_items(codes), split_items(synonyms))
    return node


def _link_by_id(nodes: Nodes, mentions: list[tuple[int, str]], named_parents: list[tuple[str, int]]) -> None:
    """If some children are given by id, all are."""
    are_ids = any(text in nodes.numbers for _, text in mentions)
    unknown = [text for _, text in mentions if are_ids and text not in nodes.numbers]
    unknown += [text for text, _ in named_parents if text not in nodes.numbers and text.casefold() not in NO_PARENT]
    if unknown:
        raise HidecError(f"unknown children or parents, which no record has as its id: {quoted(unknown)}. Add them.")
    for parent, text in mentions:
        if are_ids:
            nodes.link(parent, nodes.numbers[text])
        else:
            nodes.child(parent, text)
    added = []
    for text, node in named_parents:
        if (parent := nodes.numbers.get(text, node)) != node and parent not in nodes.parents[node]:
            added += [nodes.ids[node]] if nodes.parents[node] else []
            nodes.link(parent, node)
    if added:
        warn(f"The nodes {quoted(added)} are children of one node, but name another as their parent. Both are kept.")
