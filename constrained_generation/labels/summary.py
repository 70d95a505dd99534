"""Describes a taxonomy to people: its counts, its tree, and its paths."""

import re
import warnings
from collections.abc import Iterator

import numpy as np

from constrained_generation.labels.path_text import PATH_LINES_MARK, SEPARATOR, join_path
from constrained_generation.labels.taxonomy import Taxonomy

_SPACES_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f]+")
_TABS_AND_LINE_BREAKS = re.compile(r"[\t\r\n]+")


def counts(taxonomy: Taxonomy) -> dict[str, int]:
    """How many nodes there are in all, at the top level and with several parents, and the depth."""
    children, parents = taxonomy.parents_of(np.arange(len(taxonomy)))
    parent_counts = np.bincount(children)
    return {
        "nodes": len(taxonomy),
        "top_level": int((parents == taxonomy.root).sum()),
        "multi_parent": int((parent_counts > 1).sum()),
        "depth": taxonomy.depth,
    }


def tree_lines(taxonomy: Taxonomy, depth: int) -> Iterator[str]:
    """An outline of the top `depth` levels. A node with several parents is expanded only once."""
    stack = [(taxonomy.root, 0)]
    expanded = set()
    while stack:
        node, level = stack.pop()
        children = _children(taxonomy, node)
        hidden_children = len(children)
        if level < depth and node not in expanded:
            expanded.add(node)
            stack += [(child, level + 1) for child in reversed(children)]
            hidden_children = 0
        if node != taxonomy.root:
            yield "  " * (level - 1) + _outline_entry(taxonomy, node, hidden_children)


def path_lines(taxonomy: Taxonomy) -> str:
    """One line per node, with a warning that lists what this form cannot hold."""
    paths = _one_line_paths(taxonomy)
    lines = list(dict.fromkeys(paths))
    names_with_breaks = [name for name in taxonomy.names if _TABS_AND_LINE_BREAKS.search(name)]
    losses = {
        "ids": sum(id_ != path for id_, path in zip(taxonomy.ids, paths, strict=True)),
        "descriptions": sum(map(bool, taxonomy.descriptions)),
        "codes": sum(map(bool, taxonomy.codes)),
        "synonyms": sum(map(bool, taxonomy.synonyms)),
        "further parents": counts(taxonomy)["multi_parent"],
        "line breaks or tabs in the names": len(names_with_breaks),
        "difference from a sibling of the same name": len(taxonomy) - len(lines),
    }
    lost = [f"the {what} of {count:,} of the nodes" for what, count in losses.items() if count]
    if lost:
        warnings.warn(f"Path lines lose {'; '.join(lost)}. JSON keeps everything.", stacklevel=3)
    return "\n".join([PATH_LINES_MARK, *lines]) + "\n"


def _children(taxonomy: Taxonomy, node: int) -> list[int]:
    if taxonomy.is_leaf[node]:
        return []
    _, children = taxonomy.children_of(np.array([node]))
    return children.tolist()


def _outline_entry(taxonomy: Taxonomy, node: int, hidden_children: int) -> str:
    """`Name [id] (+3)`. The id is left out if it only repeats the name or the path."""
    entry = taxonomy.names[node]
    id_ = taxonomy.ids[node]
    if id_ not in (entry, join_path(taxonomy.path(node))):
        entry += f" [{id_}]"
    entry = _SPACES_AND_CONTROLS.sub(" ", entry)
    if hidden_children:
        entry += f" (+{hidden_children:,})"
    return entry


def _one_line_paths(taxonomy: Taxonomy) -> list[str]:
    """Each node's written path, with spaces in place of tabs and line breaks."""
    paths = [""] * len(taxonomy)
    for node in np.concatenate(taxonomy.layers).tolist():
        name = _TABS_AND_LINE_BREAKS.sub(" ", taxonomy.names[node]).strip()
        parent = taxonomy.first_parents[node]
        prefix = "" if parent == taxonomy.root else paths[parent] + SEPARATOR
        paths[node] = prefix + join_path([name])
    return paths
