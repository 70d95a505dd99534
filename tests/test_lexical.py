"""The lexical channel against dictionaries, and reading beyond the encoder's first tokens."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import torch
from support import (
    QUICK,
    WORDS,
    assert_same_answers,
    batch_of,
    random_model,
    random_taxonomy,
    random_texts,
    ticket_rows,
)

from modeling_hidec import load, train
from modeling_hidec.lexicon import CONSTANT, FEATURE_BITS, NAMES, PAIR_WEIGHT, UNIT, Bag
from modeling_hidec.progress import Progress
from modeling_hidec.training import lexical
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled
from modeling_hidec.words import Words


def plain_bag(ids, rarities):
    size = len(rarities)
    weights = {a: rarities[a] for a in ids}
    weights |= {(a + 1) * size + b: PAIR_WEIGHT * (rarities[a] + rarities[b]) / 2 for a, b in pairwise(ids)}
    counts = Counter([*ids, *((a + 1) * size + b for a, b in pairwise(ids))])
    values = {feature: (1 + np.log(count)) * weights[feature] for feature, count in counts.items() if weights[feature]}
    return {feature: value / np.linalg.norm([*values.values()]) for feature, value in values.items()} | {CONSTANT: 1}


def with_words(seed, graph=False):
    taxonomy = random_taxonomy(seed, graph)
    descriptions = random_texts(seed, len(taxonomy))
    parents = taxonomy.to_dict()["parents"]
    model = random_model(type(taxonomy)(taxonomy.ids, taxonomy.names, parents, descriptions), seed, lexical_tokens=99)
    labels = np.random.default_rng(seed).integers(len(taxonomy), size=(60, 2)).tolist()
    lexical.add_lexicon(model, Corpus(model, Labelled(random_texts(seed + 1, 60), labels)), Progress(True))
    return model


@pytest.mark.parametrize("seed", range(4))
def test_scores_equal_sums_over_dictionaries(seed):
    model = with_words(seed, graph=seed % 2)
    taxonomy, lexicon, tokens = model.taxonomy, model.lexicon, model.tokenize(random_texts(seed + 2))
    weights = dict(
        zip(zip(lexicon.keys.tolist(), lexicon.targets.tolist(), strict=True), lexicon.weights / UNIT, strict=True)
    )

    def product(bag, parent, child):
        return sum(value * weights.get(((parent << FEATURE_BITS) | f, child), 0) for f, value in bag.items())

    def best_name(bag, node):
        return max([product(bag, NAMES, node), *(best_name(bag, n) for n in taxonomy.children_of(np.array([node]))[1])])

    words = Words(taxonomy, lexicon, Bag.of(tokens, lexicon.rarities))
    for row, ids in enumerate(tokens):
        bag = plain_bag(ids, lexicon.rarities)
        for node in (~taxonomy.is_leaf).nonzero()[0].tolist():
            children = taxonomy.children_of(np.array([node]))[1].tolist()
            expected = [[product(bag, node, child), best_name(bag, child), 1] for child in children]
            expected.append([product(bag, node, node), product(bag, NAMES, node), 0])
            np.testing.assert_allclose(words.features(np.array([row]), np.array([node])), expected, atol=1e-6)


def test_terms_add_up_to_the_logits():
    model, rows = with_words(0), np.arange(5)
    model.config.update({"lexical_weight": 1.5, "name_weight": 3.0})
    bag, nodes = Bag.of(model.tokenize(random_texts(5)), model.lexicon.rarities), np.full(5, model.taxonomy.root)
    words = Words(model.taxonomy, model.lexicon, bag)
    (places, items, weights), logits = words.terms(model.config, rows, nodes), words.logits(model.config, rows, nodes)
    np.testing.assert_allclose(np.bincount(places, weights * bag.values[items], len(logits)), logits)


def test_the_number_of_weights_is_capped(monkeypatch):
    whole = with_words(0).lexicon
    monkeypatch.setattr(lexical, "MOST_WEIGHTS", 100)
    assert len(lexical.linear_weights(with_words(0).lexicon)[0]) == 100 < len(lexical.linear_weights(whole)[0])


@pytest.mark.parametrize("kind", ["hidec", "seq2tree"])
def test_words_beyond_the_encoders_reach_decide_and_explain(kind, encoder, t5, tmp_path):
    rows = [{**row, "text": "the a my " + row["text"]} for row in ticket_rows(180)]
    options = {"model": kind, "encoder": t5 if kind == "seq2tree" else encoder, "max_tokens": 4, "epochs": 1}
    train(rows, tmp_path / "out", **options, **QUICK)
    model, text = load(tmp_path / "out"), "the a my please and wind"
    [answer] = model.predict([text], explain=True)[0]
    assert (answer["id"], answer["explanation"][-1]["words"][0]["word"]) == ("Toys > Kites", "wind")
    assert model(**batch_of(model, [text])).nodes.tolist() == [[model.taxonomy.index("Toys > Kites")]]
    assert torch.equal(model.half().lexical.weights, load(tmp_path / "out").lexical.weights)


def test_a_text_longer_than_the_encoders_positions_is_read_in_windows(encoder, tmp_path):
    rows = [{**row, "text": "the " * 70 + row["text"]} for row in ticket_rows(60)]
    options = {"max_tokens": 100, "epochs": 0, "recipe": "fast", "config": {"lexical_tokens": 0}}
    model = train(rows, tmp_path / "out", encoder=encoder, **options, **QUICK)
    assert (model.config.max_tokens, model.config.window_tokens) == (100, 64)
    texts = ["the " * 70 + "kites wind", "the " * 70 + "gift cards", WORDS[-1]]
    answers = model.predict(texts, top_k=2)
    assert answers[0] != answers[1]
    assert_same_answers(answers, model.predict(texts, top_k=2, batch_size=1))
