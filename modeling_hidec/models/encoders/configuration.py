"""Settings of the models that put a head on a text encoder."""

from typing import Any, ClassVar

import numpy as np
from transformers import AutoConfig

from constrained_generation.labels.node_sets import NodeSets, pair_keys
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.models.configuration import HierarchicalConfig
from modeling_hidec.models.encoders.bigru import BiGruConfig
from modeling_hidec.models.encoders.static import StaticConfig
from modeling_hidec.models.transformers_private import drop_source_path

OWN_ENCODERS = {config.model_type: config for config in (BiGruConfig, StaticConfig)}


class EncoderClassifierConfig(HierarchicalConfig):
    """
    Args:
        encoder_config: The config of any `AutoModel` encoder, of the BiGRU, or of static token vectors.
        pooled_text: Score labels against the text's pooled states, scaled to length 1. The warm start needs it.
        scale: The factor on the product of text and label vectors.
        window_tokens: The encoder reads a longer text in windows of at most this size.
        pooling: How the states become one vector: `mean`, `cls`, `max`, `lasttoken` or `weightedmean`.
        pooling_fading: As `lexical_fading`, for the tokens in a mean.
        dense_layers: The shapes of any layers that this vector then passes.
        prompt_ids: Tokens that the encoder reads before each text.
        prompt_start: How many special tokens stand before them.
        include_prompt: Whether the pooling counts the prompt and those special tokens. With None, only the latter.
    """

    sub_configs: ClassVar[dict[str, Any]] = {"encoder_config": AutoConfig}
    has_no_defaults_at_init: ClassVar[bool] = True

    encoder_config: Any = None
    pooled_text: bool = True
    scale: float = 20.0
    window_tokens: int | None = None
    pooling: str = "mean"
    pooling_fading: float = 0.0
    dense_layers: list[dict[str, Any]] | None = None
    prompt_ids: list[int] | None = None
    prompt_start: int = 0
    include_prompt: bool | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if isinstance(self.encoder_config, dict):
            values = dict(self.encoder_config)
            kind = values.pop("model_type")
            own = OWN_ENCODERS.get(kind)
            self.encoder_config = own(**values) if own else AutoConfig.for_model(kind, **values)
        super().__post_init__(**kwargs)

    @classmethod
    def room_for(cls, taxonomy: Taxonomy, gold: NodeSets, single_path: bool) -> dict[str, int]:
        """The beam should hold a row's nodes at one level, and the lexical channel their rivals too."""
        if single_path:
            return {}
        _, widths = np.unique(pair_keys(gold.rows, taxonomy.levels[gold.nodes]), return_counts=True)
        return {"beam_size": max(16, int(widths.max())), "lexical_matches": 256}

    @property
    def hidden_size(self) -> int:
        return self.encoder_config.hidden_size

    @property
    def has_bigru(self) -> bool:
        return isinstance(self.encoder_config, BiGruConfig)

    @property
    def is_static(self) -> bool:
        return isinstance(self.encoder_config, StaticConfig)

    @property
    def encoder_settings(self) -> dict[str, Any]:
        """Those that go with the encoder when it is lent to another head."""
        names = ("pooling", "dense_layers", "prompt_ids", "prompt_start", "include_prompt")
        return {name: getattr(self, name) for name in names}

    def limit_passes_to(self, tokens: float) -> None:
        """Keep what the encoder reads at once within its positions."""
        tokens -= len(self.prompt_ids or [])
        if self.window_tokens:
            self.window_tokens = int(min(self.window_tokens, tokens))
        else:
            self.max_tokens = int(min(self.max_tokens, tokens))

    def to_dict(self) -> dict[str, Any]:
        values = super().to_dict()
        if values["encoder_config"]:
            drop_source_path(values["encoder_config"])
        return values
