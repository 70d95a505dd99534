"""The flags of `hidec taxonomy`, for the commands that take a taxonomy beside a table."""

import argparse
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field, fields, make_dataclass, replace
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.files.readings import UnclearFileError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import flag_of
from constrained_generation.readers.options import TaxonomyOptions
from modeling_hidec.cli.option_flags import add_options
from modeling_hidec.data.options import ReadOptions

_TABLE_OPTIONS = {spec.name for spec in fields(ReadOptions)}
_ARGUMENTS = {
    spec.name: f"taxonomy_{spec.name}" if spec.name in _TABLE_OPTIONS else spec.name for spec in fields(TaxonomyOptions)
}
"""The argument for each option. One that the table has too, such as `sheet`, becomes `taxonomy_sheet`."""
TAXONOMY_FLAGS = {flag_of(name): flag_of(argument) for name, argument in _ARGUMENTS.items()}
"""From each flag of `hidec taxonomy` to the one here."""


def add_taxonomy_flags(parser: argparse.ArgumentParser) -> None:
    renamed = []
    for spec in fields(TaxonomyOptions):
        renamed.append((_ARGUMENTS[spec.name], spec.type, field(default=spec.default, metadata=spec.metadata)))
    add_options(parser, "reading the taxonomy (all detected by default)", make_dataclass("TaxonomyFlags", renamed))


def take_taxonomy(arguments: dict[str, Any]) -> Taxonomy | None:
    """Like `read_given_taxonomy`, for a command that can do without one."""
    if arguments["taxonomy"]:
        return read_given_taxonomy(arguments)
    del arguments["taxonomy"]
    for argument in _ARGUMENTS.values():
        if argument in arguments:
            raise HidecError(f"{flag_of(argument)} says how to read a taxonomy file. Give --taxonomy too.")
    return None


def read_given_taxonomy(arguments: dict[str, Any]) -> Taxonomy:
    """Read the file that `arguments` name as the taxonomy. It and its flags are removed from them."""
    options = {name: arguments.pop(argument) for name, argument in _ARGUMENTS.items() if argument in arguments}
    with _advice_with_these_flags():
        return Taxonomy.from_file(arguments.pop("taxonomy"), **options)


@contextmanager
def _advice_with_these_flags() -> Iterator[None]:
    """A reader's message names `--sheet`, which here would choose the table's sheet."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except UnclearFileError as error:
        readings = []
        for reading in error.readings:
            options = {_ARGUMENTS[name]: value for name, value in reading.options.items()}
            readings.append(replace(reading, options=options))
        raise UnclearFileError(_with_these_flags(error.problem), readings) from error
    except HidecError as error:
        raise HidecError(_with_these_flags(str(error))) from error
    finally:
        for warning in caught:
            warnings.warn(_with_these_flags(str(warning.message)), warning.category, stacklevel=1)


def _with_these_flags(message: str) -> str:
    return re.sub(r"(?<= )--[a-z-]+", lambda flag: TAXONOMY_FLAGS.get(flag[0], flag[0]), message)
