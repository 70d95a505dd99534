"""Sends the rows that a quick model is unsure of to a slower one."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from constrained_generation.errors import HidecError
from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.decisions import KNOWN
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.metrics.answers import RowScores
from modeling_hidec.storage.records import record_of

TOLERANCE = 0.005
"""What the pair may lose of the slow model's mean F1 per row."""
STANDARD_ERRORS = 2.0
"""The loss on the validation rows must lie this far below that, for new rows to keep it too."""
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
        verdicts = [verdict._replace(answered_by=FIRST) for verdict in first]
        unsure = [row for row, own in enumerate(first) if own.source != KNOWN and (own.confidence or 0.0) < self.below]
        for row, verdict in zip(unsure, self.slow.assess([rows[row] for row in unsure], **options), strict=True):
            verdicts[row] = verdict._replace(answered_by=SECOND)
        return verdicts


def needed_confidence(quick: Predictor, slow: Predictor) -> float:
    """The lowest at which the rows that stay with the quick model are shown to cost at most `TOLERANCE`."""
    first = _recorded_rows(quick)
    second = _recorded_rows(slow)
    if not first or not second or first["digest"] != second["digest"]:
        raise HidecError(
            "Choosing the rows for --fallback takes both models' results on the same validation rows. "
            "Run `hidec calibrate` on each with one file, or give --fallback-below a confidence such as 0.8."
        )
    own = RowScores.from_record(first)
    losses = RowScores.from_record(second).f1 - own.f1
    limits, groups = np.unique(own.confidences, return_inverse=True)
    sums, squares = (np.bincount(groups, values)[::-1].cumsum()[::-1] for values in (losses, losses**2))
    # One wholly lost row is added to the spread, since rows without a loss would otherwise seem to prove anything.
    is_safe = sums + STANDARD_ERRORS * np.sqrt(squares + 1) <= TOLERANCE * len(losses)
    if not is_safe.any():
        raise HidecError(
            f"The {len(losses):,} validation rows cannot show that the pair stays within half a point of the slow "
            "model. Run `hidec calibrate` on both with one larger file, or give --fallback-below a confidence such "
            "as 0.8, which promises nothing."
        )
    return 0.0 if is_safe[0] else float(limits[is_safe].min())


def _recorded_rows(model: Predictor) -> dict[str, str] | None:
    scores = record_of(model).get("scores")
    return scores.get("by_row") if scores else None
