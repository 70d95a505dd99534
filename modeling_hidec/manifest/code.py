"""Copies a module and all that it imports into one folder, as the flat files that transformers can follow.

`modeling_hidec.inference.paths` becomes `hidec_inference_paths.py`. The prefix avoids the names of users' files.
"""

import importlib.util
import re
from collections.abc import Callable
from pathlib import Path

ENTRY_MODULE = "hidec_entry"
TASK = "hierarchical-classification"

_HANDLER = f'''"""Serves this checkpoint on Inference Endpoints."""

from typing import Any

from transformers import pipeline


class EndpointHandler:
    def __init__(self, path: str = "") -> None:
        self.classify = pipeline("{TASK}", model=path or ".", trust_remote_code=True)

    def __call__(self, data: dict[str, Any]) -> list[Any]:
        """`data` has a text or a list of texts as `inputs`, and the pipeline's options as `parameters`."""
        if not isinstance(data.get("inputs"), str | list | dict):
            raise ValueError('Send {{"inputs": "a text"}} or {{"inputs": ["a text", ...]}}.')
        return self.classify(data["inputs"], **(data.get("parameters") or {{}}))
'''
ENDPOINT_FILES = {"handler.py": _HANDLER, "requirements.txt": "transformers>=5.17,<6\n"}
"""Inference Endpoints looks for these. Users adapt them, so they are written only where there are none."""

_PACKAGE_IMPORT = re.compile(r"^( *from )((?:constrained_generation|modeling_hidec)\.[\w.]+)(?= import)", re.MULTILINE)
_FLAT_IMPORT = re.compile(r"^ *from \.(\w+) import", re.MULTILINE)


def flat_name(module: str) -> str:
    inner = module.partition(".")[2].removeprefix("models.")
    return "hidec_" + inner.replace(".", "_")


def package_sources(entry: str) -> dict[str, str]:
    """The source of a module of the package and of all that it imports, by the modules' full names."""

    def read(module: str) -> str:
        spec = importlib.util.find_spec(module)
        assert spec is not None and spec.origin is not None
        return Path(spec.origin).read_text("utf-8")

    return _with_imports(entry, read, lambda source: [module for _, module in _PACKAGE_IMPORT.findall(source)])


def flat_sources(entry: str) -> dict[str, str]:
    """`package_sources` by their flat names, with the imports rewritten to match."""
    return {
        flat_name(module): _PACKAGE_IMPORT.sub(lambda match: f"{match[1]}.{flat_name(match[2])}", source)
        for module, source in package_sources(entry).items()
    }


def saved_sources(folder: Path, entry: str) -> dict[str, str]:
    """The flat module `entry` in a folder and all that it imports. One that the folder lacks has an empty source."""

    def read(module: str) -> str:
        file = folder / f"{module}.py"
        return file.read_text("utf-8", "replace") if file.is_file() else ""

    return _with_imports(entry, read, _FLAT_IMPORT.findall)


def write_checkpoint_code(folder: Path) -> None:
    if __name__.startswith("modeling_hidec."):
        sources = flat_sources("modeling_hidec.models.entry")
    else:  # This is a checkpoint's own copy.
        sources = saved_sources(Path(__file__).parent, ENTRY_MODULE)
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source, "utf-8")
    for name, text in ENDPOINT_FILES.items():
        if not (folder / name).exists():
            (folder / name).write_text(text, "utf-8")


def _with_imports(entry: str, read: Callable[[str], str], imports_of: Callable[[str], list[str]]) -> dict[str, str]:
    sources: dict[str, str] = {}
    waiting = [entry]
    while waiting:
        module = waiting.pop()
        if module not in sources:
            sources[module] = read(module)
            waiting += imports_of(sources[module])
    return sources
