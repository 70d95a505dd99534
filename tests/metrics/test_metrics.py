import tracemalloc

import numpy as np
import pytest
from hiclass import metrics as hiclass
from sklearn.metrics import accuracy_score, f1_score, precision_recall_fscore_support

from constrained_generation import HidecError, Taxonomy
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import hierarchical_metrics
from modeling_hidec.metrics.ranking import counted, ranking_scores
from modeling_hidec.metrics.scores import score

SHOES = Taxonomy.from_paths(["Men > Shoes > Boots", "Men > Shoes > Clogs", "Women > Shoes > Heels"])
GRID = Taxonomy.from_paths([[f"a{a}", f"b{a}{b}", f"c{a}{b}{c}"] for a in range(3) for b in range(3) for c in range(4)])


def test_a_case_worked_by_hand():
    # Row 1 gets 2 of 3 nodes with 3 guesses, row 2 none of 3 with none, and row 3 rightly has no label.
    scores = hierarchical_metrics(SHOES, [["Boots"], ["Heels"], []], [["Clogs"], [], []], per_label=True)
    assert scores["hierarchical_precision"] == pytest.approx(200 / 3)
    assert scores["hierarchical_recall"] == pytest.approx(200 / 6)
    assert scores["micro_f1"] == scores["hierarchical_f1"] == scores["c_micro_f1"] == pytest.approx(400 / 9)
    assert scores["macro_f1"] == pytest.approx(200 / 6)
    assert scores["macro_f1_all_labels"] == pytest.approx(200 / 7)
    assert scores["exact_match"] == pytest.approx(100 / 3)
    assert [(row["level"], round(row["f1"]), row["support"]) for row in scores["per_level"]] == [
        (1, 67, 2),
        (2, 67, 2),
        (3, 0, 2),
    ]
    assert {row["id"] for row in scores["per_label"] if row["f1"] == 100} == {"Men", "Men > Shoes"}


def test_a_sibling_beats_another_branch_and_a_shared_name_earns_nothing():
    assert hierarchical_metrics(SHOES, [["Boots"]], [["Clogs"]])["hierarchical_f1"] == pytest.approx(200 / 3)
    assert hierarchical_metrics(SHOES, [["Boots"]], [["Heels"]])["hierarchical_f1"] == 0


def test_nothing_predicted_and_nothing_gold_gives_no_nan():
    scores = hierarchical_metrics(SHOES, [[]], [[]])
    assert (scores["micro_f1"], scores["macro_f1"], scores["exact_match"]) == (0, 0, 100)


def test_the_path_constraint_counts_nodes_below_a_missing_ancestor_as_wrong():
    predicted = ["Men > Shoes", "Boots", "Women", "Women > Shoes"]
    scores = hierarchical_metrics(SHOES, [["Boots", "Heels"]], [predicted], add_ancestors=False)
    assert (scores["micro_f1"], scores["macro_f1"]) == pytest.approx((200 * 4 / 10, 400 / 6))
    assert (scores["c_micro_f1"], scores["c_macro_f1"]) == pytest.approx((200 * 2 / 10, 200 / 6))
    stray = hierarchical_metrics(SHOES, [["Women"]], [["Women", "Boots"]], add_ancestors=False)
    assert stray["c_micro_f1"] == stray["micro_f1"] < 100


def test_in_a_graph_every_ancestor_counts():
    graph = Taxonomy.from_edges([("A", "C"), ("B", "C")])
    assert hierarchical_metrics(graph, [[["A", "C"]]], [["B"]])["hierarchical_recall"] == pytest.approx(100 / 3)


@pytest.mark.parametrize("seed", range(5))
def test_agreement_with_scikit_learn(seed):
    random = np.random.default_rng(seed)

    def random_rows():
        """The rows' ids, and the `[rows, nodes]` matrix of their nodes and ancestors."""
        ids = []
        matrix = np.zeros((30, len(GRID)), bool)
        for row in range(30):
            nodes = random.choice(len(GRID), random.integers(0, 3)).tolist()
            ids.append([GRID.ids[node] for node in nodes])
            for node in nodes:
                matrix[row, GRID.route(node)] = True
        return ids, matrix

    references, gold = random_rows()
    predictions, predicted = random_rows()
    scores = hierarchical_metrics(GRID, references, predictions, per_label=True)

    def f1(average, labels=None):
        return pytest.approx(100 * f1_score(gold, predicted, labels=labels, average=average, zero_division=0))

    assert scores["micro_f1"] == f1("micro")
    assert scores["macro_f1_all_labels"] == f1("macro")
    assert scores["macro_f1"] == f1("macro", gold.any(0).nonzero()[0])
    assert scores["exact_match"] == pytest.approx(100 * accuracy_score(gold, predicted))
    assert [row["f1"] for row in scores["per_level"]] == [
        f1("micro", np.flatnonzero(GRID.levels == n)) for n in (1, 2, 3)
    ]
    expected = np.array(precision_recall_fscore_support(gold, predicted, zero_division=0)).T * [100, 100, 100, 1]
    for row in scores["per_label"]:
        assert [row[key] for key in ("precision", "recall", "f1", "support")] == pytest.approx(
            expected[GRID.index(row["id"])]
        )


@pytest.mark.parametrize("seed", range(5))
def test_agreement_with_hiclass(seed):
    random = np.random.default_rng(seed)
    gold = [GRID.path(node) for node in random.choice(len(GRID), 40)]
    predicted = [GRID.path(node) for node in random.choice(len(GRID), 40)]
    scores = hierarchical_metrics(GRID, [[path] for path in gold], [[path] for path in predicted])
    tables = [np.array([path + [""] * (3 - len(path)) for path in side]) for side in (gold, predicted)]
    for name in ("precision", "recall", "f1"):
        assert scores[f"hierarchical_{name}"] == pytest.approx(100 * getattr(hiclass, name)(*tables))


def test_unequal_lengths_are_refused():
    with pytest.raises(HidecError, match="as many predictions"):
        hierarchical_metrics(SHOES, [["Boots"]], [])


def test_many_rows_and_labels_need_no_matrix():
    taxonomy = Taxonomy.from_paths([[f"a{n // 100}", f"b{n}"] for n in range(10_000)])
    nodes = np.random.default_rng(0).choice(taxonomy.is_leaf.nonzero()[0], 100_000)
    labels = NodeSets(100_000, np.arange(100_000), nodes)
    tracemalloc.start()
    scores = score(taxonomy, labels, labels.with_ancestors(taxonomy))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores["micro_f1"] == 100
    assert peak < 60e6  # Even one bit per row and label would be 126 MB.


@pytest.mark.parametrize("seed", range(3))
def test_the_nodes_that_do_not_count_change_no_ranking_score(seed):
    random = np.random.default_rng(seed)
    labels = NodeSets(20, random.integers(20, size=25), random.integers(len(GRID), size=25))
    gold = labels.with_ancestors(GRID)
    rows, nodes = (random.random((20, len(GRID))) < 0.8).nonzero()
    scored = (rows, nodes, (random.integers(1, 30, size=len(rows)) / 30) ** 4)
    fewer = counted(gold, scored)
    assert len(fewer[0]) < len(rows)
    assert ranking_scores(labels, gold, scored, fewer) == pytest.approx(ranking_scores(labels, gold, scored, scored))
