"""Parses YAML into lists, dicts and texts. `01`, `1.10` and `No` stay as they are written."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_ALIASED, MAX_NESTING, check_limit

_NULL_TAG = "tag:yaml.org,2002:null"
_MERGE_TAG = "tag:yaml.org,2002:merge"
_NULL_WORDS = ("~", "null", "Null", "NULL")
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _construct(loader: Any, node: yaml.Node) -> Any:
    """Tags are ignored, so a node is only ever a text, a list or a dict."""
    if isinstance(node, yaml.MappingNode):
        return _construct_mapping(loader, node)
    if isinstance(node, yaml.SequenceNode):
        return loader.construct_yaml_seq(node)
    return None if node.tag == _NULL_TAG else node.value


def _construct_mapping(loader: Any, node: yaml.MappingNode) -> Iterator[dict[str, Any]]:
    """`null` means nothing only as a mapping's value, and not as a name or an id."""
    keys = set()
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode) or key.tag == _NULL_TAG:
            raise HidecError(f"line {line}: this key is not a name. Put it in quotes.")
        if key.value in keys:
            raise HidecError(f"line {line}: a mapping has the key {key.value!r} twice. Join the two.")
        keys.add(key.value)
        if value.value in _NULL_WORDS and not value.style and key.value not in ("name", "id"):
            value.tag = _NULL_TAG
    return loader.construct_yaml_map(node)


class _TextLoader(_SafeLoader):
    yaml_implicit_resolvers = {"": [(_NULL_TAG, re.compile("$"))], "<": [(_MERGE_TAG, re.compile("<<$"))]}  # noqa: RUF012
    yaml_constructors = {None: _construct}  # noqa: RUF012


def parse_yaml(text: str) -> Any:
    """The value of a YAML document, or a list of values if the text holds several documents."""
    try:
        _check_limits(text)
        documents = [document for document in yaml.load_all(text, _TextLoader) if document is not None]
    except yaml.YAMLError as error:
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        mark = getattr(error, "problem_mark", None)
        place = f"line {mark.line + 1}: " if mark else ""
        raise HidecError(f"{place}this is not valid YAML ({cause}). Mend it, or give --form.") from error
    return documents[0] if len(documents) == 1 else documents


def _check_limits(text: str) -> None:
    """Deep nesting would overflow the parser's stack, and a few aliases can stand for billions of values."""
    values = 0
    aliased = 0
    open_collections = []  # (anchor, the number of values before it)
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _TextLoader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1
            values += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            values += 1
            check_limit(len(open_collections), MAX_NESTING, f"line {line}: the depth of nesting")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            sizes[anchor] = values - values_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in sizes:
                raise HidecError(f"line {line}: the alias *{event.anchor} has no finished anchor above it. Add one.")
            values += sizes[event.anchor]
            aliased += sizes[event.anchor]
            check_limit(aliased, MAX_ALIASED, f"line {line}: the number of values that aliases stand for")
