"""Tables in which each column is a list: its header is a top-level node, and its cells are the nodes below that."""

from constrained_generation.files.headers import level_of, sub_groups
from constrained_generation.files.profile import Kind
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.draft import Candidate, Draft
from constrained_generation.readers.nodes import TOP
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import role_of


def candidates(table: Columns, options: TaxonomyOptions) -> list[Candidate]:
    """Lists of names that start at the top and differ in length. Names with a few remarks look the same."""
    columns = list(table.profile)
    has_known_names = sub_groups(table.header) or any(role_of(name) or level_of(name) for name in table.header)
    if not table.has_header or options.columns or has_known_names:
        return []
    are_lists = all(each.kind is Kind.WORDS and all(each.cells[: len(each.counts)]) for each in columns)
    are_distinct = all(each.distinct_share == 1 for each in columns)
    is_ragged = len({each.filled for each in columns}) > 1
    return [Candidate({"form": "columns"}, is_sure=False)] if are_lists and are_distinct and is_ragged else []


def add_by_columns(draft: Draft) -> None:
    for column in draft.unused():
        top = draft.nodes.child(TOP, column)
        for name in filter(None, draft.use(column)):
            draft.nodes.child(top, name)
    draft.sentences.append("Each column's header is a label, and its cells are the labels below that.")
