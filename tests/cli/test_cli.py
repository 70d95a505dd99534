import json
import shutil

import pytest
from support import run_python, ticket_rows, write_rows

from modeling_hidec import load
from modeling_hidec.cli import main


@pytest.fixture
def hidec(capsys):
    def hidec(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        return capsys.readouterr()

    return hidec


def test_train_predict_and_evaluate(hidec, encoder, tmp_path):
    data = write_rows(tmp_path / "rows.jsonl", ticket_rows(120))
    model = tmp_path / "model"
    flags = ["--encoder", encoder, "--epochs", 6, "--mixed-precision", "no", "--config", "level-embedding=false"]
    output = hidec("train", data, "--output", model, *flags)
    assert not output.out and "Epoch 1" in output.err
    assert load(model).level_embeddings is None

    hidec("predict", model, data, "--output", tmp_path / "answers.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "answers.jsonl").read_text().splitlines()]
    right = sum(line["labels"] == row["labels"] for line, row in zip(lines, ticket_rows(120), strict=True))
    assert right > 100
    assert json.loads(hidec("evaluate", model, data, "--json").out)["exact_match"] == pytest.approx(right / 1.2)
    table = hidec("evaluate", model, data, "--per-label").out
    assert "Micro-F1" in table and "level 2" in table and "Toys > Kites" in table


def test_predict_prints_one_line_per_text(hidec, trained):
    first, second = hidec("predict", trained(), "--text", "kites wind", "--text", "hello bye").out.splitlines()
    assert json.loads(first) == {
        "row": 0,
        "labels": [["Toys", "Kites"]],
        "ids": ["Toys > Kites"],
        "scores": [pytest.approx(1, abs=0.2)],
        "source": "model",
    }
    assert json.loads(second) == {"row": 1, "labels": [], "ids": [], "scores": [], "source": "known"}


@pytest.mark.parametrize("flags", [["--text-column", "a,c"], ["--text-column", "a", "--text-column", "c"]])
def test_several_columns_are_named_with_commas_or_by_repeating_the_flag(flags, hidec, trained, tmp_path):
    (tmp_path / "rows.csv").write_text("a,b,c\nkites,refund,wind\n")
    assert "texts from 'a', 'c'" in hidec("predict", trained(), tmp_path / "rows.csv", *flags).err


def test_a_failed_prediction_leaves_the_old_output(hidec, trained, tmp_path):
    data = write_rows(tmp_path / "rows.jsonl", ticket_rows(1500))
    data.write_text(data.read_text() + "{broken\n")
    (tmp_path / "answers.jsonl").write_text("old")
    assert "line 1501" in hidec("predict", trained(), data, "--output", tmp_path / "answers.jsonl", status=2).err
    assert (tmp_path / "answers.jsonl").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_mistake_gets_one_message_and_status_2(hidec, encoder, tmp_path):
    for arguments, cause in [
        (["predict", tmp_path / "nowhere", "--text", "a"], "no model folder"),
        (["predict", encoder, "--text", "a"], "not a hidec checkpoint"),
        (["train", tmp_path / "absent.csv", "--output", tmp_path / "out", "--mixed-precision", "no"], "absent.csv"),
    ]:
        output = hidec(*arguments, status=2)
        assert not output.out and cause in output.err and output.err.count("\n") == 1


def test_a_checkpoints_code_is_never_run(hidec, trained, tmp_path):
    copy = shutil.copytree(trained(), tmp_path / "copy")
    for file in copy.glob("*.py"):
        file.write_text("raise SystemExit('ran')")
    assert "Kites" in hidec("predict", copy, "--text", "kites wind").out


def test_help_does_not_import_torch():
    program = """
import contextlib, sys
from modeling_hidec.cli import COMMANDS, main
for command in [[], *([name] for name in COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert not {"torch", "transformers", "datasets"} & set(sys.modules)
"""
    assert "--recipe" in run_python("-c", program)
