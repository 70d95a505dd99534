import json
import runpy

import pytest
import torch
from support import CHECKOUT, QUICK, TOPICS, ticket_rows
from transformers import pipeline

from modeling_hidec import load, train
from modeling_hidec.cli import main
from modeling_hidec.models.auto import MODELS


def test_a_shallow_and_a_deep_answer_in_one_batch_with_offsets_into_the_text(encoder, tmp_path):
    paths = {"gift": "Gift cards", "kites": "Toys > Outdoor > Kites", "dolls": "Toys > Dolls"}
    rows = [
        {"text": f"{a} {word} {b}", "label": path}
        for word, path in paths.items()
        for a in ("the", "my")
        for b in ("a", "please")
    ]
    classify = pipeline("hierarchical-classification", model=train(rows, tmp_path / "out", encoder=encoder, **QUICK))
    texts = ["  🙂 my gift , please", "the\r\n kites  a", ""]
    with torch.inference_mode():
        answers = classify(texts, explain=True)
    assert [[step["name"] for step in row[0]["explanation"]] for row in answers[:2]] == [
        ["Gift cards"],
        ["Toys", "Outdoor", "Kites"],
    ]
    for text, row, key in zip(texts, answers, ("gift", "kites"), strict=False):
        assert row[0]["explanation"][-1]["words"][0]["word"] == key
        assert all(text[w["start"] : w["end"]] == w["word"] for step in row[0]["explanation"] for w in step["words"])
    assert all(parameter.grad is None for parameter in classify.model.parameters())


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("multi_path", [False, True])
def test_deleting_the_strongest_word_costs_more_than_deleting_any_other(kind, multi_path, trained):
    model, costs = load(trained(kind, multi_path)), {True: [], False: []}
    texts = [f"the {words.split()[0]} my please" for label, words in TOPICS.items() if label]
    for text, [answer] in zip(texts, model.predict(texts, top_k=1, explain=True), strict=True):
        strongest = answer["explanation"][-1]["words"][0]["word"]
        for word in text.split():
            after = {a["id"]: a["score"] for a in model.predict([text.replace(word, "")], top_k=9)[0]}
            costs[word == strongest].append(answer["score"] - after.get(answer["id"], 0))
    assert sum(costs[True]) / len(costs[True]) > sum(costs[False]) / len(costs[False]) + 0.1


def test_the_command_explains_in_the_text_as_it_was_given(trained, tmp_path, capsys):
    text = "  e\u0301 " + ticket_rows(5)[4]["text"]
    assert main(["predict", str(trained()), "--text", text, "--explain"]) == 0
    [steps] = json.loads(capsys.readouterr().out)["explanations"]
    assert [step["id"] for step in steps] == ["Toys", "Toys > Kites"]
    assert steps[-1]["words"] and all(text[w["start"] : w["end"]] == w["word"] for w in steps[-1]["words"])
    assert main(["predict", str(trained()), "--text", text, "--explain", "--output", str(tmp_path / "out.csv")]) == 0
    assert "predicted_words" in (tmp_path / "out.csv").read_text()


def test_the_heat_maps_are_drawn(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["", str(trained()), "kites wind", str(tmp_path / "maps.png")])
    names = runpy.run_path(str(CHECKOUT / "examples/draw_attention.py"))
    assert [panel.images[0].get_array().shape for panel in names["panels"]] == [(12, 12), (12, 3)]
    assert (tmp_path / "maps.png").read_bytes().startswith(b"\x89PNG")
