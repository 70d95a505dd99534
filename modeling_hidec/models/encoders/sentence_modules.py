"""Reads what a sentence-transformers encoder declares beside its weights: its pooling, Dense layers and prompt.

An encoder gives the embeddings that it gives in that library, or is refused.
"""

import json
import os
import re
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, normalizers
from torch import Tensor
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from constrained_generation.errors import HidecError
from modeling_hidec.manifest.hub import fetch
from modeling_hidec.manifest.settings import POOLING_MODES
from modeling_hidec.models.encoders.pooling import ACTIVATIONS

POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
KNOWN_ORDERS = re.compile(r"Transformer \+ Pooling( \+ (Dense|Normalize))*|StaticEmbedding( \+ Normalize)*")
WEIGHT_NAMES = {"linear.weight": "weight", "linear.bias": "bias", "residual.weight": "shortcut"}

Source = str | os.PathLike[str]


class _Module(NamedTuple):
    kind: str
    path: str


class SentenceModules(NamedTuple):
    settings: dict[str, Any]
    """For the config."""
    weights: dict[str, Tensor]
    """For `Pooling`."""
    tokenizer: PreTrainedTokenizerBase | None


def read_sentence_modules(source: Source, tokenizer: PreTrainedTokenizerBase, width: int) -> SentenceModules:
    """Empty for an encoder that declares none. `width` is that of its states."""
    modules = _modules(source)
    if not modules:
        return SentenceModules({}, {}, tokenizer)
    pooling = _module_config(source, modules[1])
    layers: list[dict[str, Any]] = []
    weights = {}
    for before, module in pairwise(modules):
        if module.kind == "Dense":
            for name, weight in _read_weights(source, module.path).items():
                weights[f"dense.{len(layers)}.{WEIGHT_NAMES[name]}"] = weight
            layers.append(_dense_layer(source, module, normalize_first=before.kind == "Normalize"))
    if layers and layers[-1]["out_features"] > width:
        _refuse(source, "its Dense layers make its vectors wider than its states")
    settings: dict[str, Any] = {"pooling": _mode(source, pooling, layers), "dense_layers": layers or None}

    prompt = _prompt(_read_json(source, "config_sentence_transformers.json") or {})
    if prompt.strip():
        encoded = tokenizer(prompt.rstrip(" "), return_special_tokens_mask=True)
        is_special = encoded["special_tokens_mask"]
        settings["prompt_start"] = is_special.index(0)
        settings["prompt_ids"] = [token for token, own in zip(encoded["input_ids"], is_special, strict=True) if not own]
        settings["include_prompt"] = pooling.get("include_prompt", True)
        if prompt.endswith(" "):
            tokenizer = _as_after_a_space(tokenizer)
    return SentenceModules(settings, weights, tokenizer)


def static_folder(source: Source) -> str | None:
    """Where a static model of model2vec or sentence-transformers keeps its files. None for any other encoder."""
    modules = _modules(source)
    return modules[0].path.strip(".") if modules and modules[0].kind == "StaticEmbedding" else None


def _modules(source: Source) -> list[_Module]:
    """In their order, which must be one that hidec can follow. Empty if they say nothing about a text's vector."""
    listed = [_Module(own["type"].rpartition(".")[2], own["path"]) for own in _read_json(source, "modules.json") or []]
    modules = [module for module in listed if module.kind != "Dropout"]
    kinds = " + ".join(module.kind for module in modules)
    if kinds in ("", "Transformer"):
        return []
    if not KNOWN_ORDERS.fullmatch(kinds):
        _refuse(source, f"its modules.json lists {kinds}")
    return modules


def _mode(source: Source, pooling: dict[str, Any], layers: list[dict[str, Any]]) -> str:
    """Newer releases of sentence-transformers name the mode, and older ones set a flag."""
    modes = pooling.get("pooling_mode") or [mode for flag, mode in POOLING_FLAGS.items() if pooling.get(flag)]
    mode = modes if isinstance(modes, str) else " and ".join(modes) or "mean"
    if mode == "mean_sqrt_len_tokens" and (not layers or layers[0]["normalize_first"]):
        return "mean"  # Only the vector's length differs, and nothing reads it.
    if mode not in POOLING_MODES:
        _refuse(source, f"it pools its tokens by {mode}")
    return mode


def _dense_layer(source: Source, module: _Module, normalize_first: bool) -> dict[str, Any]:
    """The arguments of our `Dense`."""
    config = _module_config(source, module)
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    if activation not in ACTIVATIONS:
        _refuse(source, f"its layer {module.path} has the activation {activation}")
    if {config.get("module_input_name"), config.get("module_output_name")} - {None, "sentence_embedding"}:
        _refuse(source, f"its layer {module.path} does not work on the text's vector")
    return {
        "in_features": config["in_features"],
        "out_features": config["out_features"],
        "bias": config.get("bias", True),
        "activation": activation,
        "use_residual": config.get("use_residual", False),
        "normalize_first": normalize_first,
    }


def _prompt(config: dict[str, Any]) -> str:
    """Texts and names are compared as equals, so both get the same prompt."""
    prompts = {name.lower(): text for name, text in (config.get("prompts") or {}).items()}
    names = ("classification", (config.get("default_prompt_name") or "").lower(), "query")
    return next((prompts[name] for name in names if prompts.get(name)), "")


def _as_after_a_space(tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """A text is tokenised apart from the prompt, but some tokenizers put the prompt's space into its first token."""
    if tokenizer.tokenize("a a") == 2 * tokenizer.tokenize("a"):
        return tokenizer
    # Trimming the space off that token's offsets would take off the text's first letter instead.
    backend = Tokenizer.from_str(
        tokenizer.backend_tokenizer.to_str().replace('"trim_offsets":true', '"trim_offsets":false')
    )
    backend.normalizer = normalizers.Sequence([normalizers.Prepend(" "), *filter(None, [backend.normalizer])])
    kept = {name: getattr(tokenizer, name) for name in ("model_max_length", "truncation_side")}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **kept, **tokenizer.special_tokens_map)


def _module_config(source: Source, module: _Module) -> dict[str, Any]:
    config = _read_json(source, f"{module.path}/config.json")
    if config is None:
        raise HidecError(f"The encoder {source} is incomplete: it lacks {module.path}/config.json. Get it again.")
    return config


def _read_json(source: Source, name: str) -> Any:
    file = fetch(source, name)
    return json.loads(file.read_bytes()) if file else None


def _read_weights(source: Source, folder: str) -> dict[str, Tensor]:
    if file := fetch(source, f"{folder}/model.safetensors"):
        return load_file(file)
    if file := fetch(source, f"{folder}/pytorch_model.bin"):
        return torch.load(file, "cpu", weights_only=True)
    raise HidecError(f"The encoder {source} is incomplete: it lacks the weights of {folder}. Get it again.")


def _refuse(source: Source, cause: str) -> NoReturn:
    raise HidecError(f"hidec cannot use the encoder {source} as it was trained: {cause}. Choose another --encoder.")
