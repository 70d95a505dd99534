"""Reads and checks all of a training's data before any long work."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from constrained_generation.arrays import Bools
from constrained_generation.errors import HidecError
from constrained_generation.taxonomy import Taxonomy

from ..data.data_sets import is_data_set, load_splits
from ..data.examples import Examples, read_examples, with_taxonomy
from ..data.options import ReadOptions
from ..data.tables import Source
from ..node_sets import NodeSets
from ..progress import Progress
from .settings import Settings
from .split import hold_out

SINGLE_PATH_SHARE = 0.99


@dataclass(frozen=True)
class Labelled:
    texts: list[str]
    labels: list[list[int]]

    def where(self, keep: Bools) -> "Labelled":
        return Labelled(list(compress(self.texts, keep)), list(compress(self.labels, keep)))


@dataclass(frozen=True)
class Inputs:
    taxonomy: Taxonomy
    train: Labelled
    validation: Labelled
    """Empty if the data is too small to spare any rows."""
    single_path: bool
    nodes_without_examples: int


def read_inputs(
    data: Source,
    validation: Source | None,
    taxonomy: Taxonomy | None,
    options: ReadOptions,
    settings: Settings,
    progress: Progress,
) -> Inputs:
    taxonomy, parts = with_taxonomy(_read_parts(data, validation, options, taxonomy), taxonomy, progress)
    train, *others = (Labelled(part.texts, part.resolve(taxonomy).to_lists()) for part in parts)
    if not any(train.labels):
        raise HidecError("No training row has a label, so there is nothing to learn.")
    share = float(np.mean([len(nodes) <= 1 for nodes in train.labels]))
    single_path = share >= SINGLE_PATH_SHARE if settings.single_path is None else settings.single_path
    if others:
        held_out = others[0]
    else:
        held = hold_out(train.texts, train.labels, settings.seed)
        train, held_out = train.where(~held), train.where(held)

    unseen = len(taxonomy) - len(np.unique(NodeSets.from_lists(train.labels).with_ancestors(taxonomy).nodes))
    progress.say(
        f"{len(train.texts):,} training rows and {len(held_out.texts):,} {'' if others else 'held-out '}validation "
        f"rows; {len(taxonomy):,} nodes, {taxonomy.depth} deep; treated as {'single' if single_path else 'multi'}-path "
        f"({share:.1%} of the rows have at most one label)."
    )
    if unseen:
        progress.say(f"{unseen:,} of the {len(taxonomy):,} nodes have no training example. They are kept.")
    if not held_out.texts:
        progress.say("Too few rows can be spared for validation: the last epoch is kept, and nothing is tuned.")
    return Inputs(taxonomy, train, held_out, single_path, unseen)


def _read_parts(
    data: Source, validation: Source | None, options: ReadOptions, taxonomy: Taxonomy | None
) -> list[Examples]:
    parts = [read_examples(data, options, "train", taxonomy)]
    own_split = validation is None and is_data_set(data) and options.split != "validation"
    if own_split and "validation" in load_splits(data, options):
        validation = data
    if validation is not None:
        parts.append(read_examples(validation, replace(options, split=None), "validation", taxonomy))
    return parts
