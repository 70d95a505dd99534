import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
import transformers
from datasets import Dataset
from support import CHECKOUT, QUICK, TOPICS, assert_same_answers, run_python, ticket_rows
from transformers import AutoConfig, AutoModel, Trainer, TrainingArguments, pipeline

from constrained_generation import HidecError
from modeling_hidec import HiDecConfig, HiDecForHierarchicalClassification, load, train
from modeling_hidec.cli import main
from modeling_hidec.models.auto import MODELS

TEXTS = list(TOPICS.values())


def trainer_for(model, folder, **arguments):
    rows = ticket_rows(32)
    features = Dataset.from_dict(model.prepare([row["text"] for row in rows], [row["labels"] for row in rows]))
    arguments = TrainingArguments(folder, report_to="none", use_cpu=True, disable_tqdm=True, **arguments)
    return Trainer(model, arguments, data_collator=model.collate, train_dataset=features, eval_dataset=features)


@pytest.fixture(scope="module")
def checkpoints(trained, encoder, tmp_path_factory):
    """One of each model type, one with a BiGRU, an instant one, and one that `Trainer` saved."""
    folder = tmp_path_factory.mktemp("checkpoints")
    train(ticket_rows(24), folder / "bigru", encoder="bigru", epochs=1, **QUICK)
    train(ticket_rows(24), folder / "instant", encoder=encoder, recipe="instant", **QUICK)
    trainer_for(load(trained("hidec", True)), folder, max_steps=2, save_steps=2).train()
    return [*map(trained, MODELS), folder / "bigru", folder / "instant", folder / "checkpoint-2"]


@pytest.mark.slow
@pytest.mark.parametrize("end", ["installed", "oldest"])
def test_without_the_package_they_load_predict_tune_save_and_load_again(end, checkpoints, tmp_path, request):
    path = request.config.getoption("--oldest-transformers") if end == "oldest" else ""
    if path is None:
        pytest.skip("needs --oldest-transformers, which `make test` gives")
    copies = [shutil.copytree(source, tmp_path / str(number) / "model") for number, source in enumerate(checkpoints)]
    variables = {
        "PYTHONPATH": path and str(Path(path).resolve()),
        "HF_HOME": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": "1",
    }
    program = CHECKOUT / "tests/programs/without_package.py"
    report = json.loads(run_python(program, json.dumps(TEXTS), *copies, cwd=tmp_path, **variables))

    assert report["version"] == ("5.17.0" if end == "oldest" else transformers.__version__)
    for source, copy, result in zip(checkpoints, copies, report["checkpoints"], strict=True):
        expected = load(source).predict(TEXTS, top_k=2)
        assert_same_answers(result["loaded"], expected)
        assert_same_answers(result["pipeline"], expected)
        stock = pipeline("text-classification", model=str(source))(TEXTS)
        assert result["stock"] == [own | {"score": pytest.approx(own["score"], abs=1e-4)} for own in stock]
        assert result["losses"][-1] < result["losses"][0]
        assert_same_answers(result["reloaded"], result["tuned"])
        assert_same_answers(load(copy).predict(TEXTS, top_k=2), result["tuned"])


@pytest.mark.parametrize("kind", MODELS)
def test_a_checkpoint_is_safetensors_json_and_code_and_names_no_local_path(kind, trained, tmp_path_factory):
    files = list(trained(kind).iterdir())
    assert {file.suffix for file in files} == {".safetensors", ".json", ".py", ".md", ".txt"}
    assert not [file.name for file in files if str(tmp_path_factory.getbasetemp()).encode() in file.read_bytes()]
    for name in ("config.json", "taxonomy.json", "training.json"):
        assert json.loads((trained(kind) / name).read_text())["format_version"] == (5 if name == "config.json" else 1)


@pytest.mark.parametrize("kind", MODELS)
def test_the_installed_classes_are_registered(kind, trained):
    assert type(AutoModel.from_pretrained(trained(kind))) is MODELS[kind]
    config = AutoConfig.from_pretrained(trained(kind))
    assert AutoModel.from_config(config).taxonomy == load(trained(kind)).taxonomy


def test_config_values_can_be_overridden_at_loading(trained):
    for loader in (AutoModel, HiDecForHierarchicalClassification):
        assert loader.from_pretrained(trained(), beam_size=9).config.beam == 9


@pytest.mark.parametrize(("name", "hint"), [("MIT", "mean mit"), ("Apache 2.0", "mean apache-2.0"), ("ours", "other")])
def test_a_license_that_the_hub_would_refuse_is_caught_before_training(name, hint, encoder, tmp_path):
    with pytest.raises(HidecError, match=hint):
        train(ticket_rows(9), tmp_path / "out", encoder=encoder, license=name)
    assert not list(tmp_path.iterdir())


def test_a_config_without_a_taxonomy_says_so(encoder):
    with pytest.raises(HidecError, match="no taxonomy"):
        HiDecForHierarchicalClassification(HiDecConfig(encoder_config=AutoConfig.from_pretrained(encoder)))


def test_the_pipeline_takes_a_text_a_list_or_a_stream(trained):
    model = load(trained())
    classify, expected = pipeline("hierarchical-classification", model=model), model.predict(TEXTS)
    assert set(expected[1][0]) == {"id", "label", "path", "score", "source"}
    assert_same_answers([classify(TEXTS[1])], expected[1:2])
    assert_same_answers(classify(TEXTS, batch_size=2), expected)
    assert_same_answers(list(classify(text for text in TEXTS)), expected)
    assert classify([]) == []
    assert len(pipeline("hierarchical-classification", model=model, top_k=3)("kites")) == 3
    with pytest.raises(HidecError, match="no option 'topk'"):
        classify(TEXTS, topk=2)


@pytest.mark.parametrize("kind", MODELS)
def test_the_stock_trainer_trains_and_accumulation_does_not_inflate_the_loss(kind, trained, tmp_path):
    losses = []
    for steps in (1, 4):
        model = load(trained(kind), "cpu")
        torch.manual_seed(0)
        model = type(model)(model.config)
        model.tokenizer = load(trained(kind)).tokenizer
        sizes = {"per_device_train_batch_size": 32 // steps, "gradient_accumulation_steps": steps}
        trainer = trainer_for(model, tmp_path, max_steps=8, learning_rate=3e-3, save_strategy="no", **sizes)
        before = trainer.evaluate()["eval_loss"]
        losses.append(trainer.train().training_loss)
        assert trainer.evaluate()["eval_loss"] < before
    assert losses[1] == pytest.approx(losses[0], rel=0.25)


def test_the_trainer_example_runs(trained, tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("text,label\nkites,Toys > Kites\nhello,\n")
    monkeypatch.setattr(sys, "argv", ["", str(trained()), str(tmp_path / "rows.csv"), str(tmp_path / "out")])
    runpy.run_path(str(CHECKOUT / "examples/stock_trainer.py"))
    assert not torch.equal(load(tmp_path / "out").label_embeddings.weight, load(trained()).label_embeddings.weight)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("init {model}/taxonomy.json --output new --encoder {model} --device cuda:99", "no device"),
        ("update {model} --taxonomy {model}/taxonomy.json --output new --device cuda:99", "no device"),
        ("update {model} --taxonomy {model}/taxonomy.json --output new --revision next", "on this machine"),
        ("export {model} --output new --revision next", "on this machine"),
        ("serve {model} --port 0 --device cuda:99", "no device"),
        ("serve {model} --port 0 --revision next", "on this machine"),
    ],
)
def test_commands_pass_on_the_device_and_the_revision(command, message, trained, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([word.format(model=trained()) for word in command.split()]) == 2
    assert message in capsys.readouterr().err
