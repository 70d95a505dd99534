"""The recipes, which fill in the settings that a user leaves open.

Neither paper gives its epochs or its text length, so those values of `paper` are ours.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from modeling_hidec.training.settings import BIGRU, Settings

LEXICAL_TOKENS = 2048
LEXICAL_CHANNEL = {"lexical_tokens": LEXICAL_TOKENS, "lexical_fading": 0.4}
EVIDENCE = LEXICAL_CHANNEL | {"uses_prototypes": True, "embeds_synonyms": True}
"""HiDEC's settings for all the closed-form evidence."""
NARROW_SEARCH = {"beam_size": 2, "lexical_matches": 8}
"""For `instant` on single paths, where the search is most of the work."""
LEAST_STEPS = 150
"""Small data gets more epochs than its recipe's, to reach this many steps."""
MOST_EPOCHS = 30
MOST_PATIENCE = 10
NEVER = 10**6
"""As a patience. The papers train to the last epoch, and then take the best."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`Settings` with nothing left open."""

    recipe: str
    epochs: int
    max_tokens: int
    """What the encoder reads in training."""
    batch_size: int
    learning_rate: float
    decoder_learning_rate: float
    label_learning_rate: float
    weight_decay: float = 0.01
    label_epsilon: float = 1e-8
    """Adam's epsilon in the label tables. If large, a faint gradient no longer moves a rare label a full step."""
    predict_tokens: int = 0
    """If more than `max_tokens`, the finished model reads this many. Reading them in training would cost much more."""
    frozen_share: float = 0.0
    """Above 0, the embeddings and this share of the layers are not trained, and the encoder has no dropout."""
    patience: int = 3
    epochs_if_quick: int = 0
    """The default epochs rise to this, as far as a small CPU stays within its budget."""
    warm_start: bool = True
    gradient_accumulation: int = 1
    seed: int = 0
    warmup: float = 0.1
    max_gradient_norm: float = 1.0

    @property
    def frozen(self) -> bool:
        return self.recipe in ("instant", "fast")

    @property
    def trains_on_names(self) -> bool:
        """Whether on single-path data the leaves' names are training rows too."""
        return self.recipe in ("full", "best") and self.warm_start

    @property
    def excerpt_reach(self) -> int:
        """Training that reads less than the finished model takes its excerpts from this many tokens."""
        return 2 * self.predict_tokens if self.predict_tokens > self.max_tokens and not self.frozen else 0

    @property
    def step_rows(self) -> int:
        return self.batch_size * self.gradient_accumulation

    def with_frozen_share(self, share: float, settings: Settings) -> "Plan":
        """Under `full`, the pretrained layers that are left to learn do so twice as fast, unless a rate is given."""
        has_default_rate = self.recipe == "full" and settings.learning_rate is None and recipes_for(settings) is RECIPES
        rate = 2 * RECIPES["full"].learning_rate if share and has_default_rate else self.learning_rate
        return replace(self, frozen_share=share, learning_rate=rate)

    def reading_at_most(self, tokens: int) -> "Plan":
        return replace(self, max_tokens=min(self.max_tokens, tokens), predict_tokens=min(self.predict_tokens, tokens))


RECIPES = {
    "instant": Plan(
        recipe="instant",
        epochs=0,
        max_tokens=256,
        batch_size=64,
        learning_rate=0.0,
        decoder_learning_rate=0.0,
        label_learning_rate=0.0,
    ),
    "fast": Plan(
        recipe="fast",
        epochs=6,
        max_tokens=256,
        batch_size=64,
        learning_rate=0.0,
        decoder_learning_rate=2e-3,
        label_learning_rate=5e-3,
        label_epsilon=1e-3,
    ),
    "full": Plan(
        recipe="full",
        epochs=4,
        epochs_if_quick=6,
        max_tokens=128,
        predict_tokens=256,
        batch_size=32,
        learning_rate=1e-4,
        decoder_learning_rate=1e-3,
        label_learning_rate=1e-3,
    ),
    "paper": Plan(
        recipe="paper",
        epochs=100,
        max_tokens=512,
        batch_size=64,
        learning_rate=5e-5,
        decoder_learning_rate=5e-5,
        label_learning_rate=5e-5,
        weight_decay=0.0,
        patience=NEVER,
        warm_start=False,
    ),
}
RECIPES["best"] = replace(RECIPES["full"], recipe="best", epochs_if_quick=0)
BIGRU_RECIPES = {
    "full": Plan(
        recipe="full",
        epochs=20,
        max_tokens=256,
        batch_size=32,
        learning_rate=1e-3,
        decoder_learning_rate=1e-3,
        label_learning_rate=2e-3,
        warm_start=False,
    ),
    "paper": replace(
        RECIPES["paper"], batch_size=256, learning_rate=1e-4, decoder_learning_rate=1e-4, label_learning_rate=1e-4
    ),
}
SEQ2TREE_RECIPES = {
    "full": Plan(
        recipe="full",
        epochs=3,
        max_tokens=128,
        batch_size=32,
        learning_rate=1e-3,
        decoder_learning_rate=1e-3,
        label_learning_rate=3e-3,
        warm_start=False,
    ),
    "paper": replace(RECIPES["paper"], batch_size=16, weight_decay=0.01),
}


def recipes_for(settings: Settings) -> dict[str, Plan]:
    if settings.model_type == "seq2tree":
        return SEQ2TREE_RECIPES
    return BIGRU_RECIPES if settings.encoder == BIGRU else RECIPES


def make_plan(settings: Settings, recipe: str, rows: int, accelerators: int = 0) -> Plan:
    """The recipe's values under the user's, for this many training rows. Each accelerator gets a whole batch."""
    names = {field.name for field in fields(Plan)}
    given = {name: value for name, value in vars(settings).items() if name in names and value is not None}
    plan = replace(recipes_for(settings)[recipe], **given)
    if settings.batch_size is None and accelerators:
        plan = replace(plan, batch_size=plan.batch_size * accelerators)
    plan = replace(plan, predict_tokens=settings.max_tokens or max(plan.max_tokens, plan.predict_tokens))
    plan = plan.with_frozen_share(plan.frozen_share, settings)
    if settings.epochs is None and plan.epochs:
        steps_per_epoch = math.ceil(rows / plan.step_rows)
        plan = replace(plan, epochs=max(plan.epochs, min(MOST_EPOCHS, LEAST_STEPS // steps_per_epoch)))
    if settings.patience is None:
        plan = replace(plan, patience=max(plan.patience, min(MOST_PATIENCE, plan.epochs // 2)))
    return plan


def recipe_config(settings: Settings, recipe: str, width: int = 1) -> dict[str, Any]:
    """What differs from the config's defaults: the recipe's values, then the user's. `width` is the encoder's."""
    if recipe == "paper":
        return _paper_config(settings) | (settings.config or {})
    config: dict[str, Any] = {}
    if settings.model_type == "hidec" and settings.encoder != BIGRU:
        config |= EVIDENCE
    elif settings.model_type != "flat":
        config |= LEXICAL_CHANNEL
    if recipe == "instant":
        config |= {"decoder_layers": 0, "decoder_heads": 1, "level_embedding": False, "nearest_prototypes": 16}
    if recipe == "fast" and settings.model_type == "hidec":  # Under a frozen encoder, the decoder has more to learn.
        config |= {
            "residual": True,
            "embedding_dropout": 0.0,
            "decoder_heads": math.gcd(8, width),
            "feed_forward_ratio": 4,
        }
    return config | (settings.config or {})


def _paper_config(settings: Settings) -> dict[str, Any]:
    if settings.model_type == "seq2tree":
        return {"paper_rule": True, "threshold": 0.0}
    config: dict[str, Any] = {} if settings.warm_start else {"pooled_text": False, "scale": 1.0}
    if settings.model_type == "hidec":
        config |= {
            "label_bias": bool(settings.warm_start),
            "embedding_dropout": 0.5,
            "residual": False,
            "label_spread": 300**-0.5,
            "feed_forward_ratio": 2 if settings.encoder == BIGRU else 4,
            "paper_rule": True,
            "threshold": 0.0,
            "beam_size": 256,
        }
    return config
