"""Texts that share a row of the encoder get the states that they would get alone."""

import numpy as np
import pytest
import torch
from support import WORDS, assert_same_answers, random_model, random_taxonomy, random_texts, tiny_bert

from modeling_hidec.models.encoders.packing import packed_states


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("seed", range(5))
def test_packed_states_are_the_plain_ones(seed, attention):
    random = np.random.default_rng(seed)
    encoder = tiny_bert().eval()
    encoder.set_attn_implementation(attention)
    mask = torch.from_numpy(np.arange(20) < np.append(20, random.integers(1, 15, 9))[:, None]).long()
    ids = torch.from_numpy(random.integers(2, len(WORDS), mask.shape)) * mask
    with torch.no_grad():
        plain = encoder(ids, mask).last_hidden_state * mask[:, :, None]
        torch.testing.assert_close(packed_states(encoder, ids, mask), plain, atol=1e-5, rtol=0)


def test_a_mixed_batch_takes_fewer_rows_and_keeps_its_answers():
    model = random_model(random_taxonomy(0))
    texts = ["kites " * 40, *random_texts(0, 15)]
    alone = model.predict(texts, top_k=2, batch_size=1)
    rows = []
    model.encoder.register_forward_hook(lambda module, given, output: rows.append(len(output.last_hidden_state)))
    assert_same_answers(model.predict(texts, top_k=2), alone)
    assert 0 < sum(rows) < len(texts) / 2
