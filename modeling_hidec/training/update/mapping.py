"""Reads the user's mapping from an old edition's labels to a new one's."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.text import open_text
from modeling_hidec.data.options import TextOptions
from modeling_hidec.data.rows import is_blank
from modeling_hidec.data.tables import open_table


class MappedLabel(NamedTuple):
    place: str
    """Where it stands, for messages."""
    old: str
    new: str


def read_mapping(mapping: Mapping[str, str] | str | os.PathLike[str] | None) -> list[MappedLabel]:
    if mapping is None or isinstance(mapping, Mapping):
        return [MappedLabel("The mapping", old, new) for old, new in (mapping or {}).items()]
    path = os.fspath(mapping)
    if path.lower().endswith(".json"):
        with open_text(path) as file:
            try:
                value = json.load(file)
            except ValueError as error:
                raise HidecError(f"expected JSON: {error}.") from error
        if isinstance(value, dict) and all(isinstance(new, str) for new in value.values()):
            return [MappedLabel(path, old, new) for old, new in value.items()]
    return _read_table(path)


def _read_table(path: str) -> list[MappedLabel]:
    is_json = ".json" in os.path.basename(path).lower()
    options = TextOptions(text_column=["old", "new"], format=None if is_json else "table")
    pairs = []
    with open_table(path, options, "train") as table:
        columns = {column.strip().lower(): column for column in reversed(table.columns)}
        if "old" not in columns or "new" not in columns:
            raise HidecError(f"{table.name}: a mapping needs a header with the columns old and new.")
        for place, row in table.records():
            old = row.get(columns["old"])
            new = row.get(columns["new"])
            if is_blank(old) != is_blank(new):
                raise HidecError(f"{place}: give both labels. Added and retired nodes need no row.")
            if not is_blank(old):
                pairs.append(MappedLabel(place, str(old).strip(), str(new).strip()))
    return pairs
