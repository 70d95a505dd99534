"""Chooses the reader for a parsed JSON or YAML value: edges, paths, flat records or a nested tree."""

from collections.abc import Iterable
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import key_of, level_groups
from constrained_generation.files.messages import quoted, warn
from constrained_generation.files.rows import BrokenRows
from constrained_generation.files.text import clean
from constrained_generation.readers import label_studio
from constrained_generation.readers.choices import ChoiceError, Outcome
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.edges import add_edges
from constrained_generation.readers.key_meanings import KeyMeanings, or_keys_as_names
from constrained_generation.readers.nested_tree import read_tree
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.records import (
    NODE_LIST_KEYS,
    Record,
    as_cell,
    as_list,
    children_keys,
    field_of,
    has_text_field,
    is_record,
)
from constrained_generation.readers.table import read_table
from constrained_generation.readers.written_paths import add_paths, add_written_paths

_WRAPPER_KEYS = NODE_LIST_KEYS | {"taxonomy", "data", "tree", "hierarchy", "verticals", "records", "results"}
_METADATA_KEYS = {"version", "meta", "metadata", "schema", "language", "license", "source", "updated", "count"}


def read_nested(value: Any, options: TaxonomyOptions) -> Outcome:
    if isinstance(value, dict) and "@context" in value:
        raise HidecError("JSON-LD is not read. Export the vocabulary as Turtle or RDF/XML.")
    if options.keys == "names":
        return read_tree(value, options)
    if label_studio.is_item_list(value):
        return Outcome(label_studio.read_items(value["items"]), "This is a taxonomy of Label Studio.")
    while isinstance(value, dict) and (key := _wrapper_key(value)) is not None:
        _check_wrapper(value, key, options)
        value = value[key]
    if not isinstance(value, list | dict) or not value:
        raise HidecError("it holds no list or mapping of nodes. Check that the file is whole, or give --form.")
    if isinstance(value, list):
        return _read_list(value, options)
    return _read_mapping(value, options)


def _wrapper_key(mapping: dict[str, Any]) -> str | None:
    """The key that holds the taxonomy, if the mapping only wraps it: `{"version": 3, "categories": []}`."""
    has_metadata = any(key_of(key) in _METADATA_KEYS for key in mapping)
    nested_keys = [key for key, value in mapping.items() if isinstance(value, list | dict)]
    content_keys = [key for key in nested_keys if key_of(key) not in _METADATA_KEYS]
    if len(content_keys) != 1 or (is_record(mapping) and not has_metadata):
        return None
    [key] = content_keys
    if not mapping[key] and not has_metadata:
        return None
    holds_records = isinstance(mapping[key], list) and any(map(is_record, mapping[key]))
    if has_metadata and holds_records:
        return key
    if key in _WRAPPER_KEYS and (has_metadata or holds_records or len(mapping) == 1):
        return key
    return None


def _check_wrapper(wrapper: dict[str, Any], key: str, options: TaxonomyOptions) -> None:
    """A key above records is plainly no node. One above names may be, if the keys beside it hold names too."""
    others = [other for other in wrapper if other != key]
    holds_records = any(map(is_record, as_list(wrapper[key])))
    if not options.keys and not holds_records and any(isinstance(wrapper[other], list) for other in others):
        raise ChoiceError(f"the keys {quoted(list(wrapper))} may be labels.", {"keys": "names"}, {"keys": "fields"})
    if left_out := others if holds_records else [key, *others]:
        warn(
            f"The taxonomy is read from inside {key!r}, and these keys are left out: {quoted(left_out, 20)}. "
            "If they are nodes, give --keys names."
        )


def _read_mapping(mapping: dict[str, Any], options: TaxonomyOptions) -> Outcome:
    keys = KeyMeanings(options.keys)
    if keys.is_record(mapping):
        return read_tree(mapping, options)
    if _maps_ids_to_records(mapping, keys):
        for record in mapping.values():
            keys.note_record(record)
        keys.refuse_if_doubtful()
        records = [_with_id(record, key) for key, record in mapping.items()]
        with or_keys_as_names():
            return _read_list(records, options)
    if edges := _edges(mapping):
        return _read_edges(edges)
    return read_tree(mapping, options)


def _maps_ids_to_records(mapping: dict[str, Any], keys: KeyMeanings) -> bool:
    values = mapping.values()
    keys.compare(values)
    return all(map(keys.is_record, values)) and any(field_of(record, "name") for record in values)


def _with_id(record: Record, id_: str) -> Record:
    """The record, with this id unless it has one."""
    return record if field_of(record, "id") else {"id": id_, **record}


def _edges(mapping: dict[str, Any]) -> list[list[str]]:
    """The rows of an edge list, if the mapping is `{parent: [children]}` or `{child: parent}`.

    It is only if some name is both a key and a value. Otherwise there are no rows.
    """
    values = mapping.values()
    if all(value is None or _is_list_of_texts(value) for value in values):
        rows = [[parent, *(children or [])] for parent, children in mapping.items()]
        is_linked = any(child in mapping and child != parent for parent, *children in rows for child in children)
    elif all(isinstance(value, str | None) for value in values):
        rows = [[parent or "", child] for child, parent in mapping.items()]
        is_linked = any(parent in mapping for parent in values)
    else:
        return []
    if not is_linked:
        return []
    cleaned = [list(map(clean, row)) for row in rows]
    return [row for row in cleaned if any(row)]


def _read_edges(rows: Iterable[list[str]]) -> Outcome:
    nodes = Nodes()
    add_edges(nodes, rows)
    return Outcome(nodes.build(drop_root=True), "Each entry links a label to those below it.")


def _read_list(items: list[Any], options: TaxonomyOptions) -> Outcome:
    if _is_list_of_texts(items):
        nodes = Nodes()
        add_written_paths(nodes, list(map(clean, items)), None, options.path_separator, _place)
        return Outcome(nodes.build(), "Each item is the path to a label.")
    if all(item and _is_list_of_texts(item) for item in items):
        return _read_lists_of_names([list(map(clean, item)) for item in items])
    if all(_is_flat_record(item, options) for item in items):
        return _read_flat_records(items, options)
    return read_tree(items, options)


def _read_lists_of_names(lists: list[list[str]]) -> Outcome:
    """Each list is a path, unless all are pairs and some name is both a parent and a child."""
    if all(len(names) == 2 for names in lists):
        parents = {parent for parent, _ in lists}
        children = {child for parent, child in lists if child != parent}
        if parents & children:
            return _read_edges(names for names in lists if any(names))
    nodes = Nodes()
    add_paths(nodes, lists, None, _place)
    return Outcome(nodes.build(), "Each item is the path to a label.")


def _is_flat_record(value: Any, options: TaxonomyOptions) -> bool:
    """Whether the value could be a row of a table."""
    if not isinstance(value, dict) or children_keys(value):
        return False
    if options.columns or is_record(value) or has_text_field(value, "path", "parent"):
        return True
    return bool(level_groups(list(value)))


def _read_flat_records(records: list[Record], options: TaxonomyOptions) -> Outcome:
    header = list(dict.fromkeys(key for record in records for key in record))

    def cells_of(record: Record) -> list[str]:
        return [as_cell(record.get(key), options.language) for key in header]

    rows = enumerate(map(cells_of, records), 1)
    return read_table(Columns(header, rows, BrokenRows("item", options.skip_broken_rows)), options)


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _place(index: int) -> str:
    return f"item {index + 1}"
