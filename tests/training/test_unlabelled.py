"""`init` with texts that have no labels."""

import json

import numpy as np
import pytest

from constrained_generation import HidecError, Taxonomy
from modeling_hidec import init, load
from modeling_hidec.cli import main
from modeling_hidec.evidence.fitting import adaptation
from modeling_hidec.evidence.prototypes import Prototypes, unit
from modeling_hidec.progress import Progress
from modeling_hidec.training import zero_shot
from modeling_hidec.training.language import MULTILINGUAL, default_encoder
from modeling_hidec.training.settings import DEFAULT_ENCODER

TAXONOMY = Taxonomy.from_paths(["toys > dolls", "toys > kites", "billing > refund", "billing > voucher"])
COMPANIONS = {"dolls": "puppet", "kites": "wind", "refund": "money", "voucher": "gift"}
TEXTS = [" ".join([name] * 2 + [word] * count) for name, word in COMPANIONS.items() for count in (1, 2, 3)]


def companions_chances(model):
    """The score that each companion alone gives to the leaf of its name."""
    answers = model.predict(list(COMPANIONS.values()), top_k=4, leaves_only=True)
    scores = [{answer["path"][-1]: answer["score"] for answer in own} for own in answers]
    return np.array([own[name] for own, name in zip(scores, COMPANIONS, strict=True)])


@pytest.fixture(scope="module")
def adapted(encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    (folder / "labels.txt").write_text("\n".join(TAXONOMY.ids))
    rows = [f"{number};{text};voucher" for number, text in enumerate([*TEXTS, "", TEXTS[0]])]
    (folder / "rows.csv").write_text("\n".join(["id;note;label", *rows]))
    flags = ["--unlabelled", str(folder / "rows.csv"), "--text-column", "note", "--encoder", encoder]
    assert main(["init", str(folder / "labels.txt"), "--output", str(folder / "model"), *flags]) == 0
    return folder / "model"


def test_a_word_that_goes_with_a_name_comes_to_speak_for_its_leaf(adapted, encoder, tmp_path):
    plain = init(TAXONOMY, tmp_path / "plain", encoder=encoder, quiet=True)
    gains = companions_chances(load(adapted)) - companions_chances(plain)
    assert gains.min() > 0 and gains.mean() > 0.2
    assert not load(adapted).is_calibrated


def test_the_card_counts_the_distinct_texts_and_says_what_they_leave_behind(adapted):
    card = (adapted / "README.md").read_text()
    assert f"unlabelled texts that it adapted to | {len(TEXTS)} |" in card
    assert "among the unlabelled ones" in card


def test_of_many_texts_a_sample_is_encoded(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(zero_shot, "MOST_TEXTS", 5)
    init(TAXONOMY, tmp_path / "model", unlabelled=TEXTS, encoder=encoder, quiet=True)
    assert json.loads((tmp_path / "model" / "training.json").read_text())["data"]["unlabelled_rows"] == 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unlabelled": ["", " "]}, "has no text"),
        ({"unlabelled": "missing.csv"}, "There is no file"),
        ({"text_column": "note"}, "are for --unlabelled"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(options, message, encoder, tmp_path):
    with pytest.raises(HidecError, match=message):
        init(TAXONOMY, tmp_path / "model", encoder=encoder, quiet=True, **options)
    assert not list(tmp_path.iterdir())


def test_foreign_names_choose_the_encoder_however_many_texts_lack_labels():
    taxonomy = Taxonomy.from_paths(["Haus und Garten", "Kinder mit Eltern", "Das ist neu"])
    texts = ["the chair for my garden"] * 100
    assert default_encoder(texts, taxonomy, Progress(True)) == DEFAULT_ENCODER
    assert default_encoder(texts, taxonomy, Progress(True), labelled=False) == MULTILINGUAL


def test_leaves_that_no_text_is_about_stay_where_they_are():
    random = np.random.default_rng(0)
    taxonomy = Taxonomy.from_paths([f"leaf {leaf}" for leaf in range(5)])
    names = np.eye(6, 32)
    texts = unit(names[0] + 0.1 * random.normal(size=(300, 32)))
    before = Prototypes.from_sums(taxonomy, np.zeros(32), np.zeros(32), names)
    steps = np.linalg.norm(adaptation.adapted(before, texts).sums() - names, axis=1)
    assert steps[0] > 1 and steps[1:].max() < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_leaves_move_towards_their_clusters_by_a_bounded_step(seed):
    random = np.random.default_rng(seed)
    taxonomy = Taxonomy.from_paths([["all", f"leaf {leaf}"] for leaf in range(20)])
    leaves = taxonomy.is_leaf.nonzero()[0]
    centres = unit(random.normal(size=(len(taxonomy) + 1, 64)))
    names = unit(centres + 0.15 * random.normal(size=centres.shape))
    texts = unit(centres[leaves.repeat(100)] + 0.1 * random.normal(size=(2000, 64)))
    before = Prototypes.from_sums(taxonomy, np.zeros(64), np.zeros(64), names)

    sums = adaptation.adapted(before, texts).sums()
    assert (unit(sums) * centres).sum(1)[leaves].min() > 0.9 > (names * centres).sum(1)[leaves].max()
    steps = np.linalg.norm(sums - names, axis=1)
    assert steps[leaves].max() < adaptation.MOST_ROWS
    assert steps[~taxonomy.is_leaf].max() < 1e-3
