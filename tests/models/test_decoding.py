"""The batched, incremental decoder against the paper's algorithm, written out for one text at a time."""

import itertools

import numpy as np
import pytest
import torch
from support import assert_same_answers, batch_of, random_model, random_taxonomy, random_texts
from torch.nn.functional import scaled_dot_product_attention

from constrained_generation import Taxonomy
from modeling_hidec import FlatForHierarchicalClassification, HiDecForHierarchicalClassification
from modeling_hidec.models.tensors import pair_products

pytestmark = pytest.mark.filterwarnings("ignore:Some texts have more")
VARIANTS = [
    {},
    {"decoder_layers": 2, "residual": True},
    {"decoder_layers": 3, "level_embedding": False, "decoder_heads": 4, "residual": False},
    {"pooled_text": False, "label_bias": False, "scale": 1.0},
]


def attend(attention, queries, memory, mask=None):
    """Textbook multi-head attention with this module's weights."""
    projected = attention.query(attention.norm(queries)), attention.key(memory), attention.value(memory)
    heads = [x.unflatten(-1, (attention.heads, -1)).transpose(0, 1) for x in projected]
    return attention.output(scaled_dot_product_attention(*heads, attn_mask=mask).transpose(0, 1).flatten(1))


def children_of(taxonomy, path):
    return taxonomy.children_of(np.array([path[-1] if path else taxonomy.root]))[1].tolist()


def conditionals(model, text, paths):
    """Equations 2 to 9 on a sub-hierarchy: for each inner path, its children's probabilities and last [END]'s."""
    taxonomy, config, table = model.taxonomy, model.config, model.label_embeddings.weight
    root = taxonomy.root
    owners = [path for path in paths for _ in range(3)]
    x = table[[token for path in paths for token in (root + 1, (root, *path)[-1], root + 2)]]
    if config.level_embedding:
        x = x + model.level_embeddings.weight[[len(path) for path in owners]]
    mask = torch.tensor(
        [[a[: len(b)] == b if config.hierarchy_mask else len(b) <= len(a) for b in owners] for a in owners]
    )
    states = model.encoder(torch.tensor(model.tokenize([text]))).last_hidden_state[0]
    for layer in model.decoder.layers:
        x = config.residual * x + attend(layer.hierarchy_attention, x, layer.hierarchy_attention.norm(x), mask)
        x = config.residual * x + attend(layer.text_attention, x, states)
        x = config.residual * x + layer.feed_forward(x)
    if config.pooled_text:
        x = torch.nn.functional.normalize(states.mean(0), dim=0) + model.decoder_output(x) / x.shape[1] ** 0.5
    result = {}
    for path, state in zip(paths, x[1::3], strict=True):
        if children := children_of(taxonomy, path):
            node = (root, *path)[-1]
            end = table[root + 3] + config.pooled_text * table[node]
            logits = config.scale * torch.vstack([table[children], end]) @ state
            if config.label_bias:
                logits += torch.hstack([model.label_biases.weight[children, 0], model.label_biases.weight[node, 1]])
            result[path] = (logits.softmax(0) if config.single_path else logits.sigmoid()).tolist()
    return result


@torch.no_grad()
def algorithm_1(model, text, follow):
    """{path: score}. `follow` picks among a node's candidates, given their probabilities."""
    scores = {(): 1.0}
    for depth in range(model.taxonomy.depth):
        for path, probabilities in conditionals(model, text, list(scores)).items():
            for child, probability in zip(children_of(model.taxonomy, path), probabilities, strict=False):
                if len(path) == depth and follow(probability, probabilities):
                    scores[(*path, child)] = scores[path] * probability
    return scores


def as_dicts(paths):
    result = [{} for _ in range(paths.size)]
    routes = []
    for row, node, parent, score in zip(paths.rows, paths.nodes, paths.parents, paths.scores, strict=True):
        routes.append(() if parent < 0 else (*routes[parent], node))
        result[row][routes[-1]] = score
    return result


@pytest.mark.parametrize(("seed", "case"), list(enumerate(itertools.product(VARIANTS, [False, True], [False, True]))))
def test_a_wide_beam_scores_every_path_as_the_paper_does(seed, case):
    settings, single_path, graph = case
    model = random_model(random_taxonomy(seed, graph), seed, single_path=single_path, beam_size=99, **settings)
    texts = random_texts(seed, 3)
    for text, found in zip(texts, as_dicts(model.score_tokens(model.tokenize(texts))), strict=True):
        assert found == pytest.approx(algorithm_1(model, text, lambda *_: True), abs=2e-5)


@pytest.mark.parametrize(("seed", "case"), list(enumerate(itertools.product(VARIANTS, [False, True], [False, True]))))
def test_the_papers_rule_grows_the_papers_sub_hierarchy(seed, case):
    settings, single_path, mask = case
    rule = {"paper_rule": True, "threshold": 0.0, "beam_size": 99, "single_path": single_path}
    model, texts = (
        random_model(random_taxonomy(seed), seed, hierarchy_mask=mask, **rule, **settings),
        random_texts(seed),
    )
    found = as_dicts(model.score_tokens(model.tokenize(texts)))
    for text, paths, answers in zip(texts, found, model.predict(texts), strict=True):
        expected = algorithm_1(model, text, lambda p, others: p == max(others) if single_path else p >= 0.5)
        assert paths == pytest.approx(expected, abs=2e-5)
        tips = {path[-1] for path in expected if path and not any(other[:-1] == path for other in expected)}
        assert {model.taxonomy.index(answer["id"]) for answer in answers} == tips


@pytest.mark.parametrize("seed", range(12))
def test_incremental_and_plain_decoding_agree_under_a_narrow_beam(seed):
    taxonomy = random_taxonomy(seed, graph=seed % 3 == 0, size=40)
    model = random_model(taxonomy, seed, single_path=bool(seed % 2), beam_size=2, **VARIANTS[seed // 3])
    with torch.no_grad():
        text = model.encode(**batch_of(model, random_texts(seed)))
        fast, plain = (as_dicts(model.head_paths(text, model.rule(), plain)) for plain in (False, True))
    assert fast == [pytest.approx(row, abs=2e-5) for row in plain]


@pytest.mark.parametrize(("single_path", "mask"), list(itertools.product([False, True], [False, True])))
def test_the_loss_is_the_papers(single_path, mask):
    taxonomy = Taxonomy.from_paths(["A > B > C", "A > B > D", "A > E", "F > G", "H"])
    model = random_model(taxonomy, single_path=single_path, hierarchy_mask=mask, decoder_layers=2)
    texts, labels = random_texts(0, 4), [["D"], ["F"], [], ["H"] if single_path else ["H", "B", "G"]]
    expected = 0.0
    for text, names in zip(texts, labels, strict=True):
        routes = [tuple(taxonomy.route(taxonomy.names.index(name))) for name in names]
        gold = sorted({(), *(route[: n + 1] for route in routes for n in range(len(route)))})
        for path, probabilities in conditionals(model, text, gold).items():
            truth = [(*path, child) in gold for child in children_of(taxonomy, path)]
            pairs = zip(probabilities, [*truth, not any(truth)], strict=True)
            expected -= sum(np.log(p) if right else 0 if single_path else np.log1p(-p) for p, right in pairs)
    assert model(**batch_of(model, texts, labels)).loss.item() == pytest.approx(expected / 4, rel=1e-4)


@pytest.mark.parametrize("kind", [HiDecForHierarchicalClassification, FlatForHierarchicalClassification])
@pytest.mark.parametrize("single_path", [False, True])
def test_scores_do_not_depend_on_batch_or_padding(kind, single_path):
    model, texts = random_model(random_taxonomy(1, True, 30), 1, kind, single_path=single_path), random_texts(1, 9)
    for options in ({}, {"top_k": 3}):
        assert_same_answers(model.predict(texts, **options), model.predict(texts, batch_size=1, **options))


def test_all_ways_of_scoring_children_agree():
    model = random_model(Taxonomy.from_paths([[f"a{n}", "b"] for n in range(300)]))
    queries, owners, children = torch.randn(300, 32), np.arange(300), np.arange(300) * 2 + 1
    expected = (queries * model.label_embeddings.weight[children]).sum(1)
    for pairs in (np.arange(10), np.arange(200) % 10, np.arange(300)):  # Few, a matrix product, and pair by pair.
        found = pair_products(queries[: pairs.max() + 1], model.label_embeddings, owners[pairs], children[pairs])
        torch.testing.assert_close(found, expected[pairs])


def test_a_beam_that_cuts_answers_says_so():
    model = random_model(Taxonomy.from_paths(list("abcdefgh")), beam_size=2, threshold=0.001)
    with pytest.warns(UserWarning, match="more than 2 answers"):
        assert len(model.predict(["gift"])[0]) == 2


def test_attentions_on_request():
    model = random_model(Taxonomy.from_paths(["A > B", "A > C", "D"]), decoder_layers=2)
    batch = batch_of(model, ["gift cards voucher", "kites"], [["B", "D"], []])
    assert model(**batch).attentions is None
    output = model(**batch, output_attentions=True)
    tokens = output.sequences[0]
    assert " ".join(tokens) == "( [ROOT] ( A ( B ( [END] ) ) ) ( D ( [END] ) ) )"
    assert len(output.attentions) == len(output.cross_attentions) == 2
    own, cross = output.attentions[-1], output.cross_attentions[-1]
    assert (own.shape, cross.shape) == ((2, 2, 18, 18), (2, 2, 18, 4))
    torch.testing.assert_close(own[0].sum(-1), torch.ones(2, 18))
    assert own[0, :, tokens.index("B"), tokens.index("A")].all()
    assert not own[0, :, tokens.index("B"), tokens.index("D")].any()
    assert not cross[1, :, :, 2:].any() and not cross[1, :, 6:].any()
