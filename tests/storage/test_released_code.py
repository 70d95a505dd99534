"""The code in a released checkpoint works beside the present package."""

import json
import shutil

import pytest
from support import CHECKOUT, assert_same_answers, released_answers, run_python

from modeling_hidec import load

RELEASED = CHECKOUT / "tests/released"


def with_its_code(folder):
    shutil.copytree(RELEASED / "format-4-77ff294/hidec", folder)
    shutil.unpack_archive(RELEASED / "code-77ff294.tar.gz", folder)
    return folder


@pytest.mark.slow
def test_a_checkpoints_own_code_finds_all_that_it_imports_from_the_package(hub, tmp_path):
    folder = with_its_code(tmp_path / "model")
    variables = {"HF_HOME": str(tmp_path / "cache"), "HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_XET": "1"}
    program = CHECKOUT / "tests/programs/released_code.py"
    report = json.loads(run_python(program, folder, cwd=tmp_path, **variables))

    for route in ("answers", "from a file", "from other columns"):
        assert_same_answers(report[route], released_answers(folder).values(), 1e-4)
    assert sorted(report["taxonomy"]) == sorted(load(folder).taxonomy.ids)
    assert sorted(report["branch"]) == ["Toys", "Toys > Dolls", "Toys > Kites"]
    assert {"README.md", "model.safetensors", "hidec_entry.py"} <= hub.files("me/released").keys()


def test_loading_and_saving_again_gives_a_checkpoint_the_present_code(tmp_path):
    folder = with_its_code(tmp_path / "model")
    load(folder).save_pretrained(folder)
    load(RELEASED / "format-4/hidec").save_pretrained(tmp_path / "present")
    for file in (tmp_path / "present").glob("hidec_*.py"):
        assert (folder / file.name).read_bytes() == file.read_bytes()
    expected = released_answers(folder)
    assert_same_answers(load(folder).predict(list(expected)), expected.values(), 1e-4)
