"""A taxonomy table's cells by column, what each column may hold, and one reading of it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import repeat
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.headers import find_columns, spell_columns, words_of
from constrained_generation.files.messages import quoted
from constrained_generation.files.profile import MOST, Column, Kind, Profile
from constrained_generation.files.readings import UnclearFileError, choice
from constrained_generation.files.rows import BrokenRows
from constrained_generation.readers.draft import TOP, Draft
from constrained_generation.readers.options import COLUMN_ROLES, TaxonomyOptions
from constrained_generation.readers.outlines import outline_ids, split_indent
from constrained_generation.readers.roles import role_of, split_items

_SLUG = re.compile(r"[a-z0-9]+([-_/.:]+[a-z0-9]+)*")
_LONG_TEXT = 60
"""Under any header, a column of texts this long holds descriptions."""


class Trust(IntEnum):
    POSSIBLE = 0
    SURE = 1
    """The cells can hardly look like this by chance."""
    STATED = 2
    """The header says so."""


class Candidate(NamedTuple):
    flags: dict[str, Any]
    """The options that spell a reading out."""
    trust: Trust


@dataclass
class Columns:
    """Rows are indexed from 0, and `place` names them as the file does.

    Attributes:
        profile: All cleaned cells.
        numbers: Each row's number in the file.
        is_tabbed: Whether tabs or spaces separate the cells, as in the edge lists that programs write.
        padded: The cells as they stand, of the columns in which some start with a space.
        faults: For a column with an error cell, the message that refuses it.
        loners: The texts that stand alone between the rows, by their rows' numbers. They are not among the rows.
        retired: The ids and names of the rows that were left out as obsolete.
        notes: Which rows were left out.
    """

    profile: Profile
    numbers: Sequence[int]
    broken: BrokenRows
    options: TaxonomyOptions
    has_header: bool = True
    is_tabbed: bool = False
    padded: dict[str, Sequence[str]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)
    loners: dict[int, str] = field(default_factory=dict)
    retired: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, column: str) -> Column:
        return self.profile[column]

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.profile]

    def place(self, row: int) -> str:
        return f"{self.broken.unit} {self.numbers[row]}"

    def spell(self, *columns: str) -> str:
        return spell_columns(columns, self.header)

    def given(self, role: str) -> list[str]:
        """The columns that the options name for this role. In a list of levels, one may be left blank."""
        value = getattr(self.options, f"{role}_column", None)
        names = [] if not value else [value] if value in self.header else value.split(",")
        return [name and find_columns([name], self.header, f"--{role}-column")[0] for name in names]

    def free(self) -> list[str]:
        """The columns that hold something, and to which the options give no role."""
        taken = {column for role in COLUMN_ROLES for column in self.given(role)}
        return [column.name for column in self.profile if column.name not in taken and column.filled]

    def called(self, role: str) -> list[str]:
        """The columns that the options name for this role, or else those whose header suggests it, likeliest first."""
        fitting = [column for column in self.free() if role_of(column) == role]
        if role == "id" and fitting:  # `unit_id` has far fewer values than the codes and the names.
            codes = max((len(self[column].counts) for column in self.called("code") if column), default=0)
            names = max((len(column.counts) for column in self.profile if column.kind is Kind.WORDS), default=0)
            fitting = [column for column in fitting if len(self[column].counts) * 2 > min(codes, names)]
        return self.given(role) or sorted(fitting, key=lambda column: (*self._misfit(column), len(words_of(column))))

    def _misfit(self, column: str) -> tuple[bool, bool]:
        """Sorts columns in the wanted language, and mostly filled ones, to the front."""
        language, words = words_of(self.options.language or "en"), words_of(column)
        lacks_language = len(words) > 4 or not set(language).issubset(words)  # In a sentence, `en` is a French word.
        is_mostly_blank = self[column].filled_share < 0.5
        return (lacks_language, is_mostly_blank) if self.options.language else (is_mostly_blank, lacks_language)

    def holds_slugs(self, column: str) -> bool:
        return all(_SLUG.fullmatch(value.strip("/")) for value in self[column].counts)

    def best_names(self, columns: Collection[str]) -> str:
        """Of these columns, the one whose cells are most like names. It is empty if none holds words."""
        worded = [self[column] for column in columns if self[column].kind is Kind.WORDS and role_of(column) != "parent"]
        most_values = max((len(column.counts) for column in worded), default=0)
        varied = [column for column in worded if len(column.counts) * 2 > most_values]
        shortest = min((column.mean_length for column in varied if not self.holds_slugs(column.name)), default=0)

        def doubts(column: Column) -> tuple[bool, ...]:
            role = role_of(column.name)
            return (
                self._misfit(column.name)[0],
                role != "name",
                sum(" > " in value for value in column.counts) * 3 > len(column.counts),
                self.holds_slugs(column.name),
                column.mean_length > max(30, 2 * shortest),
                role not in ("name", "child", "description", None),
                self._misfit(column.name)[1],
                words_of(column.name) != ("name",),
            )

        return min(varied, key=doubts).name if varied else ""


def is_prose(column: Column) -> bool:
    """Long texts, whole sentences and texts of several lines describe nodes, and do not name them."""
    marks = sum(cell[-1] in ".。" or "\n" in cell for cell in column.counts)
    return column.mean_length > 120 or (column.mean_length > 25 and marks > MOST * len(column.counts))


class TableDraft(Draft):
    """The nodes that a table gives under options that spell out its layout.

    Attributes:
        row_nodes: Each row's own node, or `TOP` if the row is broken.
        broken: For each broken row, (its problem, the remedy).
    """

    def __init__(self, table: Columns, trust: Trust = Trust.STATED) -> None:
        super().__init__()
        self.table = table
        self.trust = trust
        self.row_nodes = [TOP] * len(table)
        self.broken: dict[int, tuple[str, str]] = {}
        self.used: set[str] = set()

    def use(self, column: str) -> Sequence[str]:
        """The cells of a column that goes into the taxonomy. No column gives blank cells."""
        if column in self.table.faults:
            raise HidecError(self.table.faults[column])
        self.used.add(column)
        return self.table[column].cells if column else [""] * len(self.table)

    def use_names(self, column: str, are_indented: bool = False) -> Sequence[str]:
        """Like `use`, without the dashes by which shops and customs tariffs indent."""
        names = self.use(column)
        if are_indented or sum(name[:2] in ("- ", "--", "– ", "— ") for name in names) * 3 > len(names) > 3:
            return [split_indent(name)[1] or name for name in names]
        return names

    def unused(self) -> list[str]:
        return [column for column in self.table.free() if column not in self.used]

    def reject(self, row: int, problem: str, remedy: str = "Fill it in, or remove the row.") -> None:
        self.broken.setdefault(row, (problem, remedy))

    def own_column(self, role: str) -> str:
        """The column with this role for each row's own node, if there is one."""
        if given := self.table.given(role):
            return given[0] if len(given) == 1 else ""
        called = [column for column in self.table.called(role) if column not in self.used]
        if role == "id" and not self.table.has_header and (unnamed := self.unnamed_id_column()):
            called += [unnamed] if self.table[unnamed].kind is Kind.URI else []
        return next(iter(called), "")

    def unnamed_id_column(self) -> str:
        """Under any header, a column with another code in each row. A count of the rows is no id."""
        for column in map(self.table.__getitem__, self.unused()):
            is_count = column.counts_rows and self.table.has_header
            if column.holds_codes and not is_count and not role_of(column.name) and column.is_key:
                return column.name
        return ""

    def name_column(self) -> str:
        """The column that names each row's own node, if there is one. Names may look like codes."""
        called = self.own_column("name")
        if len(self.table.given("name")) == 1:
            return called
        best = self.table.best_names(self.unused())
        is_stated = called and self.table[called].kind is not Kind.WORDS and self.table[called].distinct_share > 0.5
        return called if not best or (is_stated and role_of(best) != "name") else best

    def add_rows(self, ids: Sequence[str], names: Sequence[str], above: Sequence[int] = ()) -> None:
        """Add a node with each row's id and name.

        In an outline, `above` has each row's parent row or `TOP`, and a row without an id has its path as its id.
        """
        ids = outline_ids(ids, names, above) if above and any(ids) else ids
        for row, (id_, name, upper) in enumerate(zip(ids, names, above or repeat(TOP), strict=False)):
            known = self.names[self.numbers[id_]] if id_ in self.numbers else ""
            if not (id_ or (name and above)):
                self.reject(row, "the row has no name" if above else "the row has no id or code")
            elif upper in self.broken:
                self.reject(row, "the row above it is broken")
            elif name and known not in ("", name):
                self.reject(row, f"the id {id_!r} is given to both {known!r} and {name!r}", "Give each its own id.")
            elif row not in self.broken:
                self.row_nodes[row] = self.add(id_, name, TOP if upper == TOP else self.row_nodes[upper])
        rows = [row for row, node in enumerate(self.row_nodes) if node != TOP and not self.names[node]]
        nameless = [f"{ids[row]!r} ({self.table.place(row)})" for row in rows] if any(names) else []
        self.note("These nodes have no name, and are called by their ids", nameless)

    def add_details(self) -> None:
        """Give each row's node its description, codes and synonyms."""
        table = self.table
        long = [column for column in self.unused() if table[column].mean_length > _LONG_TEXT and not role_of(column)]
        long = [column for column in long if table[column].is_text]
        described = filter(None, [self.own_column("description"), *long])
        # Where some nodes have no row, a text that many rows share describes one of those.
        fitting = [each for each in described if table[each].distinct_share > 0.5 or len(self.ids) <= len(table)]
        columns = [next(iter(table.given("description") + fitting), ""), *map(self.own_column, ("code", "synonyms"))]
        for what, column in zip(("Descriptions", "Codes", "Other names"), columns, strict=True):
            if column and column not in self.used:
                self.sentences.append(f"{what} are in {column!r}.")
        for node, text, codes, synonyms in zip(self.row_nodes, *map(self.use, columns), strict=True):
            if node != TOP and (text or codes or synonyms):
                self.describe(node, "" if text == self.names[node] else text, split_items(codes), split_items(synonyms))

    def finish(self) -> "TableDraft":
        """Refuse the broken rows, and note what is left out. Only the reading that is taken does so."""
        table = self.table
        for row, (problem, remedy) in sorted(self.broken.items()):
            table.broken.add(table.numbers[row], problem, remedy)
        for number, text in table.loners.items():
            table.broken.add(number, f"{text!r:.60} stands alone, without a code", "Give it one, or remove the row.")
        unused = self.unused()
        again = [column for column in unused if column.partition(" (column ")[0] in self.used - {""}]
        if len(again) > 1 and self.flags:
            problem = f"{quoted(again)} repeat other headers. If they are a second table, move it below the first."
            raise UnclearFileError(problem, [choice("These columns are left out.", **self.flags)])
        self.notes[:0] = table.notes
        if unused:
            self.notes.append(f"These columns are left out of the taxonomy: {quoted(unused, 20)}.")
        if skipped := table.broken.describe():
            self.notes.append(skipped)
            self.sentences.append(skipped)
        return self
