"""Copies the code that a checkpoint needs into it, as flat files that import each other."""

import inspect
import re
from pathlib import Path

from constrained_generation.taxonomy import Taxonomy

ENTRY_MODULE = "hidec_entry"
TASK = "hierarchical-classification"

_SIBLING_IMPORT = re.compile(r"^(\s*from )constrained_generation(\.\w+ import)", re.MULTILINE)
_FLAT_IMPORT = re.compile(r"^\s*from \.(\w+) import", re.MULTILINE)


def copy_sources(folder: Path) -> None:
    """Write the entry module and all that it imports. In a checkpoint's own code, both packages are one folder."""
    homes = (Path(__file__).parent, Path(inspect.getfile(Taxonomy)).parent)
    sources: dict[str, str] = {}
    waiting = [ENTRY_MODULE]
    while waiting:
        name = waiting.pop()
        if name not in sources:
            file = next(home / f"{name}.py" for home in homes if (home / f"{name}.py").exists())
            sources[name] = _SIBLING_IMPORT.sub(r"\1\2", file.read_text("utf-8"))
            waiting += _FLAT_IMPORT.findall(sources[name])
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source, "utf-8")
