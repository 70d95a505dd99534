"""One edge a line: a parent, a tab and a child. A line with one name declares a node."""

from ..errors import HidecError
from ..taxonomy import Taxonomy


def read_edges(lines: list[tuple[int, str]]) -> Taxonomy:
    """`lines` holds (line number, text) for each line that is not blank."""
    edges: list[tuple[str | None, str]] = []
    for number, line in lines:
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if len(cells) > 2:
            raise HidecError(f"line {number} has {len(cells)} cells. An edge is a parent, a tab and a child.")
        edges.append((cells[0] if len(cells) == 2 else None, cells[-1]))
    return Taxonomy.from_edges(edges)
