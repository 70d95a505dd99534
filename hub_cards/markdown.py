"""The parts that the cards share. Users' text in them is never read as Markdown or HTML."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from huggingface_hub import CardData

from hub_cards.authorship import stamp

MAX_TOP_NODES_SHOWN = 25
MAX_CHILDREN_SHOWN = 6

_MARKUP = re.compile(r"[\\`*_\[\]<>|&#~$!{}]|:(?=//)|(?<=www)\.")
"""A character that has a meaning in Markdown or HTML, or that would turn a text into a link."""


def plain(value: object) -> str:
    """The value as one line of text, with its markup escaped.

    It uses HTML entities, since a backslash does not stop every renderer from seeing HTML or a
    table's edge.
    """
    line = " ".join(str(value).split())
    return _MARKUP.sub(lambda match: f"&#{ord(match.group())};", line)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table in which floats have one decimal, and all other cells are escaped."""
    lines = [header, ["---"] * len(header)]
    lines += [[_cell(value) for value in row] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def whole_card(metadata: CardData, sections: Iterable[str]) -> str:
    """With the metadata as YAML front matter, and stamped."""
    return stamp("\n\n".join([f"---\n{metadata.to_yaml()}\n---", *sections]))


def taxonomy_section(taxonomy: Mapping[str, Any]) -> str:
    """A taxonomy's size and its top two levels.

    `taxonomy` has the counts `nodes`, `depth` and `multi_parent`. Its `top` lists the top-level
    nodes as (name, the children's names).
    """
    size = f"{taxonomy['nodes']:,} nodes in {taxonomy['depth']} levels"
    if taxonomy["multi_parent"]:
        size += f", of which {taxonomy['multi_parent']:,} have several parents"

    top = taxonomy["top"]
    rows = [(name, _list_children(children)) for name, children in top[:MAX_TOP_NODES_SHOWN]]
    if len(top) > MAX_TOP_NODES_SHOWN:
        rows.append((f"and {len(top) - MAX_TOP_NODES_SHOWN:,} more", ""))
    top_levels = table(["Top level", "Below it"], rows)
    return f"## Taxonomy\n\n{size}. `taxonomy.json` has them all.\n\n{top_levels}"


def _cell(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else plain(value)


def _list_children(names: Sequence[str]) -> str:
    shown = list(names[:MAX_CHILDREN_SHOWN])
    if len(names) > MAX_CHILDREN_SHOWN:
        shown.append(f"and {len(names) - MAX_CHILDREN_SHOWN:,} more")
    return "; ".join(shown)
