"""Reads what a sentence-transformers encoder declares beside its weights: its pooling, Dense layers and prompt."""

import json
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedTokenizerBase
from transformers.utils import cached_file

from modeling_hidec.models.encoders.pooling import ACTIVATIONS
from modeling_hidec.models.storage.setting_checks import POOLING_MODES

POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class SentenceModules(NamedTuple):
    settings: dict[str, Any]
    """For the config."""
    weights: dict[str, Tensor]
    """For `Pooling`."""


def read_sentence_modules(
    source: str | os.PathLike[str], tokenizer: PreTrainedTokenizerBase, width: int
) -> SentenceModules:
    """Empty for an encoder that declares none. `width` is that of its states."""
    modes = []
    layers: list[dict[str, Any]] = []
    weights = {}
    for module in _read_json(source, "modules.json") or []:
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            modes = _modes(_read_json(source, f"{module['path']}/config.json") or {}) or ["unknown"]
        elif kind == "Dense":
            layer = _read_json(source, f"{module['path']}/config.json")
            for name, weight in _read_weights(source, module["path"]).items():
                weights[f"dense.{len(layers)}.{name.removeprefix('linear.')}"] = weight
            shape = {name: layer[name] for name in ("in_features", "out_features", "bias")}
            layers.append(shape | {"activation": layer["activation_function"].rpartition(".")[2]})
    if not modes:
        return SentenceModules({}, {})

    fits_width = not layers or layers[-1]["out_features"] <= width
    has_known_layers = all(layer["activation"] in ACTIVATIONS for layer in layers)
    if len(modes) > 1 or modes[0] not in POOLING_MODES or not has_known_layers or not fits_width:
        warnings.warn(f"{source}'s pooling is missing or unknown, so hidec takes the mean of the tokens.", stacklevel=3)
        return SentenceModules({}, {})
    prompt = _prompt(_read_json(source, "config_sentence_transformers.json") or {})
    settings: dict[str, Any] = {"pooling": modes[0], "dense_layers": layers or None}
    if prompt.strip():
        encoded = tokenizer(prompt.strip(), return_special_tokens_mask=True)
        is_special = encoded["special_tokens_mask"]
        settings["prompt_start"] = is_special.index(0)
        settings["prompt_ids"] = [token for token, own in zip(encoded["input_ids"], is_special, strict=True) if not own]
    return SentenceModules(settings, weights)


def static_folder(source: str | os.PathLike[str]) -> str | None:
    """Where a static model of model2vec or sentence-transformers keeps its files. None for any other encoder."""
    for module in _read_json(source, "modules.json") or []:
        if module["type"].endswith("StaticEmbedding"):
            return module["path"].strip(".")
    return None


def _modes(config: dict[str, Any]) -> list[str]:
    """Newer releases of sentence-transformers name the mode, and older ones set a flag."""
    named = config.get("pooling_mode")
    if named:
        return [named] if isinstance(named, str) else named
    return [mode for flag, mode in POOLING_FLAGS.items() if config.get(flag)]


def _prompt(config: dict[str, Any]) -> str:
    """Texts and names are compared as equals, so both get the same prompt."""
    prompts = {name.lower(): text for name, text in (config.get("prompts") or {}).items()}
    names = ("classification", (config.get("default_prompt_name") or "").lower(), "query")
    return next((prompts[name] for name in names if prompts.get(name)), "")


def _read_json(source: str | os.PathLike[str], name: str) -> Any:
    file = _find(source, name)
    return json.loads(file.read_bytes()) if file else None


def _read_weights(source: str | os.PathLike[str], folder: str) -> dict[str, Tensor]:
    if file := _find(source, f"{folder}/model.safetensors"):
        return load_file(file)
    return torch.load(cached_file(source, f"{folder}/pytorch_model.bin"), "cpu", weights_only=True)


def _find(source: str | os.PathLike[str], name: str) -> Path | None:
    try:
        return Path(cached_file(source, name))
    except OSError:
        return None
