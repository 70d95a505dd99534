"""Decides whether a mapping in JSON or YAML is one node's record, or has the names of nodes as its keys.

A node may be called `Title` or `children`, so a key's name alone does not decide it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import quoted, warn
from constrained_generation.readers.choices import ChoiceError, choices_of
from constrained_generation.readers.records import Record, field_keys, has_text_field, is_record

_LIST_FIELDS = ("children", "subcategories", "synonyms")


class KeyMeanings:
    """`given` is the user's `--keys`, if any."""

    def __init__(self, given: str | None) -> None:
        self._given = given
        self._known_fields: set[str] = set()
        self._lone_fields: dict[str, None] = {}
        self._has_full_record = False
        self._recurs = False

    def refuse_if_doubtful(self) -> None:
        """In `{"Books": {"name": "..."}}` the one key may be a field or a child, and no other record tells."""
        if not self._lone_fields or self._has_full_record or self._given:
            return
        keys = quoted(self._lone_fields)
        if not self._recurs:
            raise ChoiceError(f"the keys {keys} may be fields, or labels.", {"keys": "fields"}, {"keys": "names"})
        warn(f"Every entry has the key {keys}, so that is a field. If it is a label, give --keys names.")

    def note_record(self, record: Record) -> None:
        if len(record) > 1:
            self._has_full_record = True
        else:
            self._lone_fields |= dict.fromkeys(record)

    def compare(self, siblings: Iterable[Any]) -> None:
        """Look at mappings that stand side by side. A key that all of them have is a field."""
        mappings = [value for value in siblings if isinstance(value, dict) and value]
        if len(mappings) > 1:
            counts = Counter(key for mapping in mappings for key in mapping)
            shared = {key for key, count in counts.items() if count == len(mappings)}
            self._known_fields |= shared
            self._recurs = self._recurs or bool(shared)

    def is_record(self, value: Any) -> bool:
        """Whether a value that stands alone or in a list describes one node."""
        return is_record(value) and self._has_fields(value)

    def describes_key(self, value: Any) -> bool:
        """Whether a key's value is that node's record, as in `Shoes: {description: ...}`, and not its children."""
        if not isinstance(value, dict) or self._given == "names":
            return False
        if has_text_field(value, "description", "id", "code", "name"):
            return self._has_fields(value)
        if not any(key in value for key in _LIST_FIELDS):
            return False
        # In `{children: [...], men: [...]}` the other keys hold nodes too, so `children` is one of them.
        others = [value[key] for key in value.keys() - field_keys(value)]
        return self._given == "fields" or not any(isinstance(other, list | dict | None) for other in others)

    def _has_fields(self, mapping: Record) -> bool:
        """A field is written in lower case, comes with other fields, or recurs from record to record."""
        if self._given:
            return self._given == "fields"
        keys = field_keys(mapping)
        has_fields = len(keys) > 1 or any(not key.istitle() or key in self._known_fields for key in keys)
        if has_fields:
            self._known_fields |= keys
        return has_fields


@contextmanager
def or_keys_as_names() -> Iterator[None]:
    """If records cannot be read, their keys may have been labels all along."""
    try:
        yield
    except HidecError as error:
        raise ChoiceError(str(error), *choices_of(error), {"keys": "names"}) from None
