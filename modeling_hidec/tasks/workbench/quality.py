"""How good a model is, from the drawn rows, and what more of them would bring."""

import math
from collections.abc import Sequence
from typing import Any, cast

from modeling_hidec.core.calibration import PromiseEvidence
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import RISK, STATED_LEVELS, lowest_threshold
from modeling_hidec.tasks.workbench.labelling import MOST_DRAWN

GROWTHS = (1.25, 1.5, 2, 3, 4, 6, 8)
LEAST_GAIN = 0.05


def quality(model: Predictor, texts: Sequence[str], labels: Sequence[list[int] | None]) -> dict[str, Any]:
    """The drawn rows are answered as if the model did not know them. One without labels counts as a mistake."""
    held_out = [
        (text, own)
        for text, own, is_learnt in zip(texts, labels, model.has_learnt(texts), strict=True)
        if not is_learnt
    ]
    right = 0
    if held_out:
        rule = model.rule()
        [paths] = model.paths_of([text for text, _ in held_out], [rule.for_search()], hides_held_out=True)
        answers = rule.choose(paths, model.taxonomy).answered.deepest(model.taxonomy).to_lists()
        right = sum(answer == own for answer, (_, own) in zip(answers, held_out, strict=True))
    evidence = model.automation_promise.evidence
    return {"rows": len(held_out), "right": right, "levels": [forecast(evidence, level) for level in STATED_LEVELS]}


def forecast(evidence: PromiseEvidence | None, level: float) -> dict[str, Any]:
    """The `share` that is automated, and how many `more` rows would raise it `to` what, if they fared like these.

    Only every other row that a person checks is drawn. What the model learns from the others is left out.
    """
    found: dict[str, Any] = {"precision": level, "share": _share(evidence, level) if evidence else 0.0}
    rows = evidence["rows"] if evidence else 0
    least = math.ceil(math.log(RISK) / math.log(level))
    if evidence is None or (rows < least and not found["share"]):
        return found | {"more": 2 * (least - rows)}
    for growth in GROWTHS:
        share = _share(_scaled(evidence, growth), level)
        if share >= found["share"] + LEAST_GAIN and growth * rows <= MOST_DRAWN:
            return found | {"more": round(2 * (growth - 1) * rows), "to": share}
    return found


def _share(evidence: PromiseEvidence, level: float) -> float:
    threshold = lowest_threshold(evidence, level, single_path=True)
    return 0.0 if threshold is None else evidence["answered"][evidence["scores"].index(threshold)] / evidence["rows"]


def _scaled(evidence: Any, growth: float) -> PromiseEvidence:
    scaled = {"scores": evidence["scores"], "rows": round(growth * evidence["rows"])}
    for name in ("answered", "loss", "answers", "wrong"):
        scaled[name] = [round(growth * number) for number in evidence[name]]
    if "distinct" in evidence:
        scaled["distinct"] = _scaled(evidence["distinct"], growth)
    return cast(PromiseEvidence, scaled)
