"""How to read a table. Whatever is not given is detected."""

from collections.abc import Sequence
from dataclasses import dataclass

from constrained_generation.files.table import TableOptions
from constrained_generation.options import option, spelled_names


@dataclass(frozen=True)
class TextOptions(TableOptions):
    text_column: str | Sequence[str] | None = option(None, "the column with the texts; several, as A,B, are joined")
    format: str | None = option(
        None, "a text file's form: a table with a header, JSON, or one text a line", ("table", "json", "lines")
    )
    dataset_config: str | None = option(None, "the configuration of a Hub data set")
    split: str | None = option(None, "the split of a Hub data set (default: train for training, else test)")


@dataclass(frozen=True)
class ReadOptions(TextOptions):
    label_column: str | Sequence[str] | None = option(None, "the column with the labels; several, as A,B, are levels")
    path_separator: str | None = option(None, "what stands between the names of a path, or none")
    label_separator: str | None = option(None, "what stands between the labels in one cell, or none")
    label_lists: str | None = option(
        None,
        "whether a list, or several label columns, are one path, several labels, or a 0 or 1 for each label",
        ("path", "labels", "indicators"),
    )
    blank_labels: str | None = option(
        None,
        "whether a blank label means not labelled yet (the default), belongs nowhere, or the same as the row above",
        ("no-label", "unlabelled", "above"),
    )
    exact_codes: bool = option(False, "take a code such as 11 as it stands, though the taxonomy has 011 too")
    skip_unknown: bool = option(False, "skip the rows with a label that the taxonomy does not settle, and count them")
    weight_column: str | None = option(None, "a column with how much each row counts in training and in evaluation")


class KeepingCells(ReadOptions):
    """The examples also get all their rows' cells, for rules to look at."""


@dataclass(frozen=True)
class LimitColumns:
    start_column: str | None = option(None, "a column with the branch that each row is known to be in")
    allow_column: str | None = option(None, "a column with each row's allowed branches: a list, or separated by |")
    block_column: str | None = option(None, "a column with each row's blocked branches")
    exact_codes: bool = option(False, "in these and in --rules, take 11 as it stands, though the taxonomy has 011 too")


def named_columns(options: TextOptions) -> list[str]:
    """Every text that the options may mean as a column's name."""
    if isinstance(options, ReadOptions):
        return spelled_names(options.text_column, options.label_column, options.weight_column)
    return spelled_names(options.text_column)
