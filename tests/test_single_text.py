"""One text alone takes a way of its own through the decoder, and gets the answers that it gets in a batch."""

import copy
import gc
import weakref

import pytest
import torch
from support import assert_same_answers, batch_of, random_model, random_taxonomy, random_texts

from modeling_hidec import single_text

pytestmark = pytest.mark.filterwarnings("ignore:Some texts have more")
TEXTS = random_texts(0)


def assert_alone_as_in_a_batch(model, **options):
    assert_same_answers(model.predict(TEXTS, batch_size=1, **options), model.predict(TEXTS, batch_size=9, **options))
    assert model in single_text._KNOWN


@pytest.mark.parametrize("single_path", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{}, {"residual": True, "decoder_heads": 4}, {"pooled_text": False, "label_bias": False, "level_embedding": False}],
)
def test_it_equals_the_batched_decoder_with_paths_computed_ahead_or_on_demand(settings, single_path, monkeypatch):
    for seed, (first, recent) in enumerate([(1024, 0), (2, 3), (1, 0)]):
        monkeypatch.setattr(single_text, "FIRST_PATHS", first)
        monkeypatch.setattr(single_text, "RECENT_PATHS", recent)
        model = random_model(random_taxonomy(seed, graph=True, size=30), seed, single_path=single_path, **settings)
        assert_alone_as_in_a_batch(model, top_k=10)
        assert_alone_as_in_a_batch(model)


def test_it_follows_changes_of_the_weights():
    model = random_model(random_taxonomy(0))
    assert_alone_as_in_a_batch(model, top_k=5)
    model(**batch_of(model, TEXTS, [["n9"]] * len(TEXTS))).loss.backward()
    torch.optim.AdamW(model.parameters(), 0.1, fused=True).step()
    assert_alone_as_in_a_batch(model, top_k=5)
    with torch.no_grad():
        model.label_embeddings.weight[model.taxonomy.root] *= -1
    assert_alone_as_in_a_batch(model, top_k=5)
    model.load_state_dict(random_model(model.taxonomy, 1).state_dict())
    assert_alone_as_in_a_batch(copy.deepcopy(model), top_k=5)
    assert_alone_as_in_a_batch(model, top_k=5)


def test_what_it_keeps_does_not_keep_the_model_alive():
    model = random_model(random_taxonomy(0))
    model.predict(TEXTS[:1])
    watched = weakref.ref(model)
    del model
    gc.collect()
    assert watched() is None
