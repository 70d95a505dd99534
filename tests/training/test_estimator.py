import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import ticket_rows

from constrained_generation import HidecError
from modeling_hidec import HiDecClassifier

ROWS = ticket_rows(72)
TEXTS = [row["text"] for row in ROWS]
PATHS = [row["labels"][0] if row["labels"] else [] for row in ROWS]
LABELS = {
    "paths": [" > ".join(path) for path in PATHS],
    "levels": [[*path, "", ""][:2] for path in PATHS],
    "numbers": [number % 6 for number in range(len(ROWS))],
}


@pytest.fixture
def estimator(encoder):
    return HiDecClassifier(encoder=encoder, recipe="fast", epochs=0)


@pytest.mark.parametrize("form", LABELS)
def test_it_passes_cross_validation_with_each_form_of_labels(form, estimator):
    assert cross_val_score(estimator, TEXTS, np.array(LABELS[form]), cv=2, error_score="raise").min() > 0.8


def test_it_ends_a_pipeline_answers_in_the_form_of_y_and_is_pickled(estimator):
    table = pd.DataFrame({"subject": None, "body": TEXTS, "unused": 1})
    levels = pd.DataFrame(PATHS)
    steps = make_pipeline(FunctionTransformer(pd.DataFrame.drop, kw_args={"columns": "unused"}), estimator)
    steps = pickle.loads(pickle.dumps(steps.set_params(hidecclassifier__seed=1).fit(table, levels)))
    new = pd.DataFrame({"subject": ["kites", None, "thanks"], "body": ["wind", "gift cards", "bye"], "unused": 1})
    assert steps.predict(new).tolist() == [["Toys", "Kites"], ["Gift cards", ""], ["", ""]]
    probabilities = steps.predict_proba(new)
    assert np.array_equal(steps.classes_[probabilities.argmax(1)], steps.predict(new))
    np.testing.assert_allclose(probabilities.sum(1), 1)


def test_mistakes_are_explained(estimator):
    with pytest.raises(NotFittedError):
        estimator.predict(TEXTS)
    for X, y, message in [
        (np.ones((72, 3)), LABELS["paths"], "not features"),
        (TEXTS, PATHS, "one column per level"),
        (TEXTS, LABELS["paths"][1:], "72 texts, but y has 71"),
    ]:
        with pytest.raises(HidecError, match=message):
            estimator.fit(X, y)
