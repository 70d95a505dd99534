"""The choices that a refusal offers."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.readings import Reading, UnclearFileError
from modeling_hidec.data.rows import Records

MOST_OFFERED = 6
NAME_THE_COLUMNS = "Save the table alone, with a header that calls its columns text and label."
_CHOOSE = "Choose a reading:"

Attempt = Callable[[Mapping[str, Any]], str]
"""Reads everything with these further options, and says what that gives."""


def unclear(problem: str, readings: Sequence[Reading]) -> UnclearFileError:
    return UnclearFileError(f"{problem} {_CHOOSE}", readings)


@contextmanager
def trying_choices(attempt: Attempt) -> Iterator[None]:
    """A refusal from within offers only what has been tried. Of a choice that fails, it tells the cause."""
    try:
        yield
    except UnclearFileError as error:
        readings: list[Reading] = []
        failures = []
        waiting = list(error.readings)
        while waiting and len(readings) < MOST_OFFERED:
            reading = waiting.pop(0)
            try:
                with warnings.catch_warnings(action="ignore"):
                    readings.append(replace(reading, result=attempt(reading.options)))
            except UnclearFileError as further:
                open_choices = [each for each in further.readings if each.options.keys() - reading.options.keys()]
                waiting[:0] = [_both(reading, each) for each in open_choices]
            except HidecError as failure:
                failures.append(f"\n{reading.description} That cannot be read yet: {failure}")
        problem = error.problem.removesuffix(_CHOOSE).rstrip() + "".join(failures[:MOST_OFFERED])
        if not readings:
            raise HidecError(problem) from None
        raise UnclearFileError(problem + ("\n" if failures else " ") + _CHOOSE, readings) from None


def _both(first: Reading, second: Reading) -> Reading:
    return Reading(f"{first.description} {second.description}", second.result, {**first.options, **second.options})


@contextmanager
def without_flags(remedy: str) -> Iterator[None]:
    """For a file that the command's flags do not describe, so that none can be offered."""
    try:
        yield
    except UnclearFileError as error:
        choices = " Or: ".join(reading.description for reading in error.readings)
        raise HidecError(f"{error.problem.removesuffix(_CHOOSE)}{choices} {remedy}") from None


def spelled_columns(table: Records, columns: Sequence[str]) -> str:
    """The columns as a flag takes them. One whose name is awkward there is called by its number."""

    def spell(column: str) -> str:
        number = str(table.columns.index(column) + 1) if column in table.columns else column
        is_awkward = "(column " in column or ("," in column and len(columns) > 1)
        return number if is_awkward and number not in table.columns else column

    return ",".join(map(spell, columns))
