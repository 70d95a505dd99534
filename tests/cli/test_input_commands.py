"""Users' own files, from the command line to the answers."""

import csv
import io
import json
import shutil
import sys

import pytest
from input_files import write
from support import random_model, run_python, ticket_rows

from constrained_generation import Taxonomy
from modeling_hidec.cli import main
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled

pytestmark = pytest.mark.filterwarnings("always::UserWarning")


def hidec(capsys, *arguments, status=0):
    assert main([str(argument) for argument in arguments]) == status
    return capsys.readouterr()


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_user_case_8_level_columns_train_and_come_back(capsys, encoder, tmp_path):
    deep = {"Kites": ["Kites", "Big, red", "Two lines"]}
    paths = [[x for name in (row["labels"] or [[]])[0] for x in deep.get(name, [name])] for row in ticket_rows(120)]
    levels = [f"Level {level}" for level in (1, 2, 3, 4)]
    data = tmp_path / "rows.csv"
    model = tmp_path / "model"
    answers = tmp_path / "answers.csv"
    with data.open("w", encoding="utf-16", newline="") as file:
        rows = [[f"{n:03}", row["text"], *[*paths[n], "", "", "", ""][:4]] for n, row in enumerate(ticket_rows(120))]
        csv.writer(file, delimiter=";").writerows([["Ticket", "Message", *levels], *rows])
    flags = ["--encoder", encoder, "--epochs", 6, "--mixed-precision", "no", "--blank-labels", "no-label"]
    said = hidec(capsys, "train", data, "--output", model, *flags)
    assert "texts from 'Message'; labels from the levels 'Level 1'" in said.err and "are cut" not in said.err

    hidec(capsys, "predict", model, data, "--output", answers)
    written = rows_of(answers)
    assert [list(row.values())[:6] for row in written] == rows
    right = [row for row in written if all(row[f"predicted_{level}"] == row[level] for level in levels)]
    assert len(right) > 100 and any(row["predicted_Level 3"] == "Big, red" for row in right)


def test_user_case_27_an_answer_has_uri_code_and_name(capsys, tmp_path):
    vocabulary = """@prefix s: <http://www.w3.org/2004/02/skos/core#> .
        <http://example.org/7> a s:Concept ; s:notation "K.1" ; s:prefLabel "Kites" ."""
    model = random_model(Taxonomy.from_file(write(tmp_path, vocabulary)))
    [[answer]] = model.predict(["kites"], top_k=1)
    assert (answer["id"], answer["code"], answer["label"]) == ("http://example.org/7", "K.1", "Kites")
    model.save_pretrained(tmp_path / "model")
    line = json.loads(hidec(capsys, "predict", tmp_path / "model", "--text", "kites", "--top-k", 1).out)
    assert (line["ids"], line["codes"], line["labels"]) == (["http://example.org/7"], ["K.1"], [["Kites"]])


def test_added_cells_are_never_formulas(capsys, tmp_path):
    random_model(Taxonomy.from_paths(["=1+1 > @a"])).save_pretrained(tmp_path / "model")
    arguments = ["--text=-2+3 kites", "--top-k", 1, "--leaves-only", "--output", tmp_path / "answers.csv"]
    hidec(capsys, "predict", tmp_path / "model", *arguments)
    [row] = rows_of(tmp_path / "answers.csv")
    assert 0 < float(row.pop("predicted_score")) <= 1
    assert list(row.values()) == ["'-2+3 kites", "'=1+1 > @a", "'=1+1 > @a", "False", "'=1+1", "'@a", "model"]


def test_predict_reads_standard_input(capsys, trained, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"kites wind\n\nrefund money\n")))
    lines = [json.loads(line)["ids"] for line in hidec(capsys, "predict", trained()).out.splitlines()]
    assert (lines[0], lines[2:]) == (["Toys > Kites"], [["Billing > Refund"]])


def test_an_unknown_label_stops_training_and_evaluation_unless_skipped(capsys, trained, tmp_path):
    data = write(tmp_path, "text,label\nkites wind,kites\ndolls dress,Dols\n")
    flags = ["--taxonomy", trained() / "taxonomy.json", "--output", tmp_path / "model", "--mixed-precision", "no"]
    said = hidec(capsys, "train", data, *flags, "--encoder", tmp_path / "never-opened", status=2).err
    assert "line 3" in said and "Nearest: 'Toys > Dolls'" in said and not list(tmp_path.glob("model*"))
    output = hidec(capsys, "evaluate", trained(), data, "--skip-unknown", "--json")
    assert json.loads(output.out)["rows"] == 1 and "Skipped 1 of 2 rows" in output.err


@pytest.mark.parametrize("name", ["config.json", "taxonomy.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("content", [None, "half", b"[]", b"{}"])
def test_a_damaged_checkpoint_gets_one_message(capsys, trained, tmp_path, name, content):
    copy = shutil.copytree(trained(), tmp_path / "copy")
    whole = (copy / name).read_bytes()
    (copy / name).unlink()
    if content:
        (copy / name).write_bytes(whole[: len(whole) // 2] if content == "half" else content)
    output = hidec(capsys, "predict", copy, "--text", "kites", status=2)
    [message] = [line for line in output.err.split("\n")[:-1] if not line.startswith("\r")]  # Any others are bars.
    assert not output.out and str(copy) in message


def test_texts_cut_at_the_limit_are_counted():
    texts = ["a a", "a a a", "a,a,", "a a a a a a"]  # With the first token: 3, 4, 5 and 7 tokens.
    for reach in (0, 99):
        model = random_model(Taxonomy.from_paths(["A"]), max_tokens=4, lexical_tokens=reach)
        assert Corpus(model, Labelled(texts, [[0]] * 4)).count_cut(texts) == 2


def test_taxonomies_and_early_mistakes_need_no_torch(tmp_path):
    program = """
import sys
from modeling_hidec.cli import main
file, absent = sys.argv[1], sys.argv[1] + "/absent.csv"
assert main(["taxonomy", file]) == 0
assert main(["predict", "model", absent]) == main(["predict", "model", file, "--output", absent]) == 2
assert main(["train", file, "--taxonomy", absent, "--output", absent]) == 2
assert not {"torch", "transformers", "datasets"} & set(sys.modules)
"""
    assert "Café (+1)" in run_python("-c", program, write(tmp_path, "Café > B"), PYTHONIOENCODING="ascii")
