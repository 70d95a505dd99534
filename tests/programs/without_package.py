"""without_package.py TEXTS CHECKPOINT...: uses each checkpoint with only torch and transformers, and replaces it."""

import json
import shutil
import sys

for name in (
    "modeling_hidec",
    "constrained_generation",
    "hub_cards",
    "accelerate",
    "peft",
    "datasets",
    "sklearn",
    "scipy",
    "pandas",
):
    sys.modules[name] = None  # Makes its import fail.

import torch  # noqa: E402
import transformers  # noqa: E402
from transformers import AutoModel, AutoModelForSeq2SeqLM, pipeline  # noqa: E402


def classify(checkpoint):
    return pipeline("hierarchical-classification", model=checkpoint, trust_remote_code=True)(texts, top_k=2)


texts, report = json.loads(sys.argv[1]), {"version": transformers.__version__, "checkpoints": []}
for first in sys.argv[2:]:
    model = AutoModel.from_pretrained(first, trust_remote_code=True)
    assert type(model).__module__.startswith("transformers_modules")
    result = {"loaded": model.predict(texts, top_k=2), "pipeline": classify(first)}
    result["stock"] = pipeline("text-classification", model=first, trust_remote_code=True)(texts)
    if model.can_generate():
        model = AutoModelForSeq2SeqLM.from_pretrained(first, trust_remote_code=True)
        inputs = model.collate([{"input_ids": tokens} for tokens in model.tokenize(texts)])
        assert {row.status for row in model.parse(model.generate(**inputs, num_beams=2))} == {"complete"}
    shutil.rmtree(first)

    features = model.prepare(["kites wind"], [["Gift cards"]])
    batch = model.collate([{name: values[0] for name, values in features.items()}])
    optimizer, result["losses"] = torch.optim.AdamW(model.parameters(), 1e-3), []
    for _ in range(3):
        loss = model(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        result["losses"].append(loss.item())
    result["tuned"] = model.predict(texts, top_k=2)

    model.save_pretrained(first)  # Under the same name, so that transformers need not import the code again.
    again = pipeline("hierarchical-classification", model=first, trust_remote_code=True)
    shutil.rmtree(first)
    again.save_pretrained(first)
    result["reloaded"] = classify(first)
    report["checkpoints"].append(result)
print(json.dumps(report))
