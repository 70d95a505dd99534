"""open_remotely.py FOLDER...: without the package, prints each one's answers to its expected.json, or its refusal."""

import json
import sys
from pathlib import Path

sys.modules.update(modeling_hidec=None, constrained_generation=None)  # Makes their import fail.

from transformers import AutoModel  # noqa: E402

for folder in map(Path, sys.argv[1:]):
    try:
        model = AutoModel.from_pretrained(folder, trust_remote_code=True)
    except ValueError as error:
        print(json.dumps(str(error)))
    else:
        print(json.dumps(model.predict(list(json.loads((folder / "expected.json").read_text())))))
