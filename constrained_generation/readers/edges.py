"""A parent and then its children, one or more, in each row. A row with one name declares a node."""

from collections.abc import Iterable, Sequence

from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import Nodes


def read_edges(rows: Iterable[Sequence[str]]) -> Taxonomy:
    nodes = Nodes()
    for cells in rows:
        parent, *children = map(nodes.add, filter(None, cells))
        for child in children:
            nodes.link(parent, child)
    return nodes.build(drop_root=True)
