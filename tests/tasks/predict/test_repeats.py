"""No text is encoded twice."""

import pytest
from support import distinct_rows

from modeling_hidec import load, predict, review
from modeling_hidec.tasks.predict import job, repeats


@pytest.fixture
def counting(trained, monkeypatch):
    """A model, and the texts that it has encoded."""
    model, encoded = load(trained()), []
    encode_tokens = model.encode_tokens
    monkeypatch.setattr(model, "encode_tokens", lambda tokens: encoded.extend(tokens) or encode_tokens(tokens))
    monkeypatch.setattr(model, "embed_tokens", None)
    return model, encoded


@pytest.mark.parametrize(("most_bytes", "encodings"), [(repeats.MOST_BYTES, 2), (0, 6)])
def test_equal_texts_in_a_table_are_computed_once_while_there_is_room(most_bytes, encodings, counting, monkeypatch):
    monkeypatch.setattr(job, "WINDOW", 4)
    monkeypatch.setattr(repeats, "MOST_BYTES", most_bytes)
    model, encoded = counting
    texts = ["wind and string please", "my money back please"] * 6
    lines = predict(model, texts, quiet=True)
    assert len(encoded) == encodings
    assert [line["labels"] for line in lines] == [[own["path"] for own in row] for row in model.predict(texts)]
    assert lines[0]["labels"][0] is not lines[2]["labels"][0]


def test_equal_texts_keep_their_own_rules_and_limits(counting):
    model, _ = counting
    rows = [{"text": "wind and string please", "Brand": brand, "in": ""} for brand in ("a", "b", "a", "b")]
    rows[3]["in"] = "Billing"
    rules = [{"brand": "a", "label": "Gift cards"}]
    lines = predict(model, rows, rules=rules, text_column="text", start_column="in", quiet=True)
    assert [line["labels"][0][0] for line in lines] == ["Gift cards", "Toys", "Gift cards", "Billing"]


def test_review_encodes_each_row_once(counting):
    model, encoded = counting
    texts = [row["text"] for row in distinct_rows(30, seed=9)]
    assert len(review(model, texts, rows=8, random=2, quiet=True)) == 8
    assert len(encoded) == len(texts)


def test_similar_rows_are_found_with_the_embeddings_of_the_answers(trained, monkeypatch):
    model, embedded = load(trained()), []
    examples = distinct_rows(12)
    rows = [{"text": row["text"], "brand": brand} for row, brand in zip(examples, "aabb", strict=False)]
    embed_texts = model.embed_texts
    monkeypatch.setattr(model, "embed_texts", lambda texts: embedded.append(list(texts)) or embed_texts(texts))
    rules = [{"brand": "b", "label": "Gift cards"}]
    lines = predict(model, rows, text_column="text", rules=rules, similar=1, examples=examples, quiet=True)
    assert [line["similar"][0]["text"] for line in lines] == [row["text"] for row in rows]
    assert embedded[1:] == [[row["text"] for row in rows[2:]]]
