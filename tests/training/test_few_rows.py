"""No rows, a few rows and a few corrections."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import CHECKOUT, QUICK, TINY_RATES, distinct_rows, random_texts, ticket_rows, write_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import evaluate, init, load, train
from modeling_hidec.cli import main
from modeling_hidec.evidence.fitting.weights import PARENTS, weights_of
from modeling_hidec.training import cost, fitting, folds, lexicon_fit, recipes, stages
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled


def record_of(folder):
    return json.loads((folder / "training.json").read_text())


def labels_of(model, texts):
    return [[answer["label"] for answer in answers] for answers in model.predict(texts)]


def test_a_leaf_is_found_below_a_heading_that_points_elsewhere(encoder, tmp_path):
    paths = ["the > my > kites wind", "the > my > refund", "kites > dolls", "kites > voucher"]
    model = init(Taxonomy.from_paths(paths), tmp_path / "model", encoder=encoder, quiet=True)
    assert labels_of(model, ["kites wind string", "dolls puppet"]) == [[paths[0]], [paths[2]]]


@pytest.mark.parametrize("multi_path", [False, True])
@pytest.mark.parametrize("options", [{}, {"epochs": 2, **TINY_RATES}])
def test_small_data_is_calibrated_on_folds_and_fitted_to_all_rows(options, multi_path, encoder, tmp_path, monkeypatch):
    fitted = []
    held = []
    run = stages.Stages.run
    calibrate = folds.calibrate_folds

    def texts_of(corpus):
        return {tuple(row) for row in corpus.rows()}

    def recording_run(self, rows, *others):
        fitted.append(texts_of(rows.corpus))
        return run(self, rows, *others)

    def recording_calibration(corpora, *others):
        held.extend(map(texts_of, corpora))
        return calibrate(corpora, *others)

    monkeypatch.setattr(stages.Stages, "run", recording_run)
    monkeypatch.setattr(folds, "calibrate_folds", recording_calibration)
    model = train(distinct_rows(100, 0, multi_path), tmp_path / "model", encoder=encoder, **options, **QUICK)

    *trials, final = fitted
    assert len(final) == 100 == record_of(tmp_path / "model")["data"]["training_rows"]
    assert len(trials) == (1 if options else 5)
    assert all(own | unseen == final and not own & unseen for own, unseen in zip(trials, held, strict=True))
    assert model.is_calibrated and model.calibration.rows == sum(map(len, held))
    assert evaluate(tmp_path / "model", ticket_rows(60, 1, multi_path), quiet=True)["micro_f1"] > 80
    with pytest.raises(HidecError, match="calibrate"):
        model.predict(["kites"], precision=0.9)


def test_small_data_that_can_back_a_promise_spares_only_those_rows(encoder, tmp_path):
    model = train(distinct_rows(1200), tmp_path / "model", encoder=encoder, recipe="fast", **QUICK)
    assert record_of(tmp_path / "model")["data"]["training_rows"] == 1160
    assert model.calibration.evidence["rows"] == 40
    assert model.predict(["kites wind"], precision=0.8)[0][0]["label"] == "Toys > Kites"


def test_corrections_are_learnt_and_leave_the_rest(encoder, tmp_path):
    before = train(ticket_rows(120), tmp_path / "before", encoder=encoder, **QUICK)
    corrections = [{"text": text, "label": "Gift cards"} for text in ("puppet please", "my puppet", "about puppet")]
    after = train(corrections, tmp_path / "after", start_from=tmp_path / "before", **QUICK)

    def gift_score(model):
        return {answer["id"]: answer["score"] for answer in model.predict(["my puppet"], top_k=7)[0]}["Gift cards"]

    assert gift_score(after) > 2 * gift_score(before)
    others = [row["text"] for row in ticket_rows(60, 1) if "puppet" not in row["text"]]
    assert labels_of(after, others) == labels_of(before, others)
    assert after.calibration.weights == before.calibration.weights and after.calibration.status == "stale"


@pytest.mark.parametrize("options", [{}, {"model": "flat", "epochs": 1}])
def test_a_file_that_grew_is_not_scored_by_a_model_that_has_seen_it(options, encoder, tmp_path):
    rows = distinct_rows(64)
    train(rows[:60], tmp_path / "before", encoder=encoder, **options, **QUICK)
    after = train(rows, tmp_path / "after", start_from=tmp_path / "before", **options, **QUICK)
    assert record_of(tmp_path / "after")["scores"] is None and not after.is_calibrated


def test_a_correction_leaves_a_full_lexicon_its_weights(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(lexicon_fit, "MOST_WEIGHTS", 100)
    options = {"validation": distinct_rows(30, 1), "recipe": "instant", "encoder": encoder, **QUICK}
    before = train(distinct_rows(600), tmp_path / "before", **options)
    after = train([("hello my kites", "Toys > Kites")] * 2, tmp_path / "after", start_from=tmp_path / "before", **QUICK)
    old, new = ({*zip(*weights_of(model.lexicon, PARENTS)[:2], strict=True)} for model in (before, after))
    assert len(old & new) >= 0.95 * len(old)


def test_folds_read_no_more_of_a_text_than_prediction_does(encoder, tmp_path, monkeypatch):
    """The tiny encoder has 64 positions, and the excerpts reach further."""
    monkeypatch.setitem(recipes.RECIPES, "full", replace(recipes.RECIPES["full"], max_tokens=32))
    rows = [row | {"text": row["text"] + " please" * 100} for row in distinct_rows(60)]
    calibrate_folds, read = folds.calibrate_folds, []

    def recording(corpora, *others):
        read.extend(corpus.batch(np.arange(len(corpus)))["input_ids"].shape[1] for corpus in corpora)
        return calibrate_folds(corpora, *others)

    monkeypatch.setattr(folds, "calibrate_folds", recording)
    model = train(rows, tmp_path / "model", model="flat", recipe="full", epochs=1, encoder=encoder, **QUICK)
    assert model.is_calibrated and read == [model.config.max_tokens] == [64]


def test_a_continued_model_reads_as_much_as_before(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(cost, "BUDGET_SECONDS", 0)
    monkeypatch.setattr(cost, "SHORT_TOKENS", 4)
    options = {"validation": distinct_rows(30, 1), "epochs": 1, **QUICK}
    model = train(distinct_rows(30), tmp_path / "model", start_from=trained(), **options)
    assert record_of(tmp_path / "model")["settings"]["max_tokens"] == 4
    assert model.config.max_tokens == load(trained()).config.max_tokens > 4


@pytest.mark.parametrize("kind", ["hidec", "flat", "seq2tree"])
def test_a_released_model_of_any_type_takes_a_few_more_rows(kind, tmp_path):
    start = CHECKOUT / "tests/released/format-3" / kind
    model = train(ticket_rows(8), tmp_path / "after", start_from=start, **QUICK)
    assert labels_of(model, ["kites wind"]) == [["Toys > Kites"]]


def test_rows_that_all_reach_a_leaf_teach_no_text_to_stop_early(encoder, tmp_path):
    rows = [{"text": text, "label": "Toys > Kites"} for text in random_texts(0, 8) if text]
    taxonomy = Taxonomy.from_paths(["Toys > Kites", "Toys > Dolls"])
    model = train(rows, tmp_path / "model", taxonomy=taxonomy, encoder=encoder, **QUICK)
    assert [len(answer["path"]) for answers in model.predict(random_texts(1, 20)) for answer in answers] == [2] * 20


def test_a_promise_is_not_measured_on_the_rounded_states_of_training(encoder, tmp_path, monkeypatch):
    checked = []
    monkeypatch.setattr(fitting, "add_promise", lambda corpus, roles: checked.append(corpus))
    train(distinct_rows(30), tmp_path / "model", encoder=encoder, recipe="fast", quiet=True)
    assert [corpus.cache for corpus in checked] == [None]


def test_several_files_train_the_model_that_their_rows_do(encoder, tmp_path):
    rows = ticket_rows(40)
    files = [str(write_rows(tmp_path / f"{part}.jsonl", rows[20 * part : 20 * part + 20])) for part in range(2)]
    main(["train", *files, "--output", str(tmp_path / "files"), "--encoder", encoder, "--mixed-precision", "no"])
    whole = train(rows, tmp_path / "whole", encoder=encoder, **QUICK)
    assert load(tmp_path / "files").predict(random_texts(0)) == whole.predict(random_texts(0))


@pytest.mark.parametrize("model", ["hidec", "flat"])
def test_training_takes_excerpts_from_beyond_the_first_tokens(model, encoder, tmp_path, monkeypatch):
    short = {"max_tokens": 8, "predict_tokens": 16}
    monkeypatch.setitem(recipes.RECIPES, "full", replace(recipes.RECIPES["full"], **short))
    seen = set()
    batch = Corpus.batch

    def recording_batch(self, rows, with_labels=True, read=None):
        inputs = batch(self, rows, with_labels, read)
        if read:
            seen.update(np.unique(inputs["input_ids"]).tolist())
        return inputs

    monkeypatch.setattr(Corpus, "batch", recording_batch)
    rows = [{"text": "the " * 18 + "puppet " * 12, "label": label} for label in ("A", "B")] * 8
    trained = train(rows, tmp_path / "model", encoder=encoder, model=model, recipe="full", epochs=2, **QUICK)
    assert Corpus(trained, Labelled(["puppet"], [])).row(0)[1] in seen
