"""JSON and YAML: paths, edges, or names and records that hold one another. Records are the rows of a table.

A node may be called `Title` or `children`, so a key's name alone does not make it a field.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import collections_in
from constrained_generation.files.headers import key_of, words_of
from constrained_generation.files.limits import MAX_NESTING, check_limit
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import Kind, Profile, is_code
from constrained_generation.files.readings import BrokenRowError, UnclearFileError, choice
from constrained_generation.files.rows import BrokenRows
from constrained_generation.files.table import distinct_names
from constrained_generation.files.text import clean
from constrained_generation.labels.path_text import join_path
from constrained_generation.options import spelled_names
from constrained_generation.readers.columns import Columns, TableDraft
from constrained_generation.readers.draft import NO_NODES, TOP, Draft
from constrained_generation.readers.label_studio import is_item, read_items
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outlines import outline_ids
from constrained_generation.readers.roles import is_column_name, means_no_parent, role_of, split_items
from constrained_generation.readers.separators import standard_paths
from constrained_generation.readers.table import read_table
from constrained_generation.readers.table_codes import nest_by_codes
from constrained_generation.readers.tidying import list_cells, tidy_columns

_LIST_KEYS = {"categories", "nodes", "items", "terms", "concepts", "labels", "classes", "topics", "child", "subs"}
_WRAPPER_KEYS = _LIST_KEYS | {"taxonomy", "data", "tree", "hierarchy", "verticals", "records", "results"}
_OWN_KEYS = {"fields", "attributes", "properties", "data", "node", "category", "term", "concept"}
"""Some programs put a record's own fields below such a key."""
_LANGUAGE_KEYS = {"en", "lang", "language", "locale"}
_DETAIL_KEYS = re.compile("keyword|example|tag|note|inclu|exclu|attribute")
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
    for mapping in [] if options.keys == "names" else reversed(list(collections_in(value))):
        _lift_own_fields(mapping)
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


def _has_name(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(value[key], str) and role_of(key) == "name" for key in value)


def _lift_own_fields(mapping: Any) -> None:
    """`{"pk": 1, "fields": {"name": "Tea"}}` becomes `{"pk": 1, "name": "Tea"}`."""
    for key in _OWN_KEYS.intersection(mapping) if isinstance(mapping, dict) and len(mapping) > 1 else ():
        if _has_name(mapping[key]) and not _has_name(mapping) and mapping.keys().isdisjoint(mapping[key]):
            mapping.update(mapping.pop(key))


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
    if "root" in words_of(key) and key != "Root" and len(mapping) > 1 and _is_record(mapping[key], fields):
        return key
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
    else:
        draft = _read_entries(list(_entries(value, fields, options)), options)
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


def _entries(document: Any, fields: set[str], options: TaxonomyOptions) -> Iterator[_Entry]:
    """Depth first, with a stack in place of recursion."""
    waiting: list[tuple[int, int, str | None, Any]] = [(0, TOP, None, document)]
    count = 0
    sure, likely = _children_keys(document, fields, options)
    while waiting:
        depth, above, key, value = waiting.pop()
        check_limit(depth, MAX_NESTING, "the depth of nesting")
        entry, below = None, []
        if isinstance(value, _Entry):
            entry = value._replace(above=above)
        elif _is_record(value, fields, has_key=key is not None):
            is_linked = any(each in sure or role_of(each) in ("children", "parent") for each in value)
            holders = [each for each in value if each in (sure if is_linked else likely)]
            holders = [each for each in holders if isinstance(value[each], list | dict)]
            below = [value[holder] for holder in holders]
            entry = _Entry(above, clean(key or ""), _flattened(value | dict.fromkeys(holders)), True)
        elif key is not None:
            entry = _Entry(above, clean(key), {"description": value} if isinstance(value, str) else {}, False)
            below = [] if isinstance(value, str) else [value]
        elif isinstance(value, str):
            entry = _Entry(above, clean(value), {}, False)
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


def _codes_with_names(mapping: dict[str, Any]) -> list[_Entry]:
    """The records in `{"03": "Bikes"}` or `{"Bikes": "03"}`. Other texts describe their keys."""
    pairs = list(mapping.items()) if all(isinstance(text, str) for text in mapping.values()) else []
    if not all(map(is_code, mapping)):
        pairs = [(code, name) for name, code in pairs if is_code(code)]
    are_all = len(dict(pairs)) == len(mapping)
    return [_Entry(TOP, "", {"code": code, "name": name}, True) for code, name in pairs] if are_all else []


def _children_keys(document: Any, fields: set[str], options: TaxonomyOptions) -> tuple[set[str], set[str]]:
    """(The keys that say that they hold children, those whose contents suggest it)

    Children have codes or names, and one parent. So they seldom recur, unlike a record's attributes.
    """
    held = defaultdict(list)
    for record in collections_in(document):
        for key, value in record.items() if _is_record(record, fields, has_key=True) else ():
            if isinstance(value, list | dict) and not (isinstance(value, dict) and _LANGUAGE_KEYS.intersection(value)):
                held[key].append((value, {own[:5] for own in record}))
    sure = {key for key in held if role_of(key) == "children" or key_of(key) in _LIST_KEYS}
    sure |= {key for key in held if re.match("child|sub(?!je|ti|sc)", key_of(key))}
    sure |= set(spelled_names(options.children_column))

    def are_children(value: Any, beside: set[str]) -> bool:
        if isinstance(value, dict):
            return all(map(is_code, value))
        records = [item for item in value if _is_record(item, fields) and _LANGUAGE_KEYS.isdisjoint(item)]
        return len(records) == len(value) and all(_has_name(item) or beside & {k[:5] for k in item} for item in records)

    likely = set()
    for key in held.keys() - sure:
        if role_of(key) not in ("parent", "path", "synonyms") and all(are_children(*each) for each in held[key]):
            likely |= {key} if _seldom_recur([value for value, _ in held[key]]) else set()
    return sure, likely


def _seldom_recur(collections: list[Any]) -> bool:
    items = [repr(item)[:200] for each in collections for item in (each.items() if isinstance(each, dict) else each)]
    return len(set(items)) * 2 > len(items)


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """`{"group": {"id": 7}}` gives `{"group.id": 7}`. A mapping that stands for one text stays."""
    fields = {}
    for key, value in record.items():
        is_one_text = not isinstance(value, dict) or role_of(key) == "parent" or _LANGUAGE_KEYS.intersection(value)
        if is_one_text or len(value) < 2:
            fields[key] = value
        else:
            fields |= {f"{key}.{inner}": each for inner, each in _flattened(value).items()}
    return fields


def _as_cell(value: Any, language: str | None) -> str:
    """A list gives one item a line. A mapping refers to a node by its id, or has a text per language."""
    if isinstance(value, list):
        return "\n".join(_as_cell(item, language) for item in value if not isinstance(item, list))
    choices = [value.get("id"), value.get(language or "en"), *value.values()] if isinstance(value, dict) else [value]
    return next((clean(str(each)) for each in choices if isinstance(each, str | bool)), "")


def _read_entries(entries: list[_Entry], options: TaxonomyOptions) -> Draft:
    records = [entry for entry in entries if entry.is_record]
    lone_keys = [key for entry in records if len(entry.fields) == 1 for key in entry.fields]
    if len(lone_keys) == len(records) and any(entry.key for entry in records) and not options.keys:
        # In `{"Books": {"name": "Atlas"}}`, the one key may be a child.
        is_usual = all(key == "name" or role_of(key) == "description" for key in lone_keys)
        if len(records) == 1 or not is_usual:
            raise UnclearFileError(f"the key {lone_keys[0]!r} may be a field, or a label.", [_AS_FIELDS, _AS_NAMES])

    may_nest = any(entry.above != TOP and entries[entry.above].is_record for entry in entries)
    are_rows = records and not may_nest and all(is_code(entry.key) or not entry.key for entry in records)
    if are_rows and len(records) == len(entries):
        return _checked(_read_rows(records, options), records)
    # The keys may sort the records by their level, and be no labels. Keys that are words settle any doubt.
    with nullcontext() if all(entries[each.above].key.isdecimal() for each in records) else suppress(HidecError):
        if are_rows and _crosses_groups(draft := _read_rows(records, options), records):
            draft.note("These keys only group the records", [entry.key for entry in entries if not entry.is_record])
            return _checked(draft, records)
    broken = BrokenRows("item", options.skip_broken_rows)
    table = Columns(Profile(_cells(entries, options)), range(1, len(entries) + 1), broken, options)
    return _checked(_read_tree(entries, TableDraft(table)), entries)


def _cells(entries: list[_Entry], options: TaxonomyOptions) -> dict[str, list[str]]:
    cells = {}
    for key in dict.fromkeys(key for entry in entries for key in entry.fields):
        values = [entry.fields.get(key) for entry in entries]
        cells[key] = [_as_cell(value, options.language) for value in values]
        if any(isinstance(value, list) for value in values):
            cells[key] = list_cells(key, [cell.splitlines() for cell in cells[key]])
    return cells


def _read_rows(records: list[_Entry], options: TaxonomyOptions) -> TableDraft:
    cells = _cells(records, options)
    if any(keys := [record.key for record in records]):
        cells["key" if "id" in cells else "id"] = keys
    rows = enumerate(map(list, zip(*cells.values(), strict=True)), 1)
    return read_table(tidy_columns(list(cells), rows, BrokenRows("item", options.skip_broken_rows), options))


def _crosses_groups(draft: TableDraft, records: list[_Entry]) -> bool:
    """Whether most records that have a parent among the others stand below another key than it does."""
    group = {node: records[number - 1].above for node, number in zip(draft.row_nodes, draft.table.numbers, strict=True)}
    links = [group[node] != group[above] for node in group for above in draft.parents[node] if above in group]
    return sum(links) * 2 > max(len(links), len(records) / 3)


def _checked(draft: TableDraft, entries: list[_Entry]) -> Draft:
    """Lists that only the last level has, and that are not read, may be a further level."""
    inner = {parent for parents in draft.parents for parent in parents}
    rows = list(zip(draft.row_nodes, (entries[number - 1].fields for number in draft.table.numbers), strict=True))
    doubtful = []
    keys = [key for key in draft.table.free() if role_of(key) in (None, "name") and key not in draft.flags.values()]
    for key in [] if draft.table.options.keys or draft.table.options.children_column else keys:
        lists = {node: value for node, fields in rows if (value := fields.get(key)) and isinstance(value, list | dict)}
        below = [each for value in lists.values() for each in collections_in(value) if each and isinstance(each, list)]
        is_last = inner.isdisjoint(lists) and len(below) * 2 >= len(rows) - len(inner) and _seldom_recur(below)
        if is_last and not _DETAIL_KEYS.search(key_of(key)):
            doubtful.append(key)
    if doubtful:
        choices = [choice(f"{key!r} lists the labels below each entry.", children_column=key) for key in doubtful]
        problem = f"its entries hold further lists in {quoted(doubtful)}, which may be the labels below them."
        raise UnclearFileError(problem, [*choices, choice("Those lists are left out.", keys="fields")])
    return draft


def _read_tree(entries: list[_Entry], draft: TableDraft) -> TableDraft:
    """The key above a record is its name. If the record has a name, it is its id. Each level may have its own keys."""
    table = draft.table
    name_columns = table.called("name")
    lists = {key for entry in entries for key, value in entry.fields.items() if isinstance(value, list)}
    if not table.options.name_column and all(is_code(each.key) or not each.key for each in entries if each.is_record):
        texts = [*name_columns, *(each for each in draft.unused() if role_of(each) in (None, "description"))]
        worded = [each for each in texts if table[each].kind is Kind.WORDS and each not in lists]
        best = table.best_names(worded)
        name_columns = [*sorted(worded, key=lambda each: (role_of(each) != "name", each != best)), *name_columns]
    unnamed = [each for each in draft.unused() if not role_of(each) and table[each].distinct_share == 1]
    id_columns = table.called("id") + table.called("code")
    id_columns = id_columns or [each for each in unnamed if table[each].holds_codes and len(table[each].counts) > 1]
    ids, names = (_first_filled(draft, columns, entries) for columns in (id_columns, name_columns))
    parents = draft.use(draft.own_column("parent"))
    draft.used -= set(table.called("code"))
    is_listed = [not entry.is_record and entry.above != TOP and bool(ids[entry.above]) for entry in entries]
    known = set(ids)
    are_ids = any(listed and entry.key in known for listed, entry in zip(is_listed, entries, strict=True))
    holders = [entry.above for entry in entries]
    held = set(zip(holders, ids, strict=True))
    groups = {above for above, parent in zip(holders, parents, strict=True) if parent and (above, parent) in held}

    own_ids = [id_ or (entry.key if name else "") for id_, name, entry in zip(ids, names, entries, strict=True)]
    own_ids = list(outline_ids(own_ids, names, holders))

    links = []
    for row, (above, key, _, is_record) in enumerate(entries):
        parent = TOP if above == TOP else draft.row_nodes[above]
        name = names[row]
        if not (name or key or ids[row] or row in groups):
            place = "at the top level" if parent == TOP else f"below {draft.ids[parent]!r:.200}"
            raise HidecError(f"an entry {place} has no name. Fill it in, or give --name-column with the names' key.")
        if are_ids and is_listed[row]:
            links.append((ids[above], key))
        elif not (row in groups and is_record and not key):  # It only groups records that refer to each other.
            draft.row_nodes[row] = node = draft.add(own_ids[row], name or key, parent)
            links += [(each, draft.ids[node]) for each in split_items(parents[row]) if not means_no_parent(each)]
    if unknown := [id_ for link in links for id_ in link if id_ not in draft.numbers]:
        raise HidecError(f"unknown children or parents, which no record has as its id: {quoted(unknown)}. Add them.")
    draft.link_ids(links)
    draft.sentences.append("Each entry holds the labels below it, or lists their ids.")
    draft.drop_root = True
    nest_by_codes(draft)
    draft.add_details()
    if unused := draft.unused():
        draft.notes.append(f"These keys are left out of the taxonomy: {quoted(unused, 20)}. {_IF_NAMES}")
    return draft


def _first_filled(draft: TableDraft, columns: list[str], entries: list[_Entry]) -> list[str]:
    """Each record's cell in the first of the columns that has one."""
    cells = [""] * len(entries)
    for column in columns:
        for row, cell in enumerate(draft.table[column].cells):
            if cell and not cells[row] and entries[row].is_record:
                cells[row] = cell
                draft.used.add(column)
    return cells
