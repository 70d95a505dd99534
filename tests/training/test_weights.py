"""Rows with weights, in training and in evaluation."""

import numpy as np
import pytest
from support import FILLER, distinct_rows, random_model, random_taxonomy

from constrained_generation import HidecError
from modeling_hidec import HiDecClassifier, calibrate, evaluate, load
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled


@pytest.mark.parametrize("options", [{"recipe": "instant"}, {"epochs": 0}])
def test_the_heavier_rows_win_where_rows_disagree(options, encoder):
    texts = [f"kites wind {first} {second}" for first in FILLER[:2] for second in FILLER[2:4]]
    rows = [*texts, *texts, "refund money", "dolls"]
    labels = [*4 * ["A"], *4 * ["B"], "C", "D"]
    for heavy in "AB":
        weights = [0 if label == "D" else 20 if label == heavy else 1 for label in labels]
        fitted = HiDecClassifier(encoder=encoder, **options).fit(rows, labels, sample_weight=weights)
        [[a, b, *_]] = fitted.predict_proba(["wind kites"])
        assert (a if heavy == "A" else b) > 0.6 and not fitted.model_.has_learnt(["dolls"]).any()


def test_an_epoch_has_each_row_as_often_as_its_weight_says():
    data = Labelled(list("abcde"), [[0]] * 5, weights=[0.25, 0.75, 1, 2, 1])
    corpus = Corpus(random_model(random_taxonomy(0)), data)
    epochs = [np.concatenate(corpus.steps(2, 0, epoch, names=1)) for epoch in range(400)]
    assert np.bincount(np.concatenate(epochs)) / 400 == pytest.approx(data.weights, abs=0.06)


@pytest.mark.parametrize("multi_path", [False, True])
def test_a_weight_counts_as_that_many_copies_in_evaluation(multi_path, trained, tmp_path):
    model = load(trained(multi_path=multi_path))
    rows = [row | {"n": number % 4} for number, row in enumerate(distinct_rows(40, 5, multi_path))]
    rows = [row | {"labels": [["Gift cards"]]} if number % 7 == 3 else row for number, row in enumerate(rows)]
    weighted = evaluate(model, rows, weight_column="n", per_label=True, report=tmp_path / "page.html", quiet=True)
    copies = [{"text": row["text"], "labels": row["labels"]} for row in rows for _ in range(row["n"])]
    copied = evaluate(model, copies, per_label=True, quiet=True)
    names = [name for name, value in copied.items() if isinstance(value, float) and name != "calibration_error"]
    assert {name: weighted[name] for name in names} == pytest.approx({name: copied[name] for name in names})
    assert (weighted["per_label"], weighted["automation"]) == (copied["per_label"], copied["automation"])
    assert weighted["rows"] == 30 and weighted["exact_match"] != evaluate(model, rows, quiet=True)["exact_match"]


@pytest.mark.parametrize("weight", ["", "1,5", -1, "nan"])
def test_a_weight_that_is_no_number_is_refused(weight, trained):
    rows = [{"text": "kites", "label": "Kites", "n": weight}]
    with pytest.raises(HidecError, match="row 1: the weight is"):
        evaluate(trained(), rows, weight_column="n")
    with pytest.raises(HidecError, match="counts each row once"):
        calibrate(trained(), rows, weight_column="n")
