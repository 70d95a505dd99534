"""The promised precision: the least score at which answers are right often enough. Only numpy is needed.

This is "Learn then Test" (Angelopoulos et al. 2021). A row that gets answers is one observation, and its loss is the
share of them that are wrong. Scores are tested from high to low, and the first that fails ends a sequence.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from constrained_generation.arrays import Ints
from constrained_generation.errors import HidecError

CONFIDENCE = 0.95
STARTS = (2.0, 0.5, 0.1)
"""A sequence starts at the score whose distance from 1 is each of these times that of the precision."""
RISK = (1 - CONFIDENCE) / len(STARTS)
LEAST_ROWS = 120
ONE_ROW_IN = 3
"""From `LEAST_ROWS` distinct validation rows on, one in this many is set aside for the promise."""
SCORES = (0.999, 0.995, *(percent / 100 for percent in range(99, 4, -1)))

Evidence = Mapping[str, Any]
"""`rows`, and one list each, with an item per `scores`: `answered` rows, their summed `loss`, all their `answers` and
the `wrong` ones."""


def evidence_of(answers: Ints, wrong: Ints) -> dict[str, Any]:
    """Both are `[SCORES, rows]`: how many answers a row gets at that least score, and how many of them are wrong."""
    loss = np.ceil(1e4 * (wrong / np.maximum(answers, 1)).sum(1) - 1e-6) / 1e4 + 0.0
    sums = {"answered": (answers > 0).sum(1), "loss": loss, "answers": answers.sum(1), "wrong": wrong.sum(1)}
    return {"rows": answers.shape[1], "scores": list(SCORES)} | {key: own.tolist() for key, own in sums.items()}


def least_score(evidence: Evidence, precision: float, single_path: bool) -> float | None:
    """The lowest score that keeps the promise, if one does.

    A sequence that began at the top would fail for want of answers. So several share the risk, and begin
    around the score at which calibrated scores make the promise safe. No start depends on the rows.
    """
    passed = []
    tests = [*zip(*(evidence[key] for key in ("scores", "answered", "loss", "answers", "wrong")), strict=True)]
    for start in (1 - (1 - precision) * factor + 1e-9 for factor in STARTS):
        for score, answered, loss, answers, wrong in (test for test in tests if test[0] <= max(start, tests[-1][0])):
            chance = _binomial_tail(math.ceil(loss - 1e-6), answered, 1 - precision)
            if chance * (1 if single_path else math.e) > RISK or wrong > (1 - precision) * answers:  # Bentkus's e.
                break
            passed.append(score)
    return min(passed, default=None)


def promised_score(calibration: Mapping[str, Any] | None, precision: float, single_path: bool) -> float:
    """`least_score` from a checkpoint's calibration, or an error that says why nothing can be promised."""
    if not 0 < precision < 1:
        raise HidecError(f"The precision must be above 0 and below 1, such as 0.9, not {precision}.")
    remedy = "Run `hidec calibrate` on {}labelled rows that the model has not seen, or use min_score (--min-score)."
    if not calibration or calibration["status"] != "fitted":
        state = (
            "has changed since it was calibrated"
            if (calibration or {}).get("status") == "stale"
            else "is not calibrated"
        )
        raise HidecError(f"No precision can be promised: the model {state}. {remedy.format('')}")
    evidence = calibration["evidence"]
    if evidence and (score := least_score(evidence, precision, single_path)) is not None:
        return score
    needed = rows_needed(precision, single_path)
    cause = "is too small" if not evidence or evidence["rows"] < needed else "is too small, or has too many mistakes,"
    raise HidecError(
        f"The validation data {cause} to promise a precision of {precision}, which takes at least "
        f"{max(LEAST_ROWS, ONE_ROW_IN * needed):,} distinct validation rows even without a mistake. "
        f"{describe_promise(calibration, single_path)} {remedy.format('more ')}"
    )


def describe_promise(calibration: Any, single_path: bool) -> str:
    evidence = calibration["evidence"]
    if not evidence:
        rows = calibration["rows"]
        return f"The model is calibrated on {rows:,} rows. Any promised precision takes {LEAST_ROWS} distinct ones."
    best = next((level for level in SCORES if least_score(evidence, level, single_path) is not None), None)
    promise = f"a precision up to {best}" if best else "no precision"
    return f"The model's {calibration['rows'] + evidence['rows']:,} validation rows promise {promise}."


def rows_needed(precision: float, single_path: bool) -> int:
    return math.ceil(math.log(RISK / (1 if single_path else math.e)) / math.log(precision))


@lru_cache(maxsize=4096)
def _binomial_tail(events: int, trials: int, rate: float) -> float:
    """The probability of at most this many events."""
    if events >= trials:
        return 1.0
    counts = np.arange(1, events + 1)
    steps = np.log((trials - counts + 1) / counts * rate / (1 - rate))
    return float(np.exp(trials * math.log1p(-rate) + np.concatenate([[0], steps.cumsum()])).sum())
