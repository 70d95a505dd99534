"""What a training step reads: excerpts of long texts, and the leaves' names."""

import numpy as np
import pytest
from support import QUICK, WORDS, random_model, ticket_rows

from constrained_generation import Taxonomy
from modeling_hidec import train
from modeling_hidec.training import loop
from modeling_hidec.training.corpus import Corpus
from modeling_hidec.training.inputs import Labelled


def corpus_of(texts):
    model = random_model(Taxonomy.from_paths(["A"]), max_tokens=8, lexical_tokens=99)
    return Corpus(model, Labelled(texts, [[0]] * len(texts)))


def test_an_excerpt_is_the_beginning_and_a_stretch_within_reach():
    corpus = corpus_of([" ".join(WORDS[3:]), "the a my"])
    whole, starts = corpus.row(0).tolist(), []
    for step in range(200):
        batch = corpus.batch(np.arange(2), read=lambda row, step=step: corpus.excerpt(row, 16, [0, step]))
        long, short = batch["input_ids"].tolist()
        starts.append(whole.index(long[2]))
        assert long == whole[:2] + whole[starts[-1] : starts[-1] + 6]
        assert short[:4] == corpus.row(1).tolist()
    assert set(starts) == set(range(2, 11)) and np.median(starts) < 6
    assert corpus.excerpt(0, 0, [0, 0]).tolist() == whole


def test_an_epoch_has_every_text_and_a_new_sample_of_many_names():
    corpus = corpus_of(["the"] * 50)
    epochs = [np.sort(np.concatenate(corpus.steps(4, 0, epoch, names=40))) for epoch in range(2)]
    assert all(len(set(rows)) == len(rows) == 15 and rows[:10].tolist() == [*range(10)] for rows in epochs)
    assert epochs[0].tolist() != epochs[1].tolist()


@pytest.mark.parametrize(
    ("options", "taught"),
    [({}, True), ({"recipe": "fast"}, False), ({"single_path": False}, False), ({"warm_start": False}, False)],
)
def test_a_leaf_without_examples_is_taught_by_its_name(options, taught, encoder, tmp_path, monkeypatch):
    rows, seen, original = ticket_rows(60), [], loop.Loop.accumulate_gradients
    taxonomy = Taxonomy.from_paths([*(path for row in rows for path in row["labels"]), "Toys > puppet"])

    def recording(self, step):
        seen.extend((self.train.row(row).tolist(), self.train.labels[row]) for row in step)
        return original(self, step)

    monkeypatch.setattr(loop.Loop, "accumulate_gradients", recording)
    model = train(rows, tmp_path / "out", taxonomy=taxonomy, encoder=encoder, epochs=1, **options, **QUICK)
    assert ((model.tokenize(["puppet"])[0], [taxonomy.index("Toys > puppet")]) in seen) == taught
