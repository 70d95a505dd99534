"""The benchmarks' data: a folder per set, with three splits and a taxonomy."""

import gzip
import json
from pathlib import Path

Split = tuple[list[str], list[list[list[str]]]]
"""The texts, and each one's paths."""


def read_split(data: Path, split: str) -> Split:
    with gzip.open(data / f"{split}.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    return [row["text"] for row in rows], [row["labels"] for row in rows]


def taxonomy_of(data: Path) -> Path:
    return next(data.glob("taxonomy.*"))
