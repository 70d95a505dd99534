"""Imports a library that only one of the package's extras installs."""

import importlib
from typing import Any

from constrained_generation.errors import HidecError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        missing = error.name or module
        raise HidecError(f'this needs {missing}. In hidec\'s folder, run: pip install ".[{extra}]"') from error
