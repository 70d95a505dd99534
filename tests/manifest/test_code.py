"""The code in a checkpoint: few files, a quick first load, and a clean change from that of an earlier release."""

import json
import re
import shutil
import sys
from unittest import mock

import pytest
from support import CHECKOUT, QUICK, assert_same_answers, released_answers, run_python, ticket_rows

from modeling_hidec import load, push, train
from modeling_hidec.manifest import bundling
from modeling_hidec.manifest.code import CODE_PARTS, ENTRY_MODULE, write_checkpoint_code

RELEASED = CHECKOUT / "tests/released"
FILES = {"handler.py", *(f"{part}.py" for part in CODE_PARTS)}
CLASSES = {"hidec": "HiDec", "hidec-flat": "Flat", "hidec-seq2tree": "Seq2Tree"}
MINE = {"hidec_notes.py": b"from .hidec_paths import mine", "hidec_paths.py": b"mine = 1"}
"""A user's files, named as the code of the earlier releases was."""


def with_older_code(folder):
    shutil.copytree(RELEASED / "format-4-77ff294/hidec", folder)
    shutil.unpack_archive(RELEASED / "code-77ff294.tar.gz", folder)
    return folder


def python_files(names):
    return {name for name in names if name.endswith(".py")}


def at_hub(hub, tmp_path):
    return {"HF_HOME": str(tmp_path / "cache"), "HF_ENDPOINT": hub.url, "HF_HUB_DISABLE_XET": "1"}


@pytest.mark.parametrize("model_type", CLASSES)
def test_six_files_hold_one_model_type_and_no_undefined_name(model_type, tmp_path):
    write_checkpoint_code(tmp_path, model_type)
    sources = {file.name: file.read_text("utf-8") for file in tmp_path.glob("*.py")}
    assert sources.keys() == FILES and len(FILES) == 6
    defined = re.findall(r"^class (\w+?)(?:For\w+Classification|Config)\b", "".join(sources.values()), re.MULTILINE)
    assert [name for name in defined if name in CLASSES.values()] == 3 * [CLASSES[model_type]]
    # After a failed download, transformers looks again only for what the entry imports itself.
    imported = re.findall(r"^from \.(\w+) import", sources[f"{ENTRY_MODULE}.py"], re.MULTILINE)
    assert {*imported, ENTRY_MODULE} == CODE_PARTS.keys()
    run_python("-m", "ruff", "check", "--isolated", "--no-cache", "--select=F,E9", "--target-version=py311", tmp_path)


def test_joined_modules_keep_their_own_constants_and_may_not_share_a_public_name(tmp_path, monkeypatch):
    sources = {
        "one": "SIZE = 1\ndef _size(): return SIZE\ndef first(): return _size()",
        "two": "from joined_one import first\nSIZE = 2\ndef _size(): return SIZE\ndef both(): return first(), _size()",
        "three": "from joined_two import SIZE, both\nRESULT = 'SIZE', *both(), SIZE",
        "clash": "from joined_two import both\ndef first(): return both()",
    }
    for name, source in sources.items():
        (tmp_path / f"joined_{name}.py").write_text(f'"""{name}"""\n{source}')
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(bundling, "PACKAGES", ("joined_",))
    names = {}
    exec(bundling.bundle(["joined_three"], {"all": [""]})["all.py"], names)
    assert names["RESULT"] == ("SIZE", 1, 2, 2)
    with pytest.raises(NameError, match="first means both"):
        bundling.bundle(["joined_clash"], {"all": [""]})


@pytest.mark.slow
def test_a_first_load_takes_few_requests_and_recovers_from_a_failed_download(hub, tmp_path):
    model = load(RELEASED / "format-4/hidec")
    for name in ("me/whole", "me/flaky"):
        model.push_to_hub(name)
    hub.requests.clear()
    hub.fault = ("labels_hierarchical.py", 404)
    hub.faults_left = 1
    program = CHECKOUT / "tests/programs/first_load.py"
    report = json.loads(run_python(program, "me/flaky", "me/whole", cwd=tmp_path, **at_hub(hub, tmp_path)))
    assert report["me/flaky"]["failures"] == 1
    assert report["me/whole"]["failures"] == 0 and report["me/whole"]["warnings"] <= 5
    requests = [request for request in hub.requests if "me/whole" in request]
    assert len(requests) <= 36, requests
    for own in report.values():
        assert_same_answers(own["answers"], model.predict(["kites wind"]))


@pytest.mark.slow
def test_a_checkpoints_own_code_finds_all_that_it_imports_from_the_package(hub, tmp_path):
    present, released = folders = [with_older_code(tmp_path / name) for name in ("present", "released")]
    load(present).save_pretrained(present)
    program = CHECKOUT / "tests/programs/released_code.py"
    output = run_python(program, present, released, cwd=tmp_path, **at_hub(hub, tmp_path))
    reports = [json.loads(line) for line in output.splitlines()]
    for folder, report in zip(folders, reports, strict=True):
        for route in ("answers", "from a file", "from other columns"):
            assert_same_answers(report[route], released_answers(folder).values(), 1e-4)
        assert sorted(report["taxonomy"]) == sorted(load(folder).taxonomy.ids)
        assert sorted(report["branch"]) == ["Toys", "Toys > Dolls", "Toys > Kites"]
        pushed = hub.files(f"me/{folder.name}")
        assert {"README.md", "model.safetensors"} <= pushed.keys()
        assert python_files(pushed) == {file.name for file in folder.glob("*.py")}
    assert set(reports[0]["imported"]) == {
        "constrained_generation",
        "modeling_hidec",
    }


@pytest.mark.parametrize("route", ["save_pretrained", "train"])
def test_overwriting_removes_the_older_code_and_none_of_the_users(route, encoder, tmp_path):
    folder = with_older_code(tmp_path / "model")
    for name, content in MINE.items():
        (folder / name).write_bytes(content)
    if route == "train":
        train(ticket_rows(30), folder, encoder=encoder, epochs=0, overwrite=True, **QUICK)
    else:
        load(folder).save_pretrained(folder)
        expected = released_answers(folder)
        assert_same_answers(load(folder).predict(list(expected)), expected.values(), 1e-4)
    assert {file.name for file in folder.glob("*.py")} == FILES | MINE.keys()
    assert {name: (folder / name).read_bytes() for name in MINE} == MINE


@pytest.mark.parametrize("has_package", [True, False])
def test_pushing_over_an_older_checkpoint_removes_its_code_and_none_of_the_users(has_package, hub, tmp_path):
    folder = with_older_code(tmp_path / "model")
    older = {file.name for file in folder.glob("*.py")}
    push(folder, "me/model")
    hub.files("me/model").update(MINE)
    push(folder, "me/model")
    assert python_files(hub.files("me/model")) == older | MINE.keys() and len(older) == 72
    model = load(folder)
    with mock.patch.dict(sys.modules, {} if has_package else {"modeling_hidec.publishing.pushing": None}):
        model.push_to_hub("me/model")
    assert python_files(hub.files("me/model")) == FILES | MINE.keys()
    assert MINE.items() <= hub.files("me/model").items()
