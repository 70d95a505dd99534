"""Train and score hidec beside its peers, and print the table: `python benchmarks/accuracy.py DATA [SET[:RECIPE] ...]`.

DATA has a folder per set, with `train`, `validation` and `test` as `.jsonl.gz` and a `taxonomy.*` file. Each finished
run is added to `results.jsonl` and never repeated, so the benchmark can be run in parts. Time and memory are those of
the training process. A peer's time includes its tuning. Texts a second are those of a loaded model, on the test split.

PECOS needs an older numpy, and so a folder of its own:
`pip install --no-deps --target out/pecos libpecos "numpy<2" "scipy<1.14" "scikit-learn<1.6"`.
"""

import argparse
import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from data_sets import read_split, taxonomy_of
from timing import measure

from constrained_generation import Taxonomy
from modeling_hidec import hierarchical_metrics
from modeling_hidec.storage.opening import open_model

HIDEC = [sys.executable, "-m", "modeling_hidec.cli"]
OURS = {
    "hidec": [],
    "instant": ["--recipe", "instant"],
    "flat": ["--model", "flat"],
    "seq2tree": ["--model", "seq2tree"],
}
PEERS = {
    "hiclass": "accuracy_peers.py",
    "pecos": "accuracy_peers.py",
    "svm": "accuracy_peers.py",
    "fasttext": "embedding_peers.py",
    "model2vec": "embedding_peers.py",
}
SMALL_ROWS = 3000
F1_COLUMNS = {"Micro-F1": "micro_f1", "Macro-F1": "macro_f1"}
COST_COLUMNS = {"Minutes": "minutes", "GiB": "gib", "Texts/s": "speed", "MB": "mb"}
WHOLE_NUMBERS = ("speed", "mb")

Result = dict[str, Any]


def run_ours(data: Path, system: str, seed: int, folder: Path, flags: list[str]) -> Result:
    files = [data / "train.jsonl.gz", "--validation", data / "validation.jsonl.gz", "--taxonomy", taxonomy_of(data)]
    options = ["--output", folder, "--overwrite", *OURS[system], "--seed", seed, *flags]
    usage = measure([*HIDEC, "train", *files, *options])

    model = open_model(folder)
    texts = read_split(data, "test").texts
    model.predict(texts[:1])
    start = time.perf_counter()
    answers = [[answer["id"] for answer in own] for own in model.predict(texts)]
    elapsed = time.perf_counter() - start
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
    script = Path(__file__).with_name(PEERS[system])
    usage = measure([sys.executable, script, system, data, output], **variables)
    return json.loads(output.read_text("utf-8")) | {"minutes": usage.minutes, "gib": usage.peak_gib}


def write_answers(taxonomy: Taxonomy, answers: list[list[str]], file: Path) -> None:
    """In the form of the sets' labels, for any other scorer."""
    rows = ({"labels": [taxonomy.path(taxonomy.index(id_)) for id_ in own]} for own in answers)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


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


def draw(results: list[Result], file: Path) -> None:
    """Accuracy against speed, with one panel per set."""
    from matplotlib.figure import Figure

    sets = list(dict.fromkeys(result["set"] for result in results))
    figure = Figure(figsize=(3.4 * len(sets), 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        for result in results:
            if result["set"] == name and result["seed"] == 0:
                point = (result["speed"], result["micro_f1"])
                axes.scatter(*point, color="tab:blue" if result["system"].split()[0] in OURS else "tab:gray")
                axes.annotate(result["system"], point, (0, 5), textcoords="offset points", ha="center", fontsize=8)
        axes.set(title=name, xscale="log", xlabel="texts a second")
        axes.margins(0.18)
    figure.axes[0].set_ylabel("micro-F1")
    figure.savefig(file, dpi=110)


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
            answers = result.pop("answers")
            write_answers(taxonomy, answers, Path(f"{folder}.jsonl"))
            scores = hierarchical_metrics(taxonomy, read_split(data, "test").labels, answers)
            result |= {key: scores[key] for key in F1_COLUMNS.values()}
            with record.open("a") as file:
                print(json.dumps(identity | result), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `hidec train`.", allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", metavar="SET[:RECIPE]", help="default: all, with the default recipe")
    parser.add_argument("--systems", default="hidec,instant,hiclass,pecos,svm", help=f"of {', '.join(OURS | PEERS)}")
    parser.add_argument("--seeds", type=int, default=3, help=f"for our models, on sets of under {SMALL_ROWS:,} rows")
    parser.add_argument("--keep-in", type=Path, default=Path("out"), help="the folder for the models and results")
    parser.add_argument("--pecos", default="out/pecos", help="the folder in which PECOS is installed")
    parser.add_argument("--picture", type=Path, help="draw the named sets in this file")
    arguments, flags = parser.parse_known_args()
    arguments.keep_in.mkdir(parents=True, exist_ok=True)
    record = arguments.keep_in / "results.jsonl"
    record.touch()

    sets = arguments.sets or sorted(file.parent.name for file in arguments.data.glob("*/train.jsonl.gz"))
    for item in sets:
        name, _, recipe = item.partition(":")
        run_set(name, recipe, arguments, flags, record)
    results = read_lines(record)
    print(table(results))
    if arguments.picture:
        draw([result for result in results if result["set"] in sets], arguments.picture)


if __name__ == "__main__":
    main()
