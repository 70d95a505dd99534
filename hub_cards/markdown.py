"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

MOST_TOP_NODES, MOST_CHILDREN = 25, 6


def plain(value: object) -> str:
    """Entities, since a backslash does not stop every renderer from seeing HTML or a table's edge."""
    return re.sub(
        r"[\\`*_\[\]<>|&#~$!{}]|:(?=//)|(?<=www)\.", lambda m: f"&#{ord(m[0])};", " ".join(str(value).split())
    )


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[f"{cell:.1f}" if isinstance(cell, float) else plain(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *cells])


def taxonomy_section(taxonomy: Mapping[str, Any]) -> str:
    """`taxonomy` has `nodes`, `depth`, `multi_parent`, and `top`: (name, its children's names) per top-level node."""
    graph = f", of which {taxonomy['multi_parent']:,} have several parents" if taxonomy["multi_parent"] else ""
    top = taxonomy["top"]
    rows = [(name, "; ".join(_some(children, MOST_CHILDREN))) for name, children in top[:MOST_TOP_NODES]]
    rows += [(f"and {len(top) - MOST_TOP_NODES:,} more", "")] if len(top) > MOST_TOP_NODES else []
    shape = f"{taxonomy['nodes']:,} nodes in {taxonomy['depth']} levels{graph}. `taxonomy.json` has them all."
    return f"## Taxonomy\n\n{shape}\n\n{table(['Top level', 'Below it'], rows)}"


def _some(names: Sequence[str], most: int) -> list[str]:
    return [*names[:most], *([f"and {len(names) - most:,} more"] if len(names) > most else [])]
