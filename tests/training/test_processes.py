"""Two real processes against one."""

import json

import pytest
import torch
from programs import record_training
from support import CHECKOUT, launch_two_processes, run_python, tiny_bert, tiny_t5, tiny_tokenizer

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    one, two = folder / "one", folder / "two"
    for name, model in (("bert", tiny_bert(dropout=0)), ("t5", tiny_t5())):
        model.save_pretrained(folder / name)
        tiny_tokenizer().save_pretrained(folder / name)
    launch_two_processes(record_training.__file__, two)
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


def test_training_in_bfloat16(encoder, t5, tmp_path):
    """In a process of its own, since Accelerate keeps one precision per process. Any CPU can emulate it."""
    program = f"""
from support import TINY_RATES, distinct_rows, ticket_rows
from modeling_hidec import train
from modeling_hidec.training import accelerator
accelerator.native_precisions = lambda device: ["bf16"]
for model, recipe in (("hidec", "fast"), ("flat", "full"), ("hidec", "full"), ("seq2tree", "full")):
    output = {str(tmp_path)!r} + "/" + model + recipe
    encoder = {t5!r} if model == "seq2tree" else {encoder!r}
    options = {{"encoder": encoder, "model": model, "recipe": recipe, "epochs": 4, **TINY_RATES}}
    train(ticket_rows(120), output, validation=distinct_rows(12, 1), **options)
"""
    run_python("-c", program, cwd=CHECKOUT / "tests")
    records = [json.loads(file.read_text()) for file in tmp_path.glob("*/training.json")]
    assert [record["settings"]["mixed_precision"] for record in records] == ["bf16"] * 4
    assert all(record["history"][-1]["loss"] < record["history"][1]["loss"] for record in records)
