"""Awkward shapes stay bounded, and a cap that cuts results says so."""

import pytest
import torch
from support import batch_of, random_model, random_texts

from constrained_generation import Taxonomy
from modeling_hidec import FlatForHierarchicalClassification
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


def test_a_model_that_wants_every_child_keeps_only_its_beam():
    model = random_model(WIDE, threshold=0.0)
    with pytest.warns(UserWarning, match="more than 16 answers"):
        assert len(model.predict(["kites"])[0]) == 16
    flat_model = random_model(WIDE, kind=FlatForHierarchicalClassification, threshold=0.1)
    with pytest.warns(UserWarning, match="more than 4,096 nodes"):
        assert len(flat_model.predict(["a"])[0]) < 4200


def test_an_exact_search_that_gives_up_says_so(monkeypatch):
    monkeypatch.setattr(search, "MOST_EXPANSIONS", 8)
    taxonomy = Taxonomy.from_paths([[f"a{n}", f"b{m}"] for n in range(60) for m in range(9)])
    model = random_model(taxonomy, single_path=True, scale=0.01)
    with pytest.warns(UserWarning, match="not exact"):
        assert len(model.predict(["kites"], top_k=2)[0]) == 2
