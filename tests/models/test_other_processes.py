"""A model that has predicted answers alike in another process, and afterwards in its own."""

import json
import pickle
import shutil

import pytest
from support import CHECKOUT, TOPICS, assert_same_answers, run_python

from constrained_generation import HidecError
from modeling_hidec import OnnxClassifier, load

TEXTS = list(TOPICS.values())
RELEASED = CHECKOUT / "tests/released"
UNPICKLE = """
import json, pickle, sys
sys.modules.update(modeling_hidec=None, constrained_generation=None)
print(json.dumps(pickle.load(open("pipeline.pickle", "rb"))(json.loads(sys.argv[1]))))
"""


@pytest.mark.slow
def test_every_runtime_works_in_a_pool_and_a_pickled_pipeline_in_a_fresh_process(tmp_path):
    model = load(RELEASED / "format-4/hidec")
    model.save_pretrained(tmp_path / "model")
    folders = [*RELEASED.glob("format-4/*"), *RELEASED.glob("export-3/*")]
    options = {"cwd": tmp_path, "HF_HOME": str(tmp_path / "cache")}
    program = CHECKOUT / "tests/programs/in_pools.py"
    report = json.loads(run_python(program, json.dumps(TEXTS), tmp_path / "model", *folders, **options))

    before = report.pop("before")
    assert len(before) == 6 and report.keys() >= {"spawn", "after"}
    for results in report.values():
        for found, expected in zip(results, before, strict=True):
            assert_same_answers(found, expected)
    unpickled = json.loads(run_python("-c", UNPICKLE, json.dumps(TEXTS), **options))
    assert_same_answers(unpickled, model.predict(TEXTS, top_k=2))


def test_a_pickled_export_keeps_its_settings_and_refuses_a_folder_that_was_replaced(tmp_path):
    model = OnnxClassifier(shutil.copytree(RELEASED / "export-3/hidec", tmp_path / "export"))
    model.config.beam = 7
    pickled = pickle.dumps(model)
    assert pickle.loads(pickled).config.beam == 7
    shutil.copytree(RELEASED / "export-3/flat", tmp_path / "export", dirs_exist_ok=True)
    with pytest.raises(HidecError, match="another export"):
        pickle.loads(pickled)
