"""Opens a checkpoint with the installed code. A checkpoint's own code is never run."""

import os

from transformers import PreTrainedConfig

from constrained_generation.errors import HidecError
from modeling_hidec.hardware import best_device, named_device
from modeling_hidec.manifest.hub import hub_or_cache
from modeling_hidec.manifest.own_files import is_export
from modeling_hidec.models.auto import MODELS
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.storage.options import may_be_hub_id, split_revision


def load(
    checkpoint: str | os.PathLike[str], device: str | None = None, revision: str | None = None
) -> HierarchicalClassifier:
    """The model in a folder or a Hub repository.

    Args:
        device: Such as `cpu`, `cuda:1` or `mps`. By default an accelerator, if there is one.
        revision: A branch, tag or commit on the Hub. `owner/name@revision` says the same.
    """
    target = best_device() if device is None else named_device(device)
    source, revision = split_revision(os.fspath(checkpoint), revision)
    if not os.path.isdir(source) and not may_be_hub_id(source):
        raise HidecError(f"There is no model folder {source}. Give the output of a training, or a Hub id (owner/name).")
    if is_export(source):
        raise HidecError(f"{source} is an ONNX export, which only predicts. Give the checkpoint that it was made from.")
    classes = {model.config_class.model_type: model for model in MODELS.values()}
    try:
        with hub_or_cache(source, revision):
            kind = PreTrainedConfig.get_config_dict(source, revision=revision)[0].get("model_type")
            if kind not in classes:
                raise HidecError(f"{source} is not a hidec checkpoint: its config.json gives the model type {kind!r}.")
            model = classes[kind].from_pretrained(source, revision=revision)
    except HidecError:
        raise
    except Exception as error:  # A damaged file fails in any way at all; tokenizers raises a bare Exception.
        remedy = (
            "Restore it from a copy" if os.path.isdir(source) else "Check its name, its revision and your access to it"
        )
        raise HidecError(f"Cannot load the model {source}: {first_line(error).rstrip('.')}. {remedy}.") from error
    if model.tokenizer is None:
        raise HidecError(f"The checkpoint {source} is damaged: it lacks a tokenizer. Restore it from a copy.")
    return model.to(target)


def first_line(error: BaseException) -> str:
    """A library's message without its pages of advice."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
