"""How to read a table."""

from dataclasses import dataclass

from ..options import option


@dataclass(frozen=True)
class ReadOptions:
    text_column: str = option("text", "the column with the texts")
    label_column: str | None = option(None, "the column with the labels (default: 'labels' or 'label')")
    dataset_config: str | None = option(None, "the configuration of a Hub data set")
    split: str | None = option(None, "the split of a Hub data set (default: train for training, else test)")
