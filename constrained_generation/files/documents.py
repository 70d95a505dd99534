"""Parses JSON and YAML. Numbers stay as they are written, because `01`, `1` and `1.10` are three ids."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_ALIASED, MAX_NESTING, check_limit


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        repeated = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise json.JSONDecodeError(f"an object has the key {repeated!r} twice", "", 0)
    return mapping


_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_unique_keys
)


def parse_json(text: str, first_line: int = 1) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}: " if error.doc or "\n" not in text.strip() else ""
        raise HidecError(f"{place}this is not valid JSON ({error.msg}). Mend it, or check that it is whole.") from error
    except RecursionError:
        raise HidecError(f"line {first_line}: the JSON nests beyond the limit of {MAX_NESTING} levels.") from None


def is_json_object(line: str) -> bool:
    """Whether the line could be one of JSON lines."""
    try:
        return line.lstrip().startswith("{") and isinstance(parse_json(line), dict)
    except HidecError:
        return False


@dataclass
class _Open:
    """A YAML list or mapping that has not ended yet. A mapping's keys and values alternate."""

    items: list[Any]
    is_mapping: bool = False
    anchor: str | None = None
    size: int = 1


def parse_yaml(text: str) -> Any:
    """Built from the parser's events, so that depth needs no recursion and aliases are counted before any use."""
    import yaml

    stack, anchors, aliased = [_Open([])], dict[str | None, tuple[Any, int]](), 0
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            line, above = f"line {event.start_mark.line + 1 if event.start_mark else 1}", stack[-1]
            if isinstance(event, yaml.CollectionStartEvent):
                check_limit(len(stack), MAX_NESTING, f"{line}: the depth of nesting")
                stack.append(_Open([], isinstance(event, yaml.MappingStartEvent), event.anchor))
                continue
            value: Any
            if isinstance(event, yaml.CollectionEndEvent):
                stack.pop()
                value, size = _mapping(above.items, line) if above.is_mapping else above.items, above.size
                anchors[above.anchor] = value, size
            elif isinstance(event, yaml.ScalarEvent):
                is_value = above.is_mapping and len(above.items) % 2 and above.items[-1] not in ("name", "id")
                is_null = not event.style and event.value in (("", "~", "null", "Null", "NULL") if is_value else ("",))
                value, size = anchors[event.anchor] = None if is_null else event.value, 1
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise HidecError(f"{line}: the alias *{event.anchor} has no finished anchor above it. Add one.")
                value, size = anchors[event.anchor]
                aliased += size
                check_limit(aliased, MAX_ALIASED, f"{line}: the number of values that aliases stand for")
            else:
                continue
            stack[-1].items.append(value)
            stack[-1].size += size
    except yaml.YAMLError as error:
        mark, cause = (
            getattr(error, "problem_mark", None),
            getattr(error, "problem", None) or str(error).splitlines()[0],
        )
        place = f"line {mark.line + 1}: " if mark else ""
        raise HidecError(f"{place}this is not valid YAML ({cause}). Mend it, or give --form.") from error
    documents = [document for document in stack[0].items if document is not None]
    return documents[0] if len(documents) == 1 else documents


def _mapping(items: list[Any], line: str) -> dict[str, Any]:
    pairs = list(zip(items[::2], items[1::2], strict=True))
    if not all(isinstance(key, str) for key, _ in pairs):
        raise HidecError(f"{line}: the mapping that ends here has a key that is not a name. Put it in quotes.")
    try:
        mapping = _unique_keys(pairs)
    except json.JSONDecodeError as error:
        raise HidecError(f"{line}: just above, {error.msg}. Join the two.") from None
    merged = mapping.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        mapping = (other if isinstance(other, dict) else {}) | mapping
    return mapping
