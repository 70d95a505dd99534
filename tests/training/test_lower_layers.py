"""Remembering the frozen layers' states, against running them every time."""

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from support import WORDS, random_taxonomy, random_texts, tiny_tokenizer
from transformers import AutoConfig, AutoModel

from modeling_hidec import HiDecForHierarchicalClassification
from modeling_hidec.progress import Progress
from modeling_hidec.training import lower_layers
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled


@pytest.mark.parametrize("kind", lower_layers.KINDS)
def test_the_loss_and_its_gradients_stay_while_the_frozen_layers_rest(kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
    encoder = AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=len(WORDS), pad_token_id=0, **sizes))
    model = HiDecForHierarchicalClassification.from_encoder(encoder, random_taxonomy(0), tiny_tokenizer())
    layers = model.encoder.encoder.layer
    for part in (model.encoder.embeddings, layers[:2]):
        part.requires_grad_(False)
    runs = []
    layers[0].register_forward_hook(lambda *_: runs.append(1))
    texts = [*random_texts(0, 6), " ".join(WORDS[3:23])]
    corpus = Corpus(model, Labelled(texts, [[node] for node in range(7)]), encoder_tokens=16)

    def step(count):
        loss = model(**corpus.batch(np.arange(count))).loss
        return loss, *torch.autograd.grad(loss, layers[2].output.dense.weight)

    expected = step(6), step(7)
    with lower_layers.remembering_lower_layers(corpus, Accelerator(cpu=True), Progress(quiet=True)):
        runs.clear()
        torch.testing.assert_close(step(6), expected[0], rtol=1e-2, atol=1e-4)
        assert not runs
        torch.testing.assert_close(step(7), expected[1])  # The last row is too long to be kept.
        assert runs
    assert "forward" not in vars(model.encoder)
