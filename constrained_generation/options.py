"""Dataclasses of options, each field of which is both a keyword argument and a command-line flag."""

from dataclasses import field, fields
from typing import Any, TypeVar

from constrained_generation.errors import HidecError

Options = TypeVar("Options")


def option(default: Any, help: str, choices: tuple[str, ...] | None = None, least: float | None = None) -> Any:
    return field(default=default, metadata={"help": help, "choices": choices, "least": least})


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_values(options: Any) -> None:
    """Refuse a value outside its field's choices or below its least."""
    for spec in fields(options):
        value, choices, least = getattr(options, spec.name), spec.metadata["choices"], spec.metadata["least"]
        if value is not None and choices and value not in choices:
            raise HidecError(f"{flag_of(spec.name)} must be one of {', '.join(choices)}, not {value!r}.")
        if value is not None and least is not None and not least <= value < float("inf"):
            raise HidecError(f"{flag_of(spec.name)} must be {least} or more, not {value!r}.")


def take(kind: type[Options], given: dict[str, Any], last: bool = False) -> Options:
    """Build `kind` from the items of `given` that it has fields for, and remove them. None may outlast the `last`."""
    names = [spec.name for spec in fields(kind) if spec.name in given]  # type: ignore[arg-type]
    values = {name: given.pop(name) for name in names}
    if last and given:
        raise HidecError(f"There is no option {min(given)!r}.")
    return kind(**values)
