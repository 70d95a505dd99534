"""What trained models must do, for every model type."""

import numpy as np
import pytest
import torch
from support import QUICK, TINY_RATES, TOPICS, random_texts, ticket_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import evaluate, load, train
from modeling_hidec.models.auto import MODELS


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("multi_path", [False, True])
def test_leaves_inner_nodes_and_no_label_are_all_learnt(kind, multi_path, trained):
    model = load(trained(kind, multi_path))
    assert model.config.single_path != multi_path
    answers = model.predict(TOPICS.values())
    assert [[answer["label"] for answer in row] for row in answers] == [[label] if label else [] for label in TOPICS]
    assert evaluate(model, ticket_rows(60, 2, multi_path), quiet=True)["micro_f1"] > 90


@pytest.mark.parametrize("kind", MODELS)
def test_several_paths_are_learnt(kind, trained):
    answers = load(trained(kind, True)).predict(["refund kites money wind"])[0]
    assert {answer["label"] for answer in answers} == {"Billing > Refund", "Toys > Kites"}
    assert answers[0]["score"] >= answers[1]["score"]


@pytest.mark.parametrize("kind", MODELS)
def test_leaves_only_is_a_switch(kind, trained):
    model = load(trained(kind))
    for answers in model.predict(TOPICS.values(), leaves_only=True):
        assert [model.taxonomy.is_leaf[model.taxonomy.index(answer["id"])] for answer in answers] == [True]


@pytest.mark.parametrize("kind", MODELS)
def test_single_path_outcomes_sum_to_one(kind, trained):
    model = load(trained(kind))
    model.config.beam_size = 8
    paths = model.score_tokens(model.tokenize(random_texts(0)))
    np.testing.assert_allclose(np.bincount(paths.rows, paths.endings), 1, atol=1e-5)


@pytest.mark.parametrize("kind", ["hidec", "flat"])
def test_a_repeated_name_never_crosses_branches(kind, encoder, tmp_path):
    paths = ["Men > Shoes > Boots", "Women > Shoes > Heels"]
    rows = [{"text": text, "label": path} for text, path in zip(["kites", "dolls"], paths, strict=True)]
    model = train(rows, tmp_path / "out", encoder=encoder, model=kind, epochs=1, **QUICK)
    labels = {answer["label"] for row in model.predict(random_texts(0, 20), top_k=9) for answer in row}
    assert set(paths) <= labels <= set(Taxonomy.from_paths(paths).ids)


@pytest.mark.parametrize("kind", ["hidec", "flat"])
@pytest.mark.parametrize("multi_path", [False, True])
def test_nodes_without_examples_are_counted_and_kept(kind, multi_path, encoder, tmp_path, capsys):
    taxonomy = Taxonomy.from_paths([*filter(None, TOPICS), "Toys > Cars", "Garden > Tools > Spades"])
    rows = ticket_rows(120, 0, multi_path)
    options = {"encoder": encoder, "model": kind, "mixed_precision": "no"}
    model = train(rows, tmp_path / "out", taxonomy=taxonomy, epochs=1, **options)
    assert "4 of the 10 categories have no labelled row" in capsys.readouterr().err
    assert model.taxonomy == taxonomy
    assert all(torch.isfinite(value).all() for value in model.state_dict().values())
    assert 0 < model.config.threshold < 1
    assert "Garden > Tools > Spades" in [answer["id"] for answer in model.predict(["kites"], top_k=10)[0]]


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("single_path", [False, True])
def test_a_node_with_two_parents_is_learnt_and_reported_once(kind, single_path, encoder, t5, tmp_path):
    taxonomy = Taxonomy.from_edges([("toys", "kites"), ("wind", "kites"), ("toys", "dolls"), (None, "refund")])
    rows = [{"text": name, "label": name} for name in ("kites", "dolls", "refund")] * 8
    options = {"encoder": t5 if kind == "seq2tree" else encoder, "model": kind, "single_path": single_path}
    model = train(rows, tmp_path / "out", taxonomy=taxonomy, **options, **TINY_RATES, **QUICK)
    [answer] = model.predict(["kites"], explain=True)[0]
    assert answer["path"] in (["toys", "kites"], ["wind", "kites"])
    assert [step["name"] for step in answer["explanation"]] == answer["path"]
    assert evaluate(model, rows, quiet=True)["micro_f1"] == 100


def test_leaf_names_and_full_paths_give_the_same_features(trained):
    forms = [["Kites"], ["Toys > Kites"], [["Toys", "Kites"]], ["Toys", "Toys > Kites"], "Toys > Kites"]
    model = load(trained())
    assert model.prepare([""] * 5, forms)["labels"] == [[model.taxonomy.index("Toys > Kites")]] * 5


def test_odd_texts_get_answers_and_other_things_an_error(trained):
    model = load(trained())
    assert model.predict([]) == []
    assert len(model.predict(["", " ", "\ud83d", "kites " * 5000])) == 4
    for bad, message in [("one text", "in a list"), (["a", 7], "item 1 is 7")]:
        with pytest.raises(HidecError, match=message):
            model.predict(bad)
