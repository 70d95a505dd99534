"""Opens a saved model with the installed code. An export and the default kinds of checkpoint open without torch."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from constrained_generation.errors import HidecError
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.manifest.parts import (
    CONFIG_FILE,
    MODEL_TYPES,
    RECORD_FILE,
    TAXONOMY_FILE,
    TOKENIZER_FILE,
    TOKENIZER_SETTINGS_FILE,
    VERSIONS,
    WEIGHTS_FILE,
    Manifest,
    explaining_failure,
    is_export,
)
from modeling_hidec.storage.encoders import StaticEncoder
from modeling_hidec.storage.runtime import OnnxClassifier, Runtime
from modeling_hidec.storage.transformer import TransformerEncoder, is_supported

if TYPE_CHECKING:
    from modeling_hidec.models.classifier import HierarchicalClassifier

ADAPTER_FILE = "adapter_config.json"
"""transformers applies a PEFT adapter that was saved beside the weights."""
RUNTIME_FILES = [WEIGHTS_FILE, TAXONOMY_FILE, TOKENIZER_FILE, TOKENIZER_SETTINGS_FILE, RECORD_FILE, ADAPTER_FILE]
GPU_TOOLS = ("nvidia-smi", "rocm-smi", "xpu-smi")
"""A GPU's driver installs one of these. Only then is torch worth importing, to ask for the GPU."""

Model = Predictor | str | os.PathLike[str]
"""One that is loaded, the folder of a checkpoint or of an export, or a Hub id."""


def load(
    checkpoint: str | os.PathLike[str], device: str | None = None, revision: str | None = None
) -> "HierarchicalClassifier":
    """The model in a folder or a Hub repository.

    Args:
        device: Such as `cpu`, `cuda:1` or `mps`. By default an accelerator, if there is one.
        revision: A branch, tag or commit on the Hub. `owner/name@revision` says the same.
    """
    if is_export(checkpoint):
        raise HidecError(
            f"{checkpoint} is an ONNX export, which only predicts. Give the checkpoint that it was made from."
        )
    with _manifest_of(checkpoint, revision) as (manifest, commit):
        return _in_torch(manifest, device, commit)


def open_model(source: Model, device: str | None = None, revision: str | None = None) -> Predictor:
    """For prediction. A model that is already loaded comes back as it is."""
    if not isinstance(source, str | os.PathLike):
        if device or revision:
            raise HidecError("device and revision are for opening a saved model, and this one is already loaded.")
        return source
    if is_export(source):
        if revision or device not in (None, "cpu"):
            raise HidecError(f"{source} is a local export, which runs on the CPU. Leave out --device and --revision.")
        return OnnxClassifier(source)
    with _manifest_of(source, revision) as (manifest, commit):
        with _explained(manifest.source):
            if runtime := _without_torch(manifest, device, commit):
                return runtime
        return _in_torch(manifest, device, commit)


def _without_torch(manifest: Manifest, device: str | None, commit: str | None) -> Runtime | None:
    """Anything unusual is left to the checkpoint's own loader, which can run it or explain it.

    Weights in shards and a tokenizer that is written in Python show in the files. Settings that do not fit the weights
    show in a first text, which also builds the tables that threads will share.
    """
    encoder = _encoder_without_torch(manifest.settings, device)
    if encoder is None:
        return None
    if commit:
        from huggingface_hub import snapshot_download

        snapshot_download(manifest.source, revision=commit, allow_patterns=RUNTIME_FILES)
    present = {file.name for file in manifest.folder.iterdir()}
    if ADAPTER_FILE in present or not {WEIGHTS_FILE, TOKENIZER_FILE} <= present:
        return None
    try:
        runtime = Runtime(manifest, encoder)
        runtime.score_tokens(runtime.tokenize(["a"]))
    except HidecError:
        raise
    except (LookupError, TypeError, ValueError):
        return None
    return runtime


def _encoder_without_torch(
    settings: dict[str, Any], device: str | None
) -> type[StaticEncoder | TransformerEncoder] | None:
    """From a `config.json`."""
    encoder = settings.get("encoder_config")
    is_known = settings.get("format_version") in range(4, VERSIONS[CONFIG_FILE] + 1) and isinstance(encoder, dict)
    has_parts = all(map(settings.get, ("has_prototypes", "lexical_size", "label_bias")))
    is_plain = settings.get("dtype") == "float32" and not any(map(settings.get, ("dense_layers", "prompt_ids")))
    if not (is_known and has_parts and is_plain) or device not in (None, "cpu"):
        return None
    if settings["encoder_config"].get("model_type") == "hidec-static":
        return StaticEncoder if settings.get("pooling") == "mean" and settings.get("decoder_layers") == 0 else None
    if device is None and any(map(shutil.which, GPU_TOOLS)):
        return None
    return TransformerEncoder if settings.get("pooling") in ("mean", "cls") and is_supported(settings) else None


@contextmanager
def _manifest_of(source: str | os.PathLike[str], revision: str | None) -> Iterator[tuple[Manifest, str | None]]:
    """A checkpoint's, with its commit if it is on the Hub. For a folder, the Hub's client is not even imported."""
    name, revision = _split_revision(os.fspath(source), revision)
    if os.path.isdir(name):
        yield Manifest(Path(name, CONFIG_FILE), name), None
        return
    if "/" not in name or name.startswith((".", "/")) or os.path.exists(name):
        raise HidecError(f"There is no model folder {name}. Give the output of a training, or a Hub id (owner/name).")
    from modeling_hidec.manifest.hub import fetch, hub_or_cache

    with hub_or_cache(name, revision):
        with _explained(name):
            file = fetch(name, CONFIG_FILE, revision=revision)
        if file is None:
            raise HidecError(f"{name} is not a hidec checkpoint: it has no {CONFIG_FILE}.")
        yield Manifest(file, name), file.parent.name  # The cache names a folder after its commit.


def _in_torch(manifest: Manifest, device: str | None, commit: str | None) -> "HierarchicalClassifier":
    from modeling_hidec.hardware import named_device
    from modeling_hidec.models.auto import MODELS

    target = named_device(device)
    kind = manifest.settings.get("model_type")
    if kind not in MODEL_TYPES:
        raise HidecError(f"{manifest.source} is not a hidec checkpoint: its config.json gives the model type {kind!r}.")
    with _explained(manifest.source):
        model = MODELS[kind.removeprefix("hidec-")].from_pretrained(manifest.source, revision=commit)
    if model.tokenizer is None:
        manifest.refuse("it lacks a tokenizer")
    return model.to(target)


def _explained(name: str) -> AbstractContextManager[None]:
    remedy = "Restore it from a copy." if os.path.isdir(name) else "Check its name, its revision and your access to it."
    return explaining_failure(f"the model {name}", remedy)


def _split_revision(source: str, revision: str | None) -> tuple[str, str | None]:
    """The model's name and its revision, which a Hub id may also give as `owner/name@revision`."""
    if os.path.exists(source):
        if revision:
            raise HidecError(f"--revision is for a model on the Hub, but {source} is on this machine. Leave it out.")
        return source, None
    name, _, named_revision = source.partition("@")
    if named_revision and revision and named_revision != revision:
        raise HidecError(f"{source} names one revision and --revision another. Give only one.")
    return name, named_revision or revision
