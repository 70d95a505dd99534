"""How a file was read, or could be, as plain data.

A reader does not guess. It names the options that would settle its doubt, and the file is read again with each.
"""

import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import flag_of

_MOST_OFFERED = 6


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


def choice(description: str, **options: Any) -> Reading:
    """A reading that has not been tried yet."""
    return Reading(description, "", options)


class UnclearFileError(HidecError):
    """A refusal to guess, with the readings that are possible."""

    def __init__(self, problem: str, readings: Sequence[Reading]) -> None:
        super().__init__(problem, readings)
        self.readings = list(readings)

    @property
    def problem(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return self.explain()

    def explain(self, command: Sequence[str] = ()) -> str:
        """The problem, and each reading with its flags. They follow `command`, the words that the user typed."""
        lines = [f"{self.problem} Choose a reading:"]
        for number, reading in enumerate(self.readings, 1):
            lines += ["", f"{number}. {reading.description}"]
            if reading.result:
                lines.append(f"   This gives {reading.result}.")
            lines.append(f"   {shlex.join([*command, *reading.flags()])}")
        return "\n".join(lines)


class BrokenRowError(HidecError):
    """The file might be read without this row."""

    readings = (choice("The broken rows are left out, and listed.", skip_broken_rows=True),)


@contextmanager
def trying_choices(attempt: Callable[[Mapping[str, Any]], str]) -> Iterator[None]:
    """A refusal from within offers only what has been tried. Of a choice that fails, it tells the cause.

    `attempt` reads everything with some further options, and says what that gives.
    """
    try:
        yield
    except (UnclearFileError, BrokenRowError) as error:
        problem = error.args[0]
        readings: list[Reading] = []
        waiting = list(error.readings)
        while waiting and len(readings) < _MOST_OFFERED:
            reading = waiting.pop(0)
            try:
                with warnings.catch_warnings(action="ignore"):
                    readings.append(replace(reading, result=attempt(reading.options)))
            except (UnclearFileError, BrokenRowError) as further:
                still_open = [each for each in further.readings if each.options.keys() - reading.options.keys()]
                waiting[:0] = [_both(reading, each) for each in still_open]
            except HidecError as failure:
                if isinstance(error, UnclearFileError) and str(failure) != problem:
                    problem += f"\n{reading.description} That cannot be read yet: {failure}"
        raise (UnclearFileError(problem, readings) if readings else HidecError(problem)) from None


def _both(first: Reading, second: Reading) -> Reading:
    return choice(f"{first.description} {second.description}", **{**first.options, **second.options})


@contextmanager
def without_flags(remedy: str) -> Iterator[None]:
    """For a file that the command's flags do not describe, so that none can be offered."""
    try:
        yield
    except UnclearFileError as error:
        choices = " Or: ".join(reading.description for reading in error.readings)
        raise HidecError(f"{error.problem} {choices} {remedy}") from None
