"""Reads taxonomy files: one module per form, chosen from the content."""

import json
import os

from ..errors import HidecError
from ..taxonomy import Taxonomy
from .edges import read_edges
from .path_lines import read_path_lines
from .text import open_text


def read_taxonomy(path: str | os.PathLike[str]) -> Taxonomy:
    """The taxonomy in a file of path lines, of parent-child edges, or of our own JSON."""
    with open_text(path) as file:
        text = file.read()
    lines = [(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip()]
    try:
        if text.lstrip().startswith("{"):
            return Taxonomy.from_dict(json.loads(text))
        return read_edges(lines) if any("\t" in line.strip() for _, line in lines) else read_path_lines(lines)
    except (HidecError, json.JSONDecodeError) as error:
        raise HidecError(f"{path}: {error}") from error
