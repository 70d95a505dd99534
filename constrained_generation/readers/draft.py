"""One reading of a taxonomy table, as it is proposed and as it is built."""

from bisect import bisect
from collections.abc import Sequence
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import some, warn
from constrained_generation.files.profile import Kind
from constrained_generation.readers.cells import split_items
from constrained_generation.readers.choices import Flags
from constrained_generation.readers.columns import Columns
from constrained_generation.readers.nodes import TOP, Nodes
from constrained_generation.readers.options import TaxonomyOptions
from constrained_generation.readers.roles import role_of

_LONG_TEXT = 60
"""Under any header, a column of texts this long holds descriptions."""


class Candidate(NamedTuple):
    flags: Flags
    """The options that spell it out."""
    is_sure: bool
    """Whether the cells can hardly look like this by chance."""
    is_named: bool = False
    """Whether the header says so too."""


class Draft:
    """The nodes that a table gives under options that spell out its layout.

    Attributes:
        row_nodes: Each row's own node, or `TOP` if the row is broken.
        broken: For each broken row, (its problem, the remedy).
        sentences: How the table is read.
        has_codes: Whether the codes are in the nodes already.
        has_headings: Whether the texts that stand alone were taken as headings. If not, their rows are broken.
        drop_root: Whether a single top node called `Root` is no label.
    """

    def __init__(self, table: Columns, options: TaxonomyOptions) -> None:
        self.table = table
        self.options = options
        self.nodes = Nodes()
        self.row_nodes = [TOP] * len(table)
        self.broken: dict[int, tuple[str, str]] = {}
        self.sentences: list[str] = []
        self.used: set[str] = set()
        self.has_codes = False
        self.has_headings = False
        self.drop_root = False

    def use(self, column: str) -> list[str]:
        """The cells of a column that goes into the taxonomy. No column gives blank cells."""
        if not column:
            return [""] * len(self.table)
        if column in self.table.faults:
            raise HidecError(self.table.faults[column])
        self.used.add(column)
        return self.table.cells[column]

    def unused(self) -> list[str]:
        return [column for column in self.table.free(self.options) if column not in self.used]

    def reject(self, row: int, problem: str, remedy: str = "Fill it in, or remove the row.") -> None:
        self.broken.setdefault(row, (problem, remedy))

    def own_column(self, role: str) -> str:
        """The column with this role for each row's own node, if there is one."""
        given = self.table.given(role, self.options)
        if given:
            return given[0] if len(given) == 1 else ""
        called = [column for column in self.table.called(role, self.options) if column not in self.used]
        return next(
            iter(called), self.unnamed_id_column(Kind.URI) if role == "id" and not self.table.has_header else ""
        )

    def unnamed_id_column(self, *kinds: Kind) -> str:
        """Under any header, a column with another code in each row. A count of the rows is no id."""
        for name in self.unused():
            column = self.table.profile[name]
            is_of_kind = (
                column.kind in kinds
                if kinds
                else column.holds_codes and (not column.counts_rows or not self.table.has_header)
            )
            if is_of_kind and role_of(name) is None and len(column.counts) == len(column.cells):
                return name
        return ""

    def name_column(self) -> str:
        """The column that names each row's own node, if there is one."""
        if self.options.name_column:
            return self.own_column("name")
        called = self.own_column("name")
        best = self.table.best_names(self.unused(), self.options)
        if called and (not best or role_of(best) != "name") and self.table.profile[called].kind is not Kind.WORDS:
            return called  # Names may look like codes.
        return best

    def add_rows(self, ids: Sequence[str], names: Sequence[str]) -> None:
        """Add a node with each row's id and name, without links."""
        for row, (id_, name) in enumerate(zip(ids, names, strict=True)):
            if not id_:
                self.reject(row, "the row has no id or code")
            elif row not in self.broken:
                self.row_nodes[row] = self.add(row, id_, name)
        nameless = [row for row, node in enumerate(self.row_nodes) if node != TOP and not self.nodes.names[node]]
        if nameless and any(names):
            listed = some([f"{ids[row]!r} ({self.table.place(row)})" for row in nameless])
            warn(f"These nodes have no name, and are called by their ids: {listed}.")

    def add(self, row: int, id_: str, name: str) -> int:
        """The node with this id. If it has another name, the row is broken."""
        node = self.nodes.add(id_)
        known = self.nodes.names[node]
        if name and known and name != known:
            self.reject(row, f"the id {id_!r} is given to both {known!r} and {name!r}", "Give each its own id.")
            return TOP
        return self.nodes.add(id_, name)

    def add_headings(self) -> None:
        """Put the rows below the texts that stand alone, if these start the table and split no family."""
        table, nodes = self.table, self.nodes
        starts = [bisect(table.numbers, number) for number in table.loners]
        if not starts or starts[0] or len(set(starts)) < len(starts) or len(starts) * 2 > len(table):
            return
        if any(row == len(table) or row in self.broken or nodes.parents[self.row_nodes[row]] for row in starts):
            return
        tops = {node: row for row, node in enumerate(self.row_nodes) if node != TOP and not nodes.parents[node]}
        headings = [nodes.child(TOP, text) for text in table.loners.values()]
        for node, row in tops.items():
            nodes.link(headings[bisect(starts, row) - 1], node)
        self.sentences.append("A text that stands alone in its row is the heading of the rows below it.")
        self.has_headings = True

    def add_details(self) -> None:
        """Give each row's node its description, codes and synonyms."""
        code_column = "" if self.has_codes else self.own_column("code")
        columns = [self._description_column(), code_column, self.own_column("synonyms")]
        for what, column in zip(("Descriptions", "Codes", "Other names"), columns, strict=True):
            if column and column not in self.used:
                self.sentences.append(f"{what} are in {column!r}.")
        if not any(columns):
            return
        for node, description, codes, synonyms in zip(self.row_nodes, *map(self.use, columns), strict=True):
            if node != TOP:
                description = "" if description == self.nodes.names[node] else description
                self.nodes.describe(node, description, split_items(codes), split_items(synonyms))

    def _description_column(self) -> str:
        if self.options.description_column:
            return self.own_column("description")
        columns = [self.table.profile[column] for column in self.unused()]
        long = [column.name for column in columns if column.mean_length > _LONG_TEXT and role_of(column.name) is None]
        fitting = [
            column for column in self.table.called("description", self.options) + long if column not in self.used
        ]
        # A text that many rows share describes a level above them.
        return next((column for column in fitting if self.table.profile[column].distinct_share > 0.5), "")
