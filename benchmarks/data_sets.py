"""The benchmarks' data: a folder per set, with three splits and a taxonomy."""

import gzip
import json
from pathlib import Path
from typing import NamedTuple


class Split(NamedTuple):
    texts: list[str]
    labels: list[list[list[str]]]
    """Each text's paths. A path is a list of names."""


def read_split(data: Path, split: str) -> Split:
    """`split` is `train`, `validation` or `test`."""
    with gzip.open(data / f"{split}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    texts = [row["text"] for row in rows]
    labels = [row["labels"] for row in rows]
    return Split(texts, labels)


def taxonomy_of(data: Path) -> Path:
    return next(data.glob("taxonomy.*"))
