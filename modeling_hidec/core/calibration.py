"""What validation data fits on top of a trained network."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, NotRequired, Self, TypedDict

DETAILS = ("rows", "curve", "evidence", "automation", "shared", "min_familiarity")
"""The fields of a `Calibration` that only a fit gives."""


class ScoreWeights(NamedTuple):
    """A candidate's final logit is the sum of six features, each times its weight here."""

    logit_scale: float = 1.0
    """On the network's logit."""
    lexical_weight: float = 0.0
    """On the score of the candidate's linear classifier."""
    name_weight: float = 0.0
    """On the best match at or below the candidate."""
    child_bias: float = 0.0
    """On 1 for a child, and 0 for `[END]`."""
    parent_weight: float = 0.0
    """On the best match at or below the candidate's parent."""
    mass_weight: float = 0.0
    """On the logarithm of the candidate's share of the prototypes' mass."""


class PromiseEvidence(TypedDict):
    """How the rows that were set aside fare at each threshold. Every list has one item per threshold."""

    rows: int
    scores: list[float]
    """The thresholds, from high to low."""
    answered: list[int]
    """The rows with at least one answer."""
    loss: list[float]
    """The sum over those rows of the share of their answers that is wrong."""
    answers: list[int]
    wrong: list[int]
    distinct: NotRequired["PromiseEvidence"]
    """If some rows are copies of each other: the same counts with each text once."""
    ruled: NotRequired[dict[str, "PromiseEvidence"]]
    """The same rows as they fare with the user's rules, under the digest of those."""


@dataclass(frozen=True)
class Calibration:
    """The default is that of a network alone, which no validation data has touched."""

    threshold: float = 0.5
    """The lowest score of an answer on multi-path data."""
    weights: ScoreWeights = field(default_factory=ScoreWeights)
    status: Literal["fitted", "zero-shot", "stale"] | None = None
    """`zero-shot` is a model made without labelled rows, and `stale` one that has changed since the fit."""
    rows: int | None = None
    """How many rows it was fitted to."""
    curve: list[list[float]] | None = None
    """On multi-path data: rising lists of raw scores, and of the probabilities that they become."""
    evidence: PromiseEvidence | None = None
    """For `precision`. A threshold is the lowest score of a node."""
    automation: PromiseEvidence | None = None
    """For `automate`. A threshold is the lowest confidence of a row, whose whole answer counts as one."""
    shared: tuple[str, ...] = ()
    """The ids of the nodes that were above a label of every row."""
    min_familiarity: float | None = None
    """A less familiar text is foreign."""
    is_quantised: bool = False

    @classmethod
    def from_settings(cls, settings: Any) -> Self:
        """From a model's config or an export's settings."""
        details = {name: value for name, value in (settings.calibration or {}).items() if name in ("status", *DETAILS)}
        details["shared"] = tuple(details.get("shared", ()))
        weights = ScoreWeights(*(getattr(settings, name) for name in ScoreWeights._fields))
        return cls(settings.threshold, weights, **details)

    def to_settings(self) -> dict[str, Any]:
        """The values as `config.json` names them."""
        details: dict[str, Any] = {"status": self.status}
        if self.rows is not None:
            details |= {name: getattr(self, name) for name in DETAILS} | {"shared": list(self.shared)}
        return {"threshold": self.threshold, **self.weights._asdict(), "calibration": details if self.status else None}

    def quantised(self) -> Self:
        """The promises were measured on other scores than a quantised model gives."""
        return replace(self, evidence=None, automation=None, is_quantised=True)

    def expired(self) -> Self:
        return replace(self, status="stale")
