import numpy as np
import pytest
import torch
from support import random_model

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import FlatForHierarchicalClassification, HiDecConfig
from modeling_hidec.core.decisions import Rule
from modeling_hidec.evidence.scorer import LexicalScorer
from modeling_hidec.models.hidec.search import search_paths

SHOP = Taxonomy.from_paths(["Gift cards", "Toys > Dolls", "Toys > Kites"])


def decide(taxonomy, conditionals, single_path, threshold=0.5, **options):
    """`conditionals` maps "parent/child", or "parent/" for [END], to a probability. The root's name is empty."""
    names = [*taxonomy.names, ""]

    def logits(keys):
        probabilities = np.array([conditionals.get(key, 1e-9) for key in keys])
        if single_path:
            return np.log(probabilities)
        return np.log(probabilities / (1 - probabilities))

    def step(level, inner, owners, children):
        parents = [names[node] for node in level.nodes[inner]]
        edges = [f"{parents[owner]}/{names[child]}" for owner, child in zip(owners, children, strict=True)]
        return logits(edges + [f"{parent}/" for parent in parents])

    rule = Rule(single_path, threshold, **options)
    config = HiDecConfig(beam_size=4)
    paths = search_paths(taxonomy, config, rule, 1, step, LexicalScorer(taxonomy, config, None, None))
    answers = rule.choose(paths, taxonomy).answers(taxonomy)[0]
    return [(answer["label"], round(answer["score"], 4)) for answer in answers]


def test_a_shallow_leaf_beats_a_likelier_branch_that_is_divided():
    given = {"/Gift cards": 0.4, "/Toys": 0.6, "Toys/Dolls": 0.55, "Toys/Kites": 0.45}
    assert decide(SHOP, given, True) == [("Gift cards", 0.4)]
    assert decide(SHOP, given, True, top_k=3) == [("Gift cards", 0.4), ("Toys > Dolls", 0.33), ("Toys > Kites", 0.27)]


def test_a_single_path_may_end_at_an_inner_node_or_the_root():
    inner = {"/Toys": 1, "Toys/": 0.7, "Toys/Kites": 0.3}
    assert decide(SHOP, inner, True) == [("Toys", 0.7)]
    assert decide(SHOP, inner, True, leaves_only=True) == [("Toys > Kites", 0.3)]
    assert decide(SHOP, {"/": 0.6, "/Gift cards": 0.4}, True) == []


def test_multi_path_answers_are_the_deepest_nodes_whose_product_reaches_the_threshold():
    given = {"/Gift cards": 0.55, "/Toys": 0.8, "Toys/Dolls": 0.6, "Toys/Kites": 0.1}
    assert decide(SHOP, given, False) == [("Toys", 0.8), ("Gift cards", 0.55)]
    assert decide(SHOP, given, False, 0.4) == [("Gift cards", 0.55), ("Toys > Dolls", 0.48)]
    assert decide(SHOP, given, False, leaves_only=True) == [("Gift cards", 0.55)]
    assert decide(SHOP, given, False, 0.9) == []


def test_in_a_graph_a_node_is_reported_once_by_its_likeliest_path():
    graph = Taxonomy.from_edges([("A", "C"), ("B", "C")])
    assert decide(graph, {"/A": 0.9, "/B": 0.8, "A/C": 0.7, "B/C": 0.9}, False) == [("B > C", 0.72)]


@pytest.mark.parametrize(("options", "message"), [({"top_k": 0}, "top_k"), ({"threshold": 50}, "between 0 and 1")])
def test_bad_options_are_refused(options, message):
    with pytest.raises(HidecError, match=message):
        decide(SHOP, {}, False, **options)


@pytest.mark.parametrize(
    ("repair", "labels", "nodes"), [(True, ["Toys > Kites"], [1, 3]), (False, ["Toys > Kites"], [3])]
)
def test_ancestor_repair_adds_the_parent_of_an_isolated_node(repair, labels, nodes):
    model = random_model(SHOP, kind=FlatForHierarchicalClassification, ancestor_repair=repair)
    with torch.no_grad():
        model.classifier.weight.zero_()
        model.classifier.bias.copy_(torch.tensor([-3.0, -3, -3, 3]))
    paths = model.score_tokens(model.tokenize(["kites"]))
    assert [answer["label"] for answer in model.predict(["kites"])[0]] == labels
    assert model.rule().node_sets(paths, SHOP).nodes.tolist() == nodes
    assert (paths.scores[paths.nodes == SHOP.index("Toys")] > 0.9) == repair
