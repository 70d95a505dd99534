"""Refuses a reading that nobody can have meant."""

from collections.abc import Sequence

from constrained_generation.files.markup import is_markup, is_uri
from constrained_generation.files.messages import quoted
from constrained_generation.readers.choices import ChoiceError

MOST_GUESSED_LEVELS = 12
"""A detected separator, or a list taken as a path, may give a tree this deep. Real taxonomies are shallower."""
_SAMPLE_NAMES = 2000


def refuse_absurd_names(names: Sequence[str]) -> None:
    """A model learns from names, and URIs or markup in their place mean that the file was misread."""
    sample = names[:: 1 + len(names) // _SAMPLE_NAMES]
    for kind, test in (("URIs", is_uri), ("markup", is_markup)):
        absurd = list(filter(test, sample))
        if len(absurd) * 3 > len(sample):
            raise ChoiceError(
                f"the labels' names would be {kind}, such as {quoted(absurd, 2)}. "
                "In a table, give --name-column with the column of names.",
                {"any_names": True},
            )
