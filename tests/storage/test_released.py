"""Checkpoints of each released format version, saved without their code, still give the answers that they gave."""

import pytest
from support import CHECKOUT, assert_same_answers, distinct_rows, released_answers

from constrained_generation import Taxonomy
from modeling_hidec import calibrate, load, update
from modeling_hidec.manifest.parts import CONFIG_FILE, VERSIONS
from modeling_hidec.storage.opening import open_model

RELEASED = sorted(CHECKOUT.glob("tests/released/format-*/*"))


def test_every_earlier_version_has_every_model_type():
    for version in range(1, VERSIONS[CONFIG_FILE]):
        kinds = {folder.name for folder in RELEASED if folder.parent.name == f"format-{version}"}
        assert kinds == {"flat", "hidec", "seq2tree"} | ({"instant"} if version >= 4 else set())


@pytest.mark.parametrize("folder", RELEASED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_answers_as_it_did_also_after_saving_again(folder, tmp_path):
    expected, model = released_answers(folder), load(folder)
    model.save_pretrained(tmp_path / "again")
    for own in (model, load(tmp_path / "again"), open_model(folder)):
        answers = own.predict(list(expected))
        assert_same_answers(answers, expected.values(), 1e-4)
        keys = {"id", "label", "path", "score", "source"} | (set() if own.is_calibrated else {"calibrated"})
        assert {key for row in answers for answer in row for key in answer} == keys

    edition = Taxonomy.from_paths([*model.taxonomy.ids, "Toys > string"])
    assert calibrate(
        update(folder, edition, tmp_path / "new", quiet=True)[0], distinct_rows(30, 7), quiet=True
    ).is_calibrated
