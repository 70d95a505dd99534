"""on_simulated_device.py FOLDER: trains on the CPU and on a simulated device, and prints what both gave."""

import json
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from simulated_device import Simulation, copies, simulated_device
from support import QUICK, TOPICS, distinct_rows, tiny_bert, tiny_t5, tiny_tokenizer

from constrained_generation import Taxonomy, TaxonomyLogitsProcessor
from modeling_hidec import load, train
from modeling_hidec.training import loop

TEXTS = [*TOPICS.values(), "kites refund"]
NO_DROPOUT = {"decoder_dropout": 0, "embedding_dropout": 0}
RUNS = {
    "hidec": {"encoder": "bert", "recipe": "full", "config": NO_DROPOUT},
    "fast": {"encoder": "bert", "recipe": "fast", "config": NO_DROPOUT},
    "flat": {"encoder": "bert", "recipe": "full", "model": "flat"},
    "seq2tree": {"encoder": "t5", "model": "seq2tree", "config": {"dropout_rate": 0}},
}


def trained_on(device, folder, name):
    """The model's answers, and the copies that each step made."""
    step = loop.Loop._step
    steps = []

    def counting(self, rows):
        copies.clear()
        step(self, rows)
        steps.append(dict(copies))

    multi_path = name == "fast"
    options = RUNS[name] | {"encoder": str(folder / RUNS[name]["encoder"]), "epochs": 1, "batch_size": 16}
    validation = distinct_rows(24, 1, multi_path)
    output = folder / f"{name}-{device}"
    loop.Loop._step = counting
    model = train(distinct_rows(48, 0, multi_path), output, validation=validation, device=device, **options, **QUICK)
    loop.Loop._step = step
    assert model.device.type == device and model.is_calibrated
    return {"answers": load(output, device).predict(TEXTS, top_k=2, explain=True), "copies": steps}


def masked_on(device):
    taxonomy = Taxonomy.from_paths(["kites", "dolls"])
    tokenizer = tiny_tokenizer()
    tokenizer.eos_token = "[UNK]"
    scores = torch.linspace(-1, 1, 2 * len(tokenizer)).view(2, -1).to(device)
    prompts = torch.tensor([[2, 3], [2, 4]]).to(device)
    processors = [TaxonomyLogitsProcessor(taxonomy, tokenizer, renormalize=own) for own in (False, True)]
    return [processor(prompts, scores).tolist() for processor in processors]


def report_of(device, folder):
    return {"masked": masked_on(device), **{name: trained_on(device, folder, name) for name in RUNS}}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name, model in (("bert", tiny_bert(dropout=0)), ("t5", tiny_t5())):
        model.save_pretrained(folder / name)
        tiny_tokenizer().save_pretrained(folder / name)
    device = simulated_device()
    with Simulation():
        simulated = report_of(device.type, folder)
    print(json.dumps({"cpu": report_of("cpu", folder), "simulated": simulated}))
