"""record_training.py FOLDER ARGUMENT...: trains the tiny models beside it, and saves each process's results.

It then runs examples/train.py with the arguments, which saves starting the processes again.
"""

import runpy
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import CHECKOUT, QUICK, distinct_rows, ticket_rows

from modeling_hidec import train
from modeling_hidec.training import calibration, loop, stages

NO_DROPOUT = {"config": {"decoder_dropout": 0, "embedding_dropout": 0}}
RUNS = {  # 33 rows leave a last step of one row, for which a second process is idle.
    "full": {"recipe": "full", "batch_size": 16, **NO_DROPOUT},
    "fast": {"recipe": "fast", "batch_size": 5, "gradient_accumulation": 2, **NO_DROPOUT},
    "flat": {"recipe": "full", "batch_size": 16, "model": "flat"},
    "seq2tree": {
        "recipe": "full",
        "batch_size": 16,
        "model": "seq2tree",
        "config": {"dropout_rate": 0, "beam_size": 1},
    },
}


def counted(owner, name, calls):
    original = getattr(owner, name)

    def counting(*arguments, **options):
        calls.append(name)
        return original(*arguments, **options)

    setattr(owner, name, counting)


def record(folder):
    original, results = loop.Loop.accumulate_gradients, {}
    for name, options in RUNS.items():
        steps = []

        def recording(self, rows, steps=steps):
            loss = original(self, rows)
            steps.append({n: p.grad.to_dense().clone() for n, p in self.model.named_parameters() if p.grad is not None})
            return loss

        loop.Loop.accumulate_gradients = recording
        try:
            data = {"data": ticket_rows(33, 0, True), "validation": distinct_rows(601, 1, True)}
            encoder = str(folder.parent / ("t5" if name == "seq2tree" else "bert"))
            model = train(**data, output=folder / name, encoder=encoder, epochs=1, **options, **QUICK)
        finally:
            loop.Loop.accumulate_gradients = original
        results[name] = {"gradients": steps, "weights": model.state_dict()}
        results[name]["scores"] = torch.tensor([own["score"] for own in model.predict(["kites gift"], top_k=3)[0]])
    return results


if __name__ == "__main__":
    fits = []
    counted(stages, "add_lexicon", fits)
    counted(calibration, "fit_curve", fits)
    results = record(Path(sys.argv[1])) | {"fits": fits}
    torch.save(results, Path(sys.argv[1], f"rank{torch.distributed.get_rank()}.pt"))
    del sys.argv[1]
    runpy.run_path(str(CHECKOUT / "examples/train.py"), run_name="__main__")
