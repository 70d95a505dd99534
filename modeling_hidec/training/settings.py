"""Training's options, and the recipes that fill in those a user leaves open."""

import math
from dataclasses import dataclass, replace
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import check_values, option

BIGRU = "bigru"
DEFAULT_ENCODER, PAPER_ENCODER = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"
DEFAULT_T5, PAPER_T5 = "google-t5/t5-small", "google-t5/t5-base"
LEXICAL_TOKENS, LEXICAL_FADING = 2048, 0.4
LEAST_STEPS, MOST_EPOCHS = 150, 30
"""Small data gets more epochs than its recipe's, to reach this many steps."""


@dataclass(frozen=True)
class Settings:
    """`None` leaves a value to the recipe or the data."""

    model: str | None = option(None, "the model type (default: hidec)", ("hidec", "seq2tree", "flat"))
    encoder: str | None = option(
        None, f"a Hub name, a folder, or '{BIGRU}' (default: {DEFAULT_ENCODER}, or {DEFAULT_T5})"
    )
    start_from: str | None = option(None, "continue this checkpoint, with its taxonomy and model type")
    recipe: str | None = option(None, "default: full if it will be quick, else fast", ("fast", "full", "paper"))
    epochs: int | None = option(None, "passes over the data; 0 keeps the warm start", least=0)
    seed: int = option(0, "the random seed", least=0)
    single_path: bool | None = option(None, "each text has at most one label (default: if 99%% of the rows do)")
    max_tokens: int | None = option(None, "the encoder reads this many tokens, in windows if need be", least=4)
    batch_size: int | None = option(None, "rows per forward pass, shared among the processes", least=1)
    gradient_accumulation: int = option(1, "forward passes per optimizer step", least=1)
    learning_rate: float | None = option(None, "the encoder's peak learning rate", least=0)
    decoder_learning_rate: float | None = option(None, "the decoder's peak learning rate", least=0)
    label_learning_rate: float | None = option(None, "the label vectors' peak learning rate", least=0)
    frozen_share: float | None = option(None, "leave this share of the encoder's layers untrained", least=0)
    weight_decay: float | None = option(None, "AdamW's weight decay", least=0)
    patience: int | None = option(None, "stop after this many epochs that score below the best", least=1)
    warm_start: bool | None = option(None, "start label vectors from the labels' names and training texts")
    mixed_precision: str | None = option(None, "default: the best that the hardware has", ("no", "bf16", "fp16"))
    word_vectors: str | None = option(None, "word vectors in GloVe's text format, for the BiGRU")
    config: dict[str, Any] | None = option(None, "a setting of the model's config, such as residual=true; repeatable")

    def __post_init__(self) -> None:
        check_values(self)
        if self.frozen_share and self.frozen_share >= 1:
            raise HidecError("--frozen-share must be below 1. --recipe fast freezes the whole encoder.")
        if self.word_vectors and self.encoder != BIGRU:
            raise HidecError(f"--word-vectors is for the BiGRU. Add --encoder {BIGRU}.")
        if self.encoder == BIGRU and self.recipe == "fast":
            raise HidecError("The fast recipe freezes the encoder, but the BiGRU starts untrained. Use full or paper.")
        if self.model == "seq2tree" and (self.recipe == "fast" or self.encoder == BIGRU or self.warm_start):
            raise HidecError("Seq2Tree always fine-tunes a T5, so it has no fast recipe, BiGRU or warm start.")

    @property
    def model_type(self) -> str:
        return self.model or "hidec"

    @property
    def encoder_name(self) -> str:
        usual, paper = (DEFAULT_T5, PAPER_T5) if self.model == "seq2tree" else (DEFAULT_ENCODER, PAPER_ENCODER)
        return self.encoder or (paper if self.recipe == "paper" else usual)

    @property
    def recipes(self) -> dict[str, "Plan"]:
        return SEQ2TREE_RECIPES if self.model == "seq2tree" else BIGRU_RECIPES if self.encoder == BIGRU else RECIPES


@dataclass(frozen=True)
class RunOptions:
    """Options that do not change the weights."""

    overwrite: bool = option(False, "replace an existing checkpoint, or an unfinished run with other settings")
    report_to: str | None = option(None, "Accelerate trackers, such as tensorboard or wandb, separated by commas")
    save_every: float = option(120.0, "seconds between saves of the state that a killed run resumes from", least=0)
    push_to_hub: str | None = option(None, "publish the checkpoint as this owner/name; access is checked first")
    quiet: bool = option(False, "show no progress")

    def __post_init__(self) -> None:
        check_values(self)


@dataclass(frozen=True)
class Plan:
    """`Settings` with nothing left open."""

    recipe: str
    epochs: int
    max_tokens: int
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
        return self.recipe == "fast"

    @property
    def trains_on_names(self) -> bool:
        """Whether on single-path data the leaves' names are training rows too."""
        return self.recipe == "full" and self.warm_start

    @property
    def excerpt_reach(self) -> int:
        """Training that reads less than the finished model takes its excerpts from this many tokens."""
        return 2 * self.predict_tokens if self.predict_tokens > self.max_tokens and not self.frozen else 0

    @property
    def step_rows(self) -> int:
        return self.batch_size * self.gradient_accumulation

    def sparing(self, share: float, settings: Settings) -> "Plan":
        """With this `frozen_share`. Under `full`, the pretrained layers that are left to learn do so twice as fast."""
        is_open = self.recipe == "full" and settings.learning_rate is None and settings.recipes is RECIPES
        rate = 2 * RECIPES["full"].learning_rate if share and is_open else self.learning_rate
        return replace(self, frozen_share=share, learning_rate=rate)

    def reading_at_most(self, tokens: int) -> "Plan":
        return replace(self, max_tokens=min(self.max_tokens, tokens), predict_tokens=min(self.predict_tokens, tokens))


RECIPES = {
    "fast": Plan("fast", 6, 256, 64, 0.0, 2e-3, 5e-3, label_epsilon=1e-3),
    "full": Plan("full", 4, 128, 32, 1e-4, 1e-3, 1e-3, epochs_if_quick=6, predict_tokens=256),
    "paper": Plan("paper", 100, 512, 64, 5e-5, 5e-5, 5e-5, weight_decay=0.0, patience=10, warm_start=False),
}
BIGRU_RECIPES = {
    "full": Plan("full", 20, 256, 32, 1e-3, 1e-3, 2e-3, warm_start=False),
    "paper": replace(
        RECIPES["paper"], batch_size=256, learning_rate=1e-4, decoder_learning_rate=1e-4, label_learning_rate=1e-4
    ),
}
SEQ2TREE_RECIPES = {
    "full": Plan("full", 3, 128, 32, 1e-3, 1e-3, 3e-3, warm_start=False),
    "paper": replace(RECIPES["paper"], batch_size=16, weight_decay=0.01),
}


def make_plan(settings: Settings, recipe: str, rows: int) -> Plan:
    """The recipe's values under the user's, for this many training rows."""
    given = {name: getattr(settings, name, None) for name in Plan.__dataclass_fields__}
    plan = settings.recipes[recipe]
    plan = replace(plan, **{name: value for name, value in given.items() if value is not None})
    plan = replace(plan, predict_tokens=settings.max_tokens or max(plan.max_tokens, plan.predict_tokens))
    plan = plan.sparing(plan.frozen_share, settings)
    if settings.epochs is None:
        plan = replace(plan, epochs=max(plan.epochs, min(MOST_EPOCHS, LEAST_STEPS // math.ceil(rows / plan.step_rows))))
    if settings.patience is None:
        plan = replace(plan, patience=max(plan.patience, min(10, plan.epochs // 2)))
    return plan


def recipe_config(settings: Settings, recipe: str, width: int = 1) -> dict[str, Any]:
    """What differs from the config's defaults: the recipe's values, then the user's. `width` is the encoder's."""
    config: dict[str, Any] = {}
    if recipe == "fast" and settings.model_type == "hidec":  # Under a frozen encoder, the decoder has more to learn.
        config = {
            "residual": True,
            "embedding_dropout": 0.0,
            "decoder_heads": math.gcd(8, width),
            "feed_forward_ratio": 4,
        }
    elif recipe == "paper" and settings.model == "seq2tree":
        config = {"paper_rule": True, "threshold": 0.0}
    elif recipe == "paper":
        warm = bool(settings.warm_start)
        config = {} if warm else {"pooled_text": False, "scale": 1.0}
        if settings.model_type == "hidec":
            config |= {"label_bias": warm, "embedding_dropout": 0.5, "residual": False}
            config |= {"feed_forward_ratio": 2 if settings.encoder == BIGRU else 4}
            config |= {"paper_rule": True, "threshold": 0.0, "beam_size": 256}
    if recipe != "paper" and settings.model != "flat":
        config |= {"lexical_tokens": LEXICAL_TOKENS, "lexical_fading": LEXICAL_FADING}
    return config | (settings.config or {})
