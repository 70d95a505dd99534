"""The settings of the runtime without torch: an `export.json`, or what it needs of a `config.json`."""

from dataclasses import dataclass, fields
from typing import Any, Self

from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.decisions import default_beam
from modeling_hidec.manifest.parts import CONFIG_FILE, EXPORT_FILE, Manifest
from modeling_hidec.manifest.settings import check_settings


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
class RuntimeSettings(ConfigValues):
    """It stands in for the config in the search and the decisions."""

    taxonomy: Taxonomy
    int8: bool = False
    pad_id: int = 0

    # Only HiDEC has these.
    paper_rule: bool = False
    hierarchy_mask: bool = True
    memory_shape: tuple[int, ...] = ()

    # Only the flat model has this.
    ancestor_repair: bool = True

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        values = manifest.settings
        check_settings(values, EXPORT_FILE if manifest.is_export else CONFIG_FILE)
        if not manifest.is_export:  # These are properties of HiDEC's config.
            values = values | {
                "beam": values["beam_size"] or default_beam(values["single_path"]),
                "decides_one_path": values["single_path"],
                "implies_ancestors": True,
                "scores_every_node": False,
                "read_tokens": max(values["max_tokens"], values["lexical_tokens"]),
            }
        known = {field.name: values[field.name] for field in fields(cls) if field.name in values}
        return cls(taxonomy=manifest.checked_taxonomy(), **known)
