"""No command destroys a file that it did not write, and what it writes has the usual modes."""

import json
import os
import shutil
import signal
import stat
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
from support import CHECKOUT, QUICK, contents, ticket_rows, write_rows

from constrained_generation import HidecError
from modeling_hidec import calibrate, init, load, train, update
from modeling_hidec.cli import main
from modeling_hidec.storage import folders as output_folder

resource = pytest.importorskip("resource")
TABLE = "text,label\nkites wind,Toys > Kites\nrefund money,Billing > Refund\n"


def mode(file):
    return stat.S_IMODE(file.stat().st_mode)


@pytest.fixture
def desk(trained, tmp_path, monkeypatch):
    """A working folder with a model and some inputs."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained(), "model")
    write_rows(tmp_path / "in.jsonl", ticket_rows(6))
    (tmp_path / "in.csv").write_text(TABLE)
    (tmp_path / "titled.csv").write_text("Tickets of March\n" + TABLE)
    (tmp_path / "tree.txt").write_text("1 - Toys\n2 - Toys > Kites\n")
    os.symlink("in.jsonl", "soft.csv")
    os.link("in.jsonl", "hard.jsonl")
    os.symlink("model/config.json", "settings.json")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "predict model in.jsonl --output in.jsonl",
        "predict model in.jsonl --output soft.csv",
        "predict model in.jsonl --output hard.jsonl",
        "predict model in.csv --format lines --output in.csv",
        "predict model in.csv --output model/config.json",
        "predict model --text kites --output settings.json",
        "evaluate model in.csv --report in.csv",
        "evaluate model in.csv --report model/model.safetensors",
        "taxonomy tree.txt --output tree.txt",
        "taxonomy tree.txt --output model/taxonomy.json",
    ],
)
def test_an_output_that_is_an_input_is_refused(command, desk, capsys):
    before = contents(desk)
    assert main(command.split()) == 2
    assert "Choose another output" in capsys.readouterr().err
    assert contents(desk) == before


def test_a_table_that_is_its_own_output_keeps_its_title_and_its_rows(desk):
    title, *before = (desk / "titled.csv").read_text().splitlines()
    assert main(["predict", "model", "titled.csv", "--output", "titled.csv"]) == 0
    first, *after = (desk / "titled.csv").read_text().splitlines()
    assert first == title and "predicted_label" in after[0]
    assert all(new.startswith(f"{old},") for old, new in zip(before, after, strict=True))


def test_a_file_on_standard_input_is_an_input_too(desk, monkeypatch):
    before = contents(desk)
    with open("in.jsonl") as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert main(["predict", "model", "--output", "in.jsonl"]) == 2
    assert contents(desk) == before


def test_a_table_is_written_onto_itself_and_keeps_its_mode(desk):
    (desk / "in.csv").chmod(0o600)
    assert main(["predict", "model", "in.csv", "--output", "in.csv"]) == 0
    assert (desk / "in.csv").read_text().splitlines()[1].startswith("kites wind,Toys > Kites,Toys > Kites")
    assert mode(desk / "in.csv") == 0o600


@pytest.mark.parametrize("command", ["train", "init", "update", "calibrate"])
def test_overwriting_replaces_only_what_hidec_wrote(command, encoder, trained, tmp_path):
    output = shutil.copytree(trained("seq2tree"), tmp_path / "model")
    (output / ".git").mkdir()
    mine = [".git/HEAD", "notes.py", "train.csv", "vocab.txt", "model-old.safetensors", "README.md", "requirements.txt"]
    for name in mine:
        (output / name).write_text("mine")
    (output / "model.safetensors").chmod(0o640)
    options = {"overwrite": True, "quiet": True}
    if command == "train":
        train(ticket_rows(30), output, encoder=encoder, epochs=0, **options)
    elif command == "init":
        init(load(trained()).taxonomy, output, encoder=encoder, **options)
    elif command == "update":
        update(trained(), load(trained()).taxonomy, output, **options)
    else:
        calibrate(trained(), ticket_rows(30, 5), output, **options)
    assert [(output / name).read_text() for name in mine] == ["mine"] * len(mine)
    assert not (output / "generation_config.json").exists()
    assert mode(output / "model.safetensors") == 0o640
    assert load(output).config.model_type == "hidec"


def test_a_released_checkpoint_is_overwritten_too(encoder, tmp_path):
    output = shutil.copytree(CHECKOUT / "tests/released/format-1/flat", tmp_path / "model")
    train(ticket_rows(30), output, encoder=encoder, epochs=0, overwrite=True, **QUICK)
    assert load(output).config.model_type == "hidec"
    assert (output / "expected.json").exists()


def test_a_users_own_settings_are_no_checkpoint(encoder, desk):
    (desk / "app").mkdir()
    for name in ("config.json", "taxonomy.json"):
        (desk / "app" / name).write_text('{"mine": true}')
    write_rows(desk / "model" / "training.json", ticket_rows(30))
    before = contents(desk)
    for folder, message in (("app", "never replaced"), ("model", "Move it away")):
        with pytest.raises(HidecError, match=message):
            train(ticket_rows(30), folder, encoder=encoder, overwrite=True, **QUICK)
    assert contents(desk) == before


def test_a_replacement_that_was_cut_off_does_not_open_and_is_finished_by_the_next_run(trained, desk, monkeypatch):
    real = output_folder.move_into_place
    steps = [real, real, Mock(side_effect=KeyboardInterrupt)]
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(output_folder, "move_into_place", lambda *files: steps.pop(0)(*files))
        calibrate(trained("flat"), ticket_rows(30, 5), "model", overwrite=True, quiet=True)
    with pytest.raises(HidecError, match="damaged"):
        load("model")
    with pytest.raises(HidecError, match="already holds a model"):
        calibrate(trained("flat"), ticket_rows(30, 5), "model", quiet=True)
    assert load("model").config.model_type == "hidec-flat"
    assert not (desk / "model.partial").exists()


@pytest.mark.parametrize(("umask", "expected"), [(0o022, 0o644), (0o027, 0o640)])
def test_new_files_follow_the_umask(umask, expected, encoder, tmp_path):
    before = os.umask(umask)
    try:
        model = train(ticket_rows(30), tmp_path / "trained", encoder=encoder, epochs=0, **QUICK)
        model.save_pretrained(tmp_path / "saved")
        main(["predict", str(tmp_path / "saved"), "--text", "kites", "--output", str(tmp_path / "answers.jsonl")])
    finally:
        os.umask(before)
    assert {mode(file) for file in tmp_path.rglob("*") if file.is_file()} == {expected}


@contextmanager
def files_limited_to(size):
    """A write beyond the limit fails in the system call, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize(("recipe", "room"), [("fast", 10_000), ("full", 50_000), ("full", 200_000)])
def test_a_full_disk_gets_one_message_and_the_run_resumes(recipe, room, encoder, tmp_path):
    options = {"encoder": encoder, "recipe": recipe, "epochs": 2, "save_every": 0, **QUICK}
    train(ticket_rows(60), tmp_path / "whole", **options)
    with pytest.raises(HidecError, match="Make room on the disk"), files_limited_to(room):
        train(ticket_rows(60), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    train(ticket_rows(60), tmp_path / "out", **options)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


@pytest.mark.parametrize("room", [1_000, 60_000])
def test_a_full_disk_while_saving_leaves_the_old_model_whole(room, desk):
    before = contents(desk)
    with pytest.raises(HidecError, match="Make room on the disk"), files_limited_to(room):
        calibrate("model", ticket_rows(30, 5), quiet=True)
    assert contents(desk) == before
    assert json.loads((desk / "model/training.json").read_text())["scores"]["rows"] != 30
