"""`evaluate --against`, and the figures that come first."""

import itertools

import numpy as np
import pytest
from scipy.stats import binomtest
from support import random_model, ticket_rows, write_rows

from constrained_generation import Taxonomy
from constrained_generation.labels.node_sets import NodeSets
from modeling_hidec import evaluate, hierarchical_metrics, load
from modeling_hidec.cli import main
from modeling_hidec.data.examples import Examples
from modeling_hidec.metrics.counts import Counts
from modeling_hidec.tasks.evaluate.comparison import compare, micro_f1_test, sign_test
from modeling_hidec.tasks.evaluate.headline import tiles


@pytest.mark.parametrize(("better", "worse"), [(9, 1), (3, 3), (0, 6), (480, 520)])
def test_the_sign_test_is_scipys(better, worse):
    assert sign_test(better, worse) == pytest.approx(binomtest(better, better + worse).pvalue)


def test_the_test_of_micro_f1_agrees_with_trying_every_swap():
    random = np.random.default_rng(0)
    gold, old, new = ([random.choice(4, random.integers(1, 4)).tolist() for _ in range(8)] for _ in range(3))
    new[:4] = gold[:4]

    def gap(swaps):
        pairs = [pair[::-1] if swap else pair for swap, pair in zip(swaps, zip(old, new, strict=True), strict=True)]
        first, second = (Counts.of(4, *map(NodeSets.from_lists, (gold, side))) for side in zip(*pairs, strict=True))
        return abs(first.micro_f1() - second.micro_f1())

    gaps = np.array([gap(swaps) for swaps in itertools.product([False, True], repeat=8)])
    found = micro_f1_test(*map(NodeSets.from_lists, (gold, old, new)))
    assert found == pytest.approx(np.mean(gaps >= gaps[0] - 1e-9), abs=0.015) and found < 0.9


def test_an_earlier_edition_is_compared_by_hand():
    old = Taxonomy.from_paths(["A > Gone", "A > B", "C"])
    new = Taxonomy.from_paths(["C", "A > B", "A > Added"])

    def nodes(taxonomy, *ids):
        return NodeSets.from_lists([[taxonomy.index(id_)] for id_ in ids])

    examples = Examples(list("wxyz"), [], [], row_numbers=[0, 2, 4, 6])
    labels = nodes(new, "A", "A > Added", "C", "A > B")
    answers = nodes(new, "A", "A > Added", "A > B", "A > B")
    found = compare(new, examples, labels, answers, old, nodes(old, "A > Gone", "A > B", "C", "A > B"))
    assert [row["row"] for row in found["better"]] == [0, 2]
    assert found["worse"] == [{"row": 4, "text": "y", "labels": ["C"], "old": ["C"], "new": ["A > B"]}]
    assert found["exact_match"] == {"old": 50, "new": 75, "p_value": 1, "exceeds_chance": False}
    moved = [(label["id"], label["old_mistakes"], label["new_mistakes"]) for label in found["labels"]]
    assert moved == [("C", 0, 1), ("A > Added", 1, 0)]


def test_a_trained_model_beats_a_random_one_by_more_than_chance_and_ties_with_itself(trained, tmp_path, capsys):
    rows = ticket_rows(60, 3)
    guessing = random_model(load(trained()).taxonomy, single_path=True)
    guessing.save_pretrained(tmp_path / "guessing")
    scores = evaluate(trained(), rows, against=guessing, quiet=True)
    alone = evaluate(guessing, rows, quiet=True)
    for name in ("exact_match", "micro_f1"):
        change = scores["against"][name]
        assert (change["old"], change["new"]) == pytest.approx((alone[name], scores[name])) and change["exceeds_chance"]

    command = ["evaluate", str(trained()), str(write_rows(tmp_path / "rows.jsonl", rows)), "--leaves-only", "--against"]
    assert main([*command, str(tmp_path / "guessing")]) == 0
    text = capsys.readouterr().out
    assert text.startswith("Model: hidec. File: rows.jsonl. Options: --leaves-only.\nThe whole answer is right for")
    assert "which is more than chance" in text and "Rows that got better" in text and "Labels that moved most" in text
    assert main([*command, str(trained())]) == 0
    assert "right and wrong in just the same rows" in capsys.readouterr().out


def test_top_k_accuracy_by_hand():
    taxonomy = Taxonomy.from_paths(list("abcdef"))
    scores = 4 * [{name: 1 / (2 + place) for place, name in enumerate("abcdef")}]
    found = hierarchical_metrics(taxonomy, [["a"], ["c", "f"], ["e"], ["f"]], 4 * [[]], scores=scores)
    assert [found[f"top_{k}_accuracy"] for k in (1, 3, 5)] == [25, 50, 75]


def test_no_two_tiles_show_the_same_number():
    scores = {"exact_match": 90.0, "top_3_accuracy": 99.0, "micro_f1": 90.04, "macro_f1": 80.0, "options": {}}
    scores["automation"] = [{"level": 0.9, "automated": 70.0}, {"level": 0.95, "automated": None}]
    titles = ["Wholly right", "Among the first three", "Automated at 90%", "Macro-F1"]
    assert tiles(scores) == list(zip(titles, ["90.0", "99.0", "70.0", "80.0"], strict=True))
