"""How a file was read, or could be, as plain data."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import flag_of


@dataclass(frozen=True)
class Reading:
    description: str
    """Whole sentences for a clerk: "The names are in 'Title', and 'Parent' says what each belongs to."."""
    result: str
    """A line of what it gives: "9 labels in 3 levels, such as Food > Tea"."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that ask for this reading, when they are added to those that the user gave."""

    def flags(self) -> list[str]:
        """The options as the words of a command."""
        words = []
        for name, value in self.options.items():
            if value is True:
                words.append(flag_of(name))
            elif str(value).startswith("-"):
                words.append(f"{flag_of(name)}={value}")
            else:
                words += [flag_of(name), str(value)]
        return words


class UnclearFileError(HidecError):
    """A refusal to guess. Each of its `readings` has been tried on the whole file."""

    def __init__(self, problem: str, readings: Sequence[Reading]) -> None:
        super().__init__(problem, readings)
        self.problem = problem
        self.readings = list(readings)

    def __str__(self) -> str:
        return self.explain()

    def explain(self, command: Sequence[str] = ()) -> str:
        """The problem, and each reading with its flags. They follow `command`, the words that the user typed."""
        lines = [self.problem]
        for number, reading in enumerate(self.readings, 1):
            lines += ["", f"{number}. {reading.description}", f"   This gives {reading.result}."]
            lines.append(f"   {shlex.join([*command, *reading.flags()])}")
        return "\n".join(lines)
