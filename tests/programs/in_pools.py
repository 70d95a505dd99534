"""in_pools.py TEXTS CHECKPOINT MODEL...: pickles the checkpoint's own pipeline, and sends each model to pools."""

import json
import multiprocessing
import pickle
import sys
from pathlib import Path

from modeling_hidec.storage.opening import open_model


def answer(model, texts):
    return model.predict(texts, top_k=2)


if __name__ == "__main__":
    import torch
    from transformers import pipeline

    torch.set_num_threads(2)
    torch.ones(2**20).sum()  # Starts OpenMP's threads, as a model of a real size does.
    texts = json.loads(sys.argv[1])
    classify = pipeline("hierarchical-classification", model=sys.argv[2], trust_remote_code=True, top_k=2)
    assert type(classify).__module__.startswith("transformers_modules")
    classify(texts)
    Path("pipeline.pickle").write_bytes(pickle.dumps(classify))

    jobs = [(open_model(folder), texts) for folder in sys.argv[3:]]
    report = {"before": [answer(*job) for job in jobs]}
    for method in {"fork", "spawn"} & set(multiprocessing.get_all_start_methods()):
        with multiprocessing.get_context(method).Pool(1) as pool:
            report[method] = pool.starmap_async(answer, jobs).get(200)
    report["after"] = [answer(*job) for job in jobs]
    print(json.dumps(report))
