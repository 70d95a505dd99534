"""`hidec predict` on many rows: resuming, sharing among processes, and threads."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import CHECKOUT, launch_two_processes, random_texts, ticket_rows, write_rows
from transformers import pipeline

from modeling_hidec import load
from modeling_hidec.cli import main
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.tasks.predict import job


@pytest.fixture
def windows(monkeypatch):
    """Windows of 10 rows. The list gets each one that the model sees, and `None` in it interrupts the third."""
    seen = []
    real = Predictor.assess

    def assess(self, rows, **options):
        if None in seen and len(seen) == 3:
            raise KeyboardInterrupt
        if rows:
            seen.append(len(rows))
        return real(self, rows, **options)

    monkeypatch.setattr(job, "WINDOW", 10)
    monkeypatch.setattr(Predictor, "assess", assess)
    return seen


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize(("change", "redone"), [(None, 3), ("torn", 4), ("row", 4), ("option", 5)])
def test_a_killed_run_leaves_no_output_and_redoes_only_what_it_must(name, change, redone, windows, trained, tmp_path):
    rows = ticket_rows(45)
    output = tmp_path / name
    command = ["predict", str(trained()), str(write_rows(tmp_path / "rows.jsonl", rows)), "--output"]
    windows.append(None)
    assert main([*command, str(output)]) == 130
    assert not output.exists()

    [journal] = (tmp_path / f"{name}.partial").iterdir()
    if change == "torn":
        journal.write_bytes(journal.read_bytes()[:-5])
    if change == "row":
        write_rows(tmp_path / "rows.jsonl", [*rows[:15], rows[0], *rows[16:]])
    flags = ["--top-k", "2"] if change == "option" else []
    windows.clear()
    assert main([*command, str(output), *flags]) == 0
    assert len(windows) == redone
    assert main([*command, str(tmp_path / f"whole-{name}"), *flags]) == 0
    assert output.read_bytes() == (tmp_path / f"whole-{name}").read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {"rows.jsonl", name, f"whole-{name}"}


@pytest.mark.slow
def test_the_processes_of_two_machines_write_what_one_does(trained, tmp_path):
    rows = ticket_rows(2500)
    command = [trained(), write_rows(tmp_path / "rows.jsonl", rows), "--output"]
    examples = CHECKOUT / "examples"
    launch = ["--config_file", examples / "launch/multi_node.yaml", examples / "predict.py"]
    launch_two_processes(*launch, *command, tmp_path / "two.jsonl", machines=2)
    assert main(["predict", *map(str, command), str(tmp_path / "one.jsonl")]) == 0
    assert (tmp_path / "two.jsonl").read_bytes() == (tmp_path / "one.jsonl").read_bytes()
    labels = [json.loads(line)["labels"] for line in (tmp_path / "two.jsonl").read_text().splitlines()]
    assert sum(found == row["labels"] for found, row in zip(labels, rows, strict=True)) > 2400
    assert not (tmp_path / "two.jsonl.partial").exists()


@pytest.mark.parametrize("kind", ["hidec", "flat", "seq2tree"])
def test_threads_get_the_answers_of_serial_calls(kind, trained):
    classify = pipeline("hierarchical-classification", model=load(trained(kind)))
    options = [{}, {"top_k": 3}, {"explain": True}, {"block": "Toys"}]
    calls = [(text, options[number % 4]) for number, text in enumerate(random_texts(0, 48))]
    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(lambda call: classify(call[0], **call[1]), calls))
    assert together == [classify(text, **own) for text, own in calls]
