"""Prediction reads what training read: the same kinds of table, the same columns, and no more of a long text."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from datasets import Dataset, DatasetDict
from support import QUICK, TOPICS, assert_same_answers, distinct_rows, ticket_rows, write_rows
from tokenizers import ByteLevelBPETokenizer, SentencePieceUnigramTokenizer
from tokenizers.implementations import BertWordPieceTokenizer
from transformers import pipeline

from constrained_generation import HidecError
from modeling_hidec import calibrate, evaluate, init, load, predict, train
from modeling_hidec.cli import main
from modeling_hidec.core.batching import encode_beginnings
from modeling_hidec.tasks.predict import job

TEXTS = list(TOPICS.values())
SOURCES = {
    "frame": lambda: pd.DataFrame({"id": range(6), "text": TEXTS}),
    "frame with another name": lambda: pd.DataFrame({"description": TEXTS, "stars": 5}),
    "series": lambda: pd.Series(TEXTS),
    "columns": lambda: {"text": TEXTS, "label": list(TOPICS)},
    "data set": lambda: Dataset.from_dict({"text": TEXTS, "label": list(TOPICS)}),
    "splits": lambda: DatasetDict(test=Dataset.from_dict({"text": TEXTS})),
    "labelled rows": lambda: [{"text": text, "labels": [label]} for label, text in TOPICS.items()],
    "pairs": lambda: [(text, label) for label, text in TOPICS.items()],
}


@pytest.mark.parametrize("source", [*SOURCES, "file"])
def test_predict_and_the_pipeline_take_whatever_train_takes(source, trained, tmp_path):
    model = load(trained())
    table = SOURCES[source]() if source in SOURCES else write_rows(tmp_path / "rows.jsonl", SOURCES["labelled rows"]())
    assert_same_answers(model.predict(table), model.predict(TEXTS))
    assert_same_answers(pipeline("hierarchical-classification", model=model)(table), model.predict(TEXTS))


@pytest.mark.parametrize("other", ["right", "description", "start"])
def test_no_column_is_guessed_in_place_of_the_trained_one(other, trained, tmp_path):
    model = load(trained())
    frame = pd.DataFrame({"left": [30 * f"{text} " for text in TEXTS], other: TEXTS})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for attempt in (lambda: model.predict(frame), lambda: predict(model, tmp_path / "rows.csv")):
        with pytest.raises(HidecError, match=f"lacks 'text'.* could be 'left' or '{other}'"):
            attempt()
    lines = predict(model, tmp_path / "rows.csv", text_column=other, quiet=True)
    assert [line["ids"] for line in lines] == [[own["id"] for own in row] for row in model.predict(TEXTS)]


def test_a_status_is_not_taken_for_the_missing_text(trained, tmp_path):
    frame = pd.DataFrame({"id": range(6), "status": 3 * ["open", "on hold"], "sku": [f"AB-{n}" for n in range(6)]})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for source in (frame, tmp_path / "rows.csv", frame[["id", "sku"]]):
        with pytest.raises(HidecError, match="lacks 'text'"):
            load(trained()).predict(source)


@pytest.mark.parametrize("table", [pd.DataFrame, dict, Dataset.from_dict])
def test_a_tables_columns_set_no_limits(table, trained):
    model = load(trained())
    columns = {"text": TEXTS, "start": 6 * ["2026-01-05"], "allow": 6 * ["Toys"], "block": 6 * ["Billing"]}
    assert_same_answers(model.predict(table(columns)), model.predict(TEXTS))
    assert_same_answers(pipeline("hierarchical-classification", model=model)(table(columns)), model.predict(TEXTS))


def test_every_kind_of_missing_text_keeps_its_place_and_gets_no_label(trained):
    model = load(trained())
    classify = pipeline("hierarchical-classification", model=model)
    missing = ["", None, float("nan"), pd.NA]
    for source in (missing, {"text": missing}, {"text": 4 * [""]}, pd.Series(missing), [{"text": x} for x in missing]):
        assert model.predict(source) == classify(source) == [[], [], [], []]
    assert [classify(one) for one in (*missing, {"text": None})] == 5 * [[]]


@pytest.fixture(scope="module")
def shop(encoder, tmp_path_factory):
    """A model that was trained on two columns, and its table. Only the brand tells the label."""
    folder = tmp_path_factory.mktemp("shop")
    rows = [{"brand": row["text"], "title": "please", "labels": row["labels"]} for row in ticket_rows(120)]
    train(rows, folder / "model", text_column="brand,title", encoder=encoder, epochs=0, **QUICK)
    return folder / "model", rows


def test_a_checkpoint_remembers_its_text_columns(shop, tmp_path, capsys):
    folder, rows = shop
    model = load(folder)
    new = [{"brand": row["text"], "title": "please", "labels": row["labels"]} for row in distinct_rows(30, 1)]
    expected = model.predict([f"{row['brand']}\nplease" for row in rows])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".* lacks ")
        assert_same_answers(model.predict(pd.DataFrame(rows)), expected)
        assert_same_answers([pipeline("hierarchical-classification", model=model)(rows[0])], expected[:1])
        assert evaluate(calibrate(model, new, quiet=True), rows, quiet=True)["micro_f1"] > 90
    assert main(["predict", str(folder), str(write_rows(tmp_path / "rows.jsonl", rows))]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["ids"] for line in lines] == [[answer["id"] for answer in row] for row in expected]


@pytest.mark.parametrize(
    ("content", "flags", "warns"),
    [
        ("title,price\nkites,3\n", [], True),
        ("title,price\nkites,3\n", ["--text-column=title"], False),
        ("a\n", [], False),
    ],
)
def test_a_file_that_lacks_one_is_named(content, flags, warns, shop, tmp_path, capsys):
    (tmp_path / "new.txt").write_text(content)
    assert main(["predict", str(shop[0]), str(tmp_path / "new.txt"), *flags]) == 0
    assert ("new.txt lacks 'brand'" in capsys.readouterr().err) == warns


def test_each_line_carries_its_row_and_long_documents_make_short_windows(trained, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(job, "WINDOW_CHARACTERS", 1000)
    sizes = []
    ask = job.Repeats.ask
    monkeypatch.setattr(job.Repeats, "ask", lambda own, rows: sizes.append(len(rows)) or ask(own, rows))
    (tmp_path / "rows.csv").write_text("text\n" + ("kites " * 100 + '\n""\n') * 3)
    assert main(["predict", str(trained()), str(tmp_path / "rows.csv")]) == 0
    assert [json.loads(line)["row"] for line in capsys.readouterr().out.splitlines()] == list(range(6))
    assert sizes == [3, 3]


@pytest.mark.parametrize("kind", [BertWordPieceTokenizer, ByteLevelBPETokenizer, SentencePieceUnigramTokenizer])
def test_a_beginning_gives_the_tokens_of_the_whole_text(kind):
    random = np.random.default_rng(0)
    pieces = [*" ".join(TEXTS).split(), " ", " ", " ", "   ", "\n", ", ", "风筝", " " * 300, "x" * 150]
    texts = ["".join(random.choice(pieces, random.integers(0, 900))) for _ in range(300)]
    tokenizer = kind()
    tokenizer.train_from_iterator(texts[:30], vocab_size=400, show_progress=False)
    tokenizer.enable_truncation(64)
    found = encode_beginnings(tokenizer.encode_batch, texts, 64)
    assert [own.ids for own in found] == [own.ids for own in tokenizer.encode_batch(texts)]


def test_the_tokenizer_never_gets_the_rest_of_a_long_document(encoder, tmp_path, monkeypatch):
    longest = []
    model = train(ticket_rows(30), tmp_path / "first", encoder=encoder, epochs=0, **QUICK)
    real = type(model.tokenizer).__call__

    def recording(tokenizer, texts, **options):
        longest.append(max(map(len, texts)))
        return real(tokenizer, texts, **options)

    monkeypatch.setattr(type(model.tokenizer), "__call__", recording)
    rows = [{**row, "text": f"{row['text']} " * 10_000} for row in ticket_rows(12)]
    train(rows, tmp_path / "second", encoder=encoder, epochs=0, **QUICK).predict(rows[:2], explain=True)
    assert 2048 < max(longest) < 20_000


def test_a_calibrated_model_from_names_still_only_lends_its_encoder(encoder, trained, tmp_path):
    init(load(trained()).taxonomy, tmp_path / "names", encoder=encoder, quiet=True)
    train(ticket_rows(60), tmp_path / "direct", start_from=tmp_path / "names", epochs=1, **QUICK)
    calibrate(tmp_path / "names", ticket_rows(30, 1), quiet=True)
    train(ticket_rows(60), tmp_path / "after", start_from=tmp_path / "names", epochs=1, **QUICK)
    assert (tmp_path / "after/model.safetensors").read_bytes() == (tmp_path / "direct/model.safetensors").read_bytes()


def test_a_model_type_that_the_start_is_not_is_refused(trained, tmp_path):
    with pytest.raises(HidecError, match="is a flat model, and cannot be continued as hidec"):
        train(ticket_rows(30), tmp_path / "out", start_from=trained("flat"), model="hidec", **QUICK)
