"""The lexical channel against dictionaries, and reading beyond the encoder's first tokens."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize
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

from constrained_generation import Taxonomy
from modeling_hidec import load, train
from modeling_hidec.evidence import scorer
from modeling_hidec.evidence.fitting import regression as label_regression
from modeling_hidec.evidence.fitting.svm import LongTextSvms, Svms, solve
from modeling_hidec.evidence.fitting.weights import BagOf, weights_of
from modeling_hidec.evidence.lexicon import CONSTANT, FEATURE_BITS, LABELS, NAMES, UNIT, Bag, to_units
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.progress import Progress
from modeling_hidec.training import lexicon_fit as lexical
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled


def as_dicts(bag):
    """{feature: value} for each text."""
    rows = [slice(start, end) for start, end in pairwise(bag.offsets)]
    return [dict(zip(bag.features[row].tolist(), bag.values[row], strict=True)) for row in rows]


def test_tokens_are_weighed_as_scikit_learn_weighs_them():
    random = np.random.default_rng(0)
    texts = [random.integers(9, size=length) for length in random.integers(1, 30, 20)]
    reference = TfidfVectorizer(analyzer=list, lowercase=False, vocabulary=range(9), sublinear_tf=True)
    expected = reference.fit_transform(texts).toarray()
    for bag, row in zip(as_dicts(Bag.of(texts, to_units(reference.idf_))), expected, strict=True):
        of_tokens = np.array([bag.get(token, 0) for token in range(9)])
        np.testing.assert_allclose(of_tokens / np.linalg.norm(of_tokens), row, atol=1e-4)
        assert bag.pop(CONSTANT) == 1
        assert np.linalg.norm([*bag.values()]) == pytest.approx(1)


def test_a_pair_counts_in_its_order_within_its_text_and_less_than_its_tokens():
    forward, backward, alone = as_dicts(Bag.of([[1, 2], [2, 1], [1]], to_units(np.ones(3))))
    [pair] = forward.keys() - backward.keys()
    assert 0 < forward[pair] < forward[1] == forward[2]
    assert alone.keys() == {1, CONSTANT}


def test_fading_weakens_a_word_by_where_it_first_occurs():
    text = [1, *[0] * 50, 2, *[0] * 200, 3, 3, 2, 1]
    [plain], [faded] = (as_dicts(Bag.of([text], to_units(np.array([0, 1, 1, 1])), fading)) for fading in (0, 0.5))
    assert plain[1] == plain[2] == plain[3]
    assert faded[1] > faded[2] > faded[3] > 0
    assert 0 not in plain


def with_words(seed, graph=False):
    taxonomy = random_taxonomy(seed, graph)
    descriptions = random_texts(seed, len(taxonomy))
    parents = taxonomy.to_dict()["parents"]
    model = random_model(type(taxonomy)(taxonomy.ids, taxonomy.names, parents, descriptions), seed, lexical_tokens=99)
    labels = np.random.default_rng(seed).integers(len(taxonomy), size=(60, 2)).tolist()
    corpus = Corpus(model, Labelled(random_texts(seed + 1, 60), labels))
    lexical.add_lexicon(model, corpus, corpus.distinct_rows(np.arange(60)), Progress(True))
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

    def match(bag, node):
        return max(0, product(bag, NAMES, node) + product(bag, LABELS, node))

    def best(bag, node):
        return max([match(bag, node), *(best(bag, child) for child in taxonomy.children_of(np.array([node]))[1])])

    words = LexicalScorer(taxonomy, model.config, lexicon, Bag.of(tokens, lexicon.idf, seed / 2))
    for row, bag in enumerate(as_dicts(words.words[1])):
        for node in (~taxonomy.is_leaf).nonzero()[0].tolist():
            children = taxonomy.children_of(np.array([node]))[1].tolist()
            expected = [[product(bag, node, child), best(bag, child), 1, best(bag, node), 0] for child in children]
            expected.append([product(bag, node, node), match(bag, node), 0, 0, 0])
            np.testing.assert_allclose(words.features(np.array([row]), np.array([node])), expected, atol=1e-6)


@pytest.mark.parametrize("at_once", [1, 40, 10**6])
def test_many_queries_in_pieces_score_as_each_does_alone(at_once, monkeypatch):
    model = with_words(0)
    bag = Bag.of(model.tokenize(random_texts(2)), model.lexicon.idf)
    words = LexicalScorer(model.taxonomy, model.config, model.lexicon, bag)
    random = np.random.default_rng(0)
    rows = random.integers(bag.size, size=20)
    nodes = random.choice((~model.taxonomy.is_leaf).nonzero()[0], 20)
    alone = [words.features(rows[[at]], nodes[[at]])[:, 0] for at in range(20)]
    monkeypatch.setattr(scorer, "LOOK_UPS_AT_ONCE", at_once)
    expected = np.concatenate([*(own[:-1] for own in alone), *(own[-1:] for own in alone)])
    np.testing.assert_allclose(words.features(rows, nodes)[:, 0], expected, atol=1e-9)


def test_terms_add_up_to_what_the_words_change_in_the_logits():
    model, rows = with_words(0), np.arange(5)
    model.config.update({"lexical_weight": 1.5, "name_weight": 3.0, "parent_weight": -1.0})
    bag, nodes = Bag.of(model.tokenize(random_texts(5)), model.lexicon.idf), np.full(5, model.taxonomy.root)
    words = LexicalScorer(model.taxonomy, model.config, model.lexicon, bag)
    (places, items, weights), logits = words.terms(rows, nodes), words.logits(rows, nodes)
    wordless = bag._replace(values=1.0 * (bag.features == CONSTANT))
    logits -= LexicalScorer(model.taxonomy, model.config, model.lexicon, wordless).logits(rows, nodes)
    np.testing.assert_allclose(np.bincount(places, weights * bag.values[items], len(logits)), logits, atol=1e-5)


def test_the_number_of_weights_is_capped(monkeypatch):
    whole = with_words(0).lexicon
    monkeypatch.setattr(lexical, "MOST_WEIGHTS", 100)
    monkeypatch.setattr(label_regression, "MOST_WEIGHTS", 100)
    for part in (lexical.PARENTS, lexical.REGRESSION):
        assert 90 < len(weights_of(with_words(0).lexicon, part)[0]) <= 100 < len(weights_of(whole, part)[0])


@pytest.mark.parametrize("blocks", [1, 2])
def test_the_regression_is_the_mean_of_its_blocks_ridge_solutions(blocks, monkeypatch):
    for name, value in {"BLOCK_ROWS": 40 // blocks, "LEAST_IMPORTANCE": 0, "CELLS_AT_ONCE": 1000}.items():
        monkeypatch.setattr(label_regression, name, value)
    model, random = with_words(0), np.random.default_rng(1)
    texts, targets = model.tokenize(random_texts(3, 40)), random.random((40, 9)) < 0.2
    bags = as_dicts(Bag.of(texts, model.lexicon.idf))
    features = sorted(set().union(*bags) - {CONSTANT})
    matrix = np.array([[bag.get(feature, 0) for feature in features] for bag in bags])
    expected = sum(
        Ridge(label_regression.PENALTY, fit_intercept=False).fit(matrix[rows], targets[rows]).coef_.T / blocks
        for rows in np.split(np.random.default_rng(0).permutation(40), blocks)
    )
    labels, bag_of = [row.nonzero()[0].tolist() for row in targets], BagOf(model.lexicon.idf)
    keys, nodes, weights, _ = label_regression.fit_regression(texts, labels, bag_of, Progress(True))
    found = np.zeros_like(expected)
    found[np.searchsorted(features, keys & CONSTANT), nodes] = weights
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_label_is_found_in_long_texts_where_a_plain_svm_misses_it(seed):
    """Each text has about 40 of 400 words by chance, and those of the label also have the first three."""
    truth = np.arange(600) % 60 == 0
    words = np.random.default_rng(seed).random((600, 400)) < 0.1
    words[:, :3] = truth[:, None]
    rows = np.column_stack([normalize(words), np.ones(600)])
    norms = np.ones(300)
    plain = Svms(csr_matrix(rows[:300]), np.ones(400), norms).problem(truth[:300])
    stretched = LongTextSvms(csr_matrix(rows[:300]), np.ones(400), norms, np.zeros(300, bool))
    plain, stretched = solve([plain, stretched.problem(truth[:300])])
    assert (rows[300:] @ stretched > 0).tolist() == truth[300:].tolist()
    assert (rows[300:] @ plain > 0).sum() < truth[300:].sum()


@pytest.mark.parametrize(("truth", "sign"), [(True, 1), (False, -1)])
def test_long_texts_that_all_agree_give_only_a_bias(truth, sign):
    svms = LongTextSvms(csr_matrix(np.ones((4, 3))), np.ones(2), np.ones(4), np.zeros(4, bool))
    [weights] = solve([svms.problem(np.full(4, truth))])
    assert np.sign(weights).tolist() == [0, 0, sign]


def test_few_matches_in_a_large_taxonomy_are_summed_as_many_in_a_small_one():
    model = with_words(1)
    small, bag = model.taxonomy, Bag.of(model.tokenize(random_texts(4)), model.lexicon.idf)
    large = Taxonomy.from_dict(
        {"format_version": 1}
        | {key: [*getattr(small, key), *map("extra {}".format, range(50_000))] for key in ("ids", "names")}
        | {"parents": small.to_dict()["parents"] + [[]] * 50_000}
    )
    nodes = (~small.is_leaf[:-1]).nonzero()[0]
    found = [LexicalScorer(own, model.config, model.lexicon, bag).features(nodes % 3, nodes) for own in (small, large)]
    assert found[0][:, 1].any()
    np.testing.assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("count", [0, 1, 3, 1000])
def test_only_the_best_matches_count_for_their_ancestors(count):
    model = with_words(2)
    taxonomy, bag = model.taxonomy, Bag.of(model.tokenize(random_texts(4, 1)), model.lexicon.idf)
    nodes = np.arange(len(taxonomy))
    own = LexicalScorer(taxonomy, model.config, model.lexicon, bag).features(0 * nodes, nodes)[-len(nodes) :, 1]
    assert np.count_nonzero(own) > 3
    below = np.zeros(taxonomy.root + 1)
    for best in np.argsort(-own, kind="stable")[:count]:
        node = best
        while node != taxonomy.root:
            below[node], node = max(below[node], own[best]), taxonomy.first_parents[node]
    model.config.lexical_matches = count
    found = LexicalScorer(taxonomy, model.config, model.lexicon, bag).features(0 * nodes, nodes)[: -len(nodes), 1]
    np.testing.assert_allclose(found, below[taxonomy.children_of(nodes)[1]])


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
