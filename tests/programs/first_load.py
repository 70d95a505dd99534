"""first_load.py REPO...: without the package, loads each until it works, and counts the failures and the warnings."""

import json
import logging.handlers
import sys

sys.modules.update(modeling_hidec=None, constrained_generation=None)  # Makes their import fail.

from transformers import AutoModel  # noqa: E402

report = {}
for repo_id in sys.argv[1:]:
    log = logging.handlers.BufferingHandler(1000)
    logging.getLogger("transformers").addHandler(log)
    for failures in range(3):
        try:
            answers = AutoModel.from_pretrained(repo_id, trust_remote_code=True).predict(["kites wind"])
        except OSError:
            continue
        report[repo_id] = {"failures": failures, "warnings": len(log.buffer), "answers": answers}
        break
print(json.dumps(report))
