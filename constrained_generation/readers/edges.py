"""A parent and then its children, one or more, in each row. A row with one name declares a node."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from constrained_generation.files.profile import Kind
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import Candidate, Draft
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.options import TaxonomyOptions


def add_edges(nodes: Nodes, rows: Iterable[Sequence[str]]) -> None:
    """Empty cells are passed over, but each row must have a name. A node's name is its id."""
    for cells in rows:
        parent, *children = (nodes.add(name) for name in cells if name)
        for child in children:
            nodes.link(parent, child)


def add_by_edges(draft: Draft) -> None:
    add_edges(draft.nodes, zip(*map(draft.use, draft.table.header), strict=True))
    draft.drop_root = True
    draft.sentences.append("Each row has a label, and then the labels below it.")


def candidates(table: Columns, options: TaxonomyOptions) -> list[Candidate]:
    """Edges have no header, and cells of one kind with no gap between them."""
    if table.has_header or options.columns or options.path_separator or options.header:
        return []
    rows = list(zip(*table.cells.values(), strict=True))
    if len(table.header) < 2 or any(cell and not before for cells in rows for before, cell in pairwise(cells)):
        return []
    first, second, *others = table.profile
    is_linked = any(child != parent and child in first.counts for parent, *children in rows for child in children)
    are_words = [column.kind is Kind.WORDS for column in table.profile if column.filled]
    if others:
        starts = [cells[:2] for cells in rows if cells[1]]
        is_ragged = others[-1].filled_share < 1 or len(rows) == 1
        has_own_children = first.distinct_share == second.distinct_share == 1
        are_alike = len(set(are_words)) == 1 or (is_linked and len({cells.count("") for cells in rows}) > 3)
        are_edges = are_alike and len(set(starts)) == len(starts) and (is_linked or (has_own_children and is_ragged))
    else:
        has_paths = any(SEPARATOR in cell for cell in second.counts)
        is_reversed = len(second.counts) < second.filled == len(first.counts)
        # In a spreadsheet, `Other` below two parents is two nodes.
        is_graph = table.is_tabbed and second.filled_share == 1 and len(set(are_words)) == 1
        are_plain = is_graph or (all(are_words) and second.distinct_share == 1)
        are_edges = not has_paths and not is_reversed and (is_linked or are_plain)
    return [Candidate({"form": "edges"}, is_sure=True, is_named=True)] if are_edges else []
