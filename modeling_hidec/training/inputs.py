"""Reads and checks all of a training's data before any long work."""

import hashlib
import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints
from constrained_generation.errors import HidecError
from constrained_generation.labels.node_sets import NodeSets
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.core.known import Entries, replaced
from modeling_hidec.data.data_sets import is_data_set, load_splits
from modeling_hidec.data.examples import Examples, read_examples, with_taxonomy
from modeling_hidec.data.known import Resolved, read_index, row_entries
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.data.sheet_columns import RANDOM
from modeling_hidec.data.tables import Source
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.progress import Progress
from modeling_hidec.training.settings import Settings
from modeling_hidec.training.split import SMALL_ROWS, copy_groups, hold_out, is_learnt

SINGLE_PATH_SHARE = 0.99


@dataclass(frozen=True)
class Labelled:
    texts: list[str]
    labels: list[list[int]]
    origins: list[str] = field(default_factory=list)
    """How each row of a review sheet came to be labelled. It is blank for other rows, or empty for all."""
    weights: list[float] = field(default_factory=list)
    """How much each row counts, 1 on average. Empty if all count alike."""

    @classmethod
    def of(cls, rows: Resolved) -> "Labelled":
        weights = np.array(rows.examples.weights)
        scaled = (weights / weights.mean()).tolist() if len(set(weights)) > 1 else []
        return cls(rows.examples.texts, rows.labels, rows.examples.origins, scaled)

    def where(self, keep: Bools) -> "Labelled":
        columns: list[list[Any]] = [self.texts, self.labels, self.origins, self.weights]
        return Labelled(*(list(compress(column, keep)) for column in columns))

    def digest(self) -> str:
        return hashlib.sha256(json.dumps([self.texts, self.labels]).encode()).hexdigest()[:16]

    def __add__(self, other: "Labelled") -> "Labelled":
        weights = [weight for own in (self, other) for weight in own.weights or [1.0] * len(own.texts)]
        weights = weights if self.weights or other.weights else []
        return Labelled(self.texts + other.texts, self.labels + other.labels, self.origins + other.origins, weights)


@dataclass(frozen=True)
class Inputs:
    taxonomy: Taxonomy
    train: Labelled
    validation: Labelled
    """Empty if the data is too small to spare any rows."""
    is_held_out: bool
    """Whether the validation rows were taken from the training table."""
    is_small: bool
    """Whether folds calibrate the model. Any validation rows then serve only the promise."""
    single_path: bool
    text_columns: list[str]
    taught: Labelled = field(default_factory=lambda: Labelled([], []))
    """Further training rows, which are never held out: an index's entries, and those that a teacher labelled."""
    unchecked: Sequence[str | None] = ()
    """As in `ValidationRoles`."""
    known: Entries = field(default_factory=dict)
    """Of all rows that people labelled."""
    abbreviations: dict[str, str] = field(default_factory=dict)

    def with_taught_rows(self, taught: Labelled) -> "Inputs":
        return replace(self, train=self.train + taught, taught=taught)

    @property
    def nodes_without_examples(self) -> int:
        nodes = NodeSets.from_lists(self.train.labels).with_ancestors(self.taxonomy).nodes
        return len(self.taxonomy) - len(np.unique(nodes))


def read_inputs(
    data: Source,
    validation: Source | None,
    index: Source | None,
    taxonomy: Taxonomy | None,
    options: ReadOptions,
    settings: Settings,
    trained_columns: Sequence[str] | None,
    progress: Progress,
) -> Inputs:
    """The split is a first one. `separate_copies` settles it, once the model's tokenizer is known."""
    parts = _read_parts(data, validation, options, taxonomy, trained_columns)
    taxonomy, parts = with_taxonomy(parts, taxonomy, progress)
    resolved = [Resolved(part, part.resolve(taxonomy).to_lists()) for part in parts]
    labelled = list(map(Labelled.of, resolved))
    known = row_entries(resolved, progress)
    taught = Labelled([], [])
    if index is not None:
        entries = read_index(index, taxonomy, parts[0].text_columns, progress)
        known = replaced(known, row_entries([entries], progress))
        taught = Labelled.of(entries)
    train = labelled[0]
    if not any(train.labels) and not settings.start_from:
        raise HidecError("No training row has a label, so there is nothing to learn.")
    share = float(np.mean([len(nodes) <= 1 for nodes in train.labels]))
    single_path = share >= SINGLE_PATH_SHARE if settings.single_path is None else settings.single_path
    answers = "one label" if single_path else "one label or several"
    several = f" {1 - share:.1%} of the rows have several." if share < 1 else ""
    progress.say(f"{len(taxonomy):,} categories, {taxonomy.depth} deep. A text will get {answers}.{several}")
    is_held_out = len(labelled) == 1
    is_small = is_held_out and len(train.texts) < SMALL_ROWS and settings.recipe != "paper"
    if is_held_out:
        groups = copy_groups(train.texts)
        held = hold_out(groups, np.ones(len(groups), bool), settings.seed, is_small, train.origins)
        labelled = [train.where(~held), train.where(held)]
    training_rows, validation_rows = labelled
    columns = parts[0].text_columns
    inputs = Inputs(taxonomy, training_rows, validation_rows, is_held_out, is_small, single_path, columns)
    return replace(inputs, taught=taught, unchecked=parts[-1].unchecked, known=known)


class Separation(NamedTuple):
    inputs: Inputs
    training_groups: Ints
    """Each training row's group of copies."""
    validation_groups: Ints
    is_new: Bools
    """Marks the training rows that the model has not learnt before."""


def separate_copies(inputs: Inputs, model: HierarchicalClassifier, is_continued: bool, seed: int) -> Separation:
    """Settle the split, so that no validation row is a copy of a text that the model learns or has learnt."""
    rows = inputs.train + inputs.validation
    groups = copy_groups(rows.texts, model.tokenize)
    trains = np.arange(len(groups)) < len(inputs.train.texts)
    is_new = ~is_learnt(model, rows.texts, groups)
    if is_continued and not model.knows_its_texts:  # Only the user can tell, by a validation file or by a new sheet.
        is_vouched_for = np.isin(rows.origins, [RANDOM]) if inputs.is_held_out else ~trains
        is_new &= np.isin(groups, groups[is_vouched_for])
    validates = is_new & (groups >= len(inputs.train.texts))  # A group is numbered by its first row.
    copies = int((~trains & ~validates).sum())
    if inputs.is_held_out and (copies or not is_new.all()):
        validates = hold_out(groups, is_new, seed, inputs.is_small, rows.origins)
        trains = ~validates
    elif copies:
        warnings.warn(
            f"{copies:,} of the {len(inputs.validation.texts):,} validation rows are also training rows, or near "
            "copies of some. They cannot test the model, so they are left out.",
            stacklevel=2,
        )
    separated = replace(inputs, train=rows.where(trains), validation=rows.where(validates))
    return Separation(separated, groups[trains], groups[validates], is_new[trains])


def describe_inputs(inputs: Inputs, progress: Progress) -> None:
    others = f", and checking on {len(inputs.validation.texts):,} others" if inputs.validation.texts else ""
    progress.say(f"Learning from {len(inputs.train.texts):,} rows{others}.")
    if unseen := inputs.nodes_without_examples:
        progress.say(f"{unseen:,} of the {len(inputs.taxonomy):,} categories have no labelled row to learn from yet.")
    if not inputs.validation.texts and not inputs.is_small:
        progress.say("No rows can be spared to check the model on. Give some as --validation FILE.")


def _read_parts(
    data: Source,
    validation: Source | None,
    options: ReadOptions,
    taxonomy: Taxonomy | None,
    trained_columns: Sequence[str] | None,
) -> list[Examples]:
    parts = [read_examples(data, options, "train", taxonomy, trained_columns)]
    own_split = validation is None and is_data_set(data) and options.split != "validation"
    if own_split and "validation" in load_splits(data, options):
        validation = data
    if validation is not None:
        parts.append(
            read_examples(validation, replace(options, split=None), "validation", taxonomy, parts[0].text_columns)
        )
    return parts
