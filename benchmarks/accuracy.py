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
OURS = ("hidec", "flat", "seq2tree")
PEERS = ("hiclass", "pecos", "svm")
SMALL_ROWS = 3000
F1_COLUMNS = {"Micro-F1": "micro_f1", "Macro-F1": "macro_f1"}
COST_COLUMNS = {"Minutes": "minutes", "GiB": "gib", "Texts/s": "speed", "MB": "mb"}
WHOLE_NUMBERS = ("speed", "mb")

Result = dict[str, Any]


def run_ours(data: Path, system: str, seed: int, folder: Path, flags: list[str]) -> Result:
    files = [data / "train.jsonl.gz", "--validation", data / "validation.jsonl.gz", "--taxonomy", taxonomy_of(data)]
    options = ["--output", folder, "--overwrite", "--model", system, "--seed", seed, *flags]
    usage = measure([*HIDEC, "train", *files, *options])

    output = Path(f"{folder}.jsonl")
    predict = [*HIDEC, "predict", str(folder), str(data / "test.jsonl.gz"), "--output", str(output)]
    elapsed = seconds(lambda: subprocess.run(predict, check=True))
    answers = [line["ids"] for line in read_lines(output)]
    return {
        "answers": answers,
        "minutes": usage.minutes,
        "gib": usage.peak_gib,
        "speed": len(answers) / elapsed,
        "mb": sum(file.stat().st_size for file in folder.iterdir()) / 1e6,
    }


def run_peer(data: Path, system: str, folder: Path, pecos: str) -> Result:
    output = Path(f"{folder}.json")
    variables = {"PYTHONPATH": pecos} if system == "pecos" else {}
    script = Path(__file__).with_name("accuracy_peers.py")
    usage = measure([sys.executable, script, system, data, output], **variables)
    return json.loads(output.read_text("utf-8")) | {"minutes": usage.minutes, "gib": usage.peak_gib}


def read_lines(file: Path) -> list[Result]:
    return [json.loads(line) for line in file.read_text("utf-8").splitlines()]


def mean_of(runs: list[Result], key: str) -> float:
    return statistics.mean(run[key] for run in runs)


def cells_of(runs: list[Result], rivals: list[list[Result]]) -> list[str]:
    """Several seeds give a mean and, for F1, a standard deviation. The best F1 among the rivals is bold."""
    cells = []
    for key in F1_COLUMNS.values():
        cell = f"{mean_of(runs, key):.1f}"
        if len(rivals) > 1 and mean_of(runs, key) == max(mean_of(rival, key) for rival in rivals):
            cell = f"**{cell}**"
        if len(runs) > 1:
            cell += f" ± {statistics.stdev(run[key] for run in runs):.1f}"
        cells.append(cell)
    for key in COST_COLUMNS.values():
        cells.append(format(mean_of(runs, key), ",.0f" if key in WHOLE_NUMBERS else ".1f"))
    return cells


def table(results: list[Result]) -> str:
    groups: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[result["set"]][result["system"]].append(result)
    titles = ["Set", "System", *F1_COLUMNS, *COST_COLUMNS]
    lines = [f"| {' | '.join(titles)} |", "|---" * len(titles) + "|"]
    for name, systems in groups.items():
        for system, runs in systems.items():
            cells = [name, system, *cells_of(runs, list(systems.values()))]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def run_set(name: str, recipe: str, arguments: argparse.Namespace, flags: list[str], record: Path) -> None:
    """Add to `record` each run on this set that it lacks."""
    data = arguments.data / name
    if recipe:
        flags = ["--recipe", recipe, *flags]
    taxonomy = Taxonomy.from_file(taxonomy_of(data))
    labels = read_split(data, "train").labels
    is_multi_path = statistics.mean(len(row) > 1 for row in labels) > 0.01
    for system in arguments.systems.split(","):
        if system == "hiclass" and is_multi_path:
            continue  # It gives one path.
        title = " ".join([system, *flags]) if system in OURS else system
        seeds = arguments.seeds if system in OURS and len(labels) < SMALL_ROWS else 1
        for seed in range(seeds):
            identity = {"set": name, "system": title, "seed": seed}
            if any(identity.items() <= result.items() for result in read_lines(record)):
                continue
            folder = arguments.keep_in / "-".join(filter(None, [name, system, recipe, str(seed)]))
            if system in OURS:
                result = run_ours(data, system, seed, folder, flags)
            else:
                result = run_peer(data, system, folder, arguments.pecos)
            scores = hierarchical_metrics(taxonomy, read_split(data, "test").labels, result.pop("answers"))
            result |= {key: scores[key] for key in F1_COLUMNS.values()}
            with record.open("a") as file:
                print(json.dumps(identity | result), file=file)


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

    sets = arguments.sets or sorted(file.parent.name for file in arguments.data.glob("*/train.jsonl.gz"))
    for item in sets:
        name, _, recipe = item.partition(":")
        run_set(name, recipe, arguments, flags, record)
    print(table(read_lines(record)))


if __name__ == "__main__":
    main()
