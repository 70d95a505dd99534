"""How accurate and how costly a trained model is, beside its peers."""

import csv
import json
import shlex
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from data_sets import read_split, taxonomy_of
from harness import (
    KEEP_IN,
    Record,
    Result,
    answer_ids,
    describe_scores,
    mean_and_deviation,
    print_table,
    read_taxonomy,
    run_command,
    training_files,
)
from timing import measure

from modeling_hidec import hierarchical_metrics, load, train
from modeling_hidec.core.calibration import Calibration
from modeling_hidec.storage.opening import open_model
from modeling_hidec.tasks.predict.fallback import SECOND, Fallback

HIDEC = [sys.executable, "-m", "modeling_hidec.cli"]
OURS = {
    "hidec": [],
    "instant": ["--recipe", "instant"],
    "flat": ["--model", "flat"],
    "seq2tree": ["--model", "seq2tree"],
}
SMALL_ROWS = 3000
F1_COLUMNS = {"Micro-F1": "micro_f1", "Macro-F1": "macro_f1"}
COST_COLUMNS = {"Minutes": "minutes", "GiB": "gib", "Texts/s": "speed", "MB": "mb"}
WHOLE_NUMBERS = ("speed", "mb")
FIGURES = Path(__file__).parents[1] / "docs" / "images" / "speed.csv"
"""All that the README's picture shows."""

CANDIDATES = 20
UNLISTED = 1e-6
"""The probability of a label that is not among a model's candidates."""
POWERS = (0.1, 0.25, 0.5, 1.0)


def compare(
    data: Path,
    *sets: str,
    systems: str = "hidec,instant,hiclass,pecos,svm",
    seeds: int = 3,
    flags: str = "",
    keep_in: Path = KEEP_IN,
    pecos: str = "out/pecos",
) -> None:
    """Train and score hidec beside its peers, on each SET or SET:RECIPE in DATA, by default all.

    Further systems are flat, seq2tree, fasttext and model2vec. --seeds is for our models on sets of under 3,000 rows,
    and --flags go to `hidec train`. A finished run is added to results.jsonl and never repeated. Time and memory are
    those of the training process, with a peer's tuning. Texts a second are those of a loaded model, on the test split.

    PECOS needs an older numpy, and so a folder of its own:
    pip install --no-deps --target out/pecos libpecos "numpy<2" "scipy<1.14" "scikit-learn<1.6"
    """
    record = Record(keep_in / "results.jsonl")
    for item in sets or sorted(file.parent.name for file in data.glob("*/train.jsonl.gz")):
        name, _, recipe = item.partition(":")
        own_flags = (["--recipe", recipe] if recipe else []) + shlex.split(flags)
        for system, seed in _runs(data / name, systems.split(","), seeds):
            title = " ".join([system, *own_flags]) if system in OURS else system
            identity = {"set": name, "system": title, "seed": seed}
            if record.has(identity):
                continue
            folder = keep_in / "-".join(filter(None, [name, system, recipe, str(seed)]))
            if system in OURS:
                result = _run_ours(data / name, folder, [*OURS[system], "--seed", str(seed), *own_flags])
            else:
                result = _run_peer(data / name, folder, system, pecos)
            scores = _score(data / name, result.pop("answers"), Path(f"{folder}.jsonl"))
            record.add(identity | result | scores)
    print_table(["Set", "System", *F1_COLUMNS, *COST_COLUMNS], _table_rows(record.results()))


def _runs(data: Path, systems: list[str], seeds: int) -> Iterator[tuple[str, int]]:
    labels = read_split(data, "train").labels
    is_multi_path = statistics.mean(len(row) > 1 for row in labels) > 0.01
    for system in systems:
        if system == "hiclass" and is_multi_path:
            continue  # It gives one path.
        for seed in range(seeds if system in OURS and len(labels) < SMALL_ROWS else 1):
            yield system, seed


def _run_ours(data: Path, folder: Path, flags: list[str]) -> Result:
    files = [data / "train.jsonl.gz", "--validation", data / "validation.jsonl.gz", "--taxonomy", taxonomy_of(data)]
    usage = measure([*HIDEC, "train", *files, "--output", folder, "--overwrite", *flags])

    model = open_model(folder)
    texts = read_split(data, "test").texts
    model.predict(texts[:1])
    start = time.perf_counter()
    answers = answer_ids(model, texts)
    elapsed = time.perf_counter() - start
    return {
        "answers": answers,
        "minutes": usage.minutes,
        "gib": usage.peak_gib,
        "speed": len(answers) / elapsed,
        "mb": sum(file.stat().st_size for file in folder.iterdir()) / 1e6,
    }


def _run_peer(data: Path, folder: Path, system: str, pecos: str) -> Result:
    output = Path(f"{folder}.json")
    variables = {"PYTHONPATH": pecos} if system == "pecos" else {}
    script = Path(__file__).with_name("accuracy_peers.py")
    usage = measure([sys.executable, script, system, data, output], **variables)
    return json.loads(output.read_text("utf-8")) | {"minutes": usage.minutes, "gib": usage.peak_gib}


def _score(data: Path, answers: list[list[str]], file: Path) -> Result:
    """The answers are also written in the form of the sets' labels, for any other scorer."""
    taxonomy = read_taxonomy(data)
    rows = ({"labels": [taxonomy.path(taxonomy.index(id_)) for id_ in own]} for own in answers)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    scores = hierarchical_metrics(taxonomy, read_split(data, "test").labels, answers)
    return {key: scores[key] for key in (*F1_COLUMNS.values(), "exact_match")}


def _table_rows(results: list[Result]) -> Iterator[list[str]]:
    """Several seeds give a mean and, for F1, a standard deviation. A set's best F1 is bold."""
    groups: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        groups[result["set"]][result["system"]].append(result)
    for name, systems in groups.items():
        for system, runs in systems.items():
            cells = [name, system]
            for key in F1_COLUMNS.values():
                cell = mean_and_deviation([run[key] for run in runs])
                is_best = _mean(runs, key) == max(_mean(rival, key) for rival in systems.values())
                cells.append(f"**{cell}**" if is_best and len(systems) > 1 else cell)
            for key in COST_COLUMNS.values():
                cells.append(format(_mean(runs, key), ",.0f" if key in WHOLE_NUMBERS else ".1f"))
            yield cells


def _mean(runs: list[Result], key: str) -> float:
    return statistics.mean(run[key] for run in runs)


def picture(*, figures: Path = FIGURES) -> None:
    """Draw the README's picture from the table --figures, and save it beside that table."""
    from matplotlib.figure import Figure

    points = list(csv.DictReader(figures.read_text("utf-8").splitlines()))
    sets = list(dict.fromkeys(point["set"] for point in points))
    figure = Figure(figsize=(3.4 * len(sets), 3), layout="constrained")
    panels = dict(zip(sets, figure.subplots(1, len(sets), squeeze=False)[0], strict=True))
    for point in points:
        axes = panels[point["set"]]
        place = (float(point["texts_a_second"]), float(point["micro_f1"]))
        axes.scatter(*place, color="tab:blue" if point["system"].split()[0] in OURS else "tab:gray")
        axes.annotate(point["system"], place, (0, 5), textcoords="offset points", ha="center", fontsize=8)
    for name, axes in panels.items():
        axes.set(title=name, xscale="log", xlabel="texts a second")
        axes.margins(0.18)
    figure.axes[0].set_ylabel("micro-F1")
    figure.savefig(figures.with_suffix(".png"), dpi=110)


def parts(data: Path, hidec: str, *, flat: str = "") -> None:
    """What the network earns alone, and with the prototypes and the TF-IDF model.

    HIDEC and --flat are single-path models from the same training, as `compare` keeps them. The flat model has no
    such evidence, so it is fitted on its tuned encoder, and the two probabilities of each label are multiplied.
    Validation chooses the power of the flat model's.
    """
    validation = read_split(data, "validation")
    test = read_split(data, "test")
    model = load(hidec)
    taxonomy = model.taxonomy
    print("HiDEC with the evidence:", describe_scores(taxonomy, test, answer_ids(model, test.texts)))
    model.set_lexicon(None)
    model.set_prototypes(None)
    model.set_calibration(Calibration())
    print("HiDEC alone:", describe_scores(taxonomy, test, answer_ids(model, test.texts)))
    if not flat:
        return

    model = load(flat)
    print("Flat alone:", describe_scores(taxonomy, test, answer_ids(model, test.texts)))
    pair = (model, _evidence_on(model, data))
    found = [_candidates(each, validation.texts) for each in pair]

    def micro_f1(power: float) -> float:
        return hierarchical_metrics(taxonomy, validation.labels, _joined(found, power))["micro_f1"]

    answers = _joined([_candidates(each, test.texts) for each in pair], max(POWERS, key=micro_f1))
    print("Flat with the evidence:", describe_scores(taxonomy, test, answers))


def _evidence_on(flat: Any, data: Path) -> Any:
    with TemporaryDirectory() as scratch:
        encoder = f"{scratch}/encoder"
        flat.encoder.save_pretrained(encoder)
        flat.tokenizer.save_pretrained(encoder)
        options: dict[str, Any] = {"encoder": encoder, "recipe": "fast", "epochs": 0, "quiet": True}
        return train(data / "train.jsonl.gz", f"{scratch}/evidence", **options, **training_files(data))


def _candidates(model: Any, texts: list[str]) -> list[dict[str, float]]:
    return [{answer["id"]: answer["score"] for answer in own} for own in model.predict(texts, top_k=CANDIDATES)]


def _joined(pair: list[list[dict[str, float]]], power: float) -> list[list[str]]:
    answers = []
    for first, second in zip(*pair, strict=True):
        products = {id_: first.get(id_, UNLISTED) ** power * second.get(id_, UNLISTED) for id_ in first | second}
        answers.append([max(products, key=products.__getitem__)] if products else [])
    return answers


def fallback(data: Path, quick: str, slow: str, *, below: float = 0.0) -> None:
    """A quick model, a slow one and the pair. Without --below, the pair chooses its own limit."""
    test = read_split(data, "test")
    rows = [{"text": text} for text in test.texts]
    pair = Fallback.of(open_model(quick), open_model(slow), below or None, {})
    print(f"The fallback gets the rows below {pair.below}.")
    contenders: dict[str, Any] = {"quick": pair.quick, "slow": pair.slow, "pair": pair}
    for name, model in contenders.items():
        started = time.process_time()
        verdicts = model.assess(rows)
        speed = len(rows) / (time.process_time() - started)
        answers = [[answer["id"] for answer in verdict.answers] for verdict in verdicts]
        sent = statistics.mean(verdict.answered_by == SECOND for verdict in verdicts)
        scores = describe_scores(pair.quick.taxonomy, test, answers)
        print(f"{name}: {scores}, {speed:,.0f} texts a CPU-second, {sent:.0%} sent on")


def memory(data: Path, *, trained: str = "10000,100000", predicted: str = "10000,1000000") -> None:
    """Peak memory against the number of rows, which are the set's training rows with their words shuffled.

    The encoder is a tiny random one, so that a million rows take minutes and its size hides no leak.
    """
    from transformers import AutoTokenizer, BertConfig, BertModel

    from modeling_hidec.training.settings import DEFAULT_ENCODER

    with TemporaryDirectory() as scratch:
        encoder, model, rows = (Path(scratch, name) for name in ("encoder", "model", "rows.jsonl"))
        AutoTokenizer.from_pretrained(DEFAULT_ENCODER).save_pretrained(encoder)
        config = BertConfig(hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=1)
        BertModel(config).save_pretrained(encoder)
        flags = ["--encoder", encoder, "--recipe", "fast", "--epochs", "1", "--batch-size", "256", "--overwrite"]
        training = ["train", rows, "--output", model, *flags]
        prediction = ["predict", model, rows, "--output", Path(scratch, "answers.jsonl")]
        for counts, command in ((trained, training), (predicted, prediction)):
            for count in map(int, counts.split(",")):
                _write_shuffled_rows(data, count, rows)
                minutes, _, gib = measure([*HIDEC, *command, "--quiet"])
                print(f"{command[0]}, {count:,} rows: {gib:.3f} GiB, {minutes:.1f} minutes", flush=True)


def _write_shuffled_rows(data: Path, count: int, file: Path) -> None:
    texts, labels = read_split(data, "train")
    random = np.random.default_rng(0)
    with file.open("w", encoding="utf-8") as lines:
        for row in random.integers(len(texts), size=count):
            text = " ".join(random.permutation(texts[row].split()))
            print(json.dumps({"text": text, "labels": labels[row]}), file=lines)


if __name__ == "__main__":
    run_command(__doc__, compare, picture, parts, fallback, memory)
