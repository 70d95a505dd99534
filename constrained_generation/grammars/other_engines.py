"""The constraint of the form `A > B > C`, written for engines in which our processor cannot run."""

import re
import warnings
from typing import Any

import numpy as np

from constrained_generation.labels.numbering import distinct_names
from constrained_generation.labels.path_text import SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy

GBNF_HEADER = "# hidec path grammar, format version 1"

# What OpenAI's structured outputs accept.
MAX_ENUM_VALUES = 1000
MAX_SCHEMA_CHARACTERS = 120_000
LARGE_ENUM_VALUES = 250
MAX_LARGE_ENUM_CHARACTERS = 15_000

_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")
_AFTER_CONTROL = re.compile(rf"(?<={_CONTROLS.pattern})(?!\Z)")


def to_gbnf(taxonomy: Taxonomy, *, leaves_only: bool = True) -> str:
    """A grammar for llama.cpp and vLLM, which accepts the texts that `TaxonomyLogitsProcessor` does by default.

    It has one rule per inner node, however many paths lead there.
    """
    names = _written_names(taxonomy, leaves_only)
    is_leaf = taxonomy.is_leaf.tolist()
    alternatives: dict[int, list[str]] = {}
    parents, children = taxonomy.children_of(np.array([taxonomy.root, *range(len(taxonomy))]))
    for position, child in zip(parents.tolist(), children.tolist(), strict=True):
        own = alternatives.setdefault(position, [])
        if is_leaf[child] or not leaves_only:
            own.append(_literal(names[child]))
        if not is_leaf[child]:
            own.append(f"{_literal(names[child] + SEPARATOR)} below-{child + 1}")
    rules = [f"below-{position} ::= {' | '.join(own)}" for position, own in alternatives.items()]
    return "\n".join([GBNF_HEADER, 'root ::= " "? below-0', *rules]) + "\n"


def to_json_schema(taxonomy: Taxonomy, *, leaves_only: bool = True) -> dict[str, Any]:
    """The schema of `{"label": "A > B > C"}`, with a warning if OpenAI's API cannot take it.

    A node with several parents is listed once, by its shortest path.
    """
    names = _written_names(taxonomy, leaves_only)
    nodes = [node for node in range(len(taxonomy)) if taxonomy.is_leaf[node] or not leaves_only]
    paths = [SEPARATOR.join(names[step] for step in taxonomy.route(node)) for node in nodes]
    if excess := _excess_over_hosted_limits(paths):
        warnings.warn(
            f"OpenAI's API will refuse this schema: it has {excess}. "
            "Write it for a branch (--branch), or for an engine that you run yourself.",
            stacklevel=2,
        )
    return object_schema("label", {"type": "string", "enum": paths})


def object_schema(key: str, value: dict[str, Any]) -> dict[str, Any]:
    """An object with one key, in the strict form that hosted APIs ask for."""
    return {"type": "object", "properties": {key: value}, "required": [key], "additionalProperties": False}


def _written_names(taxonomy: Taxonomy, leaves_only: bool) -> list[str]:
    return distinct_names(taxonomy, [join_path([name]) for name in taxonomy.names], leaves_only)


def _literal(text: str) -> str:
    """A new literal starts after each `\\x` escape, which in xgrammar would swallow the hex digits that follow."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    pieces = [_CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", piece) for piece in _AFTER_CONTROL.split(escaped)]
    return " ".join(f'"{piece}"' for piece in pieces)


def _excess_over_hosted_limits(paths: list[str]) -> str | None:
    characters = sum(map(len, paths))
    if len(paths) > MAX_ENUM_VALUES:
        return f"{len(paths):,} paths, and the limit is {MAX_ENUM_VALUES:,}"
    if len(paths) > LARGE_ENUM_VALUES and characters > MAX_LARGE_ENUM_CHARACTERS:
        limit = f"{MAX_LARGE_ENUM_CHARACTERS:,} for more than {LARGE_ENUM_VALUES} paths"
        return f"{characters:,} characters in its paths, and the limit is {limit}"
    if characters + len("label") > MAX_SCHEMA_CHARACTERS:
        return f"{characters:,} characters in its paths, and the limit is {MAX_SCHEMA_CHARACTERS:,} with its key"
    if quoted := [path for path in paths if '"' in path or "\n" in path]:
        return f"a quotation mark or a line break in {quoted[0]!r}"
    return None
