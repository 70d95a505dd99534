import pytest
import torch
from support import QUICK, WORDS, assert_same_answers, random_texts, ticket_rows, tiny_tokenizer
from transformers import AutoConfig, AutoModel

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import HiDecForHierarchicalClassification, evaluate, load, train
from modeling_hidec.progress import Progress
from modeling_hidec.training.bigru_words import build_bigru

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SPECIAL = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 2}
ENCODERS = {
    "bert": SIZES,
    "roberta": {**SIZES, "max_position_embeddings": 20},
    "deberta-v2": {**SIZES, "relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
    "mpnet": SIZES,
    "modernbert": {**SIZES, "cls_token_id": 2, "sep_token_id": 2},
    "t5": {"d_model": 32, "d_ff": 32, "d_kv": 16, "num_layers": 1, "num_heads": 2},
    "gpt2": {"n_embd": 32, "n_layer": 1, "n_head": 2},
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_an_encoder_is_one_argument(kind, tmp_path):
    torch.manual_seed(0)
    source = AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=len(WORDS), **SPECIAL, **ENCODERS[kind]))
    source.save_pretrained(tmp_path / kind)
    tiny_tokenizer().save_pretrained(tmp_path / kind)
    fresh = HiDecForHierarchicalClassification.from_encoder(tmp_path / kind, Taxonomy.from_paths(["A"]))
    assert all(torch.equal(value, source.state_dict()[name]) for name, value in fresh.encoder.state_dict().items())

    model = train(ticket_rows(90), tmp_path / "out", encoder=str(tmp_path / kind), recipe="full", epochs=2, **QUICK)
    texts = [*random_texts(0), "kites " * 600]
    assert evaluate(model, ticket_rows(60, 1), quiet=True)["micro_f1"] > 50
    assert_same_answers(load(tmp_path / "out").predict(texts, top_k=2, batch_size=1), model.predict(texts, top_k=2))


def test_a_half_precision_checkpoint_runs(trained):
    model = HiDecForHierarchicalClassification.from_pretrained(trained(), dtype=torch.bfloat16)
    assert model.label_embeddings.weight.dtype == model.encoder.dtype == torch.bfloat16
    assert model.predict(["kites wind"])[0][0]["label"] == "Toys > Kites"


def test_the_bigru_learns_and_reloads(tmp_path):
    model = train(ticket_rows(96), tmp_path / "out", encoder="bigru", epochs=5, **QUICK)
    texts = [*random_texts(0), "", "unknown words only"]
    assert evaluate(model, ticket_rows(60, 1), quiet=True)["micro_f1"] > 90
    assert_same_answers(load(tmp_path / "out").predict(texts, top_k=2, batch_size=1), model.predict(texts, top_k=2))


@pytest.mark.parametrize("header", ["", "3 2\n"])
def test_the_vocabulary_is_the_papers_and_takes_word_vectors(header, tmp_path):
    (tmp_path / "glove.txt").write_text(header + "kite 1 2\n. . . 5 6\nzebra 3 4\n")
    encoder, tokenizer = build_bigru(["The Kite, the wind!", "the kite"], tmp_path / "glove.txt", Progress(True))
    assert tokenizer.convert_ids_to_tokens(tokenizer("The kite; wind")["input_ids"]) == ["[START]", "kite", "[UNK]"]
    assert encoder.words.weight[tokenizer.get_vocab()["kite"]].tolist() == [1, 2]


@pytest.mark.parametrize(("content", "message"), [("a 1 2\nkite 1\n", "line 2"), ("zebra 1 2\n", "no word")])
def test_bad_word_vectors_are_explained(content, message, tmp_path):
    (tmp_path / "glove.txt").write_text(content)
    with pytest.raises(HidecError, match=message):
        build_bigru(["kite kite"], tmp_path / "glove.txt", Progress(True))
