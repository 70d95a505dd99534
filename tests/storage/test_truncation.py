"""A tokenizer that keeps the end of a long text does so in every runtime."""

import json
import shutil

import numpy as np
import pytest
from support import CHECKOUT, assert_same_answers
from tokenizers import Tokenizer

from modeling_hidec import load
from modeling_hidec.storage.opening import open_model

RELEASED = CHECKOUT / "tests/released"
TEXTS = ["refund " * 9000 + "kites " * 3000 + "dolls", "gift cards", "money back " * 200 + "wind"]


def keeping_the_end(source, folder, name):
    """Either file can say so."""
    file = shutil.copytree(RELEASED / source, folder) / name
    if name == "tokenizer.json":
        tokenizer = Tokenizer.from_file(str(file))
        tokenizer.enable_truncation(2048, direction="left")
        tokenizer.save(str(file))
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    else:
        file.write_text(json.dumps(json.loads(file.read_text()) | {"truncation_side": "left"}))
    return folder


def assert_alike(light, model):
    assert model.tokenize(TEXTS, 3)[0] == model.tokenize(["kites dolls"])[0]
    for most in (None, 3):
        assert light.tokenize(TEXTS, most) == model.tokenize(TEXTS, most)
    assert_same_answers(light.predict(TEXTS, top_k=2), model.predict(TEXTS, top_k=2), 1e-4)


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
def test_an_instant_model(name, tmp_path):
    folder = keeping_the_end("format-4-77ff294/instant", tmp_path / "model", name)
    assert_alike(open_model(folder), load(folder))
    np.testing.assert_allclose(open_model(folder).embed_texts(TEXTS), load(folder).embed_texts(TEXTS), atol=1e-5)


def test_an_export(tmp_path):
    model = load(keeping_the_end("format-4-77ff294/hidec", tmp_path / "model", "tokenizer_config.json"))
    assert_alike(open_model(keeping_the_end("export-3-77ff294/hidec", tmp_path / "onnx", "tokenizer.json")), model)
