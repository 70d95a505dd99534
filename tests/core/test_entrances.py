"""The same messy texts, through every entrance and every model type, get the answers of their clean forms."""

import csv
import json

import pandas as pd
import pytest
from serving_support import running
from support import QUICK, distinct_rows, run_python
from transformers import pipeline

from modeling_hidec import HiDecClassifier, evaluate, load, predict, train
from modeling_hidec.cli import main
from modeling_hidec.storage.opening import open_model

LONG = "the a my " * 5 + "dolls dress puppet " * 95
CLEAN = {
    '<div style="color:red"><p class="gift cards">kites <b>wind</b></p></div>': "kites wind",
    "<p> if a<b refund money back": "if a<b refund money back",
    300 * "<div>" + "gift voucher" + 300 * "</div>": "gift voucher",
    "ｒｅｆｕｎｄ\u3000ｍｏｎｅｙ": "refund money",
    "the vuocher with my gfit vouc": "the voucher with my gift voucher",
    "ki\u200btes&nbsp;风筝 воздушный string 🪁\r\n": "kites 风筝 воздушный string 🪁",
    f"<p>{LONG}</p>": LONG,
}
NOTHING = ["", " \n", "<p>&nbsp;</p>", "🪁", "???", "— • 。"]
TEXTS = [*CLEAN, *NOTHING]
KINDS = ["hidec", "multi-path", "flat", "seq2tree", "instant"]
REMOTE = """
import json, sys
sys.modules["modeling_hidec"] = sys.modules["constrained_generation"] = None
from transformers import pipeline
for folder in sys.argv[2:]:
    classify = pipeline("hierarchical-classification", model=folder, trust_remote_code=True)
    print(json.dumps(classify(json.loads(sys.argv[1]))))
"""


@pytest.fixture(scope="module")
def folders(trained, encoder, tmp_path_factory):
    instant = tmp_path_factory.mktemp("entrances") / "instant"
    train(distinct_rows(120), instant, encoder=encoder, recipe="instant", **QUICK)
    kinds = {kind: trained(kind) for kind in ("hidec", "flat", "seq2tree")}
    return kinds | {"multi-path": trained("hidec", True), "instant": instant}


def plain(answers):
    return [[(own["id"], pytest.approx(own["score"], abs=1e-3)) for own in row] for row in answers]


def of_lines(lines):
    return [list(zip(line["ids"], line["scores"], strict=True)) for line in lines]


def of_answers(answers):
    return [[(own["id"], own["score"]) for own in row] for row in answers]


def expected_of(folder):
    answers = load(folder).predict(list(CLEAN.values()))
    assert sum(map(bool, answers)) >= 5
    return plain(answers) + len(NOTHING) * [[]]


@pytest.mark.parametrize("kind", KINDS)
def test_python_the_pipeline_the_command_and_the_server_agree(kind, folders, tmp_path, capsys):
    folder = folders[kind]
    model, expected = load(folder), expected_of(folder)
    assert of_answers(model.predict(TEXTS)) == expected
    assert of_answers(model.predict(pd.DataFrame({"text": TEXTS}))) == expected
    assert of_answers(map(pipeline("hierarchical-classification", model=model), TEXTS)) == expected
    assert of_lines(predict(folder, TEXTS, quiet=True)) == expected
    assert model.predict(NOTHING, top_k=3) == len(NOTHING) * [[]]

    pd.DataFrame({"number": range(len(TEXTS)), "text": TEXTS}).to_csv(tmp_path / "in.csv", index=False)
    assert main(["predict", str(folder), str(tmp_path / "in.csv")]) == 0
    output = capsys.readouterr()
    assert of_lines(map(json.loads, output.out.splitlines())) == expected
    assert f"{sum(map(bool, expected))} answered" in output.err
    with running(open_model(folder)) as client:
        assert of_answers(client.post("/predict", json={"inputs": TEXTS}).json()) == expected

    batch = model.collate([{"input_ids": ids} for ids in model.tokenize(TEXTS)])
    nodes = [[model.taxonomy.ids[node] for node in row if node >= 0] for row in model(**batch).nodes.tolist()]
    assert nodes == [[id_ for id_, _ in row] for row in expected]
    rows = [{"text": text, "labels": ids} for text, ids in zip(TEXTS, nodes, strict=True)]
    assert evaluate(folder, rows, quiet=True)["exact_match"] == 100


@pytest.mark.parametrize("kind", KINDS)
def test_a_sheet_has_the_same_answers_and_the_suggestions_of_top_k(kind, folders, tmp_path):
    model = open_model(folders[kind])
    verdicts = model.assess(TEXTS, suggest=True)
    assert of_answers(verdict.answers for verdict in verdicts) == expected_of(folders[kind])
    assert of_answers(verdict.suggestions for verdict in verdicts) == plain(model.predict(TEXTS, top_k=3))


@pytest.mark.parametrize("kind", KINDS)
def test_an_explanation_points_into_the_text_as_given(kind, folders):
    model = open_model(folders[kind])
    for text, clean in CLEAN.items():
        [[given], [read]] = model.predict([text, clean], top_k=1, explain=True)
        words, clean_words = given["explanation"][-1]["words"], read["explanation"][-1]["words"]
        assert all(text[word["start"] : word["end"]] == word["word"] for word in words)
        assert [model.tokenize([word["word"]]) for word in words] == [model.tokenize([w["word"]]) for w in clean_words]


@pytest.mark.parametrize("kind", KINDS)
def test_every_entrance_says_where_an_answer_is_from(kind, folders):
    texts = ["GIFT-CARDS!", "toys", "the voucher the gift the voucher"]
    expected = ["known", "known", "model"]
    answers = load(folders[kind]).predict(texts)
    assert [own["source"] for [own] in answers] == expected
    assert of_answers(answers[:2]) == [[("Gift cards", 1)], [("Toys", 1)]]
    assert [line["source"] for line in predict(folders[kind], texts, quiet=True)] == expected
    with running(open_model(folders[kind])) as client:
        assert [own["source"] for [own] in client.post("/predict", json={"inputs": texts}).json()] == expected


@pytest.mark.slow
def test_an_export_agrees(exported):
    model, export = exported
    assert of_answers(export.predict(TEXTS)) == plain(model.predict(list(CLEAN.values()))) + len(NOTHING) * [[]]


@pytest.mark.slow
def test_a_checkpoints_own_code_agrees(folders, tmp_path):
    lines = run_python("-c", REMOTE, json.dumps(TEXTS), *folders.values(), HF_MODULES_CACHE=str(tmp_path)).splitlines()
    assert [of_answers(json.loads(line)) for line in lines] == list(map(expected_of, folders.values()))


def test_training_reads_texts_as_prediction_does(encoder, tmp_path):
    rows = distinct_rows(60)
    styled = [row | {"text": f'<p class="hello">{row["text"].replace("e", "ｅ")}</p>'} for row in rows]
    for name, data in {"plain": rows, "styled": styled}.items():
        train(data, tmp_path / name, encoder=encoder, epochs=1, **QUICK)
    assert (tmp_path / "plain/model.safetensors").read_bytes() == (tmp_path / "styled/model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("labels", "nothing"), [(["Toys", "Gifts"], ""), ([0, 7], -1), ([-1, -7], -8), ([0.5, 2.0], -1.0)]
)
def test_the_estimator_keeps_its_labels_type_and_gives_a_blank_text_none(labels, nothing, encoder):
    estimator = HiDecClassifier(encoder=encoder, epochs=0).fit(["kites wind", "gift voucher"], labels)
    assert estimator.predict(["<p>kites</p>", "ｇｉｆｔ", None, "🪁"]).tolist() == [*labels, nothing, nothing]
    assert estimator.predict_proba(["kites", ""]).sum(1).tolist() == pytest.approx([1, 0])


def test_the_estimator_gives_the_name_of_a_parent_one_of_its_children(encoder):
    labels = ["Billing > Refund", "toys > Kites"]
    estimator = HiDecClassifier(encoder=encoder, recipe="instant").fit(["refund money", "kites wind"], labels)
    assert estimator.predict(["toys"]).tolist() == ["toys > Kites"]


def test_a_table_marks_scores_that_are_not_calibrated(encoder, tmp_path):
    model = train(distinct_rows(7), tmp_path / "model", encoder=encoder, epochs=0, **QUICK)
    assert not model.is_calibrated and model.predict(["kites"])[0][0]["calibrated"] is False
    predict(model, ["kites"], tmp_path / "out.csv", quiet=True)
    [row] = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert row["predicted_calibrated"] == "False"
