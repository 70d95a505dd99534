"""A checkpoint whose parts do not belong together is refused, and one that was only rewritten is not."""

import json
import shutil

import pytest
from safetensors.torch import load_file, save_file
from support import CHECKOUT, QUICK, TOPICS, assert_same_answers, released_answers, run_python, ticket_rows
from transformers import AutoModel, AutoTokenizer

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import calibrate, load, train
from modeling_hidec.manifest.code import ENTRY_MODULE, OLDER_ENTRY, write_checkpoint_code
from modeling_hidec.training import loop

TEXTS = list(TOPICS.values())


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def setting(**changes):
    return lambda folder: edit(folder / "config.json", **changes)


def removing(name):
    return lambda folder: (folder / name).unlink()


def zero_a_half(file):
    data = file.read_bytes()
    file.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def reorder_the_taxonomy(folder):
    Taxonomy.from_paths(Taxonomy.from_file(folder / "taxonomy.json").ids[::-1]).save(folder / "taxonomy.json")


def swap_two_tokens(folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary |= {"kites": vocabulary["dolls"], "dolls": vocabulary["kites"]}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def add_the_code(folder):
    settings = json.loads((folder / "config.json").read_text())
    write_checkpoint_code(folder, settings["model_type"])
    edit(
        folder / "config.json",
        auto_map={k: v.replace(OLDER_ENTRY, ENTRY_MODULE) for k, v in settings["auto_map"].items()},
    )


DAMAGE = {
    "lacks tokenizer.json": removing("tokenizer.json"),
    "lacks tokenizer_config.json": removing("tokenizer_config.json"),
    "tokenizer.json is not the one": swap_two_tokens,
    "tokenizer.json cannot be read": lambda folder: truncate(folder / "tokenizer.json"),
    "hidec update": reorder_the_taxonomy,
    "Cannot read taxonomy.json": lambda folder: truncate(folder / "taxonomy.json"),
    "model.safetensors is not the file": lambda folder: zero_a_half(folder / "model.safetensors"),
    "lacks model.safetensors": removing("model.safetensors"),
    "format version 99": setting(format_version=99),
    "threshold should be a number from 0 to 1": setting(threshold="0.7"),
    "logit_scale should be a number": setting(logit_scale=None),
    "calibration should be": setting(calibration={"status": "fitted"}),
    "no use for the weights lexical": setting(lexical_size=None),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_checkpoint_is_refused(message, trained, tmp_path):
    DAMAGE[message](shutil.copytree(trained(), tmp_path / "copy"))
    for opening in (load, AutoModel.from_pretrained):
        with pytest.raises(HidecError, match=message):
            opening(tmp_path / "copy")


@pytest.mark.slow
def test_without_the_package_damage_is_refused_too_and_released_checkpoints_answer_as_they_did(trained, tmp_path):
    """All the folders have one name, so that transformers imports their code only once."""
    released = sorted(CHECKOUT.glob("tests/released/format-*/*"))
    sources = [trained()] * len(DAMAGE) + released
    folders = [shutil.copytree(source, tmp_path / str(number) / "model") for number, source in enumerate(sources)]
    for change, folder in zip([*DAMAGE.values(), *[add_the_code] * len(released)], folders, strict=True):
        change(folder)
    program = CHECKOUT / "tests/programs/open_remotely.py"
    output = run_python(program, *folders, cwd=tmp_path, HF_HOME=str(tmp_path / "cache"))
    results = [json.loads(line) for line in output.splitlines()]

    refusals = results[: len(DAMAGE)]
    assert [message for message, refusal in zip(DAMAGE, refusals, strict=True) if message not in refusal] == []
    for folder, answers in zip(released, results[len(DAMAGE) :], strict=True):
        assert_same_answers(answers, released_answers(folder).values(), 1e-4)


def test_a_released_checkpoint_is_checked_as_far_as_it_can_be(tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/released/format-3/hidec", tmp_path / "old")
    weights = load_file(folder / "model.safetensors")
    edit(folder / "tokenizer_config.json", tokenizer_class="BertTokenizer")  # This class needs no file to start.
    (folder / "tokenizer.json").unlink()
    with pytest.raises(HidecError, match=r"lacks tokenizer\.json"):
        load(folder)
    del weights["label_embeddings.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(HidecError, match="lacks label_embeddings"):
        AutoModel.from_pretrained(folder)


def test_files_that_were_only_rewritten_still_open(trained, tmp_path):
    folder = shutil.copytree(trained(), tmp_path / "copy")
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokenizer.add_tokens(["novel"])
    tokenizer.save_pretrained(folder)
    for file in folder.glob("*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()), indent=4), newline="\r\n")
    edit(folder / "config.json", threshold=1, beam_size=8)
    assert_same_answers(load(folder).predict(TEXTS), load(trained()).predict(TEXTS))


def test_sharded_weights_are_checked(trained, tmp_path):
    load(trained()).save_pretrained(tmp_path, max_shard_size="40KB")
    assert_same_answers(load(tmp_path).predict(TEXTS), load(trained()).predict(TEXTS))
    zero_a_half(next(tmp_path.glob("model-00002-*")))
    with pytest.raises(HidecError, match="model-00002"):
        load(tmp_path)


def test_a_record_of_a_later_version_is_refused(trained, tmp_path):
    folder = shutil.copytree(trained(), tmp_path / "copy")
    edit(folder / "training.json", format_version=9)
    with pytest.raises(HidecError, match="format version 9"):
        calibrate(folder, ticket_rows(30, 5), quiet=True)


@pytest.mark.parametrize("damage", [truncate, zero_a_half])
@pytest.mark.parametrize("name", ["training.states", "state.pt"])
def test_a_damaged_run_never_resumes_to_another_model(name, damage, encoder, tmp_path, monkeypatch):
    options = {"encoder": encoder, "recipe": "fast", "epochs": 2, **QUICK}
    train(ticket_rows(60), tmp_path / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(loop.Loop, "accumulate_gradients", None)
        train(ticket_rows(60), tmp_path / "out", **options)
    damage(tmp_path / "out.partial" / name)
    if name == "state.pt":
        with pytest.raises(HidecError, match=r"state\.pt is damaged.*--overwrite"):
            train(ticket_rows(60), tmp_path / "out", **options)
    train(ticket_rows(60), tmp_path / "out", overwrite=name == "state.pt", **options)
    assert (tmp_path / "out/model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()
