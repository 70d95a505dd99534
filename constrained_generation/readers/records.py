"""The fields of a node's record in JSON or YAML, such as `{"id": 7, "name": "Tea"}`, under any usual key."""

from typing import Any

from constrained_generation.files.headers import key_of
from constrained_generation.files.text import clean
from constrained_generation.readers.roles import is_plain_column_name, role_of

NODE_LIST_KEYS = {
    *["categories", "nodes", "items", "terms", "concepts"],
    *["labels", "classes", "topics", "child", "subs"],
}
"""Keys that hold a list of nodes, besides those with the role "children"."""

Record = dict[str, Any]


def keys_with_role(record: Record, role: str) -> list[str]:
    """The keys that may hold the field with this role, likeliest first."""
    keys = [key for key in record if role_of(key) == role and _is_field_name(key)]
    return sorted(keys, key=lambda key: (key_of(key) != role, len(key), key))


def _is_field_name(key: str) -> bool:
    """`parent id` names a field, while `Discount code` names a node."""
    if not is_plain_column_name(key):
        return False
    return " " not in key or all(map(role_of, key.split()))


def field_of(record: Record, role: str) -> Any:
    """The value of the field with this role, or None."""
    for key in keys_with_role(record, role):
        if record[key] is not None:
            return record[key]
    return None


def has_text_field(record: Record, *roles: str) -> bool:
    """Whether the field with any of these roles holds a text."""
    return any(isinstance(field_of(record, role), str) for role in roles)


def is_record(value: Any) -> bool:
    """Whether the value describes one node. Any other mapping has the names of nodes as its keys."""
    return isinstance(value, dict) and has_text_field(value, "id", "code", "name")


def field_keys(mapping: Record) -> set[str]:
    """The keys that are named like a record's fields."""
    return {key for key in mapping if role_of(key) is not None and _is_field_name(key)}


def children_keys(record: Record) -> list[str]:
    """The keys under which the record holds its children."""
    nested_keys = [key for key, value in record.items() if isinstance(value, list | dict)]
    named = [key for key in nested_keys if role_of(key) == "children" or key_of(key) in NODE_LIST_KEYS]
    if named:
        return named
    if any(role_of(key) in ("children", "parent") for key in record):
        return []
    plain_keys = record.keys() - set(nested_keys)
    unknown_keys = [key for key in nested_keys if role_of(key) is None]
    return [key for key in unknown_keys if _holds_similar_records(record[key], plain_keys)]


def _holds_similar_records(value: Any, parent_keys: set[str]) -> bool:
    """A list under an unknown key holds children if each item shares a key with the parent."""
    if not isinstance(value, list) or not value:
        return False
    return all(is_record(item) and not parent_keys.isdisjoint(item) for item in value)


def as_cell(value: Any, language: str | None) -> str:
    """A field's value as a table's cell. A list gives one item a line.

    A mapping refers to a node by its id, or holds one text per language.
    """
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list):
        return "\n".join(as_cell(item, language) for item in value if not isinstance(item, list))
    if isinstance(value, dict):
        for choice in (value.get("id"), value.get(language or "en"), *value.values()):
            if isinstance(choice, str):
                return clean(choice)
    return ""


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
