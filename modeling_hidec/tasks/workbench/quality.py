"""How good a model is, from the drawn rows, which rows it may automate, and what more drawn rows would bring."""

import math
from collections.abc import Sequence
from typing import Any, cast

from modeling_hidec.core.calibration import PromiseEvidence
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.core.promise import RISK, lowest_threshold
from modeling_hidec.tasks.workbench.labelling import MOST_DRAWN
from modeling_hidec.tasks.workbench.project import Project

GROWTHS = (1.25, 1.5, 2, 3, 4, 6, 8)
LEAST_GAIN = 0.05
AUTOMATED = "state = 'open' AND level >= :level AND confidence >= :least"
"""The condition on a text, with the values of `promised`."""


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
    return {"rows": len(held_out), "right": right}


def promised(project: Project) -> dict[str, float]:
    """The precision at which the person wants to automate, and the least confidence that keeps it for the open rows."""
    level = project.get("precision", 0.9)
    evidence = project.get("evidence")
    least = evidence and lowest_threshold(_scaled(evidence, 1, project.get("gone")), level, single_path=True)
    return {"level": level, "least": least or math.inf}


def forecast(evidence: PromiseEvidence | None, level: float, gone: float, room: int) -> dict[str, Any]:
    """How many `more` rows to review would raise the automated share, and by what `gain`, if they fared like these.

    Beyond the `room` in the draw, only every other row is drawn. What the model learns from the others is left out.
    """

    def more(drawn: float) -> int:
        return round(max(drawn, 2 * (drawn - room)))

    rows = evidence["rows"] if evidence else 0
    missing = math.ceil(math.log(RISK) / math.log(level)) - max(0, rows - gone)
    if evidence is None or missing > 0:
        return {"more": more(missing)}
    share = _share(_scaled(evidence, 1, gone), level)
    for growth in GROWTHS:
        gain = _share(_scaled(evidence, growth, gone), level) - share
        if gain >= LEAST_GAIN and growth * rows <= MOST_DRAWN:
            return {"more": more((growth - 1) * rows), "gain": gain}
    return {}


def _share(evidence: PromiseEvidence, level: float) -> float:
    threshold = lowest_threshold(evidence, level, single_path=True)
    return 0.0 if threshold is None else evidence["answered"][evidence["scores"].index(threshold)] / evidence["rows"]


def _scaled(evidence: Any, growth: float, gone: float) -> PromiseEvidence:
    """People label the easy rows in bulk. So the drawn rows that are `gone` are taken to be right answers."""
    wrong = [round(growth * number) for number in evidence["wrong"]]
    answered = [max(least, round(growth * own - gone)) for least, own in zip(wrong, evidence["answered"], strict=True)]
    scaled = evidence | {"answered": answered, "answers": answered, "wrong": wrong, "loss": wrong}
    scaled["rows"] = max(1, round(growth * evidence["rows"] - gone))
    if "distinct" in evidence:
        scaled["distinct"] = _scaled(evidence["distinct"], growth, gone)
    return cast(PromiseEvidence, scaled)
