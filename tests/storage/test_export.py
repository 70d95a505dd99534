"""ONNX against PyTorch, at batch sizes and lengths unlike the export's sample."""

import json
import shutil

import onnx
import pytest
import torch
from support import (
    CHECKOUT,
    TOPICS,
    WORDS,
    assert_same_answers,
    random_model,
    random_taxonomy,
    random_texts,
    released_answers,
    run_python,
    ticket_rows,
    tiny_tokenizer,
)
from transformers import AutoModel, ModernBertConfig, MPNetConfig, RobertaConfig

from constrained_generation import HidecError
from modeling_hidec import FlatForHierarchicalClassification, OnnxClassifier, evaluate, export_onnx, load
from modeling_hidec.cli import main
from modeling_hidec.manifest.parts import EXPORT_FILE, VERSIONS, export_files
from modeling_hidec.storage import export

pytestmark = pytest.mark.slow
TEXTS = [*random_texts(0, 37), "kites " * 300, ""]
MODERN_TOKENS = ("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id")


@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 1}, {"top_k": 3}, {"precision": 0.9}, {"block": "Toys"}, {"max_depth": 1}]
)
def test_the_same_answers_with_every_option(options, exported):
    assert_same_answers(*(model.predict(TEXTS, **options) for model in exported), 1e-4)


def test_a_graph_with_two_layers_several_paths_and_windows(tmp_path):
    settings = {
        "decoder_layers": 2,
        "level_embedding": False,
        "label_bias": False,
        "window_tokens": 6,
        "max_tokens": 20,
    }
    model = random_model(random_taxonomy(3, True, 30), **settings)
    assert_same_answers(export_onnx(model, tmp_path / "onnx").predict(TEXTS), model.predict(TEXTS), 1e-4)


def test_a_flat_model_in_int8_with_its_weights_in_a_second_file_replaces_an_export(
    exported, trained, tmp_path, monkeypatch
):
    folder = shutil.copytree(exported[1].name_or_path, tmp_path / "onnx")
    (folder / "notes.txt").write_text("mine")
    monkeypatch.setattr(export, "MOST_INLINE_BYTES", 0)
    assert (
        main(["export", str(trained("flat", True)), "--output", str(tmp_path / "onnx"), "--int8", "--overwrite"]) == 0
    )
    assert (folder / "notes.txt").read_text() == "mine" and not (folder / "pooling.onnx").exists()
    assert len({file.stat().st_mode for file in folder.iterdir()}) == 1
    assert b"MatMulInteger" in (tmp_path / "onnx" / "encoder.onnx").read_bytes()
    weights = onnx.load(tmp_path / "onnx/encoder.onnx", load_external_data=False).graph.initializer
    lengths = [int(entry.value) for weight in weights for entry in weight.external_data if entry.key == "length"]
    assert (tmp_path / "onnx/encoder.onnx.data").stat().st_size == sum(lengths) > 0, "No fp32 matrix may stay behind."
    assert {file.name for file in (tmp_path / "onnx").iterdir()} == export_files(folder) | {"notes.txt"}
    models = OnnxClassifier(tmp_path / "onnx"), load(trained("flat", True))
    assert_same_answers(*(model.predict(TOPICS.values()) for model in models), 0.05)
    assert evaluate(tmp_path / "onnx", ticket_rows(60, 2, True), quiet=True)["micro_f1"] > 90


@pytest.mark.parametrize(
    ("config_class", "pooling", "settings"),
    [
        (MPNetConfig, "mean", {}),
        (RobertaConfig, "max", {}),
        (ModernBertConfig, "cls", {"num_hidden_layers": 2, "local_attention": 8, **dict.fromkeys(MODERN_TOKENS, 0)}),
    ],
)
def test_other_encoders_with_their_pooling(config_class, pooling, settings, tmp_path):
    """ModernBERT's second layer attends within a window that is shorter than the texts."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = config_class(vocab_size=len(WORDS), max_position_embeddings=64, initializer_range=0.2, **sizes | settings)
    encoder = AutoModel.from_config(config)
    model = FlatForHierarchicalClassification.from_encoder(
        encoder, random_taxonomy(0), tiny_tokenizer(), pooling=pooling
    )
    exported = export_onnx(model, tmp_path / "onnx", quiet=True)
    assert_same_answers(exported.predict(TEXTS, top_k=2), model.predict(TEXTS, top_k=2), 1e-3)


def test_an_export_and_an_instant_model_predict_without_torch_and_transformers(exported):
    program = """
import sys
from modeling_hidec.cli import main
for folder in sys.argv[1:]:
    main(["predict", folder, "--text", "kites wind"])
assert not {"torch", "transformers"} & sys.modules.keys()
"""
    lines = run_python("-c", program, exported[1].name_or_path, CHECKOUT / "tests/released/format-4/instant")
    assert [json.loads(line)["ids"] for line in lines.splitlines()] == 2 * [["Toys > Kites"]]


def test_the_files_name_no_local_path(exported):
    for name in ("encoder.onnx", "head.onnx", "export.json"):
        with open(f"{exported[1].name_or_path}/{name}", "rb") as file:
            content = file.read()
        assert str(CHECKOUT).encode() not in content and b"site-packages" not in content


def test_mistakes_are_explained(exported, trained, tmp_path):
    with pytest.raises(HidecError, match="Only HiDEC and flat"):
        export_onnx(trained("seq2tree"), tmp_path / "onnx")
    assert not list(tmp_path.iterdir())
    with pytest.raises(HidecError, match="already exists"):
        export_onnx(trained(), trained(), overwrite=True)
    with pytest.raises(HidecError, match="Explanations need"):
        exported[1].predict(["kites"], explain=True)
    (shutil.copytree(exported[1].name_or_path, tmp_path / "cut") / "head.onnx").write_bytes(b"\x08")
    with pytest.raises(HidecError, match=r"head\.onnx is not the file"):
        OnnxClassifier(tmp_path / "cut")


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("tables.safetensors", lambda data: data[:-400] + bytes(400), "tables.safetensors is not"),
        ("taxonomy.json", lambda data: data.replace(b"Dolls", b"Balls"), "hidec update"),
        ("tokenizer.json", lambda data: data.replace(b'"kites"', b'"bikes"'), "tokenizer.json is not"),
        ("export.json", lambda data: data.replace(b'"threshold": 0.5', b'"threshold": "0.5"'), "threshold should be"),
    ],
)
def test_a_damaged_export_is_refused(name, change, message, exported, tmp_path):
    file = shutil.copytree(exported[1].name_or_path, tmp_path / "onnx") / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(HidecError, match=message):
        OnnxClassifier(file.parent)


def test_a_release_of_tokenizers_that_cannot_be_used_is_named_and_the_export_not_called_damaged(monkeypatch):
    monkeypatch.setattr("tokenizers.__version__", "1.0.1")
    with pytest.raises(HidecError, match=r'^hidec cannot use version 1.0.1 of tokenizers.*"tokenizers<1"$'):
        OnnxClassifier(CHECKOUT / "tests/released/export-3/flat")


@pytest.mark.parametrize("kind", ["flat", "hidec"])
@pytest.mark.parametrize("version", [*range(1, VERSIONS[EXPORT_FILE] + 1), "3-77ff294"])
def test_an_export_of_each_version_answers_as_it_did(version, kind):
    folder = CHECKOUT / f"tests/released/export-{version}" / kind
    expected = released_answers(folder)
    answers = OnnxClassifier(folder).predict(list(expected))
    assert_same_answers(answers, expected.values(), 1e-4)


def test_an_int8_export_promises_nothing_also_if_a_release_wrote_a_promise_into_it(tmp_path):
    folder = shutil.copytree(CHECKOUT / "tests/released/export-3-77ff294/hidec", tmp_path / "export")
    assert OnnxClassifier(folder).predict(["kites wind"], automate=0.8)[0]
    settings = json.loads((folder / "export.json").read_text())
    (folder / "export.json").write_text(json.dumps(settings | {"int8": True}))
    for promise in ("automate", "precision"):
        with pytest.raises(HidecError, match="an int8 export"):
            OnnxClassifier(folder).predict(["kites wind"], **{promise: 0.8})
