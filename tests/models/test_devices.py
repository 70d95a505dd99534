"""What a GPU or a Mac would show, as far as a CPU can stand in for one."""

import json

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from support import CHECKOUT, QUICK, TINY_RATES, assert_same_answers, batch_of, run_python, ticket_rows
from transformers import PreTrainedModel

from constrained_generation import HidecError
from modeling_hidec import evaluate, load, train
from modeling_hidec.models.auto import MODELS
from modeling_hidec.models.encoders.bigru import BiGruConfig, BiGruModel
from modeling_hidec.models.evidence import ArrayBuffers
from modeling_hidec.models.seq2tree.model import OutputLayer
from modeling_hidec.training import run
from modeling_hidec.training.recipes import make_plan
from modeling_hidec.training.settings import Settings

RUNS = ["hidec", "fast", "flat", "seq2tree"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """From a process of its own, since torch never forgets a device."""
    if torch.__version__ < "2.10":
        pytest.skip("Earlier versions of torch cannot simulate a device.")
    program = CHECKOUT / "tests/programs/on_simulated_device.py"
    return json.loads(run_python(program, tmp_path_factory.mktemp("simulated")))


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_training_calibration_and_prediction_on_a_device_give_the_cpus_answers(name, report):
    assert_same_answers(report["simulated"][name]["answers"], report["cpu"][name]["answers"], 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", RUNS)
def test_a_step_sends_twice_and_waits_at_most_twice(name, report):
    """The waits are those of transformers, which looks at each attention mask."""
    steps = report["simulated"][name]["copies"]
    assert {step["sent"] for step in steps} == {2}
    assert max(step.get("read", 0) + step.get("sent_blocking", 0) for step in steps) <= 2


@pytest.mark.slow
def test_the_processor_masks_on_a_device_as_on_the_cpu(report):
    assert report["simulated"]["masked"] == report["cpu"]["masked"]


def test_evidence_is_built_once_for_all_replicas_and_again_after_loading():
    buffers = ArrayBuffers({"weights": np.zeros(2, np.int64)})
    first = replica_of(buffers).read(dict)
    assert replica_of(buffers).read(dict) is first
    buffers.load_state_dict({"weights": torch.ones(2, dtype=torch.int64)}, assign=True)
    assert buffers.read(dict)["weights"].tolist() == [1, 1]


def replica_of(module):
    """As `DataParallel` makes one: its weights are plain attributes, so it has no parameters."""
    replica = module._replicate_for_data_parallel()
    for name, child in module._modules.items():
        replica._modules[name] = None if child is None else replica_of(child)
    for name, weight in module._parameters.items():
        setattr(replica, name, None if weight is None else weight.clone())
    return replica


@pytest.mark.parametrize("kind", MODELS)
def test_replicas_train_their_model_and_give_outputs_that_can_be_joined(kind, trained):
    model = load(trained(kind, True), "cpu")
    halves = [batch_of(model, [text], [["Kites"]]) for text in ("gift cards", "refund money kites wind")]
    outputs = [replica_of(model)(**half) for half in halves]
    for row, half in zip(torch.cat([output.nodes for output in outputs]), halves, strict=True):
        assert row[row >= 0].tolist() == model(**half).nodes[0].tolist()
    replica_of(model.train())(**halves[0]).loss.backward()
    assert model.node_vectors()[0].weight.grad.any()
    assert not model.is_calibrated


@pytest.mark.parametrize("kind", MODELS)
def test_fp16_skips_the_steps_that_overflow_and_learns(kind, encoder, t5, tmp_path, monkeypatch):
    """Accelerate has no fp16 on a CPU, but torch has."""
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, backoff_factor=1 / 16)

    def with_fp16(*arguments, make=run.make_accelerator):
        accelerator = make(*arguments)
        monkeypatch.setitem(AcceleratorState._shared_state, "_mixed_precision", "fp16")
        accelerator.native_amp = True
        accelerator.scaler = scaler
        return accelerator

    def whole_output_layer(self, states):
        raise AssertionError("Seq2Tree must score only the labels that may come next.")

    monkeypatch.setattr(run, "make_accelerator", with_fp16)
    monkeypatch.setattr(OutputLayer, "forward", whole_output_layer)
    options = {"encoder": t5 if kind == "seq2tree" else encoder, "model": kind, "recipe": "full", "device": "cpu"}
    options |= {"epochs": 3, "batch_size": 16, "validation": ticket_rows(12, 1)}
    model = train(ticket_rows(96), tmp_path / "out", **options, **TINY_RATES, **QUICK)
    record = json.loads((tmp_path / "out/training.json").read_text())
    assert record["settings"]["mixed_precision"] == "fp16"
    assert 1 < scaler.get_scale() < 2**24
    assert record["history"][-1]["loss"] < record["history"][1]["loss"]
    assert "forward" not in vars(model)
    assert evaluate(model, ticket_rows(30, 2), quiet=True)["micro_f1"] > 80


def test_the_gru_stays_in_training_mode_and_in_full_precision():
    encoder = BiGruModel(BiGruConfig(vocab_size=9, embedding_size=4, hidden_size=4)).eval()
    seen = []
    encoder.gru.register_forward_pre_hook(lambda gru, _: seen.append((gru.training, torch.is_autocast_enabled("cpu"))))
    with torch.autocast("cpu", torch.bfloat16):
        encoder(torch.tensor([[1, 2]]))
    assert seen == [(True, False)]
    assert not encoder.dropout.training


@pytest.mark.parametrize("kind", MODELS)
def test_no_model_is_loaded_with_kernels_which_cuda_would_download(kind, trained, encoder, t5, monkeypatch):
    checkpoint = trained(kind)
    asked = []
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda self, use, *_, **__: asked.append(use))
    MODELS[kind].from_encoder(t5 if kind == "seq2tree" else encoder, load(checkpoint).taxonomy)
    assert asked == [False, False]


def test_each_accelerator_gets_a_whole_default_batch():
    batches = [make_plan(Settings(), "full", 10_000, accelerators).batch_size for accelerators in (0, 1, 4)]
    assert batches == [batches[0], batches[0], 4 * batches[0]]
    assert make_plan(Settings(batch_size=8), "full", 10_000, 4).batch_size == 8


@pytest.mark.parametrize("name", ["cuda:99", "gpu"])
def test_a_device_that_is_not_there_is_named_before_any_work(name, trained, encoder, tmp_path):
    with pytest.raises(HidecError, match=f"no device '{name}' here. This machine has cpu"):
        load(trained(), name)
    with pytest.raises(HidecError, match="no device"):
        train(ticket_rows(9), tmp_path / "out", encoder=encoder, device=name)
    assert not list(tmp_path.iterdir())
