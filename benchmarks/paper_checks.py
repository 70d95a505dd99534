"""What can be checked of the papers without their corpora: `python benchmarks/paper_checks.py [SET_FOLDER]`.

It counts HiDEC's parameters. With a set, it also runs both papers' ablations on the rows `--under` one top-level node.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import torch
from data_sets import read_split
from transformers import BertConfig

from constrained_generation import Taxonomy
from modeling_hidec import HiDecConfig, HiDecForHierarchicalClassification, evaluate, train
from modeling_hidec.models.encoders.bigru import BiGruConfig
from modeling_hidec.training.settings import Settings, recipe_config

CORPORA = {"RCV1-v2": (103, 4), "NYT": (166, 8), "EURLEX57K": (4271, 6)}
TWO_LAYERS = {"decoder_layers": 2, "feed_forward_ratio": 2}
QUICKER = dict.fromkeys(["learning_rate", "decoder_learning_rate", "label_learning_rate"], 1e-3) | {"batch_size": 32}
HIDEC = {"encoder": "bigru", "recipe": "paper", "epochs": 20, **QUICKER}
SEQ2TREE = {"model": "seq2tree", "encoder": "google-t5/t5-small", "recipe": "full", "epochs": 4, "single_path": False}
RULE = {"paper_rule": True, "threshold": 0.0}
ABLATIONS: dict[str, dict[str, Any]] = {
    "HiDEC": HIDEC,
    "+ residual connections": HIDEC | {"config": {"residual": True}},
    "- hierarchy mask": HIDEC | {"config": {"hierarchy_mask": False}},
    "- level embedding": HIDEC | {"config": {"level_embedding": False}},
    "Seq2Tree": SEQ2TREE | {"config": RULE},
    "- constraint": SEQ2TREE | {"config": RULE | {"constrained": False}},
    "- constraint - linearisation": SEQ2TREE | {"config": RULE | {"constrained": False, "linearized": False}},
}
METRICS = ("micro_f1", "macro_f1", "c_micro_f1", "c_macro_f1")


def millions_of_parameters(labels: int, depth: int, bigru: bool, **changes: Any) -> float:
    taxonomy = Taxonomy.from_edges((f"{n - 1}" if 0 < n < depth else None, f"{n}") for n in range(labels))
    settings = recipe_config(Settings(encoder="bigru" if bigru else None), "paper") | changes
    with torch.device("meta"):
        config = HiDecConfig(taxonomy=taxonomy, encoder_config=BiGruConfig() if bigru else BertConfig(), **settings)
        return sum(p.numel() for p in HiDecForHierarchicalClassification(config).parameters()) / 1e6


def cell(scores: list[float]) -> str:
    return f"{statistics.mean(scores):.1f}" + (f" ± {statistics.stdev(scores):.1f} |" if len(scores) > 1 else " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--under", default="", help="the start of a top-level node's name")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="hidec or seq2tree")
    arguments = parser.parse_args()
    for name, changes in {"BiGRU": {}, "BERT": {}, "BERT, two layers": TWO_LAYERS}.items():
        counts = (millions_of_parameters(*sizes, name == "BiGRU", **changes) for sizes in CORPORA.values())
        print(f"| {name} |", *(f"{count:.1f} |" for count in counts), flush=True)
    if arguments.data is None:
        return
    rows = {
        split: [
            {"text": text, "labels": [path[1:] for path in paths]}
            for text, paths in zip(*read_split(arguments.data, split), strict=True)
            if all(path[0].startswith(arguments.under) for path in paths)
        ]
        for split in ("train", "validation", "test")
    }
    taxonomy = Taxonomy.from_paths(path for own in rows.values() for row in own for path in row["labels"])
    print({split: len(own) for split, own in rows.items()}, taxonomy)
    for name, options in ABLATIONS.items():
        if arguments.only in options.get("model", "hidec"):
            runs = []
            for seed in range(arguments.seeds):
                with tempfile.TemporaryDirectory() as scratch:
                    given: dict[str, Any] = {
                        "validation": rows["validation"],
                        "taxonomy": taxonomy,
                        "seed": seed,
                        "quiet": True,
                    }
                    runs.append(
                        evaluate(train(rows["train"], f"{scratch}/out", **given, **options), rows["test"], quiet=True)
                    )
            columns = ([run[key] for run in runs] for key in METRICS)
            print(
                f"| {name} |",
                *map(cell, columns),
                flush=True,
            )


if __name__ == "__main__":
    main()
