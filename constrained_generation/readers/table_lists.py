"""Tables whose rows or columns are lists: a parent and then its children."""

from itertools import pairwise

from constrained_generation.files.headers import level_of, sub_groups
from constrained_generation.files.profile import Kind
from constrained_generation.labels.path_text import SEPARATOR
from constrained_generation.readers.columns import Candidate, Columns, TableDraft, Trust
from constrained_generation.readers.roles import role_of


def edge_candidates(table: Columns) -> list[Candidate]:
    """Edges have no header, and cells of one kind with no gap between them."""
    if table.has_header or table.options.columns or table.options.path_separator or len(table.header) < 2:
        return []
    rows = list(zip(*(column.cells for column in table.profile), strict=True))
    if any(cell == before or not before for cells in rows for before, cell in pairwise(cells) if cell):
        return []
    first, second, *others = table.profile
    is_linked = any(child in first.counts for _, *children in rows for child in children)
    are_words = [column.kind is Kind.WORDS for column in table.profile if column.filled]
    are_alike = len(set(are_words)) == 1
    if others:
        starts = [cells[:2] for cells in rows if cells[1]]
        is_ragged = others[-1].filled_share < 1 or len(rows) < 2
        are_lists = first.distinct_share == second.distinct_share == 1 and is_ragged
        are_alike = are_alike or (is_linked and len({cells.count("") for cells in rows}) > 3)
        seldom_recur = len(set(starts)) == len(starts) and (others[0].distinct_share > 0.5 or not first.is_key)
        are_edges = are_alike and seldom_recur and (is_linked or are_lists)
    else:
        has_paths = any(SEPARATOR in cell for cell in second.counts)
        is_reversed = first.is_key and second.distinct_share < 1
        is_graph = table.is_tabbed and second.filled_share == 1 and are_alike  # In a sheet, each `Other` is a node.
        is_tree = all(are_words) and second.distinct_share == 1
        are_edges = not has_paths and not is_reversed and (is_linked or is_graph or is_tree)
    return [Candidate({"form": "edges"}, Trust.STATED)] if are_edges else []


def column_candidates(table: Columns) -> list[Candidate]:
    """Lists of names that start at the top and differ in length. Names with a few remarks look the same."""
    has_known_names = sub_groups(table.header) or any(role_of(name) or level_of(name) for name in table.header)
    if not table.has_header or table.options.columns or has_known_names:
        return []
    lists = [each for each in table.profile if each.kind is Kind.WORDS and each.distinct_share == 1]
    are_lists = len(lists) == len(table.header) and all(all(each.cells[: each.filled]) for each in lists)
    is_ragged = len({each.filled for each in lists}) > 1
    return [Candidate({"form": "columns"}, Trust.POSSIBLE)] if are_lists and is_ragged else []


def add_by_columns(draft: TableDraft) -> None:
    for column in draft.unused():
        top = draft.add("", column)
        for name in filter(None, draft.use(column)):
            draft.add("", name, top)
    draft.sentences.append("Each column's header is a label, and its cells are the labels below that.")
