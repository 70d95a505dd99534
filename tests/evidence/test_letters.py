"""Names alone: letters, synonyms as entries of their own, and names that several nodes share."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from support import QUICK, distinct_rows

from constrained_generation import Taxonomy
from modeling_hidec import init, train
from modeling_hidec.evidence.fitting.names import label_entries
from modeling_hidec.evidence.letters import Letters

TRADES = Taxonomy(
    ["f", "b", "c", "o", "w", "x"],
    ["Food", "Bäcker", "Cook", "Other", "Wood", "Other"],
    [[], [0], [0], [0], [], [4]],
    synonyms=[[], ["bread maker", "Bäcker"], ["chef", "line cook"], [], [], []],
)


def test_the_matches_are_the_best_tf_idf_cosines_with_a_text_scaled_by_all_its_triples():
    entries = [
        ["food"],
        ["backer", "bread maker", "backer"],
        ["cook", "chef", "line cook"],
        ["other"],
        ["wood"],
        ["other"],
    ]
    texts = ["BACKER", "a good wood-cook", "zzz", "chefs and bread makers in a very long text"]
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), binary=True, norm=None, use_idf=False)
    vectorizer.fit([*sum(entries, []), *(text.replace("-", " ") for text in texts)])  # noqa: RUF017
    by_node = [vectorizer.transform(own).toarray() for own in entries]
    idf = 1 + np.log((1 + 10) / (1 + np.vstack(by_node).sum(0)))

    def direction(counts):
        return counts * idf / np.linalg.norm(counts * idf, axis=-1, keepdims=True)

    for text, (nodes, cosines) in zip(texts, Letters(TRADES).matches(texts), strict=True):
        vector = direction(vectorizer.transform([text.replace("-", " ")]).toarray()[0])
        expected = [(direction(own) @ vector).max() for own in by_node]
        np.testing.assert_allclose(np.bincount(nodes, cosines, 6), expected, atol=1e-6)


def test_each_synonym_is_an_entry_and_a_shared_name_has_its_parents():
    texts, labels = label_entries(TRADES, [1, 3, 5])
    assert list(zip(texts, labels, strict=True)) == [
        ("Bäcker", [1]),
        ("bread maker", [1]),
        ("Other, Food", [3]),
        ("Other, Wood", [5]),
    ]


def test_letters_find_a_label_that_the_encoder_cannot_tell_from_its_sibling(encoder, tmp_path):
    """The tiny encoder reads both names as one unknown word."""
    model = init(Taxonomy.from_paths(["Kitesurfing", "Dollshouses"]), tmp_path / "model", encoder=encoder, quiet=True)
    assert [own["id"] for [own] in model.predict(["my kites", "the dolls"])] == ["Kitesurfing", "Dollshouses"]


def test_training_keeps_what_init_learnt_from_unlabelled_texts(encoder, tmp_path):
    rows = distinct_rows(120)
    taxonomy = Taxonomy.from_paths([row["labels"][0] for row in rows if row["labels"]])
    first = init(taxonomy, tmp_path / "first", unlabelled=[row["text"] for row in rows], encoder=encoder, quiet=True)
    refunds = [row for row in rows if row["labels"] == [["Billing", "Refund"]]]
    trained = train(refunds, tmp_path / "trained", start_from=tmp_path / "first", **QUICK)
    plain = train(refunds, tmp_path / "plain", taxonomy=taxonomy, encoder=encoder, **QUICK)
    kites = taxonomy.index("Toys > Kites")
    adapted, kept, dropped = (model.prototypes.vectors(kites) for model in (first, trained, plain))
    assert adapted @ kept > 0.9999 > 0.99 > adapted @ dropped
    assert trained.config.unlabelled_texts == 120


@pytest.mark.slow
def test_a_text_that_only_mentions_a_parent_gets_a_leaf(tmp_path):
    paths = ["heating > switch off", "heating > query", "letters > post", "letters > query", "music > query"]
    model = init(Taxonomy.from_paths(paths), tmp_path / "model", quiet=True)
    answers = model.predict(["show me my letters", "is the heating working", "Heating"])
    assert [own["id"] for [own] in answers] == ["letters > query", "heating > query", "heating"]
