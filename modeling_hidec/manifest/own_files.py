"""Which files of a folder hidec wrote. Only those are ever replaced, removed or published."""

import json
import os
import re
from pathlib import Path
from typing import Any

from modeling_hidec.manifest.code import ENTRY_MODULE, saved_sources

CONFIG_FILE = "config.json"
RECORD_FILE = "training.json"
EXPORT_FILE = "export.json"
MODEL_TYPES = ("hidec", "hidec-flat", "hidec-seq2tree")

_CHECKPOINT_DATA = re.compile(
    r"(config|generation_config|taxonomy|tokenizer|tokenizer_config|training)\.json|chat_template\.jinja"
    r"|model(-\d{5}-of-\d{5})?\.safetensors(\.index\.json)?"
)
_EXPORT_DATA = re.compile(
    r"(export|taxonomy|tokenizer)\.json|tables\.safetensors|(encoder|head|pooling)\.onnx(\.data)?"
)


def checkpoint_files(folder: Path) -> set[str]:
    """Empty unless the folder is a checkpoint. The card and the endpoint's two files are the user's to edit."""
    if _json_object(folder / CONFIG_FILE).get("model_type") not in MODEL_TYPES:
        return set()
    code = saved_sources(folder, ENTRY_MODULE)
    names = _matching(folder, _CHECKPOINT_DATA) | {f"{name}.py" for name, source in code.items() if source}
    if "settings" not in _json_object(folder / RECORD_FILE):  # A user's training data may have this name.
        names.discard(RECORD_FILE)
    return names


def is_export(source: str | os.PathLike[str]) -> bool:
    return os.path.isfile(os.path.join(source, EXPORT_FILE))


def export_files(folder: Path) -> set[str]:
    """Empty unless the folder is an ONNX export."""
    if "closing_tokens" not in _json_object(folder / EXPORT_FILE):
        return set()
    return _matching(folder, _EXPORT_DATA)


def _matching(folder: Path, pattern: re.Pattern[str]) -> set[str]:
    return {file.name for file in folder.iterdir() if pattern.fullmatch(file.name)}


def _json_object(file: Path) -> dict[str, Any]:
    try:
        value = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}
