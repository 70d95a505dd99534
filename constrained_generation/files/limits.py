"""How much a file may hold. Each limit is far above real use, and keeps a damaged file from filling the memory."""

from constrained_generation.errors import HidecError

MAX_BYTES = 2**30
"""The unpacked size of a file that is read whole."""
MAX_NODES = 10_000_000
"""Nodes in a taxonomy."""
MAX_CELL = 2**24
"""Characters in a cell, or in a line."""
MAX_NESTING = 500
"""Names in a written path, and levels in an outline or in JSON or YAML."""
MAX_ALIASED = 1_000_000
"""Values that YAML aliases stand for, all together."""
MAX_ENTITY = 1_000
"""Characters that one XML entity stands for."""


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise HidecError(f"{what} is over the limit of {limit:,}. Check that the file is whole and the one you meant.")
