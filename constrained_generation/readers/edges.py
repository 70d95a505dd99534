"""A parent and then its children, one or more, in each row. A row with one name declares a node."""

from collections.abc import Iterable, Sequence

from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import Nodes


def read_edges(rows: Iterable[Sequence[str]]) -> Taxonomy:
    """Empty cells are passed over, but each row must have a name. A node's name is its id."""
    nodes = Nodes()
    for cells in rows:
        names = filter(None, cells)
        parent = nodes.add(next(names))
        for name in names:
            nodes.link(parent, nodes.add(name))
    return nodes.build(drop_root=True)
