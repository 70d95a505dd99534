"""Sends the rows that a quick model is unsure of to a slower one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from constrained_generation.errors import HidecError
from modeling_hidec.checkpoint.records import read_record
from modeling_hidec.inference.automation import Verdict
from modeling_hidec.inference.predictor import Predictor

TOLERANCE = 0.005
"""The share of whole answers that the pair may lose against the slow model, as far as validation shows."""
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
        return cls(quick, slow, needed_confidence(quick, slow) if below is None else below)

    def assess(self, rows: Sequence[dict[str, Any]], **options: Any) -> list[Verdict]:
        first = self.quick.assess(rows, with_confidence=True, **options)
        verdicts = [verdict._replace(source=FIRST) for verdict in first]
        unsure = [row for row, verdict in enumerate(verdicts) if (verdict.confidence or 0.0) < self.below]
        for row, verdict in zip(unsure, self.slow.assess([rows[row] for row in unsure], **options), strict=True):
            verdicts[row] = verdict._replace(source=SECOND)
        return verdicts


def needed_confidence(quick: Predictor, slow: Predictor) -> float:
    """The lowest at which the rows that stay with the quick model cost at most `TOLERANCE`.

    The slow model is taken to mend the same share of the mistakes among those rows as among all validation rows.
    It mends fewer of the sure ones, so this errs towards sending too many.
    """
    evidence = quick.calibration.automation if quick.is_calibrated else None
    quick_errors = _error_rate(quick)
    slow_errors = _error_rate(slow)
    if not evidence or quick_errors is None or slow_errors is None:
        raise HidecError(
            "Choosing the rows for --fallback takes validation scores of both models, and rows set aside by the first. "
            "Run `hidec calibrate` on each, or give --fallback-below a confidence such as 0.8."
        )
    if slow_errors >= quick_errors - TOLERANCE:
        return 0.0
    mended = 1 - slow_errors / quick_errors
    pairs = zip(evidence["scores"], evidence["wrong"], strict=True)
    return min((score for score, wrong in pairs if mended * wrong <= TOLERANCE * evidence["rows"]), default=1.0)


def _error_rate(model: Predictor) -> float | None:
    scores = read_record(model.folder).get("scores") if model.folder else None
    return 1 - scores["exact_match"] / 100 if scores else None
