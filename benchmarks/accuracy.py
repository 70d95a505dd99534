"""Train with the defaults and score on the test split: `python benchmarks/accuracy.py DATA naics:fast naics:full`.

DATA has a folder per set, with `train`, `validation` and `test` as `.jsonl.gz` and a `taxonomy.*` file. Each run
prints one row of the table in docs/results.md. Time and peak memory are those of the whole `hidec train` process.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

HIDEC = [sys.executable, "-m", "modeling_hidec.cli"]


def measure(command: list[str]) -> tuple[float, float]:
    """Minutes and peak GiB."""
    start = time.monotonic()
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return (time.monotonic() - start) / 60, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def run(data: Path, recipe: str, model: Path, flags: list[str]) -> str:
    files = [data / "train.jsonl.gz", "--validation", data / "validation.jsonl.gz"]
    files += ["--taxonomy", next(data.glob("taxonomy.*")), "--output", model]
    minutes, gib = measure(
        [*HIDEC, "train", *map(str, files), *["--recipe", recipe] * bool(recipe), "--overwrite", *flags]
    )
    evaluate = [*HIDEC, "evaluate", str(model), str(data / "test.jsonl.gz"), "--json"]
    scores = json.loads(subprocess.run(evaluate, check=True, stdout=subprocess.PIPE).stdout)
    figures = [scores["micro_f1"], scores["macro_f1"], scores["exact_match"], minutes, gib]
    return f"| {data.name} | {' '.join([recipe, *flags])} | " + " | ".join(f"{x:.1f}" for x in figures) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `hidec train`.")
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="+", metavar="SET:RECIPE")
    parser.add_argument("--keep-in", type=Path, default=Path("out"), help="the folder for the trained models")
    arguments, flags = parser.parse_known_args()
    print("| Set | Recipe | Micro-F1 | Macro-F1 | Exact match | Minutes | GiB |\n|---|---|---|---|---|---|---|")
    for name, _, recipe in (item.partition(":") for item in arguments.runs):
        print(run(arguments.data / name, recipe, arguments.keep_in / f"{name}-{recipe}", flags), flush=True)


if __name__ == "__main__":
    main()
