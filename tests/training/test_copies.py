"""Copies of a row never count as new evidence, and no single row can be read back from a checkpoint."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from support import QUICK, TINY_RATES, WORDS, distinct_rows, random_model, ticket_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, load, train, update
from modeling_hidec.evidence.lexicon import CONSTANT
from modeling_hidec.training.inputs import Inputs, Labelled, separate_copies
from modeling_hidec.training.split import copy_groups, set_aside


def test_copies_differ_in_case_spacing_or_punctuation_or_not_for_the_model():
    texts = ["Red kite, 2 m", "C++", "red  KITE 2m!", "C", "कि", "का", "café", "cafe", "CAFÉ."]
    assert copy_groups(texts).tolist() == [0, 1, 0, 3, 4, 5, 6, 7, 6]

    def without_accents(texts):
        return [list(text.replace("é", "e").encode()) for text in texts]

    assert copy_groups(texts, without_accents).tolist() == [0, 1, 0, 3, 4, 5, 6, 6, 6]


def test_held_out_rows_have_no_copy_in_training_and_none_is_lost():
    texts = [f"{number} {word}" for word in ("red", "blue", "green") for number in range(100)]
    rows = Labelled(texts, [[0]] * 300)
    is_held = np.arange(300) % 7 == 0
    inputs = Inputs(Taxonomy.from_paths(["a"]), rows.where(~is_held), rows.where(is_held), True, False, True, ["text"])
    model = random_model(inputs.taxonomy)
    model.tokenize = lambda texts: [[int(text.split()[0])] for text in texts]
    inputs = separate_copies(inputs, model, is_continued=False, seed=0).inputs
    trained, held = ({text.split()[0] for text in side.texts} for side in (inputs.train, inputs.validation))
    assert len(held) == 10 and not trained & held
    assert sorted(inputs.train.texts + inputs.validation.texts) == sorted(texts)


def test_a_third_of_the_rows_are_set_aside_one_by_one_if_enough_are_distinct():
    groups = copy_groups([f"text {number}" for number in range(150)] + 450 * ["again"])
    tests = set_aside(groups, 0)
    assert tests.sum() == 198 and 130 < tests[150:].sum() < 170
    assert not set_aside(groups[40:], 0).any()


def test_validation_rows_that_are_training_rows_are_left_out_and_counted(encoder, tmp_path):
    rows = distinct_rows(60, 0)
    validation = distinct_rows(30, 1) + [{**row, "text": row["text"].upper() + "!"} for row in rows[:17]]
    with pytest.warns(UserWarning, match="17 of the 47 validation rows are also training rows"):
        model = train(rows, tmp_path / "out", validation=validation, encoder=encoder, epochs=0, **QUICK)
    assert model.config.calibration["rows"] == 30
    assert json.loads((tmp_path / "out/training.json").read_text())["scores"]["rows"] == 30


def test_the_number_of_rows_in_the_message_is_enough_for_the_promise(trained):
    model = load(trained())
    rows = [row for row in distinct_rows(400, 2) if row["labels"]]
    rows = [row for row, [answer] in zip(rows, model.predict(rows, top_k=1), strict=True) if answer["score"] > 0.95]
    with pytest.raises(HidecError, match="at least 240 distinct validation rows"):
        calibrate(model, rows[:239], quiet=True).predict(["kites wind"], precision=0.95)
    assert calibrate(model, rows[:240], quiet=True).predict(["kites wind"], precision=0.95)[0]


def stored_pairs(model):
    features = np.unique(model.lexicon.keys & CONSTANT)
    pairs = [divmod(feature, len(WORDS)) for feature in features.tolist() if len(WORDS) <= feature < CONSTANT]
    return {(first - 1, second) for first, second in pairs}


def pairs_by_texts(model, texts):
    return Counter(pair for ids in model.tokenize(set(texts)) for pair in set(pairwise(ids)))


@pytest.mark.parametrize("kind", ["hidec", "seq2tree"])
def test_no_pair_of_a_single_text_is_stored_however_often_it_is_repeated(kind, encoder, t5, tmp_path):
    rows = ticket_rows(60) + 3 * [{"text": "voucher puppet string bye prices", "labels": [["Gift cards"]]}]
    options = {"model": kind, "encoder": t5 if kind == "seq2tree" else encoder, "epochs": 1, **TINY_RATES, **QUICK}
    model = train(rows, tmp_path / "out", validation=distinct_rows(12, 1), **options)
    counts = pairs_by_texts(model, [row["text"] for row in rows])
    learnt = stored_pairs(load(tmp_path / "out")) - set(pairs_by_texts(model, model.taxonomy.names))
    assert min(counts[pair] for pair in learnt) == 2


def test_nor_does_an_update_or_a_continued_training_store_one(trained, tmp_path):
    old = load(trained())
    secret = {"text": "voucher puppet string bye prices", "labels": [["Toys", "string"]]}
    private = set(pairs_by_texts(old, [secret["text"]])) - stored_pairs(old) - set(pairs_by_texts(old, ["string"]))
    edition = Taxonomy.from_paths([*old.taxonomy.ids, "Toys > string"])
    updated = update(old, edition, tmp_path / "new", examples=[secret], quiet=True)[0]
    continued = train([secret, *ticket_rows(6)], tmp_path / "more", start_from=tmp_path / "new", epochs=1, **QUICK)
    assert len(private) >= 4
    for model in (updated, continued):
        assert not private & stored_pairs(model)
        assert len(stored_pairs(model) & stored_pairs(old)) > 0.9 * len(stored_pairs(old))
