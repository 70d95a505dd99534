"""Opens a model for prediction. An ONNX export and a checkpoint of the `instant` recipe open without torch."""

import json
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from constrained_generation.errors import HidecError
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.manifest.own_files import CONFIG_FILE, is_export
from modeling_hidec.storage.encoders import FILES, StaticClassifier, runs_without_torch
from modeling_hidec.storage.options import may_be_hub_id, split_revision


def open_model(
    source: Predictor | str | os.PathLike[str], device: str | None = None, revision: str | None = None
) -> Predictor:
    """A model that is already loaded comes back as it is."""
    if not isinstance(source, str | os.PathLike):
        if device or revision:
            raise HidecError("device and revision are for opening a saved model, and this one is already loaded.")
        return source
    with reaching(source, revision):
        if model := open_without_torch(source, device, revision):
            return model
        from modeling_hidec.storage.loading import load

        return load(source, device, revision)


def reaching(source: str | os.PathLike[str], revision: str | None) -> AbstractContextManager[None]:
    """`hub_or_cache` around all attempts to open a model. For a folder, the Hub's client is not even imported."""
    name, revision = split_revision(os.fspath(source), revision)
    if not may_be_hub_id(name):
        return nullcontext()
    from modeling_hidec.manifest.hub import hub_or_cache

    return hub_or_cache(name, revision)


def open_without_torch(source: str | os.PathLike[str], device: str | None, revision: str | None) -> Predictor | None:
    """None for a model that needs torch, and for one that cannot be found, since `load` says why."""
    if is_export(source):
        if revision or device not in (None, "cpu"):
            raise HidecError(f"{source} is a local export, which runs on the CPU. Leave out --device and --revision.")
        from modeling_hidec.storage.runtime import OnnxClassifier

        return OnnxClassifier(source)
    if device not in (None, "cpu"):
        return None
    name, revision = split_revision(os.fspath(source), revision)
    try:
        folder = _folder_with(name, revision, [CONFIG_FILE])
        settings = dict(json.loads((folder / CONFIG_FILE).read_bytes()))
        if not runs_without_torch(settings):
            return None
        folder = _folder_with(name, folder.name, FILES)  # A Hub model's folder is named after its commit.
    except (OSError, ValueError, TypeError):
        return None
    return StaticClassifier(folder, name, settings)


def _folder_with(name: str, revision: str | None, files: list[str]) -> Path:
    if not may_be_hub_id(name):
        return Path(name)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, revision=revision, allow_patterns=files))
