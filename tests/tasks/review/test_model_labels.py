"""`review --llm` against a chat server on loopback."""

import json

import pytest
from chat_server import chat_server, options_of, text_of
from support import distinct_rows

from constrained_generation import HidecError
from modeling_hidec import load, review
from modeling_hidec.data.examples import read_examples
from modeling_hidec.data.options import ReadOptions

ROWS = {row["text"]: row["labels"] for row in distinct_rows(30) if row["labels"] != [["Billing"]]}


def right_reply(request):
    """It gives an answer that is on no shortlist for dolls."""
    labels = ROWS[text_of(request)]
    wanted = labels[0][-1] if labels else "None of these"
    [option] = [option for option in options_of(request) if option.endswith(wanted)]
    return json.dumps({"label": "Spaceships" if wanted == "Dolls" else option})


@pytest.mark.parametrize("name", ["sheet.xlsx", "sheet.jsonl"])
def test_the_picked_rows_are_filled_in_and_marked_and_no_reply_is_paid_for_twice(name, trained, tmp_path, capsys):
    model = load(trained())
    sheet = tmp_path / name
    options = {"rows": len(ROWS), "random": 3, "llm_model": "large", "quiet": True}
    answered = {line["text"] for line in review(model, list(ROWS), rows=len(ROWS), random=3, quiet=True)[:10]}
    with chat_server(lambda request: right_reply(request) if text_of(request) in answered else (401, "no")) as server:
        with pytest.raises(HidecError, match="The replies so far are kept"):
            review(model, list(ROWS), sheet, llm=server.url, **options)
        assert f"Sending {len(ROWS) - 3} texts to large at {server.url}" in capsys.readouterr().err
        assert not sheet.exists()
        paid = answered & set(map(text_of, server.requests))

        server.reply = right_reply
        server.requests.clear()
        with pytest.warns(UserWarning, match="not from their shortlists"):
            lines = review(model, list(ROWS), sheet, llm=server.url, **options)
    picked = {line["text"] for line in lines if line["chosen"] == "picked"}
    assert paid and set(map(text_of, server.requests)) == picked - paid
    assert [path.name for path in tmp_path.iterdir()] == [name]

    examples = read_examples(sheet, ReadOptions(), "train", model.taxonomy)
    found = [list(map(model.taxonomy.path, nodes)) for nodes in examples.resolve(model.taxonomy).to_lists()]
    expected = {text: ROWS[text] for text in picked if ROWS[text] != [["Toys", "Dolls"]]}
    assert dict(zip(examples.texts, found, strict=True)) == expected
    assert set(examples.origins) == {"model"}


def test_there_is_no_default_address_or_model(trained):
    with pytest.raises(HidecError, match="Give both --llm"):
        review(trained(), ["kites"], llm_model="large")
