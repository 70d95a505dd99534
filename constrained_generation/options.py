"""Dataclasses of options, each field of which is both a keyword argument and a command-line flag."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import Field, field, fields
from typing import Any, TypeVar

from constrained_generation.errors import HidecError

Options = TypeVar("Options")
Function = TypeVar("Function", bound=Callable[..., Any])


def option(
    default: Any,
    help: str,
    choices: tuple[str, ...] | None = None,
    least: float | None = None,
    opposite: str | None = None,
    value: str = "NAME",
) -> Any:
    """A dataclass field that describes itself.

    Args:
        help: What the option does. As in argparse, a percent sign is written `%%`.
        choices: The only values that `check_values` accepts, besides `None`.
        least: The smallest value that `check_values` accepts.
        opposite: The name of the flag that sets a `bool` to false, in place of `--no-...`.
        value: What the help calls the value, if that is a text.
    """
    metadata = {"help": help, "choices": choices, "least": least, "opposite": opposite, "value": value}
    return field(default=default, metadata=metadata)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_values(options: Any) -> None:
    """Refuse a value outside its field's choices or below its least."""
    for spec in fields(options):
        value = getattr(options, spec.name)
        if value is None:
            continue
        choices = spec.metadata["choices"]
        if choices and value not in choices:
            raise HidecError(f"{flag_of(spec.name)} must be one of {', '.join(choices)}, not {value!r}.")
        least = spec.metadata["least"]
        if least is not None and not least <= value < math.inf:
            raise HidecError(f"{flag_of(spec.name)} must be {least} or more, not {value!r}.")


def take(kind: type[Options], given: dict[str, Any], last: bool = False) -> Options:
    """Build the dataclass `kind` from the items of `given` that it has fields for, and remove these from `given`.

    Args:
        last: No other dataclass is taken from `given` afterwards, so an item that is left over is an error.
    """
    names = [spec.name for spec in fields(kind) if spec.name in given]  # type: ignore[arg-type]
    values = {name: given.pop(name) for name in names}
    if last and given:
        raise HidecError(f"There is no option {min(given)!r}.")
    return kind(**values)


def spelled_names(*values: str | Sequence[str] | None) -> list[str]:
    """Every name that options such as `text_column` may mean: a text is one name, or several with commas between."""
    names: list[str] = []
    for value in filter(None, values):
        if isinstance(value, str):
            names += [value, *value.split(",")]
        else:
            names += value
    return names


def documents_options(*dataclasses: type) -> Callable[[Function], Function]:
    """Decorates a function whose `**options` are the fields of `dataclasses`, so that `help` lists them.

    The fields are added to the docstring, and replace `**options` in `inspect.signature`. The function is not
    wrapped: it still receives only the options that its caller gave.
    """
    specs = [spec for kind in dataclasses for spec in fields(kind)]

    def document(function: Function) -> Function:
        signature = inspect.signature(function)
        parameters = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        lines = [inspect.getdoc(function) or "", "", "Keyword Args:"]
        for spec in specs:
            parameters.append(_keyword_parameter(spec))
            lines.append(f"    {spec.name}: {_description(spec)}")
        function.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        function.__doc__ = "\n".join(lines)
        return function

    return document


def _keyword_parameter(spec: Field[Any]) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(spec.name, kind, default=spec.default, annotation=spec.type)


def _description(spec: Field[Any]) -> str:
    text = spec.metadata["help"].replace("%%", "%")
    if choices := spec.metadata["choices"]:
        text += f"; one of {', '.join(choices)}"
    return text
