"""Turns a reader's doubt into a refusal that shows the possible readings.

A reader does not guess. It names the options that would settle its doubt, and the file is read again with each.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.readings import Reading, UnclearFileError
from constrained_generation.files.rows import BrokenRowError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.options import TaxonomyOptions

_MOST_TRIED = 12

Flags = Mapping[str, Any]
"""Some of the fields of `TaxonomyOptions`."""


class Outcome(NamedTuple):
    taxonomy: Taxonomy
    description: str
    """How the file was read, in whole sentences."""
    flags: Flags = MappingProxyType({})
    """What was detected."""

    def reading(self, flags: Flags) -> Reading:
        return Reading(self.description, _summary(self.taxonomy), dict(flags))


class ChoiceError(HidecError):
    """The file may mean several things.

    Args:
        are_equals: Nothing is wrong with any of the choices, so the file is read if all that work give one tree.
    """

    def __init__(self, problem: str, *choices: Flags, are_equals: bool = False) -> None:
        super().__init__(problem)
        self.choices = choices
        self.are_equals = are_equals


Reader = Callable[[TaxonomyOptions], Outcome]


def settle(read: Reader, options: TaxonomyOptions) -> Outcome:
    """What `read` gives, or a refusal with the readings that work."""
    try:
        with held_warnings() as held:
            outcome = read(options)
    except (ChoiceError, BrokenRowError) as error:
        found = _try_choices(read, options, error)
        if not found:
            raise HidecError(str(error)) from None
        whole = [each for each in found if "skip_broken_rows" not in each.flags]
        if len(whole) != 1 or not getattr(error, "are_equals", False) or whole[0].needs_consent:
            readings = [each.outcome.reading(each.flags) for each in found]
            raise UnclearFileError(f"{error} It can be read like this:", readings) from None
        [(flags, outcome, held, _)] = whole
        outcome = outcome._replace(flags={**flags, **outcome.flags})
    for warning in held:
        warnings.warn(warning.message, stacklevel=3)
    return outcome


class _Tried(NamedTuple):
    flags: Flags
    outcome: Outcome
    held: list[warnings.WarningMessage]
    needs_consent: bool
    """Whether it took a further choice to make it work."""


def _try_choices(read: Reader, options: TaxonomyOptions, error: HidecError) -> list[_Tried]:
    """One reading for each distinct tree. A choice that meets a further doubt is tried with that one's choices."""
    found: dict[frozenset[object], _Tried] = {}
    waiting = [(flags, False) for flags in choices_of(error)]
    for flags, needs_consent in waiting:
        try:
            with held_warnings() as held:
                outcome = read(replace(options, **flags))
            found.setdefault(shape_of(outcome.taxonomy), _Tried(flags, outcome, held, needs_consent))
        except HidecError as further:
            more = [({**flags, **choice}, True) for choice in choices_of(further) if choice.keys() - flags.keys()]
            waiting += more[: max(0, _MOST_TRIED - len(waiting))]
    return list(found.values())


def choices_of(error: HidecError) -> Sequence[Flags]:
    if isinstance(error, BrokenRowError):
        return [{"skip_broken_rows": True}]
    return error.choices if isinstance(error, ChoiceError) else []


@contextmanager
def held_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Only the reading that is taken may warn."""
    with warnings.catch_warnings(record=True) as held:
        warnings.simplefilter("always")
        yield held


def shape_of(taxonomy: Taxonomy) -> frozenset[object]:
    """Equal for taxonomies with the same names in the same places, whatever their ids."""
    names = taxonomy.names
    parents = taxonomy.to_dict()["parents"]
    above = [tuple(sorted(names[parent] for parent in own)) for own in parents]
    return frozenset(Counter(zip(names, above, strict=True)).items())


def _summary(taxonomy: Taxonomy) -> str:
    deepest = int(taxonomy.levels[: len(taxonomy)].argmax())
    example = " > ".join(f"{' '.join(name.split()):.40}" for name in taxonomy.path(deepest)[:6])
    count = f"{len(taxonomy):,} label{'s' if len(taxonomy) > 1 else ''}"
    if taxonomy.depth == 1:
        return f"a flat list of {count}, such as {example}"
    return f"{count} in {taxonomy.depth} levels, such as {example}"
