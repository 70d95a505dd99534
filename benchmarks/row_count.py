"""Peak memory against the number of rows: `python benchmarks/row_count.py`.

The encoder is a tiny random one, so that a million rows take minutes and its size hides no leak.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import measure
from transformers import AutoTokenizer, BertConfig, BertModel

from modeling_hidec.training.settings import DEFAULT_ENCODER

HIDEC = [sys.executable, "-m", "modeling_hidec.cli"]
TRAINING_FLAGS = ["--recipe", "fast", "--epochs", "1", "--batch-size", "256", "--overwrite"]
TRAINING_ROWS = (10_000, 100_000)
PREDICTION_ROWS = (10_000, 1_000_000)
WORDS_PER_TEXT = 8


def save_tiny_encoder(folder: Path) -> list[str]:
    """Returns a sample of the words in its vocabulary."""
    tokenizer = AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
    tokenizer.save_pretrained(folder)
    config = BertConfig(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1)
    BertModel(config).save_pretrained(folder)
    words = sorted(word for word in tokenizer.get_vocab() if word.isalpha())
    return words[::100]


def write_rows(file: Path, count: int, words: list[str]) -> None:
    """Random texts, whose first word decides the label."""
    random = np.random.default_rng(0)
    with file.open("w", encoding="utf-8") as output:
        for picks in random.integers(len(words), size=(count, WORDS_PER_TEXT)):
            text = " ".join(words[pick] for pick in picks)
            label = f"a{picks[0] % 4} > b{picks[0] % 16}"
            print(json.dumps({"text": text, "label": label}), file=output)


def report(command: str, count: int, arguments: list[object]) -> None:
    minutes, gib = measure([*HIDEC, command, *arguments, "--quiet"])
    print(f"{command}, {count:,} rows: {gib:.3f} GiB, {minutes:.1f} minutes", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        encoder = Path(scratch, "encoder")
        model = Path(scratch, "model")
        rows = Path(scratch, "rows.jsonl")
        answers = Path(scratch, "answers.jsonl")
        words = save_tiny_encoder(encoder)
        for count in TRAINING_ROWS:
            write_rows(rows, count, words)
            report("train", count, [rows, "--output", model, "--encoder", encoder, *TRAINING_FLAGS])
        for count in PREDICTION_ROWS:
            write_rows(rows, count, words)
            report("predict", count, [model, rows, "--output", answers])


if __name__ == "__main__":
    main()
