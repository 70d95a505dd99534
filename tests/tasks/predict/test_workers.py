"""Further processes answer as the main one does, and end with it."""

import os
import subprocess
import sys
import warnings

import pytest
from support import QUICK, distinct_rows, environment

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
    outputs = []
    for cores in (1, 3):
        monkeypatch.setattr(job, "usable_cores", lambda cores=cores: cores)
        predict(tmp_path / "model", rows, tmp_path / f"{cores}.csv", **options)
        outputs.append((tmp_path / f"{cores}.csv").read_text())
    assert outputs[0] == outputs[1] and outputs[0].count("\n") == 81


def test_a_workers_warnings_and_errors_reach_the_main_process():
    def assess(rows):
        warnings.warn("Take care.", stacklevel=1)
        if rows == ["bad"]:
            raise HidecError("A bad row.")
        return [os.getpid()] * len(rows)

    with workers.Workers(assess, 2) as running:
        repeats = Repeats(running, None)
        with pytest.warns(UserWarning, match="Take care"):
            assert repeats.ask(["a"])() != [os.getpid()]
        with pytest.raises(HidecError, match="A bad row"):
            repeats.ask(["bad"])()


def test_no_worker_outlives_a_killed_run():
    """One that did would keep the output open."""
    done = subprocess.run([sys.executable, "-c", KILLED], capture_output=True, env=environment(), timeout=120)
    assert done.returncode == 9
