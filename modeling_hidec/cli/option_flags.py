"""Turns a dataclass of options into flags."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import Field, fields
from types import UnionType
from typing import Any, get_args, get_origin

from constrained_generation.options import flag_of


def add_options(parser: argparse.ArgumentParser, title: str, options: Any) -> None:
    """One flag per field. A flag that is not given is left out of the result, so the field's default holds."""
    group = parser.add_argument_group(title)
    for spec in fields(options):
        help = spec.metadata["help"]
        if spec.default is not None and spec.default is not False:
            help += f" (default: {spec.default})"
        flag = flag_of(spec.name)
        if opposite := spec.metadata["opposite"]:
            either = group.add_mutually_exclusive_group()
            shared: dict[str, Any] = {"dest": spec.name, "default": argparse.SUPPRESS}
            either.add_argument(flag, help=help, action="store_true", **shared)
            either.add_argument(flag_of(opposite), help=f"the opposite of {flag}", action="store_false", **shared)
        else:
            group.add_argument(flag, help=help, default=argparse.SUPPRESS, **_parsing(spec))


def _parsing(spec: Field[Any]) -> dict[str, Any]:
    """The keywords of `add_argument` that the field's type calls for. Of a union, the first type counts."""
    kind = get_args(spec.type)[0] if isinstance(spec.type, UnionType) else spec.type
    if kind is bool and spec.default is False:
        return {"action": "store_true"}
    if kind is bool:
        return {"action": argparse.BooleanOptionalAction}
    if get_origin(kind) is dict:
        return {"action": _SetItem, "metavar": "NAME=VALUE"}
    if Sequence[str] in get_args(spec.type):
        return {"action": _OneOrSeveral, "metavar": spec.metadata["value"]}
    if spec.metadata["choices"]:
        return {"type": kind, "choices": spec.metadata["choices"]}
    return {"type": kind, "metavar": spec.metadata["value"] if kind is str else "N"}


class _OneOrSeveral(argparse.Action):
    """A flag given once stays a text, which may hold commas. Repeated, it is a list."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, item: Any, flag: str | None = None) -> None:
        earlier = getattr(namespace, self.dest, None)
        if earlier is None:
            value = item
        elif isinstance(earlier, str):
            value = [earlier, item]
        else:
            value = [*earlier, item]
        setattr(namespace, self.dest, value)


class _SetItem(argparse.Action):
    """Collects each NAME=VALUE in a dict."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, item: Any, flag: str | None = None) -> None:
        name, _, text = item.partition("=")
        try:
            value = json.loads(text.lower())
        except json.JSONDecodeError:
            parser.error(f"{flag} takes NAME=VALUE with a number, true or false, not {item!r}")
        items = getattr(namespace, self.dest, {})
        items[name.replace("-", "_")] = value
        setattr(namespace, self.dest, items)
