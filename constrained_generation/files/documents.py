"""Parses JSON and YAML. Numbers stay as they are written, because `01`, `1` and `1.10` are three ids."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_ALIASED, MAX_NESTING, check_limit

_YAML_NULLS = ("~", "null", "Null", "NULL")
_YAML_MERGE_KEY = "<<"


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The pairs as a dict. A repeated key is an error, since one of its values would be lost."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise json.JSONDecodeError(f"an object has the key {repeated!r} twice", doc="", pos=0)
    return mapping


_DECODER = json.JSONDecoder(
    parse_int=str,
    parse_float=str,
    parse_constant=lambda _: None,
    object_pairs_hook=_unique_keys,
)


def parse_json(text: str, first_line: int = 1) -> Any:
    """`first_line` is the number that the text's first line has in its file."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        # The error for a repeated key has no document, and so no position.
        knows_line = bool(error.doc) or "\n" not in text.strip()
        place = f"line {first_line + error.lineno - 1}: " if knows_line else ""
        raise HidecError(f"{place}this is not valid JSON ({error.msg}). Mend it, or check that it is whole.") from error
    except RecursionError:
        raise HidecError(f"line {first_line}: the JSON nests beyond the limit of {MAX_NESTING} levels.") from None


def is_json_object(line: str) -> bool:
    """Whether the line holds one whole object, as each line of a JSON lines file does."""
    if not line.lstrip().startswith("{"):
        return False
    try:
        return isinstance(parse_json(line), dict)
    except HidecError:
        return False


def parse_yaml(text: str) -> Any:
    """The value of a YAML document, or a list of values if the text holds several documents.

    It is built from the parser's events, so that deep nesting needs no recursion, and the size of
    what aliases stand for is known before anything walks through it.
    """
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    builder = _YamlBuilder()
    try:
        for event in yaml.parse(text, loader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            if isinstance(event, yaml.CollectionStartEvent):
                builder.start(isinstance(event, yaml.MappingStartEvent), event.anchor, line)
            elif isinstance(event, yaml.CollectionEndEvent):
                builder.end(line)
            elif isinstance(event, yaml.ScalarEvent):
                builder.add_scalar(event.value, event.anchor, is_plain=not event.style)
            elif isinstance(event, yaml.AliasEvent):
                builder.add_alias(event.anchor, line)
    except yaml.YAMLError as error:
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}: " if mark else ""
        raise HidecError(f"{place}this is not valid YAML ({cause}). Mend it, or give --form.") from error
    documents = builder.documents()
    return documents[0] if len(documents) == 1 else documents


@dataclass
class _OpenCollection:
    """A YAML list or mapping that has not ended yet."""

    is_mapping: bool = False
    anchor: str | None = None
    items: list[Any] = field(default_factory=list)
    """A mapping's keys and values alternate."""
    size: int = 1
    """The number of values, with itself and those nested in it."""

    def next_may_be_null(self) -> bool:
        """A key, an item of a list, a name or an id that reads `null` is that word."""
        awaits_value = self.is_mapping and len(self.items) % 2 == 1
        return awaits_value and self.items[-1] not in ("name", "id")


class _YamlBuilder:
    """Makes lists, dicts and texts from the events of a YAML parser."""

    def __init__(self) -> None:
        self._open = [_OpenCollection()]  # The outermost one holds the documents.
        self._anchors: dict[str, tuple[Any, int]] = {}  # (value, size)
        self._aliased_size = 0

    def start(self, is_mapping: bool, anchor: str | None, line: int) -> None:
        check_limit(len(self._open), MAX_NESTING, f"line {line}: the depth of nesting")
        self._open.append(_OpenCollection(is_mapping, anchor))

    def end(self, line: int) -> None:
        collection = self._open.pop()
        value = _as_mapping(collection.items, line) if collection.is_mapping else collection.items
        self._add(value, collection.size, collection.anchor)

    def add_scalar(self, text: str, anchor: str | None, is_plain: bool) -> None:
        """`is_plain`: the text stands without quotes."""
        reads_as_null = not text or (text in _YAML_NULLS and self._open[-1].next_may_be_null())
        self._add(None if is_plain and reads_as_null else text, 1, anchor)

    def add_alias(self, anchor: str | None, line: int) -> None:
        if anchor is None or anchor not in self._anchors:
            raise HidecError(f"line {line}: the alias *{anchor} has no finished anchor above it. Add one.")
        value, size = self._anchors[anchor]
        self._aliased_size += size
        what = f"line {line}: the number of values that aliases stand for"
        check_limit(self._aliased_size, MAX_ALIASED, what)
        self._add(value, size, anchor=None)

    def documents(self) -> list[Any]:
        return [document for document in self._open[0].items if document is not None]

    def _add(self, value: Any, size: int, anchor: str | None) -> None:
        if anchor is not None:
            self._anchors[anchor] = (value, size)
        innermost = self._open[-1]
        innermost.items.append(value)
        innermost.size += size


def _as_mapping(items: list[Any], line: int) -> dict[str, Any]:
    """A dict from alternating keys and values, joined with the mappings that its `<<` key names."""
    keys = items[::2]
    values = items[1::2]
    if not all(isinstance(key, str) for key in keys):
        raise HidecError(f"line {line}: the mapping that ends here has a key that is not a name. Put it in quotes.")
    try:
        mapping = _unique_keys(list(zip(keys, values, strict=True)))
    except json.JSONDecodeError as error:
        raise HidecError(f"line {line}: just above, {error.msg}. Join the two.") from None

    merged = mapping.pop(_YAML_MERGE_KEY, [])
    if not isinstance(merged, list):
        merged = [merged]
    for defaults in merged:
        if isinstance(defaults, dict):
            mapping = defaults | mapping
    return mapping
