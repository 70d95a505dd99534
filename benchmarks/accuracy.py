"""Train and score hidec beside its peers, and print the table: `python benchmarks/accuracy.py DATA [SET[:RECIPE] ...]`.

DATA has a folder per set, with `train`, `validation` and `test` as `.jsonl.gz` and a `taxonomy.*` file. Each finished
run is added to `results.jsonl` and never repeated, so the benchmark can be run in parts. Time and memory are those of
the training process. A peer's time includes its tuning.

PECOS needs an older numpy, and so a folder of its own:
`pip install --no-deps --target out/pecos libpecos "numpy<2" "scipy<1.14" "scikit-learn<1.6"`.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from data_sets import read_split, taxonomy_of
from timing import measure, seconds

from constrained_generation import Taxonomy
from modeling_hidec import hierarchical_metrics

HIDEC = [sys.executable, "-m", "modeling_hidec.cli"]
OURS, PEERS = ("hidec", "flat", "seq2tree"), ("hiclass", "pecos", "svm")
SMALL_ROWS = 3000
COLUMNS = {
    "Micro-F1": "micro_f1",
    "Macro-F1": "macro_f1",
    "Minutes": "minutes",
    "GiB": "gib",
    "Texts/s": "speed",
    "MB": "mb",
}


def run_ours(data: Path, system: str, seed: int, folder: Path, flags: list[str]) -> dict[str, Any]:
    files = [data / "train.jsonl.gz", "--validation", data / "validation.jsonl.gz", "--taxonomy", taxonomy_of(data)]
    minutes, gib = measure(
        [*HIDEC, "train", *files, "--output", folder, "--overwrite", "--model", system, "--seed", seed, *flags]
    )
    predict = [*HIDEC, "predict", str(folder), str(data / "test.jsonl.gz"), "--output", f"{folder}.jsonl"]
    took = seconds(lambda: subprocess.run(predict, check=True))
    answers = [json.loads(line)["ids"] for line in Path(f"{folder}.jsonl").read_text("utf-8").splitlines()]
    size = sum(file.stat().st_size for file in folder.iterdir())
    return {"answers": answers, "minutes": minutes, "gib": gib, "speed": len(answers) / took, "mb": size / 1e6}


def run_peer(data: Path, system: str, folder: Path, pecos: str) -> dict[str, Any]:
    command = [sys.executable, Path(__file__).with_name("accuracy_peers.py"), system, data, f"{folder}.json"]
    minutes, gib = measure(command, **({"PYTHONPATH": pecos} if system == "pecos" else {}))
    return json.loads(Path(f"{folder}.json").read_text("utf-8")) | {"minutes": minutes, "gib": gib}


def table(results: list[dict[str, Any]]) -> str:
    """Several seeds give a mean and, for F1, a standard deviation. A set's best scores are bold."""
    groups: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[result["set"]][result["system"]].append(result)
    lines = [f"| Set | System | {' | '.join(COLUMNS)} |", "|---" * (2 + len(COLUMNS)) + "|"]
    for name, systems in groups.items():
        means = {s: {k: statistics.mean(r[k] for r in runs) for k in COLUMNS.values()} for s, runs in systems.items()}
        for system, runs in systems.items():
            cells = {
                key: f"{mean:,.0f}" if key in ("speed", "mb") else f"{mean:.1f}" for key, mean in means[system].items()
            }
            for key in ("micro_f1", "macro_f1"):
                if len(systems) > 1 and means[system][key] == max(own[key] for own in means.values()):
                    cells[key] = f"**{cells[key]}**"
                cells[key] += f" ± {statistics.stdev(run[key] for run in runs):.1f}" if len(runs) > 1 else ""
            lines.append(f"| {name} | {system} | {' | '.join(cells.values())} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `hidec train`.", allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET[:RECIPE]", help="default: all, with the default recipe")
    parser.add_argument("--systems", default="hidec,flat,hiclass,pecos,svm", help=f"of {', '.join(OURS + PEERS)}")
    parser.add_argument("--seeds", type=int, default=3, help=f"for our models, on sets of under {SMALL_ROWS:,} rows")
    parser.add_argument("--keep-in", type=Path, default=Path("out"), help="the folder for the models and results")
    parser.add_argument("--pecos", default="out/pecos", help="the folder in which PECOS is installed")
    arguments, flags = parser.parse_known_args()
    arguments.keep_in.mkdir(parents=True, exist_ok=True)
    record = arguments.keep_in / "results.jsonl"
    record.touch()

    def results() -> list[dict[str, Any]]:
        return [json.loads(line) for line in record.read_text().splitlines()]

    names = arguments.sets or sorted(file.parent.name for file in arguments.data.glob("*/train.jsonl.gz"))
    for name, _, recipe in (item.partition(":") for item in names):
        data, own_flags = arguments.data / name, [*["--recipe", recipe] * bool(recipe), *flags]
        taxonomy, labels = Taxonomy.from_file(taxonomy_of(data)), read_split(data, "train")[1]
        for system in arguments.systems.split(","):
            if system == "hiclass" and statistics.mean(len(row) > 1 for row in labels) > 0.01:
                continue  # It gives one path.
            title = " ".join([system, *own_flags]) if system in OURS else system
            for seed in range(arguments.seeds if system in OURS and len(labels) < SMALL_ROWS else 1):
                key = {"set": name, "system": title, "seed": seed}
                if any(key.items() <= result.items() for result in results()):
                    continue
                folder = arguments.keep_in / "-".join(filter(None, [name, system, recipe, str(seed)]))
                found = (
                    run_ours(data, system, seed, folder, own_flags)
                    if system in OURS
                    else run_peer(data, system, folder, arguments.pecos)
                )
                scores = hierarchical_metrics(taxonomy, read_split(data, "test")[1], found.pop("answers"))
                with record.open("a") as file:
                    print(json.dumps(key | found | {k: scores[k] for k in ("micro_f1", "macro_f1")}), file=file)
    print(table(results()))


if __name__ == "__main__":
    main()
