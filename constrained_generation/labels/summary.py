"""Describes a taxonomy to people: its counts, its tree, and its paths."""

import re
import warnings
from collections.abc import Iterator

import numpy as np

from constrained_generation.labels.path_text import PATH_LINES_MARK, join_path
from constrained_generation.labels.taxonomy import Taxonomy


def counts(taxonomy: Taxonomy) -> dict[str, int]:
    children, parents = taxonomy.parents_of(np.arange(len(taxonomy)))
    return {
        "nodes": len(taxonomy),
        "top_level": int((parents == taxonomy.root).sum()),
        "multi_parent": int((np.bincount(children) > 1).sum()),
        "depth": taxonomy.depth,
    }


def tree_lines(taxonomy: Taxonomy, depth: int) -> Iterator[str]:
    """An outline of the top `depth` levels. A node with several parents shows its children only once."""
    waiting, opened = [(taxonomy.root, 0)], set()
    while waiting:
        node, level = waiting.pop()
        children = [] if taxonomy.is_leaf[node] else taxonomy.children_of(np.array([node]))[1].tolist()
        is_opened = level < depth and node not in opened
        if is_opened:
            opened.add(node)
            waiting += [(child, level + 1) for child in reversed(children)]
        if level:
            name, id_ = taxonomy.names[node], taxonomy.ids[node]
            shown_id = "" if id_ in (name, join_path(taxonomy.path(node))) else f" [{id_}]"
            hidden = f" (+{len(children):,})" if children and not is_opened else ""
            yield "  " * (level - 1) + re.sub(r"[\s\x00-\x1f\x7f]+", " ", name + shown_id) + hidden


def path_lines(taxonomy: Taxonomy) -> str:
    """One line per node, with a warning that lists what this form cannot hold."""
    paths = [""] * (len(taxonomy) + 1)
    for node in np.concatenate(taxonomy.layers).tolist():
        above, name = paths[taxonomy.first_parents[node]], re.sub(r"[\t\r\n]+", " ", taxonomy.names[node]).strip()
        paths[node] = f"{above} > {join_path([name])}" if above else join_path([name])
    lines = list(dict.fromkeys(paths[:-1]))
    losses = {
        "ids": sum(id_ != path for id_, path in zip(taxonomy.ids, paths, strict=False)),
        "descriptions": sum(map(bool, taxonomy.descriptions)),
        "codes": sum(map(bool, taxonomy.codes)),
        "synonyms": sum(map(bool, taxonomy.synonyms)),
        "further parents": counts(taxonomy)["multi_parent"],
        "line breaks or tabs in the names": sum(bool(re.search(r"[\t\r\n]", name)) for name in taxonomy.names),
        "difference from a sibling of the same name": len(taxonomy) - len(lines),
    }
    if lost := [f"the {what} of {count:,} of the nodes" for what, count in losses.items() if count]:
        warnings.warn(f"Path lines lose {'; '.join(lost)}. JSON keeps everything.", stacklevel=3)
    return "\n".join([PATH_LINES_MARK, *lines, ""])
