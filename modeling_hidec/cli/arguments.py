"""Flags that several commands share, and flags made from dataclasses of options."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import fields
from types import UnionType
from typing import Any, get_args, get_origin

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import flag_of


def add_options(parser: argparse.ArgumentParser, title: str, options: Any) -> None:
    """One flag per field. A flag that is not given is left out of the result, so the field's default holds."""
    group = parser.add_argument_group(title)
    for spec in fields(options):
        kind = get_args(spec.type)[0] if isinstance(spec.type, UnionType) else spec.type
        how: dict[str, Any]
        if kind is bool:
            how = {"action": "store_true" if spec.default is False else argparse.BooleanOptionalAction}
        elif get_origin(kind) is dict:
            how = {"action": _SetItem, "metavar": "NAME=VALUE"}
        elif Sequence[str] in get_args(spec.type):
            how = {"action": _OneOrSeveral, "metavar": "NAME"}
        else:
            choices = spec.metadata["choices"]
            how = {"type": kind, "choices": choices, "metavar": None if choices else "NAME" if kind is str else "N"}
        shown = "" if spec.default is None or spec.default is False else f" (default: {spec.default})"
        group.add_argument(flag_of(spec.name), help=spec.metadata["help"] + shown, default=argparse.SUPPRESS, **how)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint's folder or Hub id; its own code is never run")
    parser.add_argument("--leaves-only", action="store_true", help="never answer with an inner node")
    parser.add_argument("--threshold", type=float, metavar="P", help="the least score of a multi-path answer")
    parser.add_argument(
        "--precision", type=float, metavar="P", help="stop at a parent, or abstain, to keep this share of answers right"
    )
    parser.add_argument("--min-score", type=float, metavar="P", help="stop at the deepest node with this score")
    parser.add_argument("--max-depth", type=int, metavar="N", help="answer no deeper than this level")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def add_output_arguments(parser: argparse.ArgumentParser, help: str, required: bool = True) -> None:
    parser.add_argument("--output", metavar="DIR", required=required, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace what an earlier run saved there")
    parser.add_argument("--quiet", action="store_true", help="show no progress")


def quieten_libraries() -> None:
    """transformers would draw a bar for each load and save, and report weights that a head does not use."""
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **{**kwargs, "delay": 5}))


class _OneOrSeveral(argparse.Action):
    """A flag given once stays a text, which may hold commas. Repeated, it is a list."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, item: Any, flag: str | None = None) -> None:
        before = getattr(namespace, self.dest, None)
        setattr(
            namespace, self.dest, item if before is None else [*([before] if isinstance(before, str) else before), item]
        )


class _SetItem(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, item: Any, flag: str | None = None) -> None:
        name, _, text = item.partition("=")
        try:
            value = json.loads(text.lower())
        except json.JSONDecodeError:
            parser.error(f"{flag} takes NAME=VALUE with a number, true or false, not {item!r}")
        setattr(namespace, self.dest, getattr(namespace, self.dest, {}) | {name.replace("-", "_"): value})


def read_taxonomy(file: str, language: str | None) -> Taxonomy:
    try:
        return Taxonomy.from_file(file, language=language)
    except HidecError as error:
        if " --" not in str(error).replace(" --language", ""):
            raise
        raise HidecError(
            f"{error} Do so in `hidec taxonomy {file} --output taxonomy.json`, and use the file that it saves."
        ) from error
