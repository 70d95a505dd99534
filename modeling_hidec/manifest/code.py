"""The Python files in a checkpoint, which run it where this package is not installed.

A few calls still need the package: reading a file of texts or a taxonomy, `taxonomy.branch`, saving path lines, and the
full card of `push_to_hub`. Saving is among the joined modules, so that a checkpoint can save itself again.
"""

import importlib
import re
from pathlib import Path

ENTRY_MODULE = "modeling_hierarchical"
"""`auto_map` names only this file. As `modeling_hidec`, it would hide the package from a program in its folder."""
CODE_PARTS = {
    "labels_hierarchical": ("constrained_generation.labels.",),
    "evidence_hierarchical": ("modeling_hidec.evidence.",),
    "prediction_hierarchical": ("modeling_hidec.core.", "modeling_hidec.metrics."),
    "configuration_hierarchical": ("modeling_hidec.manifest.", ".configuration"),
    ENTRY_MODULE: ("",),
}
"""Each file gets the modules with one of these in their names, and what they import, unless an earlier file has it."""
OLDER_ENTRY = "hidec_entry"
OLDER_CODE = "hidec_*.py"
"""Up to format version 4 each module was a file of its own, with such a name."""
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
        if "rules" in (data.get("parameters") or {{}}):  # They may name a file on this machine.
            raise ValueError("A request cannot give rules. Give them to the pipeline in handler.py.")
        return self.classify(data["inputs"], **(data.get("parameters") or {{}}))
'''
ENDPOINT_FILES = {"handler.py": _HANDLER, "requirements.txt": "transformers>=5.17,<6\n"}
"""Inference Endpoints looks for these. Users adapt them, so they are written only where there are none."""

_FLAT_IMPORT = re.compile(r"^ *from \.(\w+) import", re.MULTILINE)


def code_files(folder: Path, entry: str) -> list[str]:
    """The file of the module `entry`, and then all that it imports from its folder. Some may be missing there."""
    names = [f"{entry}.py"]
    for name in names:  # The list grows on the way.
        if (folder / name).is_file():
            imported = _FLAT_IMPORT.findall((folder / name).read_text("utf-8", "replace"))
            names += sorted({f"{module}.py" for module in imported} - set(names))
    return names


def own_code(folder: Path) -> list[str]:
    """The Python files in a checkpoint's folder that this or an earlier release wrote, except the handler."""
    older = [name for name in code_files(folder, OLDER_ENTRY) if Path(name).match(OLDER_CODE)]
    return [name for name in (*older, *(f"{part}.py" for part in CODE_PARTS)) if (folder / name).is_file()]


def write_checkpoint_code(folder: Path, model_type: str) -> None:
    """Write the code of one model type, and remove that of an earlier release."""
    if __name__.startswith("modeling_hidec."):
        modules = (f"modeling_hidec.models.{model_type.removeprefix('hidec-')}.model", "modeling_hidec.models.pipeline")
        sources = importlib.import_module("modeling_hidec.manifest.bundling").bundle(modules, CODE_PARTS)
    else:  # This is a checkpoint's own copy.
        sources = {f"{part}.py": Path(__file__).with_name(f"{part}.py").read_text("utf-8") for part in CODE_PARTS}
    outdated = [name for name in own_code(folder) if name not in sources]
    for name, source in sources.items():
        (folder / name).write_text(source, "utf-8")
    for name in reversed(outdated):  # Those that are left after a kill can still be found.
        (folder / name).unlink()
    for name, text in ENDPOINT_FILES.items():
        if not (folder / name).exists():
            (folder / name).write_text(text, "utf-8")
