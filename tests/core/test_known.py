"""What a person has already answered gets that answer."""

import csv
import json

import numpy as np
import pytest
from support import CHECKOUT, QUICK, TOPICS, distinct_rows, run_python, write_rows

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, evaluate, export_onnx, init, load, predict, train, update
from modeling_hidec.cli import main
from modeling_hidec.core.known import KnownTable, find_known, key_of
from modeling_hidec.data.known import name_entries
from modeling_hidec.progress import Progress
from modeling_hidec.storage.opening import open_model
from modeling_hidec.storage.records import read_record

TAXONOMY = Taxonomy.from_paths(filter(None, TOPICS))
KITES = "Toys > Kites"
DOLLS = "Toys > Dolls"


def rows_of(labels):
    return [{"text": text, "labels": [own.split(" > ") for own in ids]} for text, ids in labels.items()]


def known_of(model, *texts, **options):
    """Each text's ids, or None if the model answered."""
    verdicts = model.assess(texts, **options)
    return [[own["id"] for own in v.answers] if v.source == "known" else None for v in verdicts]


@pytest.fixture(scope="module")
def folder(encoder, tmp_path_factory):
    """It has odd rows, an index and a promise."""
    folder = tmp_path_factory.mktemp("known") / "model"
    odd = {"Refund money, please": [DOLLS], "kites string wind": [], "refund": [KITES], "Zebra 7": [KITES]}
    torn = [*rows_of({"dress up": [DOLLS], "settled": [DOLLS]}), *rows_of({"DRESS UP": [KITES], "settled": [KITES]})]
    index = rows_of({"settled": ["Gift cards"], "an entry": ["Billing"]})
    rows = distinct_rows(120) + rows_of(odd) + torn
    train(rows, folder, validation=distinct_rows(600, 1), known=index, encoder=encoder, recipe="instant", **QUICK)
    return folder


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("c++ ", "C++"),
        ("c #", "C#"),
        ("C!", "C"),
        ("<b>nodejs</b>", "Node.js"),
        ("ＥＣＭＡ script", "Node.js"),
        ("python 3-1", "Python 3.1"),
        ("python 31", None),
        (".mills", None),
        ("mills#", None),
        ("mills", "Mills 2"),
        ("other", None),
        ("shared", None),
        ("?", None),
    ],
)
def test_a_name_is_known_apart_from_what_separates_no_two(text, expected):
    ids = ["C", "C++", "C#", "Node.js", "Python 3.1", "Mills 1", "Mills 2", "Other 1", "Other 2", "?"]
    names = [*ids[:5], "Mills", "Mills", "Other", "Other", "?"]
    synonyms = [["shared"], ["Shared"], [], ["ECMAScript"], *6 * [[]]]
    taxonomy = Taxonomy(ids, names, [*6 * [[]], [5], [0], [1], []], synonyms=synonyms)
    table = KnownTable.of(name_entries(taxonomy, Progress(quiet=True)))
    [nodes] = find_known([table], [key_of(text)], taxonomy, one=True).to_lists()
    assert [ids[node] for node in nodes] == ([expected] if expected else [])


def test_a_correction_replaces_a_row_that_was_typed_with_other_punctuation(encoder, tmp_path):
    first = distinct_rows(12) + rows_of({"what's the wind?": ["Billing"]})
    later = rows_of({"whats the wind": ["Gift cards"], "the puppet": []})
    options = {"encoder": encoder, "recipe": "instant", **QUICK}
    model = train(first, tmp_path / "first", **options)
    together = train(
        [write_rows(tmp_path / "a.jsonl", first), write_rows(tmp_path / "b.jsonl", later)], tmp_path / "both", **options
    )
    continued = train(later, tmp_path / "next", start_from=tmp_path / "first", **QUICK)
    for own, known in ((model, later), (together, None), (continued, None)):
        [line] = predict(own, ["What's the wind?"], known=known, quiet=True)
        assert (line["ids"], line["source"]) == (["Gift cards"], "known")
    assert train(later[1:], tmp_path / "none", start_from=tmp_path / "first", **QUICK).predict(["the puppet"]) == [[]]


def test_long_texts_that_differ_only_at_their_ends_are_two():
    assert key_of(9000 * "word " + "yes") != key_of(9000 * "word " + "no")


@pytest.mark.parametrize("opened", [load, open_model])
def test_rows_go_before_names_and_an_index_before_rows(opened, folder):
    texts = ["refund  money please", "Refund", "zebra7", "kites string wind", "dress up", "settled", "An entry."]
    assert known_of(opened(folder), *texts) == [[DOLLS], [KITES], [KITES], [], None, ["Gift cards"], ["Billing"]]
    assert b"ebra" not in (folder / "model.safetensors").read_bytes()


def test_conflicts_are_listed_and_a_later_file_settles_them(encoder, tmp_path, capsys):
    torn = [*rows_of({"one": [DOLLS], "two": [DOLLS]}), *rows_of({"ONE": [KITES], "Two": [KITES]})]
    first = write_rows(tmp_path / "first.jsonl", distinct_rows(12) + torn)
    later = write_rows(tmp_path / "later.jsonl", rows_of({"TWO": [KITES]}))
    model = train([first, later], tmp_path / "model", encoder=encoder, recipe="instant")
    assert known_of(model, "one", "two") == [None, [KITES]]
    said = capsys.readouterr().err
    assert "different labels: 1." in said and f"'ONE': {first}, line 13; {first}, line 15" in said


def test_names_that_rows_contradict_are_listed(encoder, tmp_path, capsys):
    (tmp_path / "index.json").write_text('{"refund!": "Kites", "dolls": "Dolls"}')
    model = init(TAXONOMY, tmp_path / "model", known=tmp_path / "index.json", encoder=encoder)
    assert known_of(model, "Refund", "Dolls") == [[KITES], [DOLLS]]
    assert "another label: 1. The rows decide for these: 'Refund'." in capsys.readouterr().err


def test_a_teachers_rows_are_not_known(folder, encoder, tmp_path):
    texts = ["kites wind kites wind kites"]
    options = {"encoder": encoder, "recipe": "instant", "teacher": folder, "unlabelled": texts}
    model = train(distinct_rows(12), tmp_path / "model", **options, **QUICK)
    assert model.has_learnt(texts).all() and known_of(model, *texts) == [None]


def test_a_known_answer_keeps_to_the_limits(folder):
    model = open_model(folder)
    text = "Refund money, please"
    assert known_of(model, text, allow="Toys") == known_of(model, text, leaves_only=True) == [[DOLLS]]
    assert known_of(model, text, max_depth=1) == [["Toys"]]
    for limit in ({"allow": "Billing"}, {"start": "Billing"}, {"block": DOLLS}):
        [[answer]] = model.predict([text], **limit)
        assert (answer["id"], answer["source"]) == ("Billing > Refund", "model")
    assert known_of(model, "an entry", "kites string wind", leaves_only=True) == [None, []]
    rows = [{"text": text, "block": "Toys"}, {"text": text}]
    assert known_of(model, *rows) == [None, [DOLLS]]


def test_a_known_answer_comes_first_and_is_sure(folder):
    model = load(folder)
    text = "Refund money, please"
    [listed] = model.predict([text], top_k=3)
    assert [own["source"] for own in listed] == ["known", "model", "model"]
    assert [own["id"] for own in listed[:2]] == [DOLLS, "Billing > Refund"]
    for option in ({"precision": 0.9}, {"min_score": 1}, {"explain": True}):
        [[answer]] = model.predict([text], **option)
        assert (answer["id"], answer["score"]) == (DOLLS, 1)
    assert [step["id"] for step in answer["explanation"]] == ["Toys", DOLLS]
    lines = predict(folder, [text, "kites string wind", "Zebra 7"], automate=0.9, quiet=True)
    assert [(own["ids"], own["decision"]) for own in lines] == [([DOLLS], "auto"), ([], "auto"), ([KITES], "auto")]


def test_a_row_with_several_paths_gets_them_all(trained, tmp_path):
    known = rows_of({"hello": [DOLLS, "Billing"]})
    [line] = predict(trained("hidec", True), ["Hello"], known=known, threshold=1, quiet=True)
    assert (sorted(line["ids"]), line["scores"]) == (["Billing", DOLLS], [1, 1])
    [line] = predict(trained("hidec", True), ["Hello"], known=known, block=DOLLS, quiet=True)
    assert line["ids"] == ["Billing"]
    assert predict(trained(), ["Hello"], known=known, quiet=True)[0]["source"] == "model"


def test_an_index_for_one_run_goes_before_the_models_own(folder, tmp_path):
    (tmp_path / "index.csv").write_text("entry,category\nzebra 7,Dolls\ngift voucher,Billing > Refund\n")
    (tmp_path / "in.csv").write_text("text,source\nZebra 7,web\nGift voucher,web\nkites kites kites wind,web\n")
    output = tmp_path / "out.csv"
    command = ["predict", str(folder), str(tmp_path / "in.csv"), "--known", str(tmp_path / "index.csv"), "--output"]
    assert main([*command, str(output)]) == 0
    rows = csv.DictReader(output.read_text("utf-8-sig").splitlines())
    found = [(row["predicted_label"], row["predicted_source"]) for row in rows]
    assert found == [(DOLLS, "known"), ("Billing > Refund", "known"), (KITES, "model")]
    assert known_of(open_model(folder), "zebra 7") == [[KITES]]
    assert main([*command, str(tmp_path / "index.csv")]) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text,label\nrag doll,Dolls\nyo-yo,Spinning toys\n", r"line 3: .*Spinning toys.* Correct them"),
        ("text,label\nrag doll,Dolls\nbox kite,Kites,Dolls\n", "line 3"),
        ("text\nrag doll\nbox kite\n", "index.csv"),
    ],
)
def test_a_bad_index_is_refused_before_the_encoder_is_loaded(content, cause, folder, tmp_path):
    index = tmp_path / "index.csv"
    index.write_text(content)
    options = {"known": index, "encoder": tmp_path / "no-encoder", "quiet": True}
    with pytest.raises(HidecError, match=cause):
        init(TAXONOMY, tmp_path / "model", **options)
    with pytest.raises(HidecError, match=cause):
        train(distinct_rows(12), tmp_path / "model", **options)
    with pytest.raises(HidecError, match=cause):
        predict(folder, ["kites"], known=index, quiet=True)


def test_an_index_teaches_and_is_never_held_out(encoder, tmp_path):
    index = [row for row in distinct_rows(60, 3) if row["labels"] == [["Toys", "Kites"]]]
    rows = [row for row in distinct_rows(60) if row["labels"] != [["Toys", "Kites"]]]
    options = {"taxonomy": TAXONOMY, "encoder": encoder, "recipe": "instant"}
    model = train(rows, tmp_path / "model", known=index, **options, **QUICK)
    record = read_record(tmp_path / "model")
    assert (record["data"]["training_rows"], record["scores"]["rows"]) == (60, 50)
    assert model.predict(["wind string"])[0][0]["id"] == KITES


def test_init_learns_its_index_and_training_keeps_it(encoder, tmp_path):
    index = rows_of({"puppet dress": [DOLLS], "wind string": [KITES], "money back": ["Billing > Refund"]})
    texts = ["the puppet dress", "my wind string"]
    model = init(TAXONOMY, tmp_path / "first", known=index, unlabelled=texts, encoder=encoder, quiet=True)
    assert model.is_trained and model.knows_its_texts and model.has_learnt(["Puppet dress"]).all()
    assert "## Privacy" in (tmp_path / "first/README.md").read_text()
    rows = rows_of({"gift voucher": ["Gift cards"]})
    for own in (model, train(rows, tmp_path / "next", start_from=tmp_path / "first", **QUICK)):
        assert known_of(own, "wind string", "Toys") == [[KITES], ["Toys"]]
        assert [answer["id"] for [answer] in own.predict(["string", "the puppet"])] == [KITES, DOLLS]


def test_an_index_does_not_settle_how_many_labels_a_text_gets(encoder, tmp_path):
    init(TAXONOMY, tmp_path / "first", known={"wind string": KITES}, encoder=encoder, quiet=True)
    rows = distinct_rows(12) + rows_of({"a puppet and a kite": [DOLLS, KITES]})
    model = train(rows, tmp_path / "next", start_from=tmp_path / "first", **QUICK)
    assert list(map(sorted, known_of(model, "a puppet and a kite", "wind string"))) == [[DOLLS, KITES], [KITES]]


def test_a_new_edition_keeps_the_answers_that_still_hold(encoder, tmp_path):
    labels = {
        "aa": [KITES],
        "bb": [DOLLS],
        "cc": ["Gift cards"],
        "dd": ["Billing > Refund"],
        "ee": [],
        "ff": ["Billing"],
    }
    rows = rows_of(labels | {"balls": ["Billing"], "gg": ["Old"]})
    train(rows + distinct_rows(12), tmp_path / "old", encoder=encoder, recipe="instant", **QUICK)
    edition = Taxonomy.from_paths(["Gift cards", "Toys > Gliders", "Toys > Balls", "Billing > Refund > Cash"])
    options = {"mapping": {KITES: "Toys > Gliders", DOLLS: "Gift cards"}, "examples": [("hh", "Toys > Balls")]}
    update(tmp_path / "old", edition, tmp_path / "new", quiet=True, **options)
    model = open_model(tmp_path / "new")
    assert known_of(model, "aa", "bb", "cc", "ff") == [["Toys > Gliders"], ["Gift cards"], ["Gift cards"], ["Billing"]]
    assert known_of(model, "dd", "ee", "gg", "Kites", "Old") == 5 * [None]
    assert known_of(model, "hh", "balls", "gliders") == [["Toys > Balls"], ["Toys > Balls"], ["Toys > Gliders"]]


CORRECTED = "kites wind string kites wind string"
ALIKE = "wind string kites wind string kites wind"


def corrected(start, tmp_path):
    folder = tmp_path / "corrected"
    train(rows_of({CORRECTED: ["Gift cards"], "Zebra 7": [DOLLS]}), folder, start_from=start, **QUICK)
    return folder


def test_a_correction_helps_texts_like_it_and_leaves_the_promise(folder, tmp_path):
    before, after = open_model(folder), open_model(corrected(folder, tmp_path))
    assert after.calibration == before.calibration and after.is_calibrated
    assert all(
        np.array_equal(own, after.encoder.weights[name])
        for name, own in before.encoder.weights.items()
        if "tables" not in name
    )
    assert known_of(after, CORRECTED, "zebra 7", "an entry") == [["Gift cards"], [DOLLS], ["Billing"]]
    assert read_record(after.folder)["scores"] == read_record(folder)["scores"]

    assert before.predict([ALIKE], automate=0.9)[0][0]["decision"] == "auto"
    for model in (after, load(after.folder)):
        [[answer]] = model.predict([ALIKE])
        assert (answer["id"], answer["source"]) == ("Gift cards", "model")
        [first, *_] = model.predict([ALIKE], automate=0.9)[0]
        assert (first["id"], first["decision"]) == ("Gift cards", "review")
        assert model.predict([ALIKE], precision=0.9)[0][0]["id"] == KITES

    others = [row for row in distinct_rows(120, 4) if row["labels"] != [["Toys", "Kites"]]]
    scores = [evaluate(model, others, automate=0.9, quiet=True) for model in (before, after)]
    assert all(scores[0][name] == scores[1][name] for name in ("exact_match", "automated"))
    assert calibrate(load(after.folder), distinct_rows(60, 5), quiet=True).corrections

    train(rows_of({CORRECTED: [DOLLS]}), tmp_path / "again", start_from=after.folder, **QUICK)
    assert [own["id"] for [own] in load(tmp_path / "again").predict([CORRECTED, ALIKE])] == [DOLLS, DOLLS]


def test_a_correction_that_cannot_take_effect_is_named(folder, tmp_path, capsys):
    train(rows_of({"both": [DOLLS, KITES], "one": [DOLLS]}), tmp_path / "model", start_from=folder)
    said = capsys.readouterr().err
    assert "can give: 'both'." in said and "1 corrections" in said


def test_a_correction_that_moves_the_weights_ends_the_promise(folder, tmp_path):
    rows = [row | {"labels": [["Toys", "Dolls"]]} for row in distinct_rows(101, 7)]
    model = train(rows, tmp_path / "model", start_from=folder, **QUICK)
    assert not model.is_calibrated and known_of(model, rows[0]["text"], "zebra 7") == [[DOLLS], [KITES]]


@pytest.mark.slow
def test_an_export_and_a_checkpoints_own_code_follow_corrections(trained, tmp_path):
    folder = corrected(trained("flat"), tmp_path)
    texts = [CORRECTED, ALIKE, "dolls", "puppet drses puppet dress"]
    expected = [("Gift cards", "known"), ("Gift cards", "model"), (DOLLS, "known"), (DOLLS, "model")]
    exported = export_onnx(folder, tmp_path / "onnx", quiet=True)
    (folder / "expected.json").write_text(json.dumps(texts))
    remote = run_python(
        CHECKOUT / "tests/programs/open_remotely.py", folder, HF_MODULES_CACHE=str(tmp_path / "modules")
    )
    for answers in (load(folder).predict(texts), exported.predict(texts), json.loads(remote)):
        assert [(own["id"], own["source"]) for [own] in answers] == expected
