"""Awkward shapes stay bounded, and a cap that cuts results says so."""

from dataclasses import replace

import pytest
import torch
from support import batch_of, random_model, random_texts

from constrained_generation import Taxonomy
from modeling_hidec import FlatForHierarchicalClassification, HiDecForHierarchicalClassification
from modeling_hidec.models.hidec import search

WIDE = Taxonomy.from_paths([["top", f"n{number}"] for number in range(13_000)])
CHAIN = Taxonomy.from_edges([(f"n{number}", f"n{number + 1}") for number in range(199)])


@pytest.mark.parametrize("taxonomy", [WIDE, CHAIN], ids=["wide", "deep"])
def test_a_wide_node_and_a_long_chain_train_and_predict(taxonomy):
    model = random_model(taxonomy, single_path=True)
    texts = random_texts(0, 2)
    last = taxonomy.ids[-1]
    assert torch.isfinite(model.train()(**batch_of(model, texts, [[last]] * 2)).loss)
    assert [row[0]["id"] for row in model.predict(texts, allow=last)] == [last] * 2
    assert [len(row) for row in model.predict(texts, top_k=3)] == [3, 3]


@pytest.mark.parametrize(
    ("kind", "most"), [(HiDecForHierarchicalClassification, 18), (FlatForHierarchicalClassification, 4200)]
)
def test_all_labels_that_reach_the_threshold_are_kept_and_only_some_below_it(kind, most):
    model = random_model(WIDE, kind=kind, threshold=0.99)
    low_floor = replace(model.rule(), floor=0.005)
    assert len(model.score_tokens(model.tokenize(["kites"]), rule=low_floor).nodes) <= most
    assert len(model.predict(["kites"], threshold=1e-4)[0]) == 13_000


def test_the_flat_model_follows_a_threshold_below_its_lowest_floor():
    model = random_model(WIDE, kind=FlatForHierarchicalClassification, child_bias=-9.0)
    assert not model.predict(["kites"], threshold=0.01)[0]
    assert len(model.predict(["kites"], threshold=1e-7)[0]) == 13_000


def test_an_exact_search_that_gives_up_says_so(monkeypatch):
    monkeypatch.setattr(search, "MOST_EXPANSIONS", 8)
    taxonomy = Taxonomy.from_paths([[f"a{n}", f"b{m}"] for n in range(60) for m in range(9)])
    model = random_model(taxonomy, single_path=True, scale=0.01)
    with pytest.warns(UserWarning, match="not exact"):
        assert len(model.predict(["kites"], top_k=2)[0]) == 2


@pytest.mark.parametrize("single_path", [True, False])
def test_sifting_many_siblings_changes_no_answer(single_path, monkeypatch):
    paths = [f"top {top} > leaf {leaf}" for top in range(2) for leaf in range(150)]
    taxonomy = Taxonomy.from_paths([*paths, *(f"leaf {leaf}" for leaf in range(300)), "top 1 > leaf 70 > deep"])
    model = random_model(taxonomy, single_path=single_path, beam_size=2)
    texts = random_texts(0, 6)
    for options in ({}, {"top_k": 3}, {"max_depth": 1}, {"leaves_only": True}, {"threshold": 0.6}):
        monkeypatch.setattr(search, "BLOCK", 4)
        sifted = model.predict(texts, **options)
        monkeypatch.setattr(search, "BLOCK", len(taxonomy))
        assert any(sifted) and sifted == model.predict(texts, **options)
