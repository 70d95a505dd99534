"""An export's files, and the settings in its `export.json`."""

from dataclasses import dataclass, fields
from typing import Any, Self

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import default_beam
from modeling_hidec.manifest.settings import check_settings

FORMAT_VERSION = 4
ENCODER_FILE = "encoder.onnx"
HEAD_FILE = "head.onnx"
POOLING_FILE = "pooling.onnx"
TABLES_FILE = "tables.safetensors"
TAXONOMY_FILE = "taxonomy.json"
TOKENIZER_FILE = "tokenizer.json"


@dataclass(kw_only=True)
class ConfigValues:
    """What is copied from the checkpoint's config, under the same names. Older versions lack those with a default."""

    threshold: float
    calibration: dict[str, Any] | None
    beam: int
    decides_one_path: bool
    implies_ancestors: bool
    scores_every_node: bool
    max_tokens: int
    read_tokens: int
    window_tokens: int | None
    pooled_text: bool
    logit_scale: float
    lexical_weight: float
    name_weight: float
    child_bias: float
    parent_weight: float = 0.0
    mass_weight: float = 0.0
    nearest_prototypes: int = 64
    matches_letters: bool = False
    lexical_fading: float = 0.0
    lexical_matches: int = 64
    text_columns: list[str] | None = None


@dataclass(kw_only=True)
class ExportSettings(ConfigValues):
    """It stands in for the config in the search and the decisions."""

    taxonomy: Taxonomy
    format_version: int
    int8: bool
    pad_id: int
    closing_tokens: int
    # Only HiDEC has these.
    paper_rule: bool = False
    hierarchy_mask: bool = True
    memory_shape: tuple[int, ...] = ()
    # Only the flat model has this.
    ancestor_repair: bool = True

    @classmethod
    def from_json(cls, values: dict[str, Any], taxonomy: Taxonomy) -> Self:
        check_settings(values, "export.json")
        names = {field.name for field in fields(cls)}
        return cls(taxonomy=taxonomy, **{name: value for name, value in values.items() if name in names})

    @classmethod
    def from_config(cls, values: dict[str, Any], taxonomy: Taxonomy, closing_tokens: int) -> Self:
        """From the `config.json` of a HiDEC with a lexical channel, for running it without its config class."""
        check_settings(values, "config.json")
        derived = {
            "beam": values["beam_size"] or default_beam(values["single_path"]),
            "decides_one_path": values["single_path"],
            "implies_ancestors": True,
            "scores_every_node": False,
            "read_tokens": max(values["max_tokens"], values["lexical_tokens"]),
            "int8": False,
            "pad_id": 0,
            "closing_tokens": closing_tokens,
        }
        return cls.from_json(values | derived, taxonomy)


def check_version(values: dict[str, Any]) -> None:
    version = values["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise HidecError(f"The export has format version {version!r}. Upgrade hidec.")
