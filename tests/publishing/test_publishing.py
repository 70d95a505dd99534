"""The real Hub client against a loopback Hub."""

import json
import runpy
import shutil
import sys
from unittest import mock

import evaluate
import pytest
import torch
from datasets import load_dataset
from huggingface_hub import DatasetCard, constants
from loopback_hub import READ_TOKEN, TOKEN
from support import (
    CHECKOUT,
    QUICK,
    TOPICS,
    assert_same_answers,
    contents,
    run_python,
    ticket_rows,
    write_rows,
)
from transformers import pipeline

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import hierarchical_metrics, load, push, train
from modeling_hidec.cli import COMMANDS, build_parser, main
from modeling_hidec.models.auto import MODELS
from modeling_hidec.tasks.predict import job
from modeling_hidec.tasks.predict import run as prediction_run
from modeling_hidec.training import run

TEXTS = list(TOPICS.values())


@pytest.fixture
def checkpoint(trained, tmp_path):
    return shutil.copytree(trained(), tmp_path / "model")


@pytest.mark.slow
def test_pushed_models_load_by_id_without_the_package_and_with_an_empty_cache(hub, trained, tmp_path):
    for kind in MODELS:
        assert main(["push", str(trained(kind)), f"me/{kind}"]) == 0
    push(trained("hidec"), "me/flat", revision="next")
    assert len(hub.lfs) == 3 and len(hub.private) == 3
    cards = [hub.files(f"me/{kind}")["README.md"].decode() for kind in MODELS]
    variables = {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(tmp_path / "cache"),
        "HF_HUB_DISABLE_XET": "1",
        "PYTHONPATH": "",
    }
    output = run_python(CHECKOUT / "tests/programs/from_hub.py", json.dumps(TEXTS), *cards, cwd=tmp_path, **variables)
    report = json.loads(output.splitlines()[-1])
    for kind, result in zip(MODELS, report["results"], strict=True):
        expected = load(trained(kind)).predict(TEXTS, top_k=2)
        assert_same_answers(result["pipeline"], expected)
        assert_same_answers(result["handler"], expected)
        assert result["handler"][1][0]["explanation"][-1]["words"] and len(result["snippet"]) == 3
    assert report["next"] == "HiDecForHierarchicalClassification"
    assert set(hub.files("me/again")) == set(contents(trained())) - {"training.json"}
    assert ("model", "me/again") in hub.private


def test_a_revision_loads_what_was_pushed_to_it_and_its_card_names_it(hub, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    push(trained("hidec"), "me/model", private=True)
    push(trained("flat"), "me/model", private=True, revision="next")
    models = [load("me/model"), load("me/model", revision="next"), load("me/model@next")]
    assert [model.config.model_type for model in models] == ["hidec", "hidec-flat", "hidec-flat"]
    assert b'model="me/model", revision="next"' in hub.files("me/model", "next")["README.md"]
    assert b"revision=" not in hub.files("me/model")["README.md"]
    with pytest.raises(HidecError, match="its revision"):
        load("me/model", revision="nxet")
    with pytest.raises(HidecError, match="on this machine"):
        load(trained(), revision="next")


def test_state_caches_and_the_users_own_files_stay_at_home(hub, checkpoint):
    expected = set(contents(checkpoint))
    for name in ("optimizer.pt", "training_args.bin", "tokenizer-notes.txt", "customers.csv", "notes.py", "vocab.ttl"):
        (checkpoint / name).write_text("private")
    assert "/me/model/commit/" in push(checkpoint, "model")
    assert set(hub.files("me/model")) == expected
    assert hub.files("me/model")["model.safetensors"] == (checkpoint / "model.safetensors").read_bytes()


def by_command(model, private):
    flags = {None: [], True: ["--private"], False: ["--public"]}[private]
    arguments = vars(build_parser().parse_args(["push", str(model.folder), "me/model", *flags]))
    COMMANDS[arguments.pop("command")].run(**arguments)


def by_method(model, private):
    model.push_to_hub("me/model", **{} if private is None else {"private": private})


def by_saving(model, private):
    model.save_pretrained(model.folder, push_to_hub=True, private=private)


def without_the_package(model, private):
    with mock.patch.dict(sys.modules, {"modeling_hidec.publishing.pushing": None}):
        by_method(model, private)


@pytest.mark.parametrize("route", [by_command, by_method, by_saving, without_the_package])
def test_a_repository_is_public_only_on_request_and_then_stays_as_it_is(route, hub, checkpoint, capsys):
    model = load(checkpoint)
    for private in (None, False):
        route(model, private)
        assert hub.private == {("model", "me/model")}
        assert "me/model is private" in capsys.readouterr().err

    hub.empty()
    for private in (False, None):
        with pytest.warns(UserWarning, match="me/model is public.*can be read back"):
            route(model, private)
    with pytest.raises(HidecError, match="exists and is public"):
        route(model, True)
    assert not hub.private and len(hub.commits) == 2


def test_a_pipeline_and_a_config_push_privately_too(hub, checkpoint, tmp_path):
    classify = pipeline("hierarchical-classification", model=str(checkpoint), trust_remote_code=True)
    classify.push_to_hub("me/pipeline")
    classify.model.config.push_to_hub("me/config")
    classify.model.config.save_pretrained(tmp_path / "saved", push_to_hub=True)
    assert len(hub.private) == len(hub.repos) == 3


def test_public_and_private_exclude_each_other():
    with pytest.raises(SystemExit):
        build_parser().parse_args(["push", "model", "me/model", "--private", "--public"])


def test_a_public_push_of_an_old_model_says_that_whole_rows_can_be_read(hub, tmp_path):
    load(CHECKOUT / "tests/released/format-3/hidec").save_pretrained(tmp_path / "old")
    with pytest.warns(UserWarning, match="even a single training text"):
        push(tmp_path / "old", "me/old", private=False)


def test_a_resumed_prediction_never_mixes_two_revisions(hub, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(job, "WINDOW", 10)
    command = ["predict", "me/model", str(write_rows(tmp_path / "rows.jsonl", ticket_rows(30))), "--output"]
    push(trained("hidec"), "me/model", private=True)
    with monkeypatch.context() as patch:
        patch.setattr(prediction_run, "replacing", mock.Mock(side_effect=KeyboardInterrupt))
        assert main([*command, str(tmp_path / "resumed.jsonl")]) == 130
    push(trained("flat"), "me/model", private=True)
    assert main([*command, str(tmp_path / "resumed.jsonl")]) == 0
    assert main(["predict", str(trained("flat")), *command[2:], str(tmp_path / "new.jsonl")]) == 0
    assert (tmp_path / "resumed.jsonl").read_text() == (tmp_path / "new.jsonl").read_text()


def test_an_edited_card_survives(hub, checkpoint):
    push(checkpoint, "me/model")
    push(checkpoint, "me/model", license="mit")
    files = hub.files("me/model")
    assert b"license: mit" in files["README.md"]

    files["README.md"] = edited = files["README.md"].replace(b"## Usage", b"Edited on the Hub.\n\n## Usage")
    with pytest.warns(UserWarning, match="edited card"):
        push(checkpoint, "me/model")
    assert files["README.md"] == edited

    (checkpoint / "README.md").write_text("# Edited at home")
    push(checkpoint, "me/model", replace_card=True)
    load(checkpoint).push_to_hub("me/other")
    assert files["README.md"] == hub.files("me/other")["README.md"] == b"# Edited at home"


def test_push_to_hub_publishes_scores_only_for_the_weights_that_earned_them(hub, checkpoint, tmp_path):
    model = load(checkpoint)
    model.push_to_hub("me/same", private=True, commit_message="First")
    assert (
        set(hub.files("me/same")) == set(contents(checkpoint)) and b"model-index" in hub.files("me/same")["README.md"]
    )
    with torch.no_grad():
        model.label_embeddings.weight.mul_(2)
    model.save_pretrained(tmp_path / "tuned", push_to_hub=True)
    assert set(hub.files("me/tuned")) == set(contents(checkpoint)) - {"training.json"}
    assert b"model-index" not in hub.files("me/tuned")["README.md"]


@pytest.mark.parametrize(
    ("token", "fault", "message"),
    [
        (None, None, "no Hugging Face token"),
        ("hf_wrong", None, "does not accept the token"),
        (READ_TOKEN, None, "may not write"),
        (TOKEN, ("/preupload/", 429), "limiting requests"),
        (TOKEN, ("/commit/", 503), r"has a fault \(503\)"),
        (TOKEN, ("/lfs/objects", 500), r"has a fault \(500\)"),
        (TOKEN, ("/resolve/", 502), r"has a fault \(502\)"),
        (TOKEN, ("/lfs/", "drop"), "connection to the Hub failed"),
    ],
)
def test_a_failed_push_is_explained_and_changes_nothing(token, fault, message, hub, checkpoint, monkeypatch):
    before = contents(checkpoint)
    hub.fault = fault
    monkeypatch.setenv("HF_TOKEN", token or "")
    with pytest.raises(HidecError, match=message):
        push(checkpoint, "me/model")
    assert contents(checkpoint) == before and not hub.commits


def test_training_checks_its_access_first_and_keeps_the_model_if_the_push_fails(hub, encoder, tmp_path, monkeypatch):
    options = {"encoder": encoder, "epochs": 1, "push_to_hub": "me/model", "revision": "v2", **QUICK}
    hub.repos["model", "me/model"] = {"main": {}}
    with monkeypatch.context() as patch, pytest.raises(HidecError, match="may not write"):
        patch.setenv("HF_TOKEN", READ_TOKEN)
        patch.setattr(run, "fit", None)
        train(ticket_rows(12), tmp_path / "out", **options | {"revision": None})

    hub.empty()
    hub.fault = ("/commit/", 500)
    with pytest.raises(HidecError, match="The model is saved"):
        train(ticket_rows(12), tmp_path / "out", **options)
    assert load(tmp_path / "out").predict(["kites"], top_k=1)[0]

    hub.fault = None
    train(ticket_rows(12), tmp_path / "out", overwrite=True, **options)
    assert set(hub.files("me/model", "v2")) == set(contents(tmp_path / "out")) and not hub.files("me/model")
    assert hub.private == {("model", "me/model")}


def test_a_checkpoint_that_is_damaged_or_lacks_a_file_is_not_pushed(hub, checkpoint):
    (checkpoint / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(HidecError, match="damaged"):
        push(checkpoint, "me/model")
    (checkpoint / "prediction_hierarchical.py").unlink()
    with pytest.raises(HidecError, match=r"lacks prediction_hierarchical\.py"):
        push(checkpoint, "me/model")
    assert not hub.repos


def test_the_endpoints_handler_takes_no_rules_from_a_request(checkpoint):
    handler = runpy.run_path(str(checkpoint / "handler.py"))["EndpointHandler"](str(checkpoint))
    with pytest.raises(ValueError, match="cannot give rules"):
        handler({"inputs": "kites", "parameters": {"rules": "rules.csv"}})


def test_a_data_set_is_written_loads_and_is_pushed(hub, tmp_path):
    rows = ticket_rows(30, 0, True)
    folder = tmp_path / "set"
    files = [write_rows(tmp_path / "a.jsonl", rows), "--test", write_rows(tmp_path / "b.jsonl", rows[:5])]
    assert main(["dataset", *map(str, files), "--output", str(folder), "--license", "cc0-1.0"]) == 0
    data = load_dataset(str(folder), cache_dir=tmp_path / "cache")
    assert (list(data["train"]["paths"]), len(data["test"])) == ([row["labels"] for row in rows], 5)
    push(folder, "me/set")
    published = hub.files("me/set", kind="dataset")
    assert set(published) == set(contents(folder)) and hub.private == {("dataset", "me/set")}
    card = DatasetCard(published["README.md"].decode())
    assert card.data.license == "cc0-1.0" and 'load_dataset("me/set")' in card.text and "| train | 30 |" in card.text
    assert main(["dataset", str(files[0]), "--output", str(folder)]) == 2


def test_the_metric_loads_through_evaluate_and_is_pushed(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    assert main(["metric", "--output", str(tmp_path / "tree_f1")]) == 0
    push(tmp_path / "tree_f1", "me/my_f1")
    assert hub.private == {("space", "me/my_f1")}
    (tmp_path / "my_f1").mkdir()
    for name, data in hub.files("me/my_f1", kind="space").items():
        (tmp_path / "my_f1" / name).write_bytes(data)

    taxonomy = Taxonomy.from_paths(["A > B", "A > C", "D"])
    rows = {"references": [["A > B"], ["D"], []], "predictions": [["A > C"], ["D"], ["A"]]}
    for folder in ("tree_f1", "my_f1"):
        metric = evaluate.load(str(tmp_path / folder), cache_dir=str(tmp_path / "cache"), keep_in_memory=True)
        assert (
            metric.compute(**rows)
            == metric.compute(**rows, taxonomy=taxonomy)
            == hierarchical_metrics(taxonomy, **rows)
        )
