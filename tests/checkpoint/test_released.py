"""Checkpoints of each released format version, saved without their code, still give the answers that they gave."""

import json

import pytest
from support import CHECKOUT, assert_same_answers, ticket_rows

from constrained_generation import Taxonomy
from modeling_hidec import calibrate, load, update
from modeling_hidec.models.configuration import FORMAT_VERSION

RELEASED = sorted(CHECKOUT.glob("tests/released/format-*/*"))


def test_every_version_has_every_model_type():
    kinds, versions = ("flat", "hidec", "seq2tree"), range(1, FORMAT_VERSION + 1)
    assert [f"{p.parent.name}/{p.name}" for p in RELEASED] == [f"format-{v}/{kind}" for v in versions for kind in kinds]


@pytest.mark.parametrize("folder", RELEASED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_answers_as_it_did_also_after_saving_again(folder, tmp_path):
    expected, model = json.loads((folder / "expected.json").read_text()), load(folder)
    model.save_pretrained(tmp_path / "again")
    for own in (model, load(tmp_path / "again")):
        assert_same_answers(own.predict(expected), expected.values(), 1e-4)
        assert {key for row in own.predict(expected) for answer in row for key in answer} == {
            "id",
            "label",
            "path",
            "score",
        }

    edition = Taxonomy.from_paths([*model.taxonomy.ids, "Toys > string"])
    assert calibrate(
        update(folder, edition, tmp_path / "new", quiet=True)[0], ticket_rows(30), quiet=True
    ).is_calibrated
