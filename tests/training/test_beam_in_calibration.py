"""The recorded scores count the answers that only the tuned threshold lets past the beam."""

import json

import pytest
from support import distinct_rows

from modeling_hidec import calibrate, evaluate, load


def test_the_recorded_scores_are_those_of_a_fresh_evaluation(trained, tmp_path):
    model = load(trained("hidec", True))
    model.config.update({"beam_size": 1, "threshold": 1.0})
    rows = distinct_rows(120, 3, multi_path=True)
    calibrate(model, rows, tmp_path / "model", quiet=True)
    recorded = json.loads((tmp_path / "model/training.json").read_text())["scores"]
    assert recorded["micro_f1"] == pytest.approx(evaluate(tmp_path / "model", rows, quiet=True)["micro_f1"])
