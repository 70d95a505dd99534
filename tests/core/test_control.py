"""Top-k and the limits on answers, against filtering a list of all paths."""

import itertools
import json

import numpy as np
import pytest
from support import TOPICS, assert_same_answers, random_model, random_taxonomy, random_texts, write_rows
from transformers import pipeline

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import FlatForHierarchicalClassification, HiDecForHierarchicalClassification, load
from modeling_hidec.cli import main
from modeling_hidec.models.auto import MODELS

KINDS = [HiDecForHierarchicalClassification, FlatForHierarchicalClassification]


def subtree(taxonomy, id_):
    found = [taxonomy.index(id_)]
    for node in found:
        _, children = taxonomy.children_of(np.array([node]))
        found += children.tolist()
    return {taxonomy.ids[node] for node in found}


def all_endings(model, texts, max_depth=None):
    """Per text {id: ending} from a beam that holds everything, best first."""
    own_beam_size = model.config.beam_size
    model.config.beam_size = 999
    paths = model.score_tokens(model.tokenize(texts))
    model.config.beam_size = own_beam_size
    result = [{} for _ in texts]
    depths = paths.depths()
    endings = np.where(depths == max_depth, paths.scores, paths.endings)
    for at in np.argsort(-endings, kind="stable"):
        if 0 < depths[at] <= (max_depth or 99) and endings[at] > 0:
            result[paths.rows[at]].setdefault(model.taxonomy.ids[paths.nodes[at]], endings[at])
    return result


@pytest.mark.parametrize(("seed", "case"), list(enumerate(itertools.product(KINDS, [False, True], [False, True]))))
def test_top_k_is_exact_under_every_limit_even_with_a_beam_of_one(seed, case):
    kind, single_path, graph = case
    taxonomy = random_taxonomy(seed, graph, 40)
    texts = random_texts(seed, 4)
    model = random_model(taxonomy, seed, kind, single_path=single_path, beam_size=1)
    leaves = {id_ for id_, is_leaf in zip(taxonomy.ids, taxonomy.is_leaf, strict=False) if is_leaf}
    everything = set(taxonomy.ids)
    below = {id_: subtree(taxonomy, id_) for id_ in ("n0", "n3", "n4")}
    limits = [
        ({}, everything),
        ({"leaves_only": True}, leaves),
        ({"max_depth": 2}, everything),
        ({"block": ["n3", "n4"]}, everything - below["n3"] - below["n4"]),
    ]
    if not graph:
        limits.append(({"allow": "n0", "block": "n4"}, below["n0"] - below["n4"]))
    for (options, allowed), k in itertools.product(limits, (1, 5)):
        expected = all_endings(model, texts, options.get("max_depth"))
        for answers, endings in zip(model.predict(texts, top_k=k, **options), expected, strict=True):
            best = [(id_, pytest.approx(p, abs=1e-5)) for id_, p in endings.items() if id_ in allowed][:k]
            assert [(answer["id"], answer["score"]) for answer in answers] == best, options


@pytest.mark.parametrize("kind", KINDS)
def test_a_known_start_gives_conditional_probabilities(kind):
    taxonomy = Taxonomy.from_paths(["A > B > C", "A > B > D", "A > E", "F"])
    texts = random_texts(0)
    model = random_model(taxonomy, 1, kind, single_path=True)
    for answers, endings in zip(model.predict(texts, start="B", top_k=9), all_endings(model, texts), strict=True):
        inside = {id_: p for id_, p in endings.items() if id_.startswith("A > B")}
        expected = {id_: p / sum(inside.values()) for id_, p in inside.items()}
        assert {answer["id"]: answer["score"] for answer in answers} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("multi_path", [False, True])
def test_nothing_blocked_appears_per_call_or_per_row(kind, multi_path, trained):
    model = load(trained(kind, multi_path))
    texts = list(TOPICS.values())
    for options in ({}, {"top_k": 4}, {"leaves_only": True}, {"min_score": 0.1}):

        def tops(rows, options=options, **limits):
            return {answer["path"][0] for row in model.predict(rows, **options, **limits) for answer in row}

        assert "Toys" in tops(texts)
        assert "Toys" not in tops(texts, block="Toys")
        assert tops(texts, allow=["Toys"]) == tops(texts, start="Toys") == {"Toys"}
        assert tops(texts, allow=[]) == tops([{"text": texts[0], "allow": "Billing"}], allow="Toys") == set()
    rows = [{"text": texts[4], "block": ["Kites"]}, texts[4], {"text": texts[1], "start": "Billing"}]
    one_by_one = [model.predict([texts[4]], top_k=2, block="Kites"), model.predict([texts[4]], top_k=2)]
    together = model.predict(rows, top_k=2)
    assert_same_answers(together[:2], [row for [row] in one_by_one], 1e-4)
    assert together[2][0]["id"] == "Billing > Refund"


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("multi_path", [False, True])
def test_a_maximum_depth_answers_with_the_ancestor(kind, multi_path, trained):
    labels = [label for label in TOPICS if label]
    texts = [TOPICS[label] for label in labels]
    answers = load(trained(kind, multi_path)).predict(texts, max_depth=1, leaves_only=True)
    for label, row in zip(labels, answers, strict=True):
        top_level = label.split(" > ")[0]
        assert [answer["path"] for answer in row] == [[top_level]]


def test_in_a_graph_a_node_below_a_blocked_one_is_blocked_on_every_route():
    model = random_model(Taxonomy.from_edges([("a", "c"), ("b", "c"), ("b", "d")]), single_path=True)
    assert {answer["id"] for answer in model.predict(["kites"], top_k=9, block="a")[0]} == {"b", "d"}


def test_the_pipeline_and_the_command_take_the_limits(trained, tmp_path, capsys):
    rows = [{"text": "kites wind", "not": "Kites | Billing"}, {"text": "kites wind", "not": ""}]
    file = write_rows(tmp_path / "rows.jsonl", rows)
    command = ["predict", str(trained()), str(file), "--block-column", "not"]
    main([*command, "--allow", "Toys", "--leaves-only"])
    lines = capsys.readouterr().out.splitlines()
    assert [json.loads(line)["ids"] for line in lines] == [["Toys > Dolls"], ["Toys > Kites"]]
    classify = pipeline("hierarchical-classification", model=load(trained()), leaves_only=True)
    assert classify({"text": "kites wind", "block": "Kites"}, start="Toys")[0]["id"] == "Toys > Dolls"

    write_rows(file, [*rows, {"text": "a", "not": "Kties"}])
    assert main(command) == 2
    assert "line 3, column 'not': the label 'Kties'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (["a"], {"block": "Tois"}, "block: the label 'Tois'.*Toys"),
        (["a"], {"allow": [3]}, "allow: expected an id"),
        (["a"], {"max_depth": 0}, "max_depth must be 1 or more"),
        (["a"], {"top_k": 2, "min_score": 0.5}, "takes no precision or min_score"),
        ([{"text": "a", "blocked": "Toys"}], {}, "the key 'blocked'"),
    ],
)
def test_bad_limits_are_explained(rows, options, message, trained):
    with pytest.raises(HidecError, match=message):
        load(trained()).predict(rows, **options)
