"""Speed and memory, each beside its peer in one run: `python benchmarks/speed.py COMMAND DATA`.

Set OMP_NUM_THREADS=1 for the figures of one core. DATA is the folder of all sets. Models are trained once, and kept.
"""

import csv
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from data_sets import read_split, taxonomy_of
from harness import KEEP_IN, run_command
from timing import measure, medians

from constrained_generation import Taxonomy
from modeling_hidec.storage.opening import open_model

HIDEC = [sys.executable, "-m", "modeling_hidec.cli"]
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL_SET = "banking77"
ROUNDS = 3


class Bench:
    def __init__(self, data: Path, folder: Path) -> None:
        self.data = data
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def texts(self, name: str, split: str = "test") -> list[str]:
        texts = read_split(self.data / name, split).texts
        return [texts[row] for row in np.random.default_rng(0).permutation(len(texts))]

    def model(self, name: str, recipe: str, *flags: object) -> Path:
        own = self.data / name
        files = [own / "train.jsonl.gz", "--validation", own / "validation.jsonl.gz", "--taxonomy", taxonomy_of(own)]
        return self.trained(f"{name}-{recipe}", *files, "--recipe", recipe, *flags)

    def trained(self, name: str, *arguments: object) -> Path:
        output = self.folder / name
        if not output.exists():
            usage = measure([*HIDEC, "train", *arguments, "--output", output, "--quiet"])
            print(f"Training {name}: {usage.cpu_seconds:.0f} CPU-seconds, {usage.peak_gib:.1f} GiB")
        return output

    def table(self, name: str, columns: list[str], rows: Iterable[Iterable[str]]) -> Path:
        path = self.folder / f"{name}.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([columns, *rows])
        return path

    def predict(self, model: Path, texts: list[str]) -> list[object]:
        table = self.table("texts", ["text"], zip(texts))
        return [*HIDEC, "predict", model, table, "--output", self.folder / "answers.csv", "--quiet"]


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def race(contenders: Mapping[str, Callable[[list[str]], object]], texts: list[str]) -> None:
    times = medians({name: partial(cpu_seconds, partial(call, texts)) for name, call in contenders.items()}, ROUNDS)
    for name, elapsed in times.items():
        print(f"{name}: {len(texts) / elapsed:,.0f} texts a second")


def encoder(data: Path, *, keep_in: Path = KEEP_IN) -> None:
    """A `fast` model beside its bare encoder, sentence-transformers with a regression, PyTorch and ONNX."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression

    from modeling_hidec import export_onnx, load
    from modeling_hidec.hardware import native_precisions

    bench = Bench(data, keep_in)

    folder = bench.model(SMALL_SET, "fast", "--epochs", 1)
    texts = bench.texts(SMALL_SET)[:512]
    model = load(folder, "cpu")
    dtype = torch.bfloat16 if native_precisions(torch.device("cpu")) else torch.float32
    bare = load(folder, "cpu").encoder.to(dtype)

    @torch.inference_mode()
    def encode(texts: list[str]) -> None:
        tokens = sorted(model.tokenizer(texts)["input_ids"], key=len)
        for start in range(0, len(tokens), 32):
            bare(**model.tokenizer.pad({"input_ids": tokens[start : start + 32]}, return_tensors="pt"))

    sentences = SentenceTransformer(ENCODER, device="cpu")
    regression = LogisticRegression().fit(sentences.encode(texts), np.arange(len(texts)) % len(model.taxonomy))
    contenders: dict[str, Callable[[list[str]], object]] = {
        f"The bare encoder in {dtype}": encode,
        "sentence-transformers and a regression": lambda texts: regression.predict_proba(sentences.encode(texts)),
        "hidec": open_model(folder, "cpu").predict,
        "hidec in PyTorch": model.predict,
    }
    for name, int8 in (("ONNX", False), ("ONNX --int8", True)):
        export = export_onnx(model, bench.folder / "export", int8=int8, overwrite=True, quiet=True)
        contenders[name] = export.predict
    race(contenders, texts)


def start_up(data: Path, *, keep_in: Path = KEEP_IN) -> None:
    """The command on one text."""
    bench = Bench(data, keep_in)
    for folder in (bench.model(SMALL_SET, "fast", "--epochs", 1), bench.model(SMALL_SET, "instant")):
        runs = [measure(bench.predict(folder, ["My card has not come"])) for _ in range(ROUNDS)]
        print(f"{folder.name}: {np.median([run.cpu_seconds for run in runs]):.1f} CPU-seconds")


def static(data: Path, *, keep_in: Path = KEEP_IN) -> None:
    """`instant` beside model2vec with a hidden layer, as in its classifier. Both read at most 512 tokens."""
    from model2vec import StaticModel
    from sklearn.neural_network import MLPClassifier

    bench = Bench(data, keep_in)

    for name in ("naics", "wos-sample"):
        model: Any = open_model(bench.model(name, "instant"))
        texts = [" ".join(text.split()[:300]) for text in bench.texts(name)]
        vectors = model.encoder.weights["encoder.words.directions"].astype(np.float32)
        peer = StaticModel(vectors, model.tokenizer.backend, normalize=True)
        leaves = model.taxonomy.is_leaf.nonzero()[0]
        head = MLPClassifier((512,)).partial_fit(vectors[: len(leaves)], leaves, classes=leaves)
        contenders = {f"{name}, instant": model.predict, f"{name}, model2vec": partial(_classify, peer, head)}
        race(contenders, texts)


def _classify(peer: Any, head: Any, texts: list[str]) -> Any:
    return head.predict(peer.encode(texts))


def wide(data: Path, *, keep_in: Path = KEEP_IN) -> None:
    """`instant` on flat lists of names from all the sets. A row is its label's name with one word left out."""
    bench = Bench(data, keep_in)
    names = set()
    for file in sorted(bench.data.glob("*/taxonomy.*")):
        names |= {" ".join(re.findall(r"\w+", name.lower())) for name in Taxonomy.from_file(file).names}
    random = np.random.default_rng(0)
    shuffled = random.permutation(sorted(filter(None, names | set(map(str.lower, bench.texts("naics", "train"))))))
    labels = [label for label in shuffled.tolist() if re.fullmatch(r"[\w ]+", label)]

    def example(label: str) -> str:
        words = label.split()
        return " ".join(np.delete(words, random.integers(len(words)))) + f" {random.choice(labels[:99]).split()[0]}"

    contenders = {f"{SMALL_SET}, 77 labels": open_model(bench.model(SMALL_SET, "instant")).predict}
    texts = list(map(example, labels[:1024]))
    for size in (20_000, 70_000):
        rows = bench.table("rows", ["text", "label"], ([example(label), label] for label in labels[:size]))
        folder = bench.trained(f"flat-{size}", rows, "--label-column", "label", "--recipe", "instant")
        model = open_model(folder)
        contenders[f"{len(model.taxonomy):,} labels"] = model.predict
        found = model.score_tokens(model.tokenize(model.taxonomy.names[:1024]))
        choice = model.rule().choose(found, model.taxonomy)
        own = np.count_nonzero(choice.rows == choice.nodes) / 1024
        peak = measure(bench.predict(folder, texts)).peak_gib
        print(f"{folder.name}: {1024 * peak:.0f} MiB; without known answers, {own:.1%} of the names find their label")
    race(contenders, texts)


def audit(data: Path, *, sizes: str = "30000,300000", keep_in: Path = KEEP_IN) -> None:
    """`audit` beside `evaluate` with `instant`. The rows are naics's, each time with another word added."""
    bench = Bench(data, keep_in)
    train = read_split(bench.data / "naics", "train")
    words = sorted({word for text in train.texts for word in text.lower().split() if word.isalpha()})
    for size in map(int, sizes.split(",")):
        rows = zip(cycle(train.texts), cycle(words), cycle(train.labels))
        table = bench.table(
            "rows",
            ["text", "label"],
            ([f"{text} {word}", " > ".join(own[0])] for text, word, own in islice(rows, size)),
        )
        commands: dict[str, list[object]] = {
            "evaluate": [bench.model("naics", "instant"), table],
            "audit": [table, "--taxonomy", taxonomy_of(bench.data / "naics"), "--output", bench.folder / "audit.csv"],
        }
        for name, arguments in commands.items():
            usage = measure([*HIDEC, name, *arguments, "--quiet"])
            print(f"{name}, {size:,} rows: {usage.cpu_seconds:.0f} CPU-seconds, {usage.peak_gib:.1f} GiB")


def cores(data: Path, *, keep_in: Path = KEEP_IN) -> None:
    """The whole command on one core and on two, by the clock. The machine must be idle."""
    bench = Bench(data, keep_in)
    words = bench.texts("naics", "train")
    for folder, count in (
        (bench.model(SMALL_SET, "fast", "--epochs", 1), 8192),
        (bench.model("naics", "instant"), 2**17),
    ):
        command = bench.predict(folder, [f"{text} {row}" for row, text in enumerate(islice(cycle(words), count))])
        environment = ["env", "-u", "OMP_NUM_THREADS", "taskset", "--cpu-list"]
        allowed = sorted(os.sched_getaffinity(0))
        one, two = (measure([*environment, ",".join(map(str, allowed[:used])), *command]).minutes for used in (1, 2))
        print(f"{folder.name}, {count:,} rows: {60 * one:.1f} s and {60 * two:.1f} s, {one / two:.2f} times as fast")


if __name__ == "__main__":
    run_command(__doc__, encoder, start_up, static, wide, audit, cores)
