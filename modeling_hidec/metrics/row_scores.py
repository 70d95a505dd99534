"""How a model fared on each validation row, so that two models can be compared row by row. It holds no text."""

from typing import NamedTuple, Self

import numpy as np

from constrained_generation.arrays import Floats
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.metrics.counts import hits_and_sizes

STEPS = 1000
"""The values are recorded as whole multiples of 1 / STEPS."""


class RowScores(NamedTuple):
    """Each field is `[rows]`, from 0 to 1."""

    confidences: Floats
    f1: Floats

    @classmethod
    def of(cls, confidences: Floats, gold: NodeSets, claimed: NodeSets) -> Self:
        """The sets are as the metrics count them. A row with no label and no answer has an F1 of 1."""
        hits, sizes = hits_and_sizes(gold, claimed)
        return cls(confidences, np.where(sizes > 0, 2 * hits / sizes.clip(1), 1.0))

    def to_record(self) -> dict[str, str]:
        """As a list, each value would take a line of `training.json`."""
        return {name: " ".join(map(str, (values * STEPS).astype(int))) for name, values in self._asdict().items()}

    @classmethod
    def from_record(cls, record: dict[str, str]) -> Self:
        return cls(*(np.array(record[name].split(), int) / STEPS for name in cls._fields))
