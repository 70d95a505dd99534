"""An encoder is used as its sentence-transformers files declare."""

import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import QUICK, assert_same_answers, ticket_rows, tiny_bert, tiny_tokenizer

from constrained_generation import Taxonomy
from modeling_hidec import export_onnx, init, load, train

TAXONOMY = Taxonomy.from_paths(["Toys > Kites", "Toys > Dolls", "Billing > Refund", "Gift cards"])
TEXTS = ["kites wind and string please", "refund"]
DENSE = {
    "linear.weight": torch.randn(20, 32, generator=torch.Generator().manual_seed(0)) / 8,
    "linear.bias": torch.linspace(-0.1, 0.1, 20),
}
POOLINGS = {
    "pooling_mode_mean_tokens": lambda states: states.mean(0),
    "pooling_mode_cls_token": lambda states: states[0],
    "pooling_mode_max_tokens": lambda states: states.amax(0),
    "pooling_mode_lasttoken": lambda states: states[-1],
    "pooling_mode_weightedmean_tokens": lambda states: torch.arange(1.0, len(states) + 1) @ states,
}


def sentence_encoder(encoder, folder, pooling, dense=False, prompts=None):
    shutil.copytree(encoder, folder)
    modules = {"1_Pooling": pooling}
    if dense:
        shape = {"in_features": 32, "out_features": 20, "bias": True}
        modules["2_Dense"] = shape | {"activation_function": "torch.nn.modules.activation.Tanh"}
    for path, config in modules.items():
        (folder / path).mkdir()
        (folder / path / "config.json").write_text(json.dumps(config))
    if dense:
        save_file(DENSE, folder / "2_Dense/model.safetensors")
    listed = [{"path": path, "type": f"sentence_transformers.models.{path[2:]}"} for path in modules]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "config_sentence_transformers.json").write_text(json.dumps({"prompts": prompts or {}}))
    return folder


def states_of(text):
    with torch.no_grad():
        return tiny_bert().eval()(torch.tensor([tiny_tokenizer()(text)["input_ids"]])).last_hidden_state[0]


def assert_embeddings(model, expected):
    expected = torch.nn.functional.normalize(torch.stack(expected), dim=1)
    np.testing.assert_allclose(model.embed_texts(TEXTS)[:, : expected.shape[1]], expected, atol=1e-5)


@pytest.mark.parametrize("flag", POOLINGS)
def test_the_declared_pooling_is_used(flag, encoder, tmp_path):
    source = sentence_encoder(encoder, tmp_path / "encoder", {flag: True})
    model = init(TAXONOMY, tmp_path / "model", encoder=source, quiet=True)
    assert_embeddings(model, [POOLINGS[flag](states_of(text)) for text in TEXTS])


def test_a_dense_layer_and_a_prompt_survive_saving_training_and_export(encoder, tmp_path):
    prompts = {"query": "about toys ", "document": "bye "}
    source = sentence_encoder(encoder, tmp_path / "encoder", {"pooling_mode": "cls"}, dense=True, prompts=prompts)
    init(TAXONOMY, tmp_path / "names", encoder=source, quiet=True)
    train(ticket_rows(40), tmp_path / "model", start_from=tmp_path / "names", recipe="fast", epochs=1, **QUICK)
    firsts = [states_of(f"about toys {text}")[0] for text in TEXTS]
    expected = [torch.tanh(DENSE["linear.weight"] @ first + DENSE["linear.bias"]) for first in firsts]
    for name in ("names", "model"):
        model = load(tmp_path / name)
        assert_embeddings(model, expected)
    exported = export_onnx(model, tmp_path / "onnx", quiet=True)
    assert_same_answers(exported.predict(TEXTS, top_k=2), model.predict(TEXTS, top_k=2), 1e-3)


def test_a_pooling_that_cannot_be_followed_is_named(encoder, tmp_path):
    joined = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": True}
    with pytest.warns(UserWarning, match="takes the mean"):
        model = init(
            TAXONOMY, tmp_path / "model", encoder=sentence_encoder(encoder, tmp_path / "e", joined), quiet=True
        )
    assert model.config.pooling == "mean"
