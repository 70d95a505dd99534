"""Copies the code that a checkpoint or a metric needs into its folder, as flat files that import each other."""

import inspect
import re
from pathlib import Path

from constrained_generation.taxonomy import Taxonomy

ENTRY_MODULE = "hidec_entry"
TASK = "hierarchical-classification"
REQUIREMENTS = "transformers>=5.17,<6\n"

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


def checkpoint_code() -> dict[str, str]:
    """By file name. Inference Endpoints looks for `handler.py` and `requirements.txt`."""
    files = {f"{name}.py": source for name, source in flat_sources(ENTRY_MODULE).items()}
    return files | {"handler.py": files["endpoint_handler.py"], "requirements.txt": REQUIREMENTS}
