"""Makes a table of the entries of a JSON or YAML document. If they hold one another, that gives the parents."""

import re
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.documents import collections_in
from constrained_generation.files.headers import key_of
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import Kind, Profile, is_code
from constrained_generation.files.readings import UnclearFileError, choice
from constrained_generation.files.rows import BrokenRows
from constrained_generation.files.text import clean
from constrained_generation.readers.cells import list_cells
from constrained_generation.readers.columns import Columns, TableDraft
from constrained_generation.readers.draft import TOP, Draft
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.outlines import outline_ids
from constrained_generation.readers.roles import means_no_parent, role_of, split_items
from constrained_generation.readers.table import read_table
from constrained_generation.readers.table_codes import nest_by_codes
from constrained_generation.readers.tidying import tidy_columns

_DETAIL_KEYS = re.compile("keyword|example|sample|phrase|utterance|question|tag|note|inclu|exclu|attribute")
AS_NAMES = choice("The keys are labels.", keys="names")
AS_FIELDS = choice("The keys are fields.", keys="fields")
IF_NAMES = "If they are labels, give --keys names."


class Entry(NamedTuple):
    """One node as it is written."""

    above: int
    """The index of the entry that holds it, or `TOP`."""
    key: str
    """The key above it, or the text that it is."""
    fields: dict[str, Any]
    is_record: bool


def _as_cell(value: Any, language: str | None) -> str:
    """A list gives one item a line. A mapping refers to a node by its id, or has a text per language."""
    if isinstance(value, list):
        return "\n".join(_as_cell(item, language) for item in value if not isinstance(item, list))
    choices = [value.get("id"), value.get(language or "en"), *value.values()] if isinstance(value, dict) else [value]
    return next((clean(str(each)) for each in choices if isinstance(each, str | bool)), "")


def read_entries(entries: list[Entry], options: TaxonomyOptions) -> Draft:
    records = [entry for entry in entries if entry.is_record]
    keys = [key for entry in records for key in entry.fields]
    # In `{"Books": {"name": "Atlas"}}` or `{"name": "Atlas"}`, what looks like a field may be a label.
    have_one_key = len(keys) == len(records) and any(entry.key for entry in records)
    is_usual = len(records) > 1 and all(key == "name" or role_of(key) == "description" for key in keys)
    is_alone = len(records) == 1 and (records[0].key or len(entries) == 1) and "children" not in map(role_of, keys)
    is_alone = is_alone and all(isinstance(each, dict) for each in collections_in(records[0].fields))
    if (is_alone or (have_one_key and not is_usual)) and not options.keys:
        raise UnclearFileError(f"the key {keys[0]!r} may be a field, or a label.", [AS_FIELDS, AS_NAMES])

    roles = set(map(role_of, {key for record in records for key in record.fields}))
    may_nest = any(entry.above != TOP and entries[entry.above].is_record for entry in entries)
    may_nest = may_nest or ("children" in roles and "parent" not in roles)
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


def _cells(entries: list[Entry], options: TaxonomyOptions) -> dict[str, list[str]]:
    cells = {}
    for key in dict.fromkeys(key for entry in entries for key in entry.fields):
        values = [entry.fields.get(key) for entry in entries]
        cells[key] = [_as_cell(value, options.language) for value in values]
        if any(isinstance(value, list) for value in values):
            cells[key] = list_cells(key, [cell.splitlines() for cell in cells[key]])
    return cells


def _read_rows(records: list[Entry], options: TaxonomyOptions) -> TableDraft:
    cells = _cells(records, options)
    if any(keys := [record.key for record in records]):
        cells["key" if "id" in cells else "id"] = keys
    rows = enumerate(map(list, zip(*cells.values(), strict=True)), 1)
    return read_table(tidy_columns(list(cells), rows, BrokenRows("item", options.skip_broken_rows), options))


def _crosses_groups(draft: TableDraft, records: list[Entry]) -> bool:
    """Whether most records that have a parent among the others stand below another key than it does."""
    group = {node: records[number - 1].above for node, number in zip(draft.row_nodes, draft.table.numbers, strict=True)}
    links = [group[node] != group[above] for node in group for above in draft.parents[node] if above in group]
    return sum(links) * 2 > max(len(links), len(records) / 3)


def _checked(draft: TableDraft, entries: list[Entry]) -> Draft:
    """Lists that only the last level has, and that are not read, may be a further level."""
    inner = {parent for parents in draft.parents for parent in parents}
    rows = list(zip(draft.row_nodes, (entries[number - 1].fields for number in draft.table.numbers), strict=True))
    is_settled = draft.table.options.keys or draft.table.options.children_column or "parent_column" in draft.flags
    doubtful = []
    for key in [] if is_settled else draft.table.header:
        lists = {node: value for node, fields in rows if (value := fields.get(key)) and isinstance(value, list | dict)}
        below = [each for value in lists.values() for each in collections_in(value) if each and isinstance(each, list)]
        is_last = inner.isdisjoint(lists) and len(below) * 2 >= len(rows) - len(inner) and seldom_recur(below)
        is_read = role_of(key) not in (None, "name") or key in draft.flags.values()
        if is_last and not is_read and not _DETAIL_KEYS.search(key_of(key)):
            doubtful.append(key)
    if doubtful:
        choices = [choice(f"{key!r} lists the labels below each entry.", children_column=key) for key in doubtful]
        problem = f"its entries hold further lists in {quoted(doubtful)}, which may be the labels below them."
        raise UnclearFileError(problem, [*choices, choice("Those lists are left out.", keys="fields")])
    return draft


def _read_tree(entries: list[Entry], draft: TableDraft) -> TableDraft:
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
    names = [name or entry.key for name, entry in zip(names, entries, strict=True)]
    links = []
    for row, (id_, name) in enumerate(zip(outline_ids(own_ids, names, holders), names, strict=True)):
        above, key, _, is_record = entries[row]
        parent = TOP if above == TOP else draft.row_nodes[above]
        if not (name or id_ or row in groups):
            place = "at the top level" if parent == TOP else f"below {draft.ids[parent]!r:.200}"
            raise HidecError(f"an entry {place} has no name. Fill it in, or give --name-column with the names' key.")
        if are_ids and is_listed[row]:
            links.append((ids[above], key))
        elif not (row in groups and is_record and not key):  # It only groups records that refer to each other.
            draft.row_nodes[row] = node = draft.add(id_, name, parent)
            links += [(each, draft.ids[node]) for each in split_items(parents[row]) if not means_no_parent(each)]
    if unknown := [id_ for link in links for id_ in link if id_ not in draft.numbers]:
        raise HidecError(f"unknown children or parents, which no record has as its id: {quoted(unknown)}. Add them.")
    draft.link_ids(links)
    draft.sentences.append("Each entry holds the labels below it, or lists their ids.")
    draft.drop_root = True
    nest_by_codes(draft)
    draft.add_details()
    if unused := draft.unused():
        draft.notes.append(f"These keys are left out of the taxonomy: {quoted(unused, 20)}. {IF_NAMES}")
    return draft


def _first_filled(draft: TableDraft, columns: list[str], entries: list[Entry]) -> list[str]:
    """Each record's cell in the first of the columns that has one."""
    cells = [""] * len(entries)
    for column in columns:
        for row, cell in enumerate(draft.table[column].cells):
            if cell and not cells[row] and entries[row].is_record:
                cells[row] = cell
                draft.used.add(column)
    return cells


def seldom_recur(collections: list[Any]) -> bool:
    items = [repr(item)[:200] for each in collections for item in (each.items() if isinstance(each, dict) else each)]
    return len(set(items)) * 2 > len(items)
