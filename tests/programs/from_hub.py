"""from_hub.py TEXTS CARD...: without the package, runs each card's snippet, and calls its repository's handler."""

import json
import re
import runpy
import sys

for name in ("modeling_hidec", "constrained_generation", "hub_cards"):
    sys.modules[name] = None  # Makes its import fail.

from huggingface_hub import snapshot_download  # noqa: E402
from transformers import AutoModel  # noqa: E402

texts, results = json.loads(sys.argv[1]), []
for card in sys.argv[2:]:
    names = {}
    exec(re.search(r"```python\n(.*?)```", card, re.DOTALL)[1], names)
    repo_id = re.search(r'model="(.*?)"', card)[1]
    folder = snapshot_download(repo_id)
    handler = runpy.run_path(f"{folder}/handler.py")["EndpointHandler"](folder)
    served = handler({"inputs": texts, "parameters": {"top_k": 2, "explain": True}})
    results.append({"snippet": names["answers"], "pipeline": names["classify"](texts, top_k=2), "handler": served})

model = AutoModel.from_pretrained("me/flat", revision="next", trust_remote_code=True)
model.push_to_hub("me/again")
print(json.dumps({"results": results, "next": type(model).__name__}))
