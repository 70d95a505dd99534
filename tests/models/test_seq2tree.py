import ast
import itertools
import math
import runpy

import pytest
import torch
from generation_support import accepted
from support import (
    CHECKOUT,
    QUICK,
    TINY_RATES,
    TOPICS,
    assert_same_answers,
    batch_of,
    random_taxonomy,
    random_texts,
    ticket_rows,
    tiny_t5,
    tiny_tokenizer,
)
from transformers import AutoModelForSeq2SeqLM, T5ForConditionalGeneration

from constrained_generation import HidecError, Taxonomy
from constrained_generation.grammars.label_grammars import FIRST_LABEL, DynamicVocabulary, linearize, list_flat
from modeling_hidec import Seq2TreeForHierarchicalClassification, evaluate, load, train

FIGURE_2 = Taxonomy.from_paths(
    ["Entertainment > Movie > Documentary", "Entertainment > Movie > Action", "Business > Company"]
)
WORDS = ["Root", "EOS", "POP", *FIGURE_2.names]
ABLATIONS = [{"constrained": False}, {"constrained": False, "linearized": False}]


def build(taxonomy=FIGURE_2, **settings):
    model = Seq2TreeForHierarchicalClassification.from_encoder(tiny_t5(), taxonomy, tiny_tokenizer(), **settings)
    with torch.no_grad():  # The tiny tokenizer knows none of the names, so they would all start alike.
        model.lm_head.weight.normal_()
        model.decoder.embed_tokens.weight.normal_()
    return model


def log_probabilities(model, text, tokens):
    """Per step, the log-probabilities of the allowed tokens, from T5's own forward pass."""
    logits = model(**batch_of(model, [text]), decoder_input_ids=torch.tensor([[0, *tokens[:-1]]])).logits[0]
    grammar = model.grammar(for_targets=True)
    states = itertools.accumulate(tokens[:-1], grammar.step, initial=grammar.start)
    choices = [grammar.options(state).tolist() for state in states]
    return [
        dict(zip(among, x[among].log_softmax(0).tolist(), strict=True))
        for x, among in zip(logits, choices, strict=True)
    ]


def test_the_papers_figure_2():
    labels = [FIGURE_2.names.index(name) for name in ("Company", "Documentary")]
    written = [" ".join(WORDS[token] for token in write(FIGURE_2, labels)) for write in (linearize, list_flat)]
    assert written[0] == "Entertainment Movie Documentary POP POP POP Business Company POP POP EOS"
    assert written[1] == "Entertainment Business Movie Company Documentary EOS"


@pytest.mark.parametrize(
    ("prefix", "allowed"),
    [
        ("", "EOS Entertainment Business"),
        ("Entertainment Movie", "POP Documentary Action"),
        ("Entertainment Movie Action", "POP"),
        ("Entertainment Movie Action POP", "POP Documentary"),
        ("Business POP", "EOS Entertainment"),
    ],
)
def test_algorithm_1(prefix, allowed):
    grammar = DynamicVocabulary(FIGURE_2, 99, one_path=False)
    *_, state = itertools.accumulate(map(WORDS.index, prefix.split()), grammar.step, initial=grammar.start)
    assert " ".join(WORDS[token] for token in grammar.options(state)) == allowed


@pytest.mark.parametrize("seed", range(4))
def test_the_vocabulary_accepts_every_set_of_labels_and_no_label_twice(seed):
    taxonomy = random_taxonomy(seed, graph=seed % 2, size=6)
    grammar = DynamicVocabulary(taxonomy, 99, one_path=False)
    sequences = accepted(grammar)
    for tokens in sequences:
        labels = [token for token in tokens if token >= FIRST_LABEL]
        assert len(labels) == len(set(labels))
        assert sorted(linearize(taxonomy, [taxonomy.index(id_) for id_ in grammar.parse(tokens).ids])) == sorted(tokens)
    assert all(
        linearize(taxonomy, nodes) in sequences for n in range(4) for nodes in itertools.combinations(range(6), n)
    )


@pytest.mark.parametrize("settings", [{}, {"single_path": True}, *ABLATIONS])
def test_the_loss_is_normalised_over_the_vocabulary_and_smoothed(settings):
    model, texts = build(label_smoothing=0.2, **settings), random_texts(0, 3)
    labels = [["Action"] if model.config.single_path else ["Action", "Company"], ["Movie"], []]
    expected = 0.0
    for text, names in zip(texts, labels, strict=True):
        tokens = (linearize if model.config.linearized else list_flat)(FIGURE_2, [*map(FIGURE_2.names.index, names)])
        for token, step in zip(tokens, log_probabilities(model, text, tokens), strict=True):
            expected -= 0.8 * step[token] + 0.2 * sum(step.values()) / len(step)
    assert model(**batch_of(model, texts, labels)).loss.item() == pytest.approx(expected / 3, rel=1e-4)


@pytest.mark.parametrize("single_path", [False, True])
def test_a_nodes_score_is_the_mass_of_the_sequences_that_hold_it(single_path):
    model, text = build(single_path=single_path, beam_size=200), "gift cards"
    expected = dict.fromkeys(range(len(FIGURE_2)), 0.0) | {FIGURE_2.root: 1.0}
    for tokens in accepted(model.grammar()):
        mass = math.exp(sum(step[t] for t, step in zip(tokens, log_probabilities(model, text, tokens), strict=True)))
        for node in (token - FIRST_LABEL for token in tokens if token >= FIRST_LABEL):
            expected[node] += mass
    paths = model.score_tokens(model.tokenize([text, "a longer text about kites"]))
    assert dict(zip(paths.nodes[paths.rows == 0], paths.scores[paths.rows == 0], strict=True)) == pytest.approx(
        expected, abs=1e-4
    )


def test_scores_do_not_depend_on_the_batch():
    model, texts = build(random_taxonomy(0)), random_texts(0)
    assert_same_answers(model.predict(texts, top_k=3), model.predict(texts, top_k=3, batch_size=1))


@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 3}, {"do_sample": True, "num_return_sequences": 5}, {"min_new_tokens": 30}]
)
def test_plain_generate_is_constrained_and_finishes(options):
    model = build(random_taxonomy(1, graph=True, size=30), most_labels=15)
    parsed = model.parse(model.generate(**batch_of(model, random_texts(0)), **options))
    assert {row.status for row in parsed} == {"complete"}
    assert any(row.ids for row in parsed)


@pytest.mark.parametrize("beams", [1, 60])
def test_the_papers_rule_answers_with_generates_best_sequence(beams):
    model, texts = build(paper_rule=True, threshold=0.0, beam_size=beams), random_texts(2)
    parsed = model.parse(model.generate(**batch_of(model, texts), num_beams=beams))
    assert [{answer["id"] for answer in row} for row in model.predict(texts)] == [set(row.ids) for row in parsed]


def test_it_loads_as_a_seq2seq_model(trained):
    model = AutoModelForSeq2SeqLM.from_pretrained(trained("seq2tree"))
    assert isinstance(model, T5ForConditionalGeneration)
    parsed = model.parse(model.generate(**batch_of(model, TOPICS.values())))
    assert [row.ids for row in parsed] == [[label] if label else [] for label in TOPICS]


@pytest.mark.parametrize("settings", ABLATIONS)
def test_the_ablations_learn_and_may_break_paths(settings, t5, tmp_path):
    options = {
        **TINY_RATES,
        "epochs": 20,
        "batch_size": 12,
        "config": settings,
        **QUICK,
    }
    model = train(ticket_rows(90, 0, True), tmp_path / "out", model="seq2tree", encoder=t5, **options)
    assert evaluate(load(tmp_path / "out"), ticket_rows(30, 1, True), quiet=True)["micro_f1"] > 70
    forced = model.generate(
        **batch_of(model, ["hello"]), forced_bos_token_id=FIRST_LABEL + model.taxonomy.index("Toys > Kites")
    )
    assert "Toys > Kites" in model.parse(forced)[0].ids


def test_impossible_settings_are_refused(encoder, tmp_path):
    for options, message in [({"recipe": "fast"}, "always fine-tunes"), ({"encoder": encoder}, "is a bert")]:
        with pytest.raises(HidecError, match=message):
            train(ticket_rows(6), tmp_path / "out", model="seq2tree", **options, **QUICK)
    with pytest.raises(HidecError, match="turn constrained off"):
        build(linearized=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_a_real_t5_keeps_its_weights_and_its_untied_head(name, tmp_path):
    source, taxonomy = T5ForConditionalGeneration.from_pretrained(name), Taxonomy.from_paths(["sport", "food"])
    Seq2TreeForHierarchicalClassification.from_encoder(name, taxonomy).save_pretrained(tmp_path)
    model = load(tmp_path, "cpu")
    inputs = model.tokenizer(["Which topic is tennis?"], return_tensors="pt")
    words = [model.tokenizer(word)["input_ids"][0] for word in taxonomy.names]
    expected = source(**inputs, decoder_input_ids=torch.tensor([[0, words[0]]])).logits[..., words]
    actual = model(**inputs, decoder_input_ids=torch.tensor([[0, FIRST_LABEL]])).logits[..., FIRST_LABEL:]
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-4)


def test_the_example_generates_the_path_that_predict_ranks_first(trained, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", str(trained("seq2tree")), "kites wind"])
    runpy.run_path(str(CHECKOUT / "examples/generate_with_seq2tree.py"))
    generated, predicted = capsys.readouterr().out.splitlines()
    assert generated == "[Parsed(status='complete', ids=['Toys > Kites'], paths=[['Toys', 'Kites']])]"
    [answers] = ast.literal_eval(predicted)
    assert len(answers) == 3 and answers[0]["id"] == "Toys > Kites" and answers[0]["score"] > 0.5
