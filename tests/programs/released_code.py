"""released_code.py CHECKPOINT...: runs its own code beside the package, through each module that it imports by name."""

import importlib
import json
import sys
from pathlib import Path

from transformers import AutoModel

imported = []
import_module = importlib.import_module


def recording(name, package=None):
    if sys._getframe(1).f_globals["__name__"].startswith("transformers_modules"):
        imported.append(name)
    return import_module(name, package)


importlib.import_module = recording
for folder in map(Path, sys.argv[1:]):
    imported.clear()
    model = AutoModel.from_pretrained(folder, trust_remote_code=True)
    assert type(model).__module__.startswith("transformers_modules")
    texts = list(json.loads((folder / "expected.json").read_text()))
    Path("texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    model.taxonomy.save("paths.txt", path_lines=True)

    report = {
        "answers": model.predict(texts),
        "from a file": model.predict(Path("texts.jsonl")),
        "from other columns": model.predict([{"id": number, "message": text} for number, text in enumerate(texts)]),
        "taxonomy": type(model.taxonomy).from_file("paths.txt").ids,
        "branch": model.taxonomy.branch("Toys").ids,
    }
    model.push_to_hub(f"me/{folder.name}")
    print(json.dumps(report | {"imported": imported}))
