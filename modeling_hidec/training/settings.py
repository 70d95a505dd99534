"""Training's options."""

from dataclasses import dataclass
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import check_values, option
from modeling_hidec.storage.options import DEVICE_HELP

BIGRU = "bigru"
DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
BEST_ENCODER = "sentence-transformers/all-mpnet-base-v2"
PAPER_ENCODER = "google-bert/bert-base-uncased"
DEFAULT_T5 = "google-t5/t5-small"
PAPER_T5 = "google-t5/t5-base"


@dataclass(frozen=True)
class Settings:
    """`None` leaves a value to the recipe or the data."""

    model: str | None = option(None, "the model type (default: hidec)", ("hidec", "seq2tree", "flat"))
    encoder: str | None = option(
        None, f"a Hub name, a folder or {BIGRU}, to read the texts (default for English: {DEFAULT_ENCODER})"
    )
    start_from: str | None = option(None, "teach these rows to an existing model", value="MODEL")
    recipe: str | None = option(
        None,
        "from quickest to most accurate; paper repeats the papers (default: full if it will be quick, else fast)",
        ("instant", "fast", "full", "best", "paper"),
    )
    epochs: int | None = option(
        None, "passes over the data; 0 leaves the network as the names and rows start it", least=0
    )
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
    mixed_precision: str | None = option(
        None, "the number format in training (default: the best that the hardware has)", ("no", "bf16", "fp16")
    )
    word_vectors: str | None = option(None, "word vectors in GloVe's text format, for the BiGRU", value="FILE")
    config: dict[str, Any] | None = option(None, "a setting of the model's config, such as residual=true; repeatable")

    def __post_init__(self) -> None:
        check_values(self)
        if self.frozen_share and self.frozen_share >= 1:
            raise HidecError("--frozen-share must be below 1. --recipe fast freezes the whole encoder.")
        if self.word_vectors and self.encoder != BIGRU:
            raise HidecError(f"--word-vectors is for the BiGRU. Add --encoder {BIGRU}.")
        if self.encoder == BIGRU and self.recipe == "fast":
            raise HidecError("The fast recipe freezes the encoder, but the BiGRU starts untrained. Use full or paper.")
        if self.recipe == "instant" and (self.epochs or self.model_type != "hidec" or self.encoder == BIGRU):
            raise HidecError("The instant recipe takes no steps and is its own model. Leave out --epochs and --model.")
        if self.recipe == "instant" and self.warm_start is False:
            raise HidecError("The instant recipe is nothing but a warm start. Leave out --no-warm-start.")
        if self.recipe == "best" and (self.model == "seq2tree" or self.encoder == BIGRU):
            raise HidecError("The best recipe tunes a large sentence encoder. Leave out --model and --encoder.")
        if self.model == "seq2tree" and (self.recipe == "fast" or self.encoder == BIGRU or self.warm_start):
            raise HidecError("Seq2Tree always fine-tunes a T5, so it has no fast recipe, BiGRU or warm start.")

    @property
    def model_type(self) -> str:
        return self.model or "hidec"

    @property
    def follows_paper(self) -> bool:
        return self.recipe == "paper" or bool((self.config or {}).get("paper_rule"))

    @property
    def encoder_name(self) -> str:
        if self.encoder:
            return self.encoder
        if self.model == "seq2tree":
            return PAPER_T5 if self.recipe == "paper" else DEFAULT_T5
        return PAPER_ENCODER if self.recipe == "paper" else DEFAULT_ENCODER


@dataclass(frozen=True)
class RunOptions:
    """Options that do not change the weights."""

    overwrite: bool = option(False, "replace an existing model, or an unfinished run with other settings")
    report_to: str | None = option(None, "Accelerate trackers, such as tensorboard or wandb, separated by commas")
    save_every: float = option(120.0, "seconds between saves of the state that a killed run resumes from", least=0)
    push_to_hub: str | None = option(None, "publish the checkpoint as this owner/name; access is checked first")
    device: str | None = option(None, DEVICE_HELP)
    quiet: bool = option(False, "show no progress")

    def __post_init__(self) -> None:
        check_values(self)
