"""Further processes answer as the main one does, and end with it."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest
from serving_support import wait_until
from support import QUICK, distinct_rows, environment
from worker_support import process_ids

from constrained_generation import HidecError
from modeling_hidec import predict, train
from modeling_hidec.tasks.predict import job, workers
from modeling_hidec.tasks.predict.repeats import Repeats

pytestmark = pytest.mark.slow

KILLED = """
import os
from modeling_hidec.tasks.predict import workers
workers.SECONDS_ALONE = 0
running = workers.Workers(list, 2)
running.submit(["a"]).result()
print(running._idle.get()[0].pid, flush=True)
os._exit(9)
"""


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(workers, "SECONDS_ALONE", 0)


@pytest.mark.filterwarnings("ignore:.*unlike the training texts")
def test_a_table_gets_the_same_answers_on_several_cores(encoder, tmp_path, monkeypatch):
    train(distinct_rows(60), tmp_path / "model", encoder=encoder, recipe="instant", **QUICK)
    rows = [{"text": row["text"], "brand": str(at % 5)} for at, row in enumerate(distinct_rows(40, seed=3) * 2)]
    monkeypatch.setattr(job, "WINDOW", 4)
    options = {"text_column": "text", "rules": [{"brand": "1", "label": "Toys"}], "quiet": True}
    here = []
    monkeypatch.setattr(workers, "_pickled", lambda *given, own=workers._pickled: here.append(1) or own(*given))
    outputs, windows_here = [], []
    for cores in (1, 3):
        monkeypatch.setattr(job, "usable_cores", lambda cores=cores: cores)
        predict(tmp_path / "model", rows, tmp_path / f"{cores}.csv", **options)
        outputs.append((tmp_path / f"{cores}.csv").read_text())
        windows_here.append(len(here))
        here.clear()
    assert windows_here[1] < windows_here[0] == 20
    assert outputs[0] == outputs[1] and outputs[0].count("\n") == 81


def test_the_main_process_takes_over_from_a_worker_that_warns_fails_or_dies():
    with workers.Workers(process_ids, 2) as running:
        repeats = Repeats(running, None)
        assert repeats.ask(["a"])() != [os.getpid()]
        with pytest.warns(UserWarning, match="Take care"):
            assert repeats.ask(["odd"])() == [os.getpid()]
        assert repeats.ask(["b"])() == [os.getpid()]
    with workers.Workers(process_ids, 2) as running, pytest.raises(HidecError, match="A bad row"):
        running.submit(["bad"]).result()


def test_the_windows_before_a_bad_row_are_answered():
    taken = []
    with pytest.raises(ZeroDivisionError):
        taken += job._taken_ahead((6 // number for number in (1, 2, 3, 0)), 2)
    assert taken == [6, 3, 2]


def test_no_worker_outlives_a_killed_run():
    done = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, env=environment(), timeout=120)
    assert (done.returncode, done.stderr) == (9, b"")
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(int(done.stdout))
        wait_until(lambda: worker.status() == psutil.STATUS_ZOMBIE)
