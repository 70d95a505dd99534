"""JSON and YAML: paths, edges, or names and records that hold one another. Records are the rows of a table.

A node may be called `Title` or `children`, so a key's name alone does not make it a field.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import collections_in
from constrained_generation.files.headers import key_of
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import Column, is_code
from constrained_generation.files.readings import BrokenRowError, UnclearFileError
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import join_path
from constrained_generation.options import spelled_names
from constrained_generation.readers.draft import NO_NODES, TOP, Draft
from constrained_generation.readers.entries import AS_FIELDS, AS_NAMES, IF_NAMES, Entry, read_entries, seldom_recur
from constrained_generation.readers.grids import read_cells
from constrained_generation.readers.label_studio import is_item, read_items
from constrained_generation.readers.lines import read_lines
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outlines import split_codes
from constrained_generation.readers.roles import is_column_name, role_of
from constrained_generation.readers.separators import standard_paths

_LIST_KEYS = {"categories", "nodes", "items", "terms", "concepts", "labels", "classes", "topics", "child", "subs"}
_WRAPPER_KEYS = _LIST_KEYS | {"taxonomy", "data", "tree", "hierarchy", "verticals", "records", "results"}
_LANGUAGE_KEYS = {"en", "lang", "language", "locale"}
_METADATA_KEYS = {"version", "meta", "metadata", "schema", "language", "license", "source", "updated", "count"}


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
        raise UnclearFileError(str(error), [AS_NAMES] if fields or left_out else []) from None
    if left_out:
        draft.notes.append(f"These keys around the taxonomy are left out: {quoted(left_out, 20)}. {IF_NAMES}")
    return draft


def _is_list_of(kind: Any, value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, kind) for item in value)


def _has_name(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(value[key], str) and role_of(key) == "name" for key in value)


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
    if has_lists and any(_has_name(value.get(key)) for key in ("data", "node", "category", "attributes")):
        return True  # Some programs put a record's own fields below such a key.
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
        raise UnclearFileError(f"the keys {quoted(list(mapping))} may be labels.", [AS_NAMES, AS_FIELDS])
    return key


def _read(value: Any, fields: set[str], options: TaxonomyOptions) -> Draft:
    draft = Draft()
    are_lists = isinstance(value, list) and all(item and _is_list_of(str, item) for item in value)
    if not _is_record(value, fields) and (edges := _edges(value)):
        draft.add_edges([clean(name or "") for name in row] for row in edges)
    elif options.keys != "names" and (rows := _table_rows(value)):
        draft = read_cells(list(enumerate(rows, 1)), options, "item")
    elif _is_list_of(str, value) and all(split_codes(value)[0] or [""]) and not options.path_separator:
        draft = read_lines(list(enumerate(map(clean, value), 1)), options, is_column=False)
    elif are_lists or _is_list_of(str, value):
        texts = [join_path(map(clean, item)) if are_lists else clean(item) for item in value]
        paths = texts if are_lists else standard_paths(texts, options.path_separator)
        draft.add_paths(paths, [], lambda index: f"item {index + 1}")
        draft.sentences.append("Each item is the path to a label.")
    else:
        draft = read_entries(list(_entries(value, fields, options)), options)
    return draft


def _table_rows(value: list[Any] | dict[str, Any]) -> list[list[str]]:
    """A list of rows, or a mapping of columns as data frames write it. Without a header or codes, it is neither."""
    lines = list(value.values()) if isinstance(value, dict) else value
    if all(isinstance(line, dict) and "0" in line for line in lines):
        lines = [list(line.values()) for line in lines]
    if not all(_is_list_of(str | None, line) for line in lines) or len(set(map(len, lines))) > 1 or len(lines) < 2:
        return []
    written = [value, *zip(*lines, strict=True)] if isinstance(value, dict) else lines
    rows = [[cell or "" for cell in row] for row in written]
    columns = [Column("", cells) for cells in zip(*rows[1:], strict=True)]
    has_codes = {column.holds_codes and column.is_key for column in columns} == {True, False}
    signs = sum(map(is_column_name, set(rows[0]))) + has_codes + (has_codes and lines is value)
    return rows if len(rows) > 2 and signs > 1 else []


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


def _entries(document: Any, fields: set[str], options: TaxonomyOptions) -> Iterator[Entry]:
    """Depth first, with a stack in place of recursion."""
    waiting: list[tuple[int, int, str | None, Any]] = [(0, TOP, None, document)]
    count = 0
    sure, likely = _children_keys(document, fields, options)
    while waiting:
        depth, above, key, value = waiting.pop()
        check_limit(depth, MAX_NESTING, "the depth of nesting")
        entry, below = None, []
        if isinstance(value, Entry):
            entry = value._replace(above=above)
        elif _is_record(value, fields, has_key=key is not None):
            is_linked = any(each in sure or role_of(each) in ("children", "parent") for each in value)
            holders = [each for each in value if each in (sure if is_linked else likely)]
            holders = [each for each in holders if isinstance(value[each], list | dict)]
            below = [value[holder] for holder in holders]
            entry = Entry(above, clean(key or ""), _flattened(value | dict.fromkeys(holders)), True)
        elif key is not None:
            entry = Entry(above, clean(key), {"description": value} if isinstance(value, str) else {}, False)
            below = [] if isinstance(value, str) else [value]
        elif isinstance(value, str):
            entry = Entry(above, clean(value), {}, False)
        elif isinstance(value, dict) and (records := _codes_with_names(value)):
            waiting += [(depth, above, None, record) for record in reversed(records)]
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


def _codes_with_names(mapping: dict[str, Any]) -> list[Entry]:
    """The records in `{"03": "Bikes"}` or `{"Bikes": "03"}`. Other texts describe their keys."""
    pairs = list(mapping.items()) if all(isinstance(text, str) for text in mapping.values()) else []
    if not all(map(is_code, mapping)) or (len(mapping) < 3 and "".join(mapping).isalpha()):  # `TV` is a name.
        pairs = [(code, name) for name, code in pairs if is_code(code)]
    are_all = len(dict(pairs)) == len(mapping)
    return [Entry(TOP, "", {"code": code, "name": name}, True) for code, name in pairs] if are_all else []


def _children_keys(document: Any, fields: set[str], options: TaxonomyOptions) -> tuple[set[str], set[str]]:
    """(The keys that say that they hold children, those whose contents suggest it)

    Children have codes or names, and one parent. So they seldom recur, unlike a record's attributes.
    """
    held = defaultdict(list)
    has_parents = False
    for record in collections_in(document):
        for key, value in record.items() if _is_record(record, fields, has_key=True) else ():
            has_parents = has_parents or (bool(value) and role_of(key) == "parent")
            if isinstance(value, list | dict) and not (isinstance(value, dict) and _LANGUAGE_KEYS.intersection(value)):
                held[key].append((value, {own[:5] for own in record}))
    sure = {key for key in held if role_of(key) == "children" or key_of(key) in _LIST_KEYS}
    sure |= {key for key in held if re.match("child|sub(?!je|ti|sc)", key_of(key))}
    if has_parents:  # Lists of the children's ids then say nothing new.
        sure = {key for key in sure if not all(_is_list_of(str, value) for value, _ in held[key])}
    sure |= set(spelled_names(options.children_column))

    def are_children(value: Any, beside: set[str]) -> bool:
        if isinstance(value, dict):
            return all(map(is_code, value))
        records = [item for item in value if _is_record(item, fields) and _LANGUAGE_KEYS.isdisjoint(item)]
        return len(records) == len(value) and all(_has_name(item) or beside & {k[:5] for k in item} for item in records)

    likely = set()
    for key in held.keys() - sure:
        if role_of(key) not in ("parent", "path", "synonyms") and all(are_children(*each) for each in held[key]):
            likely |= {key} if seldom_recur([value for value, _ in held[key]]) else set()
    return sure, likely


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """`{"group": {"id": 7}}` gives `{"group.id": 7}`. A mapping that stands for one text stays."""
    fields = {}
    for key, value in record.items():
        is_one_text = not isinstance(value, dict) or role_of(key) == "parent" or _LANGUAGE_KEYS.intersection(value)
        if is_one_text or (len(value) < 2 and not any(isinstance(each, dict) for each in value.values())):
            fields[key] = value
        else:
            fields |= {f"{key}.{inner}": each for inner, each in _flattened(value).items()}
    return fields
