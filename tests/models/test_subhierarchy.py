import numpy as np
import pytest
from support import random_taxonomy

from constrained_generation import Taxonomy
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec.models.hidec.subhierarchy import spell, to_sequence, unfold

FIGURE_1 = Taxonomy.from_paths(["A > D > H", "A > D > I", "A > E", "B > F", "B > G", "C > J"])


def sequence_of(taxonomy, *rows, one_route=False, mask=True):
    labels = NodeSets.from_lists([[taxonomy.names.index(name) for name in row] for row in rows])
    tree, _ = unfold(taxonomy, labels, one_route)
    tree = tree.with_ends(taxonomy)
    shown = None if mask else np.ones(len(tree.rows), bool)
    return to_sequence(taxonomy, tree, shown)


def seen_by(sequence, name):
    tokens = spell(FIGURE_1, sequence)[0]
    return " ".join(np.array(tokens)[sequence.visible[tokens.index(name)]])


def test_the_papers_figure_1():
    assert [" ".join(tokens) for tokens in spell(FIGURE_1, sequence_of(FIGURE_1, "CFI", ""))] == [
        "( [ROOT] ( A ( D ( I ( [END] ) ) ) ) ( B ( F ( [END] ) ) ) ( C ( [END] ) ) )",
        "( [ROOT] ( [END] ) )",
    ]


def test_a_nodes_three_tokens_share_its_level():
    assert sequence_of(FIGURE_1, "F").levels.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 3, 2, 1, 0]


def test_a_node_sees_itself_and_its_ancestors_only():
    assert seen_by(sequence_of(FIGURE_1, "CFI"), "D") == "( [ROOT] ( A ( D ) ) )"


def test_without_the_mask_a_node_sees_siblings_but_nothing_deeper():
    assert seen_by(sequence_of(FIGURE_1, "CFI", mask=False), "B") == "( [ROOT] ( A ) ( B ) ( C ) )"


def test_candidates_are_the_children_and_end_of_inner_nodes():
    labels = NodeSets.from_lists([[FIGURE_1.index("C"), FIGURE_1.index("B > F")]])
    tree, targets = unfold(FIGURE_1, labels, one_route=False)
    assert tree.nodes[targets.inner].tolist() == [FIGURE_1.root, FIGURE_1.index("B"), FIGURE_1.index("C")]
    assert "".join(FIGURE_1.names[child] for child in targets.children) == "ABCFGJ"
    assert targets.is_gold.tolist() == [False, True, True, True, False, False]
    assert targets.stops.tolist() == [False, False, True]


@pytest.mark.parametrize("seed", range(5))
def test_leaf_only_labels_and_full_paths_give_identical_targets(seed):
    taxonomy = random_taxonomy(seed, graph=seed % 2)
    leaves = NodeSets.from_lists([[leaf] for leaf in taxonomy.is_leaf.nonzero()[0]])
    for one_route in (False, True):
        short = unfold(taxonomy, leaves, one_route)
        full = unfold(taxonomy, leaves.with_ancestors(taxonomy), one_route)
        np.testing.assert_equal(short, full)


def test_a_graph_unfolds_into_all_routes_or_the_fixed_one():
    graph = Taxonomy.from_edges([("A", "C"), ("B", "C")])
    assert spell(graph, sequence_of(graph, "C"))[0].count("C") == 2
    assert spell(graph, sequence_of(graph, "C", one_route=True))[0].count("C") == 1


def test_the_routes_through_a_ladder_do_not_explode():
    ladder = Taxonomy.from_edges([(f"{a}{n}", f"{b}{n + 1}") for n in range(40) for a in "ab" for b in "ab"])
    tree, _ = unfold(ladder, NodeSets.from_lists([[ladder.index("a40")]]), one_route=False)
    assert ladder.index("a40") in tree.nodes
    assert len(tree.nodes) < 400
