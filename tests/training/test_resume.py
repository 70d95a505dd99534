"""A run may die at any moment, and no earlier work is lost."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import CHECKOUT, QUICK, contents, environment, ticket_rows, write_rows

from constrained_generation import HidecError
from modeling_hidec import load, train
from modeling_hidec.training import loop, stages, workspace
from modeling_hidec.training.corpus import Corpus

ROWS = ticket_rows(120, 0, multi_path=True)


class Killed(BaseException):
    pass


def die_at(monkeypatch, owner, name, call):
    original, calls = getattr(owner, name), []

    def dying(*args, **kwargs):
        calls.append(None)
        if len(calls) == call:
            raise Killed
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, dying)


@pytest.mark.parametrize("recipe", ["fast", "full"])
def test_a_run_resumes_to_the_same_checkpoint_from_every_stage(recipe, encoder, tmp_path):
    options = {"encoder": encoder, "recipe": recipe, "epochs": 3, "batch_size": 32, "save_every": 0, **QUICK}
    train(ROWS, tmp_path / "whole", **options)
    moments = [(Corpus, "batch", 2), (stages, "fit_biases", 1), (loop.Loop, "_step", 3), (loop, "validate", 3)]
    moments += [
        (workspace.torch, "save", 6),
        (loop.Loop, "_step", 9),
        (loop.Loop, "_step", 11),
        (workspace.Workspace, "deliver", 1),
    ]
    for number, stage in enumerate(moments):
        output = tmp_path / str(number)
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
            die_at(patch, *stage)
            train(ROWS, output, **options)
        assert not output.exists()
        train(ROWS, output, **options)
        assert contents(output) == contents(tmp_path / "whole")
        assert not Path(f"{output}.partial").exists()


@pytest.mark.slow
def test_a_killed_process_resumes_to_the_same_weights(encoder, tmp_path, capsys):
    data = write_rows(tmp_path / "rows.jsonl", ticket_rows(90))
    options = {"encoder": encoder, "epochs": 6, "batch_size": 8, "save_every": 0, "mixed_precision": "no"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, CHECKOUT / "examples/train.py", data, "--output", tmp_path / "out", *flags]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch 2"))
        time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    for name in ("out", "whole"):
        train(data, tmp_path / name, **options)
    assert "Resuming at step" in capsys.readouterr().err
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")


def test_an_unfinished_run_with_other_settings_is_not_discarded_unasked(encoder, tmp_path):
    options = {"encoder": encoder, "epochs": 1, **QUICK}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        die_at(patch, loop.Loop, "_step", 2)
        train(ROWS, tmp_path / "out", **options)
    for rows, seed in ((ROWS, 1), (ROWS[1:], 0)):
        with pytest.raises(HidecError, match="unfinished run"):
            train(rows, tmp_path / "out", seed=seed, **options)
    assert train(ROWS, tmp_path / "out", seed=1, overwrite=True, **options).taxonomy


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_run_resumes_or_starts_again_where_a_released_lock_leaves_no_file_as_on_windows(overwrite, encoder, tmp_path):
    options = {"encoder": encoder, "recipe": "fast", "epochs": 1, **QUICK}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        die_at(patch, loop.Loop, "_step", 2)
        train(ROWS, tmp_path / "out", **options)
    (tmp_path / "out.partial/hidec.lock").unlink(missing_ok=True)
    assert train(ROWS, tmp_path / "out", overwrite=overwrite, **options).is_calibrated


def test_an_existing_model_is_replaced_only_when_asked_and_only_at_the_end(encoder, tmp_path):
    output, options = tmp_path / "out", {"encoder": encoder, "epochs": 1, **QUICK}
    train(ROWS, output, **options)
    before = contents(output)
    with pytest.raises(HidecError, match="--overwrite"):
        train(ROWS, output, **options)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        die_at(patch, workspace.Workspace, "deliver", 1)
        train(ROWS, output, model="flat", overwrite=True, **options)
    assert contents(output) == before
    train(ROWS, output, model="flat", overwrite=True, **options)
    assert load(output).config.model_type == "hidec-flat"


@pytest.mark.parametrize(("folder", "message"), [("out", "never replaced"), ("out.partial", "its own files")])
def test_a_users_folder_is_never_replaced(folder, message, encoder, tmp_path):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "thesis.txt").write_text("only copy")
    with pytest.raises(HidecError, match=message):
        train(ROWS, tmp_path / "out", encoder=encoder, overwrite=True, **QUICK)
    assert contents(tmp_path / folder) == {"thesis.txt": b"only copy"}


def test_two_runs_cannot_share_an_output(encoder, tmp_path):
    first = workspace.Workspace(tmp_path / "out", overwrite=False)
    first.claim()
    with pytest.raises(HidecError, match="Another run"):
        train(ROWS, tmp_path / "out", encoder=encoder, **QUICK)
    assert first.folder.exists()
    first.release()
