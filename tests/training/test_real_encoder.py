"""The default encoder on texts that are longer than training reads. The texts are model-written."""

import numpy as np
import pytest

from modeling_hidec import evaluate, train
from modeling_hidec.storage.records import read_record

SUBJECTS = {
    "Science > Astronomy": ("telescope planet comet orbit galaxy", "asteroid nebula moon supernova observatory"),
    "Science > Medicine": ("patient vaccine surgeon clinic fever", "nurse therapy hospital infection diagnosis"),
    "Sport > Football": ("striker goalkeeper penalty league referee", "midfielder stadium offside tackle soccer"),
    "Sport > Sailing": ("yacht mast regatta harbour keel", "boat anchor rudder skipper marina"),
}
FRAMES = [
    "Last week somebody wrote to us about the {}, and asked what had changed since the year before.",
    "There was a long talk about the {} on the second day, although few people had come for it.",
    "Nobody in the room could say much more about the {} than what the short report had said.",
    "We will return to the {} in a later letter, when there is more time and more to tell.",
]


def rows_of(count, seed, side):
    """Each has about 300 tokens. The two sides share no word about their subject."""
    random = np.random.default_rng(seed)
    rows = []
    for label in np.resize(list(SUBJECTS), count):
        words = random.choice(SUBJECTS[label][side].split(), 15)
        rows.append({"text": " ".join(random.choice(FRAMES).format(word) for word in words), "label": str(label)})
    return rows


@pytest.mark.slow
def test_it_learns_from_long_texts_and_records_what_it_then_does(tmp_path):
    validation = rows_of(24, 1, side=1)
    train(rows_of(16, 0, side=0), tmp_path / "model", validation=validation, recipe="full", epochs=1, quiet=True)
    scores = evaluate(tmp_path / "model", validation, quiet=True)
    assert scores["exact_match"] >= 90 and scores["calibration_error"] < 0.2
    assert read_record(tmp_path / "model")["scores"]["micro_f1"] == pytest.approx(scores["micro_f1"])
