"""The batched, incremental decoder against the paper's algorithm, written out for one text at a time."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import assert_same_answers, batch_of, random_model, random_taxonomy, random_texts
from torch.nn.functional import scaled_dot_product_attention

from constrained_generation import Taxonomy
from modeling_hidec import FlatForHierarchicalClassification, HiDecForHierarchicalClassification
from modeling_hidec.models.hidec.subhierarchy import CHILD_BIAS, CLOSE, END, END_BIAS, OPEN
from modeling_hidec.models.products import Pairs

VARIANTS = [
    {},
    {"decoder_layers": 2, "residual": True},
    {"decoder_layers": 3, "level_embedding": False, "decoder_heads": 4, "residual": False},
    {"pooled_text": False, "label_bias": False, "scale": 1.0},
]


class LowRankAdapter(torch.nn.Module):
    """Wraps a linear layer as LoRA does: `weight` is still the layer's own, and only `forward` adds the new term."""

    def __init__(self, layer, rank=2):
        super().__init__()
        self.layer = layer
        self.down = torch.nn.Linear(layer.in_features, rank, bias=False)
        self.up = torch.nn.Linear(rank, layer.out_features, bias=False)

    @property
    def weight(self):
        return self.layer.weight

    @property
    def bias(self):
        return self.layer.bias

    def forward(self, x):
        return self.layer(x) + self.up(self.down(x))


def attend(attention, queries, memory, mask=None):
    """Textbook multi-head attention with this module's weights."""

    def by_head(x):
        return x.unflatten(-1, (attention.heads, -1)).transpose(0, 1)

    queries = by_head(attention.query(attention.norm(queries)))
    keys = by_head(attention.key(memory))
    values = by_head(attention.value(memory))
    attended = scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
    return attention.output(attended.transpose(0, 1).flatten(1))


def last_node(taxonomy, path):
    return path[-1] if path else taxonomy.root


def children_of(taxonomy, path):
    _, children = taxonomy.children_of(np.array([last_node(taxonomy, path)]))
    return children.tolist()


def node_states(model, text, paths):
    """Equations 2 to 7 on a sub-hierarchy: `[paths, hidden]`, the final state of each path's node."""
    config = model.config
    root = model.taxonomy.root
    tokens = []
    token_paths = []
    for path in paths:
        tokens += [root + OPEN, last_node(model.taxonomy, path), root + CLOSE]
        token_paths += [path, path, path]
    x = model.label_embeddings.weight[tokens]
    if config.level_embedding:
        x = x + model.level_embeddings.weight[[len(path) for path in token_paths]]

    def sees(path, other):
        if config.hierarchy_mask:
            return path[: len(other)] == other
        return len(other) <= len(path)

    def merge(x, update):
        return x + update if config.residual else update

    mask = torch.tensor([[sees(path, other) for other in token_paths] for path in token_paths])
    states = model.encoder(torch.tensor(model.tokenize([text]))).last_hidden_state[0]
    for layer in model.decoder.layers:
        x = merge(x, attend(layer.hierarchy_attention, x, layer.hierarchy_attention.norm(x), mask))
        x = merge(x, attend(layer.text_attention, x, states))
        x = merge(x, layer.feed_forward(x))
    if config.pooled_text:
        pooled = torch.nn.functional.normalize(states.mean(0), dim=0)
        x = pooled + model.decoder_output(x) / x.shape[1] ** 0.5
    return x[1::3]


def conditionals(model, text, paths):
    """Equations 8 and 9: for each inner path, the probabilities of its children and then of [END]."""
    config = model.config
    table = model.label_embeddings.weight
    result = {}
    for path, state in zip(paths, node_states(model, text, paths), strict=True):
        children = children_of(model.taxonomy, path)
        if not children:
            continue
        node = last_node(model.taxonomy, path)
        end = table[model.taxonomy.root + END]
        if config.pooled_text:
            end = end + table[node]
        logits = config.scale * torch.vstack([table[children], end]) @ state
        if config.label_bias:
            biases = model.label_biases.weight
            logits += torch.hstack([biases[children, CHILD_BIAS], biases[node, END_BIAS]])
        probabilities = logits.softmax(0) if config.single_path else logits.sigmoid()
        result[path] = probabilities.tolist()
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
    """{path: score} for each text."""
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
    model = random_model(random_taxonomy(seed), seed, hierarchy_mask=mask, **rule, **settings)
    texts = random_texts(seed)

    def follow(probability, candidates):
        return probability == max(candidates) if single_path else probability >= 0.5

    found = as_dicts(model.score_tokens(model.tokenize(texts)))
    for text, paths, answers in zip(texts, found, model.predict(texts), strict=True):
        expected = algorithm_1(model, text, follow)
        assert paths == pytest.approx(expected, abs=2e-5)
        tips = {path[-1] for path in expected if path and not any(other[:-1] == path for other in expected)}
        assert {model.taxonomy.index(answer["id"]) for answer in answers} == tips


@pytest.mark.parametrize("seed", range(12))
def test_incremental_and_plain_decoding_agree_under_a_narrow_beam(seed):
    taxonomy = random_taxonomy(seed, graph=seed % 3 == 0, size=40)
    model = random_model(taxonomy, seed, single_path=bool(seed % 2), beam_size=2, **VARIANTS[seed // 3])
    with torch.no_grad():
        text = model.encode(**batch_of(model, random_texts(seed)))
        fast = as_dicts(model.head_paths(text, model.rule(), plain=False))
        plain = as_dicts(model.head_paths(text, model.rule(), plain=True))
    assert fast == [pytest.approx(row, abs=2e-5) for row in plain]


@pytest.mark.parametrize(("single_path", "mask"), list(itertools.product([False, True], [False, True])))
def test_the_loss_is_the_papers(single_path, mask):
    taxonomy = Taxonomy.from_paths(["A > B > C", "A > B > D", "A > E", "F > G", "H"])
    model = random_model(taxonomy, single_path=single_path, hierarchy_mask=mask, decoder_layers=2)
    texts = random_texts(0, 4)
    labels = [["D"], ["F"], [], ["H"] if single_path else ["H", "B", "G"]]
    expected = 0.0
    for text, names in zip(texts, labels, strict=True):
        routes = [tuple(taxonomy.route(taxonomy.names.index(name))) for name in names]
        gold = sorted({(), *(route[: n + 1] for route in routes for n in range(len(route)))})
        for path, probabilities in conditionals(model, text, gold).items():
            truth = [(*path, child) in gold for child in children_of(taxonomy, path)]
            ends_here = not any(truth)
            for probability, is_right in zip(probabilities, [*truth, ends_here], strict=True):
                if is_right:
                    expected -= np.log(probability)
                elif not single_path:
                    expected -= np.log1p(-probability)
    assert model(**batch_of(model, texts, labels)).loss.item() == pytest.approx(expected / 4, rel=1e-4)


@pytest.mark.parametrize("kind", [HiDecForHierarchicalClassification, FlatForHierarchicalClassification])
@pytest.mark.parametrize("single_path", [False, True])
def test_scores_do_not_depend_on_batch_or_padding(kind, single_path):
    model = random_model(random_taxonomy(1, True, 30), 1, kind, single_path=single_path)
    texts = random_texts(1, 9)
    for options in ({}, {"top_k": 3}):
        assert_same_answers(model.predict(texts, **options), model.predict(texts, batch_size=1, **options))


@pytest.mark.parametrize("single_path", [False, True])
@pytest.mark.parametrize(
    "adapted",
    [
        "hierarchy_attention.value",
        "text_attention.key",
        "text_attention.value",
        "text_attention.output",
        "feed_forward.1",
    ],
)
def test_a_text_gets_the_same_answers_alone_as_in_a_batch_also_with_an_adapter(adapted, single_path):
    model = random_model(random_taxonomy(2, size=30), 2, single_path=single_path)
    texts = random_texts(2, 4)

    def scores_after_comparing():
        for options in ({}, {"top_k": 3}):
            together = model.predict(texts, **options)
            alone = [model.predict([text], **options)[0] for text in texts]
            assert_same_answers(alone, together)
        return [answer["score"] for row in together for answer in row]

    before = scores_after_comparing()
    layer = model.decoder.layers[0]
    layer.set_submodule(adapted, LowRankAdapter(layer.get_submodule(adapted)))
    after = scores_after_comparing()
    assert after != pytest.approx(before, abs=1e-4), "The adapter must change the scores."


def test_all_ways_of_scoring_children_agree():
    model = random_model(Taxonomy.from_paths([[f"a{n}", "b"] for n in range(300)]))
    queries = torch.randn(300, 32)
    owners = np.arange(300)
    children = np.arange(300) * 2 + 1
    expected = (queries * model.label_embeddings.weight[children]).sum(1)
    for pairs in (np.arange(200) % 10, np.arange(300)):  # A matrix product, and pair by pair.
        found = Pairs.of(owners[pairs], children[pairs]).products(queries[: pairs.max() + 1], model.label_embeddings)
        torch.testing.assert_close(found, expected[pairs])


@pytest.mark.parametrize("paper_rule", [False, True])
@pytest.mark.parametrize("graph", [False, True])
@pytest.mark.parametrize("threshold", [0.002, 0.2])
def test_the_narrowest_beam_finds_every_label_that_reaches_the_threshold(threshold, graph, paper_rule):
    taxonomy = random_taxonomy(3, graph, 40)
    model = random_model(taxonomy, 3, beam_size=1, threshold=threshold, paper_rule=paper_rule)
    model.label_biases.weight.data += 1
    texts = random_texts(3, 3)
    above_the_threshold = model.score_tokens(model.tokenize(texts), rule=replace(model.rule(), floor=0.5))
    for text, answers, paths in zip(texts, model.predict(texts), as_dicts(above_the_threshold), strict=True):
        every_path = algorithm_1(model, text, lambda probability, _: probability >= 0.5 or not paper_rule)
        reaching = {path for path, score in every_path.items() if path and score >= threshold}
        nodes = {path[-1] for path in reaching}
        inner = {node for node in nodes if nodes & set(descendants(taxonomy, node))}
        assert {taxonomy.index(answer["id"]) for answer in answers} == nodes - inner
        assert len(answers) > 1
        assert reaching <= paths.keys()


def descendants(taxonomy, node):
    for child in children_of(taxonomy, [node]):
        yield child
        yield from descendants(taxonomy, child)


def test_attentions_on_request():
    model = random_model(Taxonomy.from_paths(["A > B", "A > C", "D"]), decoder_layers=2)
    batch = batch_of(model, ["gift cards voucher", "kites"], [["B", "D"], []])
    assert model(**batch).attentions is None
    output = model(**batch, output_attentions=True)
    tokens = output.sequences[0]
    assert " ".join(tokens) == "( [ROOT] ( A ( B ( [END] ) ) ) ( D ( [END] ) ) )"
    assert len(output.attentions) == len(output.cross_attentions) == 2
    own = output.attentions[-1]
    cross = output.cross_attentions[-1]
    assert own.shape == (2, 2, 18, 18)
    assert cross.shape == (2, 2, 18, 4)
    torch.testing.assert_close(own[0].sum(-1), torch.ones(2, 18))
    assert own[0, :, tokens.index("B"), tokens.index("A")].all()
    assert not own[0, :, tokens.index("B"), tokens.index("D")].any()
    assert not cross[1, :, :, 2:].any()
    assert not cross[1, :, 6:].any()
