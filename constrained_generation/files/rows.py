"""A table's rows and cells, and what happens to those that cannot be read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import some
from constrained_generation.files.readings import BrokenRowError

Row = tuple[int, list[str]]
"""(The number of the line at which the row starts, its cells). A plain pair, as there are millions."""

SAMPLE_ROWS = 200
"""A table's delimiter and header are judged from this many rows."""


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def is_rule(cells: Sequence[str]) -> bool:
    """Markdown and database consoles draw a line of dashes below the header."""
    return "---" in "".join(cells[:2]) and not "".join(cells).strip("-:+ ")


class FaultyCell(str):
    """A sheet's cell that holds an error or a formula without a result. It is refused only if it is used."""

    fault: str
    """Says where the cell is, and what to do."""

    def __new__(cls, text: str, fault: str = "") -> "FaultyCell":
        cell = super().__new__(cls, text)
        cell.fault = fault
        return cell


def refuse_faulty(cells: Iterable[object]) -> None:
    for cell in cells:
        if isinstance(cell, FaultyCell):
            raise HidecError(cell.fault)


@dataclass
class BrokenRows:
    """Refuses the first broken row, or with `skip` collects them all."""

    unit: str
    """What messages call a row: "line", "row" or "item"."""
    skip: bool
    problems: dict[int, str] = field(default_factory=dict)
    """What is wrong with each row that was left out, by its number."""

    def add(self, number: int, problem: str, remedy: str) -> None:
        if not self.skip:
            raise BrokenRowError(
                f"{self.unit} {number}: {problem}. {remedy} To leave such rows out, give --skip-broken-rows."
            )
        self.problems.setdefault(number, problem)

    def describe(self) -> str:
        """A sentence that counts and lists the rows that were left out. It is empty if there are none."""
        if not self.problems:
            return ""
        listed = some([f"{self.unit} {number} ({problem})" for number, problem in sorted(self.problems.items())], 10)
        count = len(self.problems)
        return f"{count:,} broken {'row is' if count == 1 else 'rows are'} left out: {listed}."
