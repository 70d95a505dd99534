"""An encoder gives the embeddings that it gives in sentence-transformers, or is refused."""

import json

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Dropout,
    LayerNorm,
    Normalize,
    Pooling,
    Router,
    StaticEmbedding,
    Transformer,
)
from support import QUICK, WORDS, assert_same_answers, ticket_rows, tiny_bert, tiny_tokenizer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import HiDecForHierarchicalClassification, export_onnx, init, load, train
from modeling_hidec.manifest.settings import POOLING_MODES
from modeling_hidec.models.encoders.sentence_modules import POOLING_FLAGS

TAXONOMY = Taxonomy.from_paths(["Toys > Kites", "Toys > Dolls", "Billing > Refund", "Gift cards"])
TEXTS = ["kites wind and string please", "refund"]
PROMPTS = {"query": "about toys ", "document": "bye "}


def saved(folder, modules, prompts=None):
    reference = SentenceTransformer(modules=modules, prompts=prompts, device="cpu")
    reference.save(str(folder), create_model_card=False)
    return str(folder)


def assert_same_embeddings(model, source):
    expected = SentenceTransformer(source, device="cpu").encode_query(TEXTS, normalize_embeddings=True)
    found = model.embed_texts(TEXTS)
    np.testing.assert_allclose(found, np.pad(expected, [(0, 0), (0, found.shape[1] - expected.shape[1])]), atol=1e-5)


def head_on(source):
    return HiDecForHierarchicalClassification.from_encoder(source, TAXONOMY)


@pytest.mark.parametrize("prompt", ["none", "included", "left out"])
@pytest.mark.parametrize("mode", POOLING_MODES)
def test_every_pooling_with_and_without_a_prompt(mode, prompt, encoder, tmp_path):
    modules = [Transformer(encoder), Pooling(32, mode, include_prompt=prompt != "left out"), Dense(32, 20)]
    source = saved(tmp_path, modules, None if prompt == "none" else PROMPTS)
    assert_same_embeddings(head_on(source), source)


@pytest.mark.parametrize("flag", POOLING_FLAGS)
def test_a_pooling_in_the_older_form(flag, encoder, tmp_path):
    source = saved(tmp_path, [Transformer(encoder), Pooling(32)])
    (tmp_path / "1_Pooling/config.json").write_text(json.dumps({"word_embedding_dimension": 32, flag: True}))
    assert_same_embeddings(head_on(source), source)


@pytest.mark.parametrize("mode", ["mean", "cls"])
def test_a_tokenizer_without_an_opening_token_that_joins_a_space_to_the_next_word(mode, tmp_path):
    words = ["[PAD]", "[UNK]", "a", "about", "refund", "kites", "Ġa", "Ġtoys", "Ġrefund", "Ġkites", "Ġwind"]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(tmp_path / "bert")
    tiny_bert().save_pretrained(tmp_path / "bert")
    source = saved(tmp_path / "encoder", [Transformer(str(tmp_path / "bert")), Pooling(32, mode)], PROMPTS)
    head_on(source).save_pretrained(tmp_path / "model")
    assert_same_embeddings(load(tmp_path / "model"), source)


@pytest.mark.parametrize("include_prompt", [True, False])
def test_dense_layers_and_a_prompt_survive_saving_training_and_export(include_prompt, encoder, tmp_path):
    layers = [Dense(32, 32, use_residual=True), Normalize(), Dropout(), Dense(32, 20, use_residual=True), Normalize()]
    pooling = Pooling(32, include_prompt=include_prompt)
    source = saved(tmp_path / "encoder", [Transformer(encoder), pooling, *layers], PROMPTS)
    init(TAXONOMY, tmp_path / "names", encoder=source, quiet=True)
    train(ticket_rows(40), tmp_path / "model", start_from=tmp_path / "names", recipe="fast", epochs=1, **QUICK)
    for name in ("names", "model"):
        model = load(tmp_path / name)
        assert_same_embeddings(model, source)
    if include_prompt:
        exported = export_onnx(model, tmp_path / "onnx", quiet=True)
        assert_same_answers(exported.predict(TEXTS, top_k=2), model.predict(TEXTS, top_k=2), 1e-3)


def test_a_checkpoint_from_before_include_prompt_pools_as_it_did(encoder, tmp_path):
    """It counted the opening token and the text's, but not the prompt's."""
    model = head_on(saved(tmp_path / "encoder", [Transformer(encoder), Pooling(32)], PROMPTS))
    model.save_pretrained(tmp_path / "model")
    settings = json.loads((tmp_path / "model/config.json").read_text())
    del settings["include_prompt"]
    (tmp_path / "model/config.json").write_text(json.dumps(settings))
    with torch.no_grad():
        [states] = model.encoder(torch.tensor(model.tokenize(["about toys kites wind"]))).last_hidden_state
    expected = torch.nn.functional.normalize(states[[0, 3, 4]].sum(0), dim=0)
    np.testing.assert_allclose(load(tmp_path / "model").embed_texts(["kites wind"])[0], expected, atol=1e-5)


def static():
    return StaticEmbedding(tiny_tokenizer(), torch.ones(len(WORDS), 32))


REFUSED = {
    "cls and mean": lambda encoder: [encoder, Pooling(32, ("cls", "mean"))],
    "mean_sqrt_len_tokens": lambda encoder: [encoder, Pooling(32, "mean_sqrt_len_tokens"), Dense(32, 8)],
    "LayerNorm": lambda encoder: [encoder, Pooling(32), LayerNorm(32)],
    "Sigmoid": lambda encoder: [encoder, Pooling(32), Dense(32, 8, activation_function=torch.nn.Sigmoid())],
    "wider": lambda encoder: [encoder, Pooling(32), Dense(32, 64)],
    "text's vector": lambda encoder: [encoder, Pooling(32), Dense(32, 8, module_input_name="token_embeddings")],
    "lists Router": lambda encoder: [Router.for_query_document([static()], [encoder, Pooling(32)])],
    "Pooling . Router": lambda encoder: [
        encoder,
        Pooling(32),
        Router.for_query_document([Dense(32, 8)], [Dense(32, 8)]),
    ],
    "StaticEmbedding . Dense": lambda encoder: [static(), Dense(32, 8)],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_followed_is_refused_with_the_cause(cause, encoder, tmp_path):
    source = saved(tmp_path / "encoder", REFUSED[cause](Transformer(encoder)))
    with pytest.raises(HidecError, match=f"as it was trained.*{cause}"):
        train(ticket_rows(12), tmp_path / "model", encoder=source, recipe="instant", **QUICK)


@pytest.mark.parametrize("name", ["1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors"])
def test_a_missing_part_is_refused(name, encoder, tmp_path):
    source = saved(tmp_path, [Transformer(encoder), Pooling(32, "cls"), Dense(32, 8)])
    (tmp_path / name).unlink()
    with pytest.raises(HidecError, match="incomplete"):
        head_on(source)
