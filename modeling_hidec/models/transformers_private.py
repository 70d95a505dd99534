"""Every use of a private name of transformers. A checkpoint's copy of this file must run on later versions.

The hooks that transformers documents for subclasses, such as `_init_weights`, are not private in this sense.
"""

from typing import Any

from transformers import PreTrainedConfig


class AnyAttention:
    """Lets `attn_implementation` through to a model's encoder, which checks it for itself."""

    _supports_sdpa = True
    _supports_flash_attn = True


def attention_of(config: PreTrainedConfig) -> str | None:
    return config._attn_implementation


def set_attention(config: PreTrainedConfig, name: str | None) -> None:
    """For the config and those nested in it."""
    config._attn_implementation = name


def set_own_attention(config: PreTrainedConfig, name: str | None) -> None:
    """For the config alone."""
    config._attn_implementation_internal = name


def drop_source_path(config_values: dict[str, Any]) -> None:
    """A nested config would save the name of the folder that it came from, which may be private."""
    config_values.pop("_name_or_path", None)
