"""Which rows `review` picks, and the like cases of `predict`."""

import json
from collections import Counter

import numpy as np
import pytest
from support import distinct_rows, ticket_rows, write_rows

from constrained_generation import HidecError
from modeling_hidec import load, predict, review
from modeling_hidec.cli import main
from modeling_hidec.evidence.prototypes import unit
from modeling_hidec.tasks.review import picking
from modeling_hidec.tasks.review.picking import pick_rows, sample_stream


def clusters(sizes):
    """Points around one axis per cluster, and each point's cluster."""
    members = np.repeat(np.arange(len(sizes)), sizes)
    return unit(np.eye(32)[members] + 0.02 * np.random.default_rng(0).normal(size=(len(members), 32))), members


def test_picks_are_unsure_typical_and_unlike_each_other_and_the_labelled_rows():
    vectors, members = clusters([12, 12, 12, 6, 1])
    doubts = np.where(members == 0, 0.01, 0.8)
    assert members[pick_rows(vectors, doubts, vectors[members == 1][:1], 3)].tolist() == [2, 3, 4]


def test_the_lazy_search_picks_what_the_plain_one_does(monkeypatch):
    monkeypatch.setattr(picking, "NEIGHBOURS", 60)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 5))
    doubts = random.random(60)
    centred = unit(vectors - vectors.mean(0))
    reach = centred @ centred.T
    cover = np.zeros(60)
    expected = []
    for _ in range(20):
        expected.append(int(((reach - cover).clip(0) @ doubts).argmax()))
        cover = np.maximum(cover, reach[expected[-1]])
    assert pick_rows(vectors, doubts, vectors[:0], 20) == expected


def test_every_row_of_a_stream_is_as_likely_to_come_first():
    firsts = Counter(sample_stream(iter(range(10)), 3, seed)[0][0] for seed in range(3000))
    assert len(firsts) == 10 and 240 < min(firsts.values()) <= max(firsts.values()) < 360


@pytest.mark.parametrize(("kind", "multi_path"), [("hidec", True), ("flat", False), ("seq2tree", False)])
def test_the_command_lists_distinct_unlabelled_rows(kind, multi_path, trained, tmp_path, capsys):
    rows = [{"text": " "}, *distinct_rows(40, 2, multi_path)]
    command = ["review", trained(kind, multi_path), write_rows(tmp_path / "rows.jsonl", rows)]
    labelled = [row for row in rows[1:20] if row["labels"]]
    flags = ["--rows", 12, "--random", 4, "--examples", write_rows(tmp_path / "done.jsonl", labelled), "--similar", 1]
    assert main([*map(str, command + flags)]) == 0
    lines = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [line["chosen"] for line in lines] == 8 * ["picked"] + 4 * ["random"]
    assert len({line["row"] for line in lines}) == 12
    for line in lines:
        row = rows[line["row"]]
        assert row not in labelled and (line["text"], line["labels_input"]) == (row["text"], row["labels"])
        assert len(line["ids"]) == len(line["scores"]) == 3 and len(line["similar"]) == 1


def test_the_random_rows_do_not_depend_on_the_model(trained):
    texts = [row["text"] for row in distinct_rows(60)]
    sheets = [review(trained(kind), texts, rows=20, random=10, pool=30, quiet=True) for kind in ("hidec", "flat")]
    first, second = ([line["row"] for line in lines if line["chosen"] == "random"] for lines in sheets)
    assert first == second and max(first) >= 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": 0}, "--rows must be 1 or more"),
        ({"rows": 5, "random": 6}, "counts towards --rows"),
        ({"similar": 2}, "needs --examples"),
        ({"examples": [("kites", "Kites")]}, "no text that is not already"),
        ({"output": "sheet.xls"}, "Cannot write a .xls file"),
    ],
)
def test_a_mistake_is_named(options, message, trained):
    with pytest.raises(HidecError, match=message):
        review(trained(), ["kites"], quiet=True, **options)


def test_like_cases_are_the_nearest_labelled_rows(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("modeling_hidec.evidence.prototypes.CELLS_AT_ONCE", 1)
    monkeypatch.setattr("modeling_hidec.evidence.prototypes.LEAST_AT_ONCE", 2)
    model = load(trained())
    examples = [row for row in distinct_rows(36) if row["labels"]]
    texts = [row["text"] for row in ticket_rows(5, 7)]
    *lines, blank = predict(model, [*texts, ""], similar=3, examples=examples, quiet=True)
    cosines = model.embed_texts(texts) @ model.embed_texts([row["text"] for row in examples]).T
    for line, own in zip(lines, cosines, strict=True):
        assert [case["similarity"] for case in line["similar"]] == pytest.approx(np.sort(own)[::-1][:3], abs=1e-3)
        for case in line["similar"]:
            assert {"text": case["text"], "labels": case["labels"]} == examples[case["row"]]
    assert blank["similar"] == []

    file = write_rows(tmp_path / "examples.jsonl", examples)
    predict(model, texts, tmp_path / "answers.csv", similar=1, examples=file, quiet=True)
    assert f"{lines[0]['similar'][0]['text']} → Billing" in (tmp_path / "answers.csv").read_text("utf-8")
    with pytest.raises(HidecError, match="would destroy the input"):
        predict(model, texts, file, similar=1, examples=file)
    with pytest.raises(HidecError, match="the labelled rows to compare with"):
        predict(model, texts, similar=1)
