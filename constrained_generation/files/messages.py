"""Parts of the readers' errors and warnings."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

from constrained_generation.errors import HidecError
from constrained_generation.files.readings import UnclearFileError

EMPTY_FILE = "the file is empty. Check that it was saved or copied whole."


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def some(items: Collection[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    shown = ", ".join(map(str, islice(items, most)))
    if len(items) > most:
        return f"{shown} and {len(items) - most:,} more"
    return shown


def quoted(texts: Collection[str], most: int = 5) -> str:
    """Like `some`, with each text in quotes and cut to 80 characters."""
    return some([f"{text!r:.80}" for text in texts], most)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Make the errors that are raised inside begin with `place`, a file or a row."""
    try:
        yield
    except HidecError as error:
        message = error.problem if isinstance(error, UnclearFileError) else str(error)
        if message.startswith((f"{place}, ", f"{place} has ")):
            raise
        starts_with_position = message.startswith(("line ", "row ", "item "))
        separator = ", " if starts_with_position else ": "
        if isinstance(error, UnclearFileError):
            raise UnclearFileError(f"{place}{separator}{message}", error.readings) from error.__cause__
        raise HidecError(f"{place}{separator}{message}") from error.__cause__
