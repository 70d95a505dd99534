"""Two real processes against one."""

import json

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from loopback_hub import TOKEN, Hub
from programs import record_training
from support import (
    CHECKOUT,
    TINY_RATES,
    distinct_rows,
    launch_two_processes,
    ticket_rows,
    tiny_bert,
    tiny_t5,
    tiny_tokenizer,
    write_rows,
)

from modeling_hidec import train
from modeling_hidec.training import accelerator

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def own_hub():
    with Hub() as hub:
        yield hub
        hub.shutdown()


@pytest.fixture(scope="module")
def runs(own_hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    one, two = folder / "one", folder / "two"
    for name, model in (("bert", tiny_bert(dropout=0)), ("t5", tiny_t5())):
        model.save_pretrained(folder / name)
        tiny_tokenizer().save_pretrained(folder / name)
    launch = ["--config_file", CHECKOUT / "examples/launch/multi_gpu.yaml", record_training.__file__, two]
    pushing = [write_rows(folder / "rows.jsonl", ticket_rows(12)), "--output", folder / "pushed", "--epochs", 1]
    pushing += ["--encoder", folder / "bert", "--push-to-hub", "me/model"]
    launch_two_processes(*launch, *pushing, HF_ENDPOINT=own_hub.url, HF_TOKEN=TOKEN, HF_HUB_DISABLE_XET="1")
    return one, two, record_training.record(one), [torch.load(two / f"rank{n}.pt") for n in range(2)]


@pytest.mark.parametrize("name", record_training.RUNS)
def test_every_steps_gradients_equal_those_of_one_process(name, runs):
    _, _, alone, ranks = runs
    assert any(gradient.any() for gradient in alone[name]["gradients"][0].values())
    torch.testing.assert_close(
        ranks[0][name]["gradients"], alone[name]["gradients"], atol=2e-3, rtol=1e-3, check_device=False
    )
    torch.testing.assert_close(ranks[0][name], ranks[1][name], atol=0, rtol=0)


@pytest.mark.parametrize("name", record_training.RUNS)
def test_validation_counts_every_row_once(name, runs):
    one, two = (json.loads((folder / name / "training.json").read_text()) for folder in runs[:2])
    assert (one["processes"], two["processes"], two["scores"]["rows"]) == (1, 2, 601)
    assert two["scores"] == one["scores"]


def test_only_the_main_process_fits_the_lexicon_and_the_calibration(runs):
    main, other = runs[3]
    assert set(main["fits"]) == {"add_lexicon", "fit_curve"}
    assert other["fits"] == []


def test_only_the_main_process_pushes(runs, own_hub):
    assert own_hub.commits == ["me/model"]
    assert json.loads(own_hub.files("me/model")["training.json"])["processes"] == 2


@pytest.fixture
def in_bfloat16(encoder, monkeypatch):
    """Any CPU can emulate it. Accelerate keeps one precision per process, so that of the other tests is put back."""
    monkeypatch.setattr(accelerator, "native_precisions", lambda device: ["bf16"])
    AcceleratorState._reset_state(reset_partial_state=True)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    Accelerator(mixed_precision="no")


@pytest.mark.usefixtures("in_bfloat16")
@pytest.mark.parametrize(
    ("model", "recipe"), [("hidec", "fast"), ("flat", "full"), ("hidec", "full"), ("seq2tree", "full")]
)
def test_training_in_bfloat16(model, recipe, encoder, t5, tmp_path):
    options = {"encoder": t5 if model == "seq2tree" else encoder, "model": model, "recipe": recipe, "epochs": 4}
    train(ticket_rows(120), tmp_path / "model", validation=distinct_rows(12, 1), **options, **TINY_RATES)
    record = json.loads((tmp_path / "model/training.json").read_text())
    assert record["settings"]["mixed_precision"] == "bf16"
    assert record["history"][-1]["loss"] < record["history"][1]["loss"]
