"""Peak memory against the number of rows: `python benchmarks/row_count.py`.

The encoder is a tiny random one, so that a million rows take minutes and a leak is not hidden by its size.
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


def write_rows(file: Path, count: int, words: list[str]) -> Path:
    with file.open("w", encoding="utf-8") as output:
        for picks in np.random.default_rng(0).integers(len(words), size=(count, 8)):
            row = {"text": " ".join(words[at] for at in picks), "label": f"a{picks[0] % 4} > b{picks[0] % 16}"}
            print(json.dumps(row), file=output)
    return file


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, tokenizer = Path(scratch), AutoTokenizer.from_pretrained(DEFAULT_ENCODER)
        words = sorted(word for word in tokenizer.get_vocab() if word.isalpha())[::100]
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
        for part in (tokenizer, BertModel(BertConfig(**sizes))):
            part.save_pretrained(folder / "encoder")
        model, flags = folder / "model", ["--recipe", "fast", "--epochs", 1, "--batch-size", 256, "--overwrite"]
        commands = {
            "train": (["--output", model, "--encoder", folder / "encoder", *flags], (10_000, 100_000)),
            "predict": (["--output", folder / "answers.jsonl"], (10_000, 1_000_000)),
        }
        for name, (options, counts) in commands.items():
            for count in counts:
                rows = write_rows(folder / "rows.jsonl", count, words)
                minutes, gib = measure([*HIDEC, name, *[model] * (name == "predict"), rows, *options, "--quiet"])
                print(f"{name}, {count:,} rows: {gib:.3f} GiB, {minutes:.1f} minutes", flush=True)


if __name__ == "__main__":
    main()
