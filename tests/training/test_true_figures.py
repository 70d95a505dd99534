"""Every recorded score and every promise holds for the rows that users get."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from support import QUICK, TINY_RATES, TOPICS, distinct_rows, random_model, random_taxonomy, random_texts

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, evaluate, load, train, update
from modeling_hidec.core.promise import Promise
from modeling_hidec.storage.records import read_record
from modeling_hidec.training import recalibration

RECIPES = {
    "instant": {"recipe": "instant"},
    "fast": {"recipe": "fast", "epochs": 2},
    "full": {"recipe": "full", "epochs": 2},
    "paper": {"recipe": "paper", "epochs": 4},
    "flat": {"model": "flat", "recipe": "full", "epochs": 2},
    "seq2tree": {"model": "seq2tree", "recipe": "full", "epochs": 2},
}


def messy_rows(count, seed, multi_path=False):
    """One row in seven has a wrong label, and some are long or in HTML."""
    rows = distinct_rows(count, seed, multi_path)
    for row, other in zip(rows[::7], rows[1::7], strict=False):
        row["labels"] = other["labels"]
    for row in rows[::5]:
        row["text"] = f"<p>{row['text']}</p>"
    for row in rows[::11]:
        row["text"] += 150 * " please" + 150 * " kites"
    return rows


@pytest.mark.parametrize("multi_path", [False, True])
@pytest.mark.parametrize("recipe", RECIPES)
def test_the_recorded_scores_are_those_of_a_fresh_evaluation(recipe, multi_path, encoder, t5, tmp_path):
    validation = [*messy_rows(60, 1, multi_path), {"text": "🪁", "labels": [["Toys", "Kites"]]}]
    validation += [{"text": "toys", "labels": [["Toys"]]}, {"text": "Refund", "labels": [["Gift cards"]]}]  # Names.
    options = {"encoder": t5 if recipe == "seq2tree" else encoder, "quiet": True} | RECIPES[recipe]
    rates = {} if recipe == "instant" else TINY_RATES
    train(messy_rows(60, 0, multi_path), tmp_path / "model", validation=validation, **options, **rates)
    recorded = read_record(tmp_path / "model")["scores"]
    fresh = evaluate(tmp_path / "model", validation, quiet=True)
    names = ("rows", "micro_f1", "macro_f1", "exact_match")
    assert [recorded[name] for name in names] == pytest.approx([fresh[name] for name in names])
    assert recorded["exact_match"] < 100 and fresh["trained_rows"] == 0

    verdicts = load(tmp_path / "model").assess(validation)
    known = sum(verdict.source == "known" for verdict in verdicts)
    assert (fresh["known_rows"], known) == ((0, 0) if recipe == "paper" else (2, len(validation)))


def test_they_count_the_answers_that_only_the_tuned_threshold_lets_past_the_beam(trained, tmp_path):
    model = load(trained("hidec", True))
    model.config.update({"beam_size": 1, "threshold": 1.0})
    rows = distinct_rows(120, 3, multi_path=True)
    calibrate(model, rows, tmp_path / "model", quiet=True)
    recorded = read_record(tmp_path / "model")["scores"]
    assert recorded["micro_f1"] == pytest.approx(evaluate(tmp_path / "model", rows, quiet=True)["micro_f1"])


@pytest.mark.parametrize("single_path", [False, True])
def test_the_ranking_metrics_are_those_of_top_k(single_path):
    model = random_model(random_taxonomy(1, size=40), single_path=single_path, beam_size=1)
    texts = random_texts(0, 60)
    labels = np.random.default_rng(0).choice(model.taxonomy.ids, len(texts)).tolist()
    scores = evaluate(model, list(zip(texts, labels, strict=True)), quiet=True)
    for k in (1, 3, 5):
        lists = model.predict(texts, top_k=k)
        hits = [label in [own["id"] for own in listed] for label, listed in zip(labels, lists, strict=True)]
        assert scores[f"top_{k}_accuracy"] == pytest.approx(100 * np.mean(hits))
    assert scores["top_5_accuracy"] > scores["top_3_accuracy"]


def labelled_rows(count, seed):
    return [row for row in distinct_rows(count, seed) if row["labels"]]


def test_a_wrong_text_that_recurs_counts_each_time(trained):
    rows = labelled_rows(600, 2)
    assert Promise(calibrate(load(trained()), rows, quiet=True).calibration, automates=True).threshold(0.9)
    wrong = {"text": "kites wind string kites wind", "labels": [["Gift cards"]]}
    model = calibrate(load(trained()), rows + 150 * [wrong], quiet=True)
    [automation, *_] = evaluate(model, labelled_rows(600, 3) + 150 * [wrong], quiet=True)["automation"]
    assert not automation["automated"] or automation["automated_precision"] >= 90


def test_a_recurring_training_text_whose_rows_disagree_is_never_automated(encoder, tmp_path):
    text = "kites wind string kites wind"
    disputed = 180 * [{"text": text, "labels": [["Toys", "Kites"]]}] + 120 * [{"text": text, "labels": [["Billing"]]}]
    options = {"validation": labelled_rows(600, 2), "encoder": encoder, "recipe": "instant"}
    model = train(labelled_rows(120, 0) + disputed, tmp_path / "model", **options, **QUICK)
    [verdict] = model.assess([text], automate=0.9)
    assert (verdict.decision, verdict.reason, len(verdict.answers)) == ("review", "labelled in different ways", 1)
    assert model.predict([text], precision=0.9) == [[]]
    [automation, *_] = evaluate(model, labelled_rows(300, 3) + disputed, quiet=True)["automation"]
    assert automation["automated"] > 30 and automation["automated_precision"] >= 90


def test_a_file_that_was_pasted_many_times_promises_no_more(trained):
    evidence = calibrate(load(trained()), 10 * labelled_rows(150, 2), quiet=True).calibration
    assert evidence.automation["rows"] > 408 and Promise(evidence, automates=True).threshold(0.99) is None


@pytest.mark.parametrize("skipped", ["kites wind", None])
def test_random_rows_that_were_skipped_or_deleted_count_against_the_promise(skipped, trained, monkeypatch):
    read = recalibration.read_examples
    monkeypatch.setattr(recalibration, "read_examples", lambda *given: replace(read(*given), unchecked=30 * [skipped]))
    calibration = calibrate(load(trained()), labelled_rows(600, 2), quiet=True).calibration
    assert calibration.automation["rows"] == 166 + 30 and calibration.automation["wrong"][-1] >= 30
    assert Promise(calibration, automates=True).threshold(0.9) is None


@pytest.mark.parametrize(
    "limit", [{"start": "Toys"}, {"allow": "Toys"}, {"block": "Toys"}, {"max_depth": 1}, {"leaves_only": True}]
)
def test_limits_are_refused_under_a_promise(limit, trained):
    model = load(trained())
    model.set_calibration(replace(model.calibration, evidence=None))
    for promise in ("automate", "precision"):
        with pytest.raises(HidecError, match="without limits"):
            model.predict([], **{promise: 0.9}, **limit)
    with pytest.raises(HidecError, match="without limits"):
        model.predict([{"text": "kites", "start": "Toys"}], automate=0.9)


@pytest.fixture(scope="module")
def first(encoder, tmp_path_factory):
    """A model, and the rows that it has learnt."""
    folder = tmp_path_factory.mktemp("first") / "model"
    rows = messy_rows(2100, 0)
    train(rows, folder, validation=messy_rows(60, 8), encoder=encoder, recipe="instant", **QUICK)
    return folder, rows


def without_digests(folder, copy):
    config = json.loads((shutil.copytree(folder, copy) / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"has_all_digests": False}))
    return copy


def test_a_continued_model_validates_only_on_rows_that_are_new_to_it(first, tmp_path):
    folder, old = first
    new = messy_rows(300, 5)
    model = train(old + new, tmp_path / "next", start_from=folder, **QUICK)
    assert read_record(tmp_path / "next")["scores"]["rows"] == 30
    assert model.knows_its_texts and load(tmp_path / "next").has_learnt([row["text"] for row in new]).sum() == 270

    train(old + new, tmp_path / "unsure", start_from=without_digests(folder, tmp_path / "older"), **QUICK)
    assert read_record(tmp_path / "unsure")["scores"] is None
    assert load(tmp_path / "unsure").calibration.status == "stale" and not load(tmp_path / "unsure").knows_its_texts


def test_calibrate_leaves_out_the_training_rows_also_after_an_update(first, tmp_path):
    folder, old = first
    copies = [row | {"text": row["text"].upper() + "!"} for row in old[:200]]
    edition = Taxonomy.from_paths([*filter(None, TOPICS), "Toys > string"])
    examples = [{"text": "string string", "labels": [["Toys", "string"]]}]
    update(folder, edition, tmp_path / "model", examples=examples, quiet=True)
    before = (tmp_path / "model/config.json").read_bytes()
    with pytest.raises(HidecError, match="trained on 201 of the 201 rows"):
        calibrate(tmp_path / "model", copies + examples, quiet=True)
    assert (tmp_path / "model/config.json").read_bytes() == before
    calibrate(tmp_path / "model", copies + messy_rows(40, 5), quiet=True)
    assert read_record(tmp_path / "model")["scores"]["rows"] == 40
    assert evaluate(folder, copies + messy_rows(40, 5), quiet=True)["trained_rows"] == 200


@pytest.mark.parametrize("has_record", [True, False])
def test_a_model_without_digests_refuses_rows_that_score_far_above_its_validation(has_record, first, tmp_path):
    folder = without_digests(first[0], tmp_path / "model")
    if not has_record:
        calibrate(folder, messy_rows(600, 9), quiet=True)
        (folder / "training.json").unlink()
    before = (folder / "config.json").read_bytes()
    with pytest.raises(HidecError, match="probably trained on them"):
        calibrate(folder, distinct_rows(200, 5), quiet=True)
    assert (folder / "config.json").read_bytes() == before
    assert calibrate(folder, messy_rows(200, 5), quiet=True).is_calibrated
    assert calibrate(folder, distinct_rows(200, 6), unseen=True, quiet=True).is_calibrated


def test_a_continued_model_keeps_its_kind_of_paths(first, tmp_path):
    corrections = distinct_rows(20, 5)
    corrections[0]["labels"].append(["Toys", "Kites"])
    assert train(corrections, tmp_path / "next", start_from=first[0], **QUICK).config.single_path


def test_held_out_rows_may_have_a_label_that_training_lacks(encoder, tmp_path):
    rows = [row | {"labels": [[f"label {number}"]]} for number, row in enumerate(distinct_rows(100))]
    train(rows, tmp_path / "model", encoder=encoder, recipe="paper", epochs=1, **QUICK)
    record = read_record(tmp_path / "model")
    assert record["scores"]["rows"] == record["data"]["nodes_without_examples"] == 10
