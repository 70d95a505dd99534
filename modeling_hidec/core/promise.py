"""The promised precision: the lowest threshold at which answers are right often enough.

This is "Learn then Test" (Angelopoulos et al. 2021). A row that gets answers is one observation, and its loss is the
share of them that are wrong. Thresholds are tested from high to low, and the first that fails ends a sequence.

A text that recurs counts each time, as it does in the user's file. But copies may also come from a file that was pasted
twice, and then they are no further evidence. So a threshold must also pass with each text counted once.
"""

import math
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Bools, Ints
from constrained_generation.errors import HidecError
from modeling_hidec.core.calibration import Calibration, PromiseEvidence
from modeling_hidec.core.rule_table import RuleTable

CONFIDENCE = 0.95
STARTS = (2.0, 0.5, 0.1)
"""A sequence starts at the threshold whose distance from 1 is this many times the precision's."""
RISK = (1 - CONFIDENCE) / len(STARTS)
"""The chance that one sequence may be wrong."""
LEAST_ROWS = 120
ONE_ROW_IN = 3
"""From `LEAST_ROWS` distinct validation rows on, at least one in this many is set aside for the promise."""
ENOUGH_TO_FIT = 500
"""Validation rows beyond this many, or beyond a quarter if that is more, are set aside too."""
THRESHOLDS = (0.999, 0.995, *(percent / 100 for percent in range(99, 4, -1)))
STATED_LEVELS = (0.9, 0.95, 0.99)
"""Training, the card and the report say how much can be automated at these."""
LABEL_MORE = (
    "Label about 200 more random rows, and train on all your sheets: "
    "hidec review MODEL FILE --rows 200 --random 200 --output sheet.xlsx"
)


class Promise(NamedTuple):
    """What the rows that were set aside let a model promise. It has one for `precision`, and one for `automate`."""

    calibration: Calibration
    automates: bool
    """A threshold is then the lowest confidence of a row, and otherwise the lowest score of a node."""
    single_path: bool = True
    """Whether a row is simply right or wrong, as it always is for `automate`."""
    rules: str | None = None
    """The digest of the user's rules. If the rows were measured with these too, that measurement counts."""

    @property
    def evidence(self) -> PromiseEvidence | None:
        plain = self._plain_evidence
        return plain["ruled"][self.rules] if plain and self.rules and self.covers_rules else plain

    @property
    def covers_rules(self) -> bool:
        return bool(self._plain_evidence and self.rules in self._plain_evidence.get("ruled", {}))

    @property
    def _plain_evidence(self) -> PromiseEvidence | None:
        if self.calibration.status != "fitted":
            return None
        return self.calibration.automation if self.automates else self.calibration.evidence

    def under(self, rules: RuleTable | None) -> "Promise":
        """The promise for a run with these rules."""
        has_ruled = self._plain_evidence and "ruled" in self._plain_evidence  # A digest of many rules takes time.
        return self._replace(rules=rules.digest) if rules and has_ruled else self

    def threshold(self, precision: float) -> float | None:
        """The lowest at which this precision is promised, if it is at any."""
        return lowest_threshold(self.evidence, precision, self.single_path) if self.evidence else None

    def required_threshold(self, precision: float) -> float:
        """`threshold`, or an error that says why there is none."""
        if not 0 < precision < 1:
            raise HidecError(f"The precision must be above 0 and below 1, such as 0.9, not {precision}.")
        threshold = self.threshold(precision)
        if threshold is None:
            raise HidecError(self._refusal(precision))
        return threshold

    def shares(self) -> dict[float, float]:
        """For each of `STATED_LEVELS`, the share of the rows set aside that is answered. Empty without such rows."""
        shares = {}
        if evidence := self.evidence:
            answered: dict[float | None, int] = dict(zip(evidence["scores"], evidence["answered"], strict=True))
            shares = {level: answered.get(self.threshold(level), 0) / evidence["rows"] for level in STATED_LEVELS}
        return shares

    def describe(self) -> str:
        """For a calibration that was fitted. It is empty where `precision` promises nothing."""
        if not self.evidence and self.automates:
            return f"Nothing can be automated until random rows have checked the model. {LABEL_MORE}"
        if not self.evidence:
            return ""
        rows = f"{self.evidence['rows']:,} checked rows"
        best = next((level for level in THRESHOLDS if self.threshold(level) is not None), None)
        if not self.automates:
            return f"With a broader label where it is unsure, it can promise up to --precision {best}." if best else ""
        if best is None:
            return f"Nothing can be automated yet: the {rows} are too few, or too many were wrong. {LABEL_MORE}"
        shares = self.shares()
        parts = [f"--automate {level} accepts {share:.0%}" for level, share in shares.items() if share]
        accepted = f"Of the {rows}, {' and '.join(parts)}. " if parts else ""
        if all(shares.values()):
            return accepted.rstrip()
        return f"{accepted}The most that can be promised is --automate {best}. For more, label more random rows."

    def _refusal(self, precision: float) -> str:
        calibration = self.calibration
        remedy = "labelled rows that the model has not seen"
        remedy = f"randomly drawn {remedy}." if self.automates else f"{remedy}, or use min_score (--min-score)."
        if calibration.is_quantised:
            return (
                "No precision can be promised: an int8 export scores a little differently from the model that was "
                "measured. Use that model, or export it without --int8."
            )
        if calibration.status == "stale":
            return (
                "No precision can be promised: the model has changed since it was calibrated. "
                f"Run `hidec calibrate` on {remedy}"
            )
        if calibration.status != "fitted":
            return f"No precision can be promised, as no labelled rows have checked the model. {LABEL_MORE}"
        if calibration.evidence and not self.evidence:
            return f"An earlier release calibrated this model, without automation. Run `hidec calibrate` on {remedy}"
        needed = math.ceil(math.log(RISK / _bound_factor(self.single_path)) / math.log(precision))
        if self.automates:
            return (
                f"Too few checked rows to automate at {100 * precision:g}%. It takes {needed:,} sure answers, "
                f"and more with each mistake. {self.describe()}"
            )
        has_enough_rows = self.evidence is not None and self.evidence.get("distinct", self.evidence)["rows"] >= needed
        cause = "is too small, or has too many mistakes," if has_enough_rows else "is too small"
        return (
            f"The validation data {cause} to promise a precision of {precision}, which takes at least "
            f"{_validation_rows(needed):,} distinct validation rows even without a mistake. "
            f"Run `hidec calibrate` on more {remedy} {self.describe()}"
        ).rstrip()


def evidence_of(answers: Ints, wrong: Ints, is_distinct: Bools | None = None) -> PromiseEvidence:
    """Both are `[THRESHOLDS, rows]`: how many answers a row gets, and how many of them are wrong.

    `is_distinct` marks one row of each group of copies.
    """
    loss = (wrong / np.maximum(answers, 1)).sum(1)
    rounded_up = np.ceil(1e4 * loss - 1e-6) / 1e4 + 0.0  # Adding 0.0 turns -0.0 into 0.0.
    evidence = PromiseEvidence(
        rows=answers.shape[1],
        scores=list(THRESHOLDS),
        answered=(answers > 0).sum(1).tolist(),
        loss=rounded_up.tolist(),
        answers=answers.sum(1).tolist(),
        wrong=wrong.sum(1).tolist(),
    )
    if is_distinct is not None and not is_distinct.all():
        evidence["distinct"] = evidence_of(answers[:, is_distinct], wrong[:, is_distinct])
    return evidence


def lowest_threshold(evidence: PromiseEvidence, precision: float, single_path: bool) -> float | None:
    """The lowest one that keeps the promise, if any does.

    A sequence that began at the top would fail for want of answers. So several share the risk, and begin around
    the threshold at which calibrated scores make the promise safe. No start depends on the rows.
    """
    thresholds = evidence["scores"]
    passed = []
    for factor in STARTS:
        start = max(1 - (1 - precision) * factor + 1e-9, thresholds[-1])
        for index, threshold in enumerate(thresholds):
            if threshold > start:
                continue
            if not _passes(evidence, index, precision, single_path):
                break
            passed.append(threshold)
    return min(passed, default=None)


def rows_set_aside(rows: int) -> int:
    """How many of this many distinct validation rows back the promise."""
    if rows < LEAST_ROWS:
        return 0
    return max(rows // ONE_ROW_IN, rows - max(ENOUGH_TO_FIT, rows // 4))


def _validation_rows(set_aside: int) -> int:
    """The fewest of which this many are set aside."""
    return bisect_left(range(LEAST_ROWS + ONE_ROW_IN * set_aside), set_aside, key=rows_set_aside)


def _passes(evidence: PromiseEvidence, index: int, precision: float, single_path: bool) -> bool:
    """Whether so few mistakes would be too unlikely if the precision fell short."""
    if "distinct" in evidence and not _passes(evidence["distinct"], index, precision, single_path):
        return False
    error_rate = 1 - precision
    mistakes = math.ceil(evidence["loss"][index] - 1e-6)
    p_value = _bound_factor(single_path) * binomial_tail(mistakes, evidence["answered"][index], error_rate)
    return p_value <= RISK and evidence["wrong"][index] <= error_rate * evidence["answers"][index]


def _bound_factor(single_path: bool) -> float:
    """With several answers a row's loss can be a fraction. Bentkus's bound for that is e times the binomial tail."""
    return 1.0 if single_path else math.e


@lru_cache(maxsize=4096)
def binomial_tail(events: int, trials: int, rate: float) -> float:
    """The probability of at most this many events."""
    if events >= trials:
        return 1.0
    counts = np.arange(1, events + 1)
    log_ratios = np.log((trials - counts + 1) / counts * rate / (1 - rate))
    log_terms = trials * math.log1p(-rate) + np.concatenate([[0], log_ratios.cumsum()])
    return float(np.exp(log_terms).sum())
