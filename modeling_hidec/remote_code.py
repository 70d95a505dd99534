"""Copies the code that a checkpoint or a metric needs into its folder, as flat files that import each other."""

import inspect
import re
from pathlib import Path

from constrained_generation.taxonomy import Taxonomy

ENTRY_MODULE = "hidec_entry"
TASK = "hierarchical-classification"
REQUIREMENTS = "transformers>=5.17,<6\n"
ENDPOINT_FILES = ("handler.py", "requirements.txt")
"""Inference Endpoints looks for these. Users adapt them, so they are written only where there are none."""

_OUTER_IMPORT = re.compile(r"^(\s*from )(?:constrained_generation|\.)(\.\w+ import)", re.MULTILINE)
_FLAT_IMPORT = re.compile(r"^\s*from \.(\w+) import", re.MULTILINE)


def flat_sources(entry: str, *other_homes: Path) -> dict[str, str]:
    """The module `entry` and all that it imports, by name. In a checkpoint's own code, both packages are one folder."""
    homes = (*other_homes, Path(__file__).parent, Path(inspect.getfile(Taxonomy)).parent)
    sources: dict[str, str] = {}
    waiting = [entry]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            file = next(home / f"{name}.py" for home in homes if (home / f"{name}.py").exists())
            sources[name] = _OUTER_IMPORT.sub(r"\1\2", file.read_text("utf-8"))
            waiting += _FLAT_IMPORT.findall(sources[name])
    return sources


def saved_code(folder: Path, entry: str) -> set[str]:
    """The names of the files in `folder` that the module `entry` imports, directly or not, and its own."""
    names: set[str] = set()
    waiting = [entry]
    while waiting:
        file = folder / f"{waiting.pop()}.py"
        if file.name not in names and file.is_file():
            names.add(file.name)
            waiting += _FLAT_IMPORT.findall(file.read_text("utf-8", "replace"))
    return names


def write_checkpoint_code(folder: Path) -> None:
    sources = flat_sources(ENTRY_MODULE)
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source, "utf-8")
    for name, text in zip(ENDPOINT_FILES, (sources["endpoint_handler"], REQUIREMENTS), strict=True):
        if not (folder / name).exists():
            (folder / name).write_text(text, "utf-8")
