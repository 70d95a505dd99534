"""Sends the rows that a quick model is unsure of to a slower one."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.errors import HidecError
from modeling_hidec.checkpoint.records import read_record
from modeling_hidec.checkpoint.row_scores import RowScores
from modeling_hidec.inference.automation import Verdict
from modeling_hidec.inference.predictor import Predictor

TOLERANCE = 0.005
"""What the pair may lose of the slow model's mean F1 per validation row."""
FIRST = "model"
SECOND = "fallback"


class Fallback(NamedTuple):
    quick: Predictor
    slow: Predictor
    below: float
    """A row goes to the slow model if the quick one's confidence is lower."""

    @classmethod
    def of(cls, quick: Predictor, slow: Predictor, below: float | None, options: dict[str, Any]) -> "Fallback":
        """`options` are those of `predict`."""
        if options.get("automate") is not None or options.get("precision") is not None:
            raise HidecError(
                "Each model's promise is for all rows, not for those that --fallback leaves it. "
                "Leave out --fallback, or --automate and --precision."
            )
        if quick.taxonomy != slow.taxonomy or quick.config.decides_one_path != slow.config.decides_one_path:
            raise HidecError("The --fallback model must have the same taxonomy, and answer with as many paths.")
        quick_columns = quick.config.text_columns
        slow_columns = slow.config.text_columns
        if quick_columns and slow_columns and quick_columns != slow_columns:
            warnings.warn(
                f"The --fallback model was trained on {', '.join(slow_columns)}, "
                f"and the other on {', '.join(quick_columns)}. "
                "Both get the same text here: --text-column chooses it.",
                stacklevel=3,
            )
        return cls(quick, slow, needed_confidence(quick, slow) if below is None else below)

    def assess(self, rows: Sequence[dict[str, Any]], **options: Any) -> list[Verdict]:
        first = self.quick.assess(rows, with_confidence=True, **options)
        verdicts = [verdict._replace(source=FIRST) for verdict in first]
        unsure = [row for row, verdict in enumerate(verdicts) if (verdict.confidence or 0.0) < self.below]
        for row, verdict in zip(unsure, self.slow.assess([rows[row] for row in unsure], **options), strict=True):
            verdicts[row] = verdict._replace(source=SECOND)
        return verdicts


def needed_confidence(quick: Predictor, slow: Predictor) -> float:
    """The lowest at which the validation rows that stay with the quick model cost at most `TOLERANCE`."""
    first = _recorded_rows(quick)
    second = _recorded_rows(slow)
    if not first or not second or first["digest"] != second["digest"]:
        raise HidecError(
            "Choosing the rows for --fallback takes both models' results on the same validation rows. "
            "Run `hidec calibrate` on each with one file, or give --fallback-below a confidence such as 0.8."
        )
    own = RowScores.from_record(first)
    losses = (RowScores.from_record(second).f1 - own.f1) / len(own.f1)
    if losses.sum() <= TOLERANCE:
        return 0.0
    limits, groups = np.unique(own.confidences, return_inverse=True)
    losses_from = np.bincount(groups, losses)[::-1].cumsum()[::-1]
    return float(limits[losses_from <= TOLERANCE].min(initial=1.0))


def _recorded_rows(model: Predictor) -> dict[str, str] | None:
    scores = read_record(model.folder).get("scores") if model.folder else None
    return scores.get("by_row") if scores else None
