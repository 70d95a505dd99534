"""What can be checked of the papers without their corpora."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from data_sets import read_split
from harness import mean_and_deviation, print_table, run_command
from transformers import BertConfig

from constrained_generation import Taxonomy
from modeling_hidec import HiDecConfig, HiDecForHierarchicalClassification, evaluate, train
from modeling_hidec.models.encoders.bigru import BiGruConfig
from modeling_hidec.training.recipes import recipe_config
from modeling_hidec.training.settings import Settings

Rows = list[dict[str, Any]]


class TaxonomySize(NamedTuple):
    labels: int
    depth: int


CORPORA = {
    "RCV1-v2": TaxonomySize(labels=103, depth=4),
    "NYT": TaxonomySize(labels=166, depth=8),
    "EURLEX57K": TaxonomySize(labels=4271, depth=6),
}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "BiGRU": {"bigru": True},
    "BERT": {"bigru": False},
    "BERT, two layers": {"bigru": False, "decoder_layers": 2, "feed_forward_ratio": 2},
}

# The options of `train`. HiDEC's rates and batches differ from the paper's, to suit a small set.
HIDEC = {
    "encoder": "bigru",
    "recipe": "paper",
    "epochs": 20,
    "learning_rate": 1e-3,
    "decoder_learning_rate": 1e-3,
    "label_learning_rate": 1e-3,
    "batch_size": 32,
}
SEQ2TREE = {
    "model": "seq2tree",
    "encoder": "google-t5/t5-small",
    "recipe": "full",
    "epochs": 4,
    "single_path": False,
}
BEST_SEQUENCE = {"paper_rule": True, "threshold": 0.0}
UNCONSTRAINED = BEST_SEQUENCE | {"constrained": False}
ABLATIONS: dict[str, dict[str, Any]] = {
    "HiDEC": HIDEC,
    "+ residual connections": HIDEC | {"config": {"residual": True}},
    "- hierarchy mask": HIDEC | {"config": {"hierarchy_mask": False}},
    "- level embedding": HIDEC | {"config": {"level_embedding": False}},
    "Seq2Tree": SEQ2TREE | {"config": BEST_SEQUENCE},
    "- constraint": SEQ2TREE | {"config": UNCONSTRAINED},
    "- constraint - linearisation": SEQ2TREE | {"config": UNCONSTRAINED | {"linearized": False}},
}
METRICS = ("micro_f1", "macro_f1", "c_micro_f1", "c_macro_f1")


def parameters() -> None:
    """HiDEC's parameters, in millions, for the numbers of labels in its paper's corpora."""
    rows = []
    for name, architecture in ARCHITECTURES.items():
        rows.append([name, *(f"{millions_of_parameters(size, **architecture):.1f}" for size in CORPORA.values())])
    print_table(["Encoder", *CORPORA], rows)


def taxonomy_of_size(size: TaxonomySize) -> Taxonomy:
    """One chain of the full depth, and all other labels at the top level."""
    edges = []
    for node in range(size.labels):
        parent = str(node - 1) if 0 < node < size.depth else None
        edges.append((parent, str(node)))
    return Taxonomy.from_edges(edges)


def millions_of_parameters(size: TaxonomySize, bigru: bool, **changes: Any) -> float:
    """`changes` replaces values in the config of the `paper` recipe."""
    settings = Settings(encoder="bigru" if bigru else None)
    values = recipe_config(settings, "paper") | changes
    encoder_config = BiGruConfig() if bigru else BertConfig()
    config = HiDecConfig(taxonomy=taxonomy_of_size(size), encoder_config=encoder_config, **values)
    with torch.device("meta"):
        model = HiDecForHierarchicalClassification(config)
    return sum(parameter.numel() for parameter in model.parameters()) / 1e6


def ablations(data: Path, *, under: str = "", seeds: int = 3, only: str = "") -> None:
    """Both papers' ablations, on the rows --under the top-level node that begins so. --only is hidec or seq2tree."""
    splits = {split: rows_under(data, split, under) for split in ("train", "validation", "test")}
    paths = []
    for rows in splits.values():
        paths += [path for row in rows for path in row["labels"]]
    taxonomy = Taxonomy.from_paths(paths)
    print({split: len(rows) for split, rows in splits.items()}, taxonomy)

    def table_rows() -> Iterator[list[str]]:
        for name, options in ABLATIONS.items():
            if only in options.get("model", "hidec"):
                runs = [train_and_test(splits, taxonomy, seed, options) for seed in range(seeds)]
                yield [name, *(mean_and_deviation([run[metric] for run in runs]) for metric in METRICS)]

    print_table(["Model", *METRICS], table_rows())


def rows_under(data: Path, split: str, top_name: str) -> Rows:
    """The rows whose top-level names all start with `top_name`, with that level cut off."""
    texts, labels = read_split(data, split)
    rows = []
    for text, paths in zip(texts, labels, strict=True):
        if all(path[0].startswith(top_name) for path in paths):
            rows.append({"text": text, "labels": [path[1:] for path in paths]})
    return rows


def train_and_test(
    splits: dict[str, Rows],
    taxonomy: Taxonomy,
    seed: int,
    options: dict[str, Any],
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        model = train(
            splits["train"],
            f"{scratch}/out",
            validation=splits["validation"],
            taxonomy=taxonomy,
            seed=seed,
            quiet=True,
            **options,
        )
        return evaluate(model, splits["test"], quiet=True)


if __name__ == "__main__":
    run_command(__doc__, parameters, ablations)
