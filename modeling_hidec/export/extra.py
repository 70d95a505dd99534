"""Imports a library of the `onnx` extra."""

import importlib
from typing import Any

from constrained_generation.errors import HidecError


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise HidecError(f'ONNX needs {error.name}. In hidec\'s folder, run: pip install ".[onnx]"') from error
