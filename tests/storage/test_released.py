"""Checkpoints of each released format version, saved without their code, still give the answers that they gave."""

import pytest
from openpyxl import load_workbook
from support import CHECKOUT, assert_same_answers, distinct_rows, released_answers

from constrained_generation import Taxonomy
from modeling_hidec import calibrate, load, update
from modeling_hidec.data.examples import read_examples
from modeling_hidec.data.options import ReadOptions
from modeling_hidec.manifest.parts import CONFIG_FILE, VERSIONS
from modeling_hidec.storage.opening import open_model

RELEASED = sorted(CHECKOUT.glob("tests/released/format-*/*"))


def test_every_version_has_every_model_type():
    for version in range(1, VERSIONS[CONFIG_FILE] + 1):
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


def test_a_sheet_of_version_2_is_read_once_it_is_filled_in(tmp_path):
    book = load_workbook(CHECKOUT / "tests/released/sheet-2/sheet.xlsx")
    _, *rows = book.worksheets[0].iter_rows()
    for _, label, *_ in rows:
        label.value = "#2"
    book.save(tmp_path / "filled.xlsx")
    examples = read_examples(tmp_path / "filled.xlsx", ReadOptions(), "train")
    assert examples.texts == [row[0].value for row in rows] and len(rows) == 4
    assert examples.labels == [[row[3].value] for row in rows]
