"""The instant recipe, its runtime without torch, teachers and fallbacks."""

import csv
import json
import shutil
from contextlib import suppress

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import (
    QUICK,
    TOPICS,
    WORDS,
    assert_same_answers,
    distinct_rows,
    random_texts,
    ticket_rows,
    tiny_bert,
    tiny_tokenizer,
    write_rows,
)
from transformers import BertTokenizer

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, evaluate, load, predict, train, update
from modeling_hidec.metrics.answers import RowScores
from modeling_hidec.storage.opening import open_model
from modeling_hidec.storage.records import read_record
from modeling_hidec.storage.runtime import Runtime
from modeling_hidec.tasks.predict import fallback
from modeling_hidec.tasks.predict.fallback import needed_confidence
from modeling_hidec.training import folds, static_vectors

TEXTS = [*random_texts(0, 20), "kites " * 400, "unknown"]


@pytest.fixture(scope="module")
def instant(encoder, tmp_path_factory):
    """`instant(multi_path)` gives a checkpoint's folder."""
    folder = tmp_path_factory.mktemp("instant")

    def checkpoint(multi_path=False):
        output = folder / str(multi_path)
        if not output.exists():
            rows = distinct_rows(120, 0, multi_path)
            train(
                rows, output, validation=distinct_rows(300, 1, multi_path), encoder=encoder, recipe="instant", **QUICK
            )
        return output

    return checkpoint


@pytest.mark.parametrize("multi_path", [False, True])
def test_it_learns_and_answers_alike_with_and_without_torch(multi_path, instant):
    model = load(instant(multi_path))
    light = open_model(instant(multi_path))
    assert isinstance(light, Runtime) and not list(model.decoder.parameters())
    assert evaluate(instant(multi_path), ticket_rows(60, 2, multi_path), quiet=True)["micro_f1"] > 90
    for options in ({}, {"top_k": 3}, {"automate": 0.8}, {"block": "Toys"}, {"explain": True}):
        assert_same_answers(light.predict(TEXTS, **options), model.predict(TEXTS, **options), 1e-4)
    np.testing.assert_allclose(light.embed_texts(TEXTS), model.embed_texts(TEXTS), atol=1e-5)
    [[answer]] = light.predict(["please the puppet"], explain=True)
    assert answer["explanation"][-1]["words"][0]["word"] == "puppet"


def test_it_is_calibrated_continued_and_updated_like_any_checkpoint(instant, tmp_path):
    calibrate(instant(), distinct_rows(60, 3), tmp_path / "calibrated", quiet=True)
    train(ticket_rows(12, 4), tmp_path / "continued", start_from=tmp_path / "calibrated", **QUICK)
    old = load(instant()).taxonomy
    edition = Taxonomy.from_paths([*map(old.path, range(len(old))), ["Toys", "hello thanks"]])
    update(tmp_path / "continued", edition, tmp_path / "updated", quiet=True)
    model = open_model(tmp_path / "updated")
    assert isinstance(model, Runtime)
    assert model.predict(["refund money"])[0][0]["id"] == "Billing > Refund"
    assert model.predict(["hello thanks toys"], top_k=1)[0][0]["id"] == "Toys > hello thanks"


def test_a_bert_tokenizers_words_are_cached_and_the_answers_stay(tmp_path):
    words = [*WORDS[:-1], "[SEP]"]
    tiny_bert().save_pretrained(tmp_path / "bert")
    BertTokenizer({word: number for number, word in enumerate(words)}, mask_token=None).save_pretrained(
        tmp_path / "bert"
    )
    model = train(ticket_rows(60), tmp_path / "model", encoder=str(tmp_path / "bert"), recipe="instant", **QUICK)
    light = open_model(tmp_path / "model")
    texts = [*TEXTS, "Kites,  WIND\nstring"]
    assert light.tokenizer.cache is not None and light.tokenize(texts) == model.tokenize(texts)
    assert_same_answers(light.predict(texts, top_k=2), model.predict(texts, top_k=2), 1e-4)


def test_the_order_of_a_names_words_counts_without_any_row(encoder, tmp_path):
    names = ["wind dress", "dress wind"]
    taxonomy = Taxonomy.from_paths([*filter(None, TOPICS), *names])
    model = train(ticket_rows(60), tmp_path / "model", taxonomy=taxonomy, encoder=encoder, recipe="instant", **QUICK)
    assert [(own["id"], own["score"] > 0.7) for [own] in model.predict(names)] == [(name, True) for name in names]


def test_a_text_without_a_known_token_is_near_no_label(instant):
    [verdict] = open_model(instant()).assess(["unknown words"], automate=0.8)
    assert (verdict.familiarity, verdict.reason) == (0, "blank text")


def test_damage_is_noticed_without_torch_too(instant, tmp_path):
    folder = shutil.copytree(instant(), tmp_path / "copy")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-8] + b"12345678")
    with pytest.raises(HidecError, match="damaged"):
        open_model(folder)


def test_token_vectors_are_made_once(encoder, tmp_path, monkeypatch):
    made = []
    embed = static_vectors._token_embeddings
    monkeypatch.setattr(static_vectors, "cached_assets_path", lambda *names: tmp_path)
    monkeypatch.setattr(static_vectors, "_token_embeddings", lambda *given: made.append(1) or embed(*given))
    first, second = (
        train(ticket_rows(8), tmp_path / name, encoder=encoder, recipe="instant", **QUICK) for name in "ab"
    )
    assert len(made) == 1 and first.predict(TEXTS) == second.predict(TEXTS)


def test_late_tokens_count_less(instant):
    model = open_model(instant())
    vectors = load(instant()).get_input_embeddings()(torch.arange(len(WORDS))).detach().numpy()
    text = "kites " * 60 + "refund " * 60
    [ids] = model.tokenize([text])
    expected = sum(vectors[token] / (1 + place / 64) ** 0.8 for place, token in enumerate(ids))
    np.testing.assert_allclose(model.embed_texts([text])[0], expected / np.linalg.norm(expected), atol=1e-5)


def test_narrow_vectors_keep_the_directions_in_which_the_texts_differ(monkeypatch):
    monkeypatch.setattr(static_vectors, "WIDTH", 3)
    random = torch.Generator().manual_seed(0)
    spreads = torch.tensor([0.01, 5.0, 0.01, 1.0, 0.01, 2.0])
    embeddings = torch.randn(5000, 6, generator=random) * spreads
    projection = static_vectors._main_directions(embeddings, torch.eye(6))
    assert projection.abs().argmax(0).tolist() == [3, 5, 1]
    kept = (embeddings @ projection).std(0)
    assert 1 < kept[2] / kept[0] < 5


@pytest.mark.parametrize(("path", "name"), [(".", "embeddings"), ("0_StaticEmbedding", "embedding.weight")])
def test_a_published_static_model_keeps_its_vectors(path, name, tmp_path):
    folder = tmp_path / "static"
    (folder / path).mkdir(parents=True)
    vectors = torch.randn(len(WORDS), 16, generator=torch.Generator().manual_seed(0))
    save_file({name: vectors}, folder / path / "model.safetensors")
    tiny_tokenizer().backend_tokenizer.save(str(folder / path / "tokenizer.json"))
    module = {"path": path, "type": "sentence_transformers.models.StaticEmbedding"}
    (folder / "modules.json").write_text(json.dumps([module]))
    train(ticket_rows(30), tmp_path / "model", encoder=str(folder), recipe="instant", **QUICK)
    expected = vectors[[WORDS.index("kites")] * 20 + [WORDS.index("wind")] * 20].sum(0)
    [found] = open_model(tmp_path / "model").embed_texts(["kites " * 20 + "wind " * 20])
    np.testing.assert_allclose(found, expected / expected.norm(), atol=0.01)
    with pytest.raises(HidecError, match="--recipe instant"):
        train(ticket_rows(30), tmp_path / "other", encoder=str(folder), **QUICK)


def test_a_teachers_rows_teach_and_never_calibrate(instant, encoder, tmp_path, monkeypatch):
    calibrated_on = []
    calibrate_folds = folds.calibrate_folds
    monkeypatch.setattr(
        folds, "calibrate_folds", lambda own, *others: calibrated_on.extend(own) or calibrate_folds(own, *others)
    )
    labelled = [row for row in distinct_rows(90, 5) if "puppet" not in row["text"]]
    unlabelled = [f"puppet{' puppet' * count}" for count in range(10)] + [labelled[0]["text"]]
    options = {"encoder": encoder, "recipe": "instant", **QUICK}
    alone = train(labelled, tmp_path / "alone", **options)
    taught = train(labelled, tmp_path / "taught", teacher=instant(), unlabelled=unlabelled, **options)

    def dolls(model):
        return {answer["id"]: answer["score"] for answer in model.predict(["puppet"], top_k=7)[0]}["Toys > Dolls"]

    assert dolls(taught) > 0.8 > dolls(alone)
    assert sum(map(len, calibrated_on)) == 2 * len(labelled)
    data = json.loads((tmp_path / "taught" / "training.json").read_text())["data"]
    assert (data["training_rows"], data["model_labelled_rows"]) == (len(labelled) + 10, 10)
    assert "whose labels another model gave | 10 |" in (tmp_path / "taught" / "README.md").read_text()
    with pytest.raises(HidecError, match="Give both --teacher"):
        train(labelled, tmp_path / "none", teacher=instant(), **options)


@pytest.mark.parametrize("multi_path", [False, True])
def test_only_unsure_rows_go_to_the_fallback(multi_path, instant, trained, tmp_path):
    quick = instant(multi_path)
    slow = trained("hidec", multi_path)
    texts = [text for text in TEXTS if text]
    sure = [verdict.confidence for verdict in open_model(quick).assess(texts, suggest=True)]
    below = float(np.median(sure)) + 1e-3
    lines = predict(quick, texts, fallback=slow, fallback_below=below, quiet=True)
    alone = {"model": predict(quick, texts, quiet=True), "fallback": predict(slow, texts, quiet=True)}
    assert [line["answered_by"] == "fallback" for line in lines] == [own < below for own in sure]
    assert [line["ids"] for line in lines] == [alone[line["answered_by"]][line["row"]]["ids"] for line in lines]

    file = write_rows(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
    predict(quick, file, tmp_path / "answers.csv", fallback=slow, fallback_below=below, quiet=True)
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig") as table:
        assert [row["answered_by"] for row in csv.DictReader(table)] == [line["answered_by"] for line in lines]
    with pytest.raises(HidecError, match="promise"):
        predict(quick, texts, fallback=slow, automate=0.9, quiet=True)


@pytest.mark.parametrize("multi_path", [False, True])
@pytest.mark.parametrize("options", [{"top_k": 1}, {"min_score": 0.99}, {"min_score": 0.99, "suggest": True}])
def test_the_form_of_the_answers_does_not_change_which_rows_are_unsure(options, multi_path, instant):
    model = open_model(instant(multi_path))
    texts = [text for text in TEXTS if text]
    plain, other = (model.assess(texts, with_confidence=True, **own) for own in ({}, options))
    assert [own.confidence for own in other] == pytest.approx([own.confidence for own in plain], abs=0.02)


def test_a_fallback_that_was_trained_on_other_columns_is_warned_of(instant, trained):
    slow = load(trained())
    slow.config.text_columns = ["title", "text"]
    with pytest.warns(UserWarning, match="trained on title, text, and the other on text"):
        predict(instant(), ["kites"], fallback=slow, fallback_below=0.0, quiet=True)


@pytest.mark.parametrize(
    ("slow_f1", "expected"),
    [("0 0 0 0", 0.0), ("1000 0 1000 0", 0.4), ("1000 1000 1000 0", 0.7), ("1000 1000 1000 1000", None)],
)
def test_the_fallback_gets_the_rows_that_it_mends(slow_f1, expected, instant, tmp_path):
    """The quick model is right only at the confidence 0.7."""
    by_model = {"quick": "0 0 1000 0", "slow": slow_f1}
    models = []
    for name, f1 in by_model.items():
        folder = shutil.copytree(instant(), tmp_path / name)
        record = json.loads((folder / "training.json").read_text())
        record["scores"]["by_row"] |= {"confidences": 200 * "100 400 700 900 ", "f1": 200 * f"{f1} "}
        (folder / "training.json").write_text(json.dumps(record))
        models.append(open_model(folder))
    if expected is None:
        with pytest.raises(HidecError, match="800 validation rows cannot show"):
            needed_confidence(*models)
    else:
        assert needed_confidence(*models) == expected


@pytest.mark.parametrize("rows", [400, 3000])
def test_the_fallback_stays_within_half_a_point_on_new_rows(rows, monkeypatch):
    """The slow model's lead grows as the quick one's confidence falls."""
    random = np.random.default_rng(0)
    confidences = random.beta(3, 1, 100_000).round(3)
    quick, slow = (random.random(len(confidences)) < chance for chance in (confidences, 0.25 + 0.75 * confidences))
    slow = np.where(random.random(len(slow)) < 0.7, quick, slow)
    monkeypatch.setattr(fallback, "_recorded_rows", lambda scores: {"digest": "", **scores.to_record()})
    losses = []
    for drawn in random.integers(len(quick), size=(100, rows)):
        with suppress(HidecError):
            limit = needed_confidence(*(RowScores(confidences[drawn], right[drawn]) for right in (quick, slow)))
            losses.append(np.mean((slow * 1.0 - quick) * (confidences >= limit)))
    assert len(losses) > 90 and sum(loss > 0.005 for loss in losses) <= 8 and max(losses) < 0.02


@pytest.mark.parametrize("multi_path", [False, True])
def test_models_are_paired_by_their_validation_rows(multi_path, instant, trained, tmp_path):
    rows = distinct_rows(500, 5, multi_path)
    quick = calibrate(instant(multi_path), rows, tmp_path / "quick", quiet=True)
    slow = trained("hidec", multi_path)
    with pytest.raises(HidecError, match="same validation rows"):
        predict(quick, ["kites"], fallback=slow, quiet=True)

    slow = calibrate(slow, rows, tmp_path / "slow", quiet=True)
    recorded = RowScores.from_record(read_record(tmp_path / "quick")["scores"]["by_row"])
    verdicts = quick.assess([row["text"] for row in rows], with_confidence=True)
    np.testing.assert_allclose(recorded.confidences, [verdict.confidence for verdict in verdicts], atol=2e-3)
    assert 100 * (recorded.f1 == 1).mean() == pytest.approx(evaluate(quick, rows, quiet=True)["exact_match"])
    assert predict(quick, ["kites"], fallback=slow, quiet=True)[0]["answered_by"]
