"""A checkpoint answers in numpy as it does in PyTorch."""

import numpy as np
import pytest
import torch
from peft import LoraConfig, get_peft_model
from support import WORDS, assert_same_answers, random_taxonomy, random_texts, tiny_tokenizer
from threadpoolctl import threadpool_limits
from transformers import AutoConfig, AutoModel

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import HiDecForHierarchicalClassification
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.evidence.prototypes import Prototypes
from modeling_hidec.manifest.parts import CONFIG_FILE, WEIGHTS_FILE, read_json, write_json
from modeling_hidec.progress import Progress
from modeling_hidec.storage import opening, transformer
from modeling_hidec.storage.runtime import Runtime
from modeling_hidec.training.calibration import TUNED
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.training.lexicon_fit import add_lexicon
from modeling_hidec.training.recipes import EVIDENCE

TEXTS = [*random_texts(0, 12), "", "kites [PAD] wind", " ".join(random_texts(1, 9))]
WIDE = Taxonomy.from_paths([["toys", f"toy {number}"] for number in range(700)] + [["cards", "gift"], ["other"]])


def saved_model(folder, taxonomy, kind="bert", activation="gelu", **settings):
    """All its weights are random, so that each shows in the scores."""
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = AutoConfig.for_model(kind, vocab_size=len(WORDS), pad_token_id=0, hidden_act=activation, **sizes)
    torch.manual_seed(0)
    model = HiDecForHierarchicalClassification.from_encoder(
        AutoModel.from_config(config), taxonomy, tiny_tokenizer(), scale=3.0, **EVIDENCE | settings
    )
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    random = np.random.default_rng(0)
    centre = 0.1 * random.normal(size=16)
    model.set_prototypes(Prototypes.from_sums(taxonomy, centre, centre, random.normal(size=(len(taxonomy) + 1, 16))))
    corpus = Corpus(model, Labelled(random_texts(2, 30), random.integers(len(taxonomy), size=(30, 1)).tolist()))
    add_lexicon(model, corpus, corpus.rows(), Progress(quiet=True))
    model.set_calibration(Calibration(0.1, TUNED))
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("taxonomy", "settings"),
    [
        (random_taxonomy(0), {"single_path": True, "matches_letters": True}),
        (random_taxonomy(1, graph=True), {"residual": True, "decoder_heads": 8, "window_tokens": 8, "max_tokens": 30}),
        (random_taxonomy(2), {"kind": "xlm-roberta", "pooling": "cls", "single_path": True}),
        (WIDE, {"single_path": True}),
    ],
)
def test_the_answers_are_those_of_torch_in_any_batch(taxonomy, settings, tmp_path):
    model = saved_model(tmp_path, taxonomy, **settings)
    runtime = opening.open_model(tmp_path, "cpu")
    assert isinstance(runtime, Runtime)
    for options in ({}, {"top_k": 5}, {"batch_size": 1}, {"block": [taxonomy.ids[1]], "max_depth": 2}):
        expected = model.predict(TEXTS, **options)
        assert any(expected)
        assert_same_answers(runtime.predict(TEXTS, **options), expected)
    np.testing.assert_allclose(runtime.embed_texts(TEXTS), model.embed_texts(TEXTS), atol=1e-5)
    assert runtime.predict(TEXTS[:1], explain=True)[0][0]["explanation"]


def test_among_very_many_children_the_best_are_those_of_a_search_that_keeps_all(tmp_path):
    model = saved_model(tmp_path, WIDE, single_path=True)
    runtime = opening.open_model(tmp_path, "cpu")
    everything = model.predict(TEXTS, top_k=len(WIDE))
    assert_same_answers(runtime.predict(TEXTS, top_k=3), [own[:3] for own in everything])


def test_another_network_and_a_machine_with_a_gpu_are_left_to_torch(tmp_path, monkeypatch):
    saved_model(tmp_path / "relu", random_taxonomy(0), activation="relu")
    assert isinstance(opening.open_model(tmp_path / "relu", "cpu"), HiDecForHierarchicalClassification)
    saved_model(tmp_path / "usual", random_taxonomy(0))
    monkeypatch.setattr(opening.shutil, "which", {"nvidia-smi": "found"}.get)
    assert isinstance(opening.open_model(tmp_path / "usual"), HiDecForHierarchicalClassification)
    assert isinstance(opening.open_model(tmp_path / "usual", "cpu"), Runtime)


def edit_config(folder, change):
    settings = read_json(folder / CONFIG_FILE)
    change(settings)
    write_json(folder / CONFIG_FILE, settings)


def add_adapter(model, folder):
    get_peft_model(model, LoraConfig(target_modules=["query"], init_lora_weights=False)).save_pretrained(folder)


def save_in_shards(model, folder):
    (folder / WEIGHTS_FILE).unlink()
    model.save_pretrained(folder, max_shard_size="20KB")


@pytest.mark.parametrize(
    "change",
    [
        add_adapter,
        save_in_shards,
        lambda model, folder: model.bfloat16().save_pretrained(folder),
        lambda model, folder: edit_config(folder, lambda settings: settings.pop("residual")),
    ],
)
def test_an_unusual_checkpoint_answers_as_it_does_when_loaded(change, tmp_path):
    change(saved_model(tmp_path, random_taxonomy(0)), tmp_path)
    expected = opening.load(tmp_path, "cpu").predict(TEXTS, top_k=2)
    assert_same_answers(opening.open_model(tmp_path, "cpu").predict(TEXTS, top_k=2), expected)


def test_settings_that_do_not_fit_the_weights_are_refused_on_opening(tmp_path):
    saved_model(tmp_path, random_taxonomy(0))
    edit_config(tmp_path, lambda settings: settings["encoder_config"].update(num_hidden_layers=3))
    with pytest.raises(HidecError, match=r"it lacks encoder\.encoder\.layer\.2"):
        opening.open_model(tmp_path, "cpu")


def test_no_other_model_explains_the_answers_of_one_that_was_replaced(tmp_path):
    saved_model(tmp_path, random_taxonomy(0))
    runtime = opening.open_model(tmp_path, "cpu")
    saved_model(tmp_path, random_taxonomy(0), residual=True)
    with pytest.raises(HidecError, match="has changed since it was opened"):
        runtime.predict(TEXTS[:1], top_k=1, explain=True)


def test_gelu_is_that_of_torch():
    values = torch.cat([torch.linspace(-9, 9, 100_001), torch.tensor([-1e6, 1e6])])
    expected = torch.nn.functional.gelu(values.double())
    np.testing.assert_allclose(transformer._gelu(values.numpy()), expected, atol=2e-6)


def test_batches_on_several_threads_give_the_same_answers(tmp_path):
    saved_model(tmp_path, random_taxonomy(0), single_path=True)
    texts = random_texts(3, 200)
    with threadpool_limits(4, "blas"):
        found = opening.open_model(tmp_path, "cpu").predict(texts, batch_size=7, top_k=2)
    assert_same_answers(found, opening.open_model(tmp_path, "cpu").predict(texts, top_k=2))
