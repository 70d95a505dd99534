"""JSON and YAML: paths, edges, or names and records that hold one another. Records are the rows of a table.

A node may be called `Title` or `children`, so a key's name alone does not make it a field.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import collections_in
from constrained_generation.files.headers import key_of
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import Kind, Profile, is_code
from constrained_generation.files.readings import BrokenRowError, UnclearFileError, choice
from constrained_generation.files.rows import BrokenRows
from constrained_generation.files.table import distinct_names
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.readers.columns import Columns, TableDraft
from constrained_generation.readers.draft import NO_NODES, TOP, Draft
from constrained_generation.readers.label_studio import is_item, read_items
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import is_column_name, means_no_parent, role_of, split_items
from constrained_generation.readers.separators import standard_paths
from constrained_generation.readers.table import read_table
from constrained_generation.readers.tidying import tidy_columns

_LIST_KEYS = {"categories", "nodes", "items", "terms", "concepts", "labels", "classes", "topics", "child", "subs"}
_WRAPPER_KEYS = _LIST_KEYS | {"taxonomy", "data", "tree", "hierarchy", "verticals", "records", "results"}
_METADATA_KEYS = {"version", "meta", "metadata", "schema", "language", "license", "source", "updated", "count"}
_AS_NAMES = choice("The keys are labels.", keys="names")
_AS_FIELDS = choice("The keys are fields.", keys="fields")
_IF_NAMES = "If they are labels, give --keys names."


class _Entry(NamedTuple):
    """One node as it is written."""

    above: int
    """The index of the entry that holds it, or `TOP`."""
    key: str
    """The key above it, or the text that it is."""
    fields: dict[str, Any]
    is_record: bool


def read_nested(value: Any, options: TaxonomyOptions) -> Draft:
    if isinstance(value, dict) and "@context" in value:
        raise HidecError("JSON-LD is not read. Export the vocabulary as Turtle or RDF/XML.")
    fields = set() if options.keys == "names" else _field_keys(value, options)
    left_out = []
    while options.keys != "names" and isinstance(value, dict) and (key := _wrapper_key(value, fields, options)):
        if key == "items" and _is_list_of(dict, value[key]) and all(map(is_item, value[key])):
            return read_items(value[key])
        is_plain = key in _WRAPPER_KEYS and _holds_records(value[key], fields)
        left_out += [other for other in value if other != key or not is_plain]
        value = value[key]
    if not isinstance(value, list | dict) or not value:
        raise HidecError(NO_NODES)
    try:
        draft = _read(value, fields, options)
    except (UnclearFileError, BrokenRowError):
        raise
    except HidecError as error:
        raise UnclearFileError(str(error), [_AS_NAMES] if fields or left_out else []) from None
    if left_out:
        draft.notes.append(f"These keys around the taxonomy are left out: {quoted(left_out, 20)}. {_IF_NAMES}")
    return draft


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _field_keys(document: Any, options: TaxonomyOptions) -> set[str]:
    """A key that is named like a field is one if it is in lower case, stands beside another, or recurs in each sibling.

    Any key is one if it holds a text in each object of a list, or in each that has a code above it.
    """
    fields = set(options.columns)
    for value in collections_in(document):
        items = list(value.values()) if isinstance(value, dict) else value
        mappings = [item for item in items if isinstance(item, dict) and item]
        if len(mappings) > 1:
            are_rows = isinstance(value, list) or all(map(is_code, value))
            for key in set(mappings[0]).intersection(*mappings):
                if _is_field_name(key) or (are_rows and all(isinstance(each[key], str) for each in mappings)):
                    fields.add(key)
        if isinstance(value, dict):
            named = list(filter(_is_field_name, value))
            fields.update(key for key in named if len(named) > 1 or not key.istitle() or options.keys)
    return fields


def _is_field_name(key: str) -> bool:
    """`parent id` names a field, while `Discount code` names a node."""
    return is_column_name(key) and (" " not in key or all(map(role_of, key.split())))


def _is_record(value: Any, fields: set[str], has_key: bool = False) -> bool:
    """Below its key, a record needs no name. In `{children: [...], men: [...]}`, though, both keys are nodes."""
    if not isinstance(value, dict):
        return False
    own = fields.intersection(value)
    if any(isinstance(value[key], str) and (has_key or role_of(key) not in ("description", "children")) for key in own):
        return True
    has_lists = any(role_of(key) in ("children", "synonyms") for key in own)
    return has_key and has_lists and not any(isinstance(value[key], list | dict | None) for key in value.keys() - own)


def _holds_records(value: Any, fields: set[str]) -> bool:
    return isinstance(value, list) and any(_is_record(item, fields) for item in value)


def _wrapper_key(mapping: dict[str, Any], fields: set[str], options: TaxonomyOptions) -> str:
    """The key that holds the taxonomy, if the mapping only wraps it: `{"version": 3, "categories": []}`."""
    metadata = [key for key in mapping if key_of(key) in _METADATA_KEYS and not _holds_records(mapping[key], fields)]
    nested = [key for key, value in mapping.items() if isinstance(value, list | dict) and key not in metadata]
    if len(nested) != 1 or not (mapping[nested[0]] or metadata):
        return ""
    [key] = nested
    if _holds_records(mapping[key], fields):
        texts = {other for other, value in mapping.items() if isinstance(value, str | bool)}
        is_like_them = any(isinstance(item, dict) and texts.intersection(item) for item in mapping[key])
        is_node = is_like_them or (role_of(key) == "children" and _is_record(mapping, fields))
        return key if metadata or (not is_node and (texts or key.islower() or key[:1].isdigit())) else ""
    if not (key.islower() if metadata else key in _WRAPPER_KEYS and all(map(str.islower, mapping))):
        return ""
    if not options.keys and any(isinstance(mapping[other], list) for other in metadata):
        raise UnclearFileError(f"the keys {quoted(list(mapping))} may be labels.", [_AS_NAMES, _AS_FIELDS])
    return key


def _read(value: Any, fields: set[str], options: TaxonomyOptions) -> Draft:
    draft = Draft()
    are_lists = isinstance(value, list) and all(item and _is_list_of(str, item) for item in value)
    if not _is_record(value, fields) and (edges := _edges(value)):
        draft.add_edges([clean(name or "") for name in row] for row in edges)
    elif are_lists and len(set(map(len, value))) == 1 and sum(map(is_column_name, set(value[0]))) > 1:
        broken = BrokenRows("item", options.skip_broken_rows)
        draft = read_table(tidy_columns(distinct_names(value[0]), enumerate(value[1:], 2), broken, options))
    elif are_lists or _is_list_of(str, value):
        texts = [join_path(map(clean, item)) if are_lists else clean(item) for item in value]
        paths = texts if are_lists else standard_paths(texts, options.path_separator)
        draft.add_paths(paths, [], lambda index: f"item {index + 1}")
        draft.sentences.append("Each item is the path to a label.")
    elif isinstance(value, dict) and all(is_code(key) and isinstance(name, str) for key, name in value.items()):
        draft = _read_entries([_Entry(TOP, "", {"code": key, "name": value[key]}, True) for key in value], options)
    else:
        draft = _read_entries(list(_entries(value, fields)), options)
    return draft


def _edges(value: list[Any] | dict[str, Any]) -> list[list[Any]]:
    """Pairs, `{parent: [children]}` or `{child: parent}`, if some name is both a parent and a child."""
    if isinstance(value, list):
        rows = value if all(_is_list_of(str, item) and len(item) == 2 for item in value) else []
    elif all(isinstance(parent, str | None) for parent in value.values()):
        rows = [[parent, child] for child, parent in value.items() if parent != child]
        return rows if any(parent in value for parent, _ in rows) else []
    else:
        are_lists = all(_is_list_of(str, children or []) for children in value.values())
        rows = [[parent, *(children or [])] for parent, children in value.items()] if are_lists else []
    parents = {row[0] for row in rows}
    return rows if any(child in parents and child != parent for parent, *children in rows for child in children) else []


def _entries(document: Any, fields: set[str]) -> Iterator[_Entry]:
    """Depth first, with a stack in place of recursion."""
    waiting: list[tuple[int, int, str | None, Any]] = [(0, TOP, None, document)]
    count = 0
    while waiting:
        depth, above, key, value = waiting.pop()
        check_limit(depth, MAX_NESTING, "the depth of nesting")
        entry, below = None, []
        if _is_record(value, fields, has_key=key is not None):
            holders = _children_keys(value, fields)
            below = [value[holder] for holder in holders]
            entry = _Entry(above, clean(key or ""), value | dict.fromkeys(holders), True)
        elif key is not None:
            entry = _Entry(above, clean(key), {"description": value} if isinstance(value, str) else {}, False)
            below = [] if isinstance(value, str) else [value]
        elif isinstance(value, str):
            entry = _Entry(above, clean(value), {}, False)
        elif isinstance(value, dict):
            waiting += [(depth, above, *item) for item in reversed(value.items())]
        elif isinstance(value, list) and not any(isinstance(item, list) for item in value):
            waiting += [(depth, above, None, item) for item in reversed(value)]
        elif value is not None:
            raise HidecError(f"expected names or records, but found {value!r:.60}. Write each name in quotes.")
        if entry:
            yield entry
            waiting += [(depth + 1, count, None, item) for item in reversed(below)]
            count += 1


def _children_keys(record: dict[str, Any], fields: set[str]) -> list[str]:
    """A list under an unknown key holds children if its items are records with this one's keys, or named after it."""
    nested = [key for key, value in record.items() if isinstance(value, list | dict)]
    named = [key for key in nested if role_of(key) == "children" or key_of(key) in _LIST_KEYS]
    if named or any(role_of(key) in ("children", "parent") for key in record):
        return named

    def is_child(item: Any) -> bool:
        return _is_record(item, fields) and any(own[:5] == key[:5] for own in item for key in record)

    return [key for key in nested if role_of(key) in (None, "code") and record[key] and all(map(is_child, record[key]))]


def _as_cell(key: str, value: Any, language: str | None) -> str:
    """A list is a path, or gives one item a line. A mapping refers to a node by its id, or has a text per language."""
    if isinstance(value, list):
        items = [_as_cell(key, item, language) for item in value if not isinstance(item, list)]
        return (SEPARATOR if role_of(key) == "path" else "\n").join(items)
    choices = [value.get("id"), value.get(language or "en"), *value.values()] if isinstance(value, dict) else [value]
    return next((clean(str(each)) for each in choices if isinstance(each, str | bool)), "")


def _read_entries(entries: list[_Entry], options: TaxonomyOptions) -> Draft:
    records = [entry.fields for entry in entries if entry.is_record]
    header = list(dict.fromkeys(key for entry in entries for key in entry.fields))
    cells = {key: [_as_cell(key, entry.fields.get(key), options.language) for entry in entries] for key in header}
    keys = [entry.key for entry in entries]
    broken = BrokenRows("item", options.skip_broken_rows)
    is_doubtful = records and any(keys) and max(map(len, records)) < 2 and not options.keys
    if is_doubtful and len(records) == 1:  # In `{"Books": {"name": "Atlas"}}`, the one key may be a child.
        raise UnclearFileError("a key may be a field, or a label.", [_AS_FIELDS, _AS_NAMES])

    may_nest = "children" in map(role_of, header)
    is_flat = not may_nest and all(entry.is_record and entry.above == TOP for entry in entries)
    draft: Draft
    if is_flat and (not any(keys) or (all(map(is_code, keys)) and "id" not in cells and header)):
        cells |= {"id": keys} if any(keys) else {}
        rows = enumerate(map(list, zip(*cells.values(), strict=True)), 1)
        draft = read_table(tidy_columns(list(cells), rows, broken, options))
    else:
        draft = _read_tree(entries, TableDraft(Columns(Profile(cells), range(1, len(keys) + 1), broken, options)))
    inner = (each for record in records for each in collections_in(record))
    if not (options.keys or any(draft.parents)) and any(each and _is_list_of(dict, each) for each in inner):
        problem = "its entries hold further lists, which may be the labels below them. Call their key children."
        raise UnclearFileError(problem, [choice("Those lists are left out.", keys="fields")])
    if is_doubtful:
        draft.notes.append(f"Keys that recur in the entries are taken as their fields. {_IF_NAMES}")
    return draft


def _read_tree(entries: list[_Entry], draft: TableDraft) -> Draft:
    """The key above a record is its name. If the record has a name, it is its id."""
    table = draft.table
    name_columns = table.called("name")
    if not name_columns and all(is_code(entry.key) or not entry.key for entry in entries if entry.is_record):
        worded = [each for each in draft.unused() if not role_of(each) and table[each].kind is Kind.WORDS]
        name_columns = sorted(worded, key=lambda each: each != table.best_names(worded))
    id_column = draft.own_column("id") or draft.own_column("code") or draft.unnamed_id_column()
    ids, parents = draft.use(id_column), draft.use(draft.own_column("parent"))
    names = {column: table[column].cells for column in name_columns}
    draft.used -= set(table.called("code"))
    is_listed = [not entry.is_record and entry.above != TOP and bool(ids[entry.above]) for entry in entries]
    known = set(ids)
    are_ids = any(listed and entry.key in known for listed, entry in zip(is_listed, entries, strict=True))
    holders = [entry.above for entry in entries]
    held = set(zip(holders, ids, strict=True))
    groups = {above for above, parent in zip(holders, parents, strict=True) if parent and (above, parent) in held}

    links = []
    for row, (above, key, _, is_record) in enumerate(entries):
        parent = TOP if above == TOP else draft.row_nodes[above]
        column, name = next(((column, cells[row]) for column, cells in names.items() if cells[row]), ("", ""))
        draft.used.add(column)
        if not (name or key or ids[row] or row in groups):
            place = "at the top level" if parent == TOP else f"below {draft.ids[parent]!r:.200}"
            raise HidecError(f"an entry {place} has no name. Fill it in, or give --name-column with the names' key.")
        if are_ids and is_listed[row]:
            links.append((ids[above], key))
        elif not (row in groups and is_record and not key):  # It only groups records that refer to each other.
            draft.row_nodes[row] = node = draft.add(ids[row] or (key if name else ""), name or key, parent)
            links += [(each, draft.ids[node]) for each in split_items(parents[row]) if not means_no_parent(each)]
    if unknown := [id_ for link in links for id_ in link if id_ not in draft.numbers]:
        raise HidecError(f"unknown children or parents, which no record has as its id: {quoted(unknown)}. Add them.")
    draft.link_ids(links)
    draft.sentences.append("Each entry holds the labels below it, or lists their ids.")
    draft.drop_root = True
    draft.add_details()
    if unused := draft.unused():
        draft.notes.append(f"These keys are left out of the taxonomy: {quoted(unused, 20)}. {_IF_NAMES}")
    return draft
