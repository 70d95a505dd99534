"""Times the workbench as its page sees it, over HTTP.

    python benchmarks/workbench.py SET

First answers are timed for 1,000 of the set's texts, with the default encoder. The requests are timed on 100,000 rows
and 10,000 labels made of the set's words. That project has a tiny random encoder, so that its rows are answered in
minutes: the server never runs the encoder, and a training keeps the processor as busy with any.
"""

import argparse
import csv
import io
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
import numpy as np
import psutil
from data_sets import read_split, taxonomy_of
from transformers import AutoTokenizer, BertConfig, BertModel
from typos import with_typos

from modeling_hidec.training.settings import DEFAULT_ENCODER

ROUNDS = 60


class Bench:
    def __init__(self, client: httpx2.Client, process: psutil.Process) -> None:
        self.client = client
        self.process = process

    def call(self, path: str, **body: Any) -> Any:
        return self.client.request("POST" if body else "GET", path, json=body or None).raise_for_status().json()

    def start(self, taxonomy: str, texts: list[str]) -> None:
        table = io.StringIO()
        csv.writer(table).writerows([["text"], *([text] for text in texts)])
        for kind, name, content in (("taxonomy", "labels.txt", taxonomy), ("table", "rows.csv", table.getvalue())):
            self.call(f"read/{kind}", **self.client.put(f"uploads?name={name}", content=content).json())
        self.call("start", with_labels=False)

    def wait(self, condition: Callable[[dict[str, Any]], bool], pause: float) -> None:
        while not condition(state := self.call("state")):
            assert not state["failure"], state["failure"]
            time.sleep(pause)

    def cpu_seconds(self) -> float:
        return sum(sum(own.cpu_times()[:2]) for own in (self.process, *self.process.children()))


@contextmanager
def workbench(*flags: str) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "modeling_hidec.cli", "workbench", folder, "--no-browser", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            assert process.stderr is not None
            client = httpx2.Client(base_url=process.stderr.readline().split()[-1], timeout=600, trust_env=False)
            try:
                yield Bench(client, psutil.Process(process.pid))
            finally:
                process.kill()


def first_answers(data: Path) -> None:
    """The learner starts while a person is still choosing the files, so the clock waits until it is idle."""
    with workbench() as bench:
        bench.call("state")
        [learner] = bench.process.children()
        while learner.cpu_percent(2) > 2:
            pass
        began, spent = time.perf_counter(), bench.cpu_seconds()
        bench.start(taxonomy_of(data).read_text("utf-8"), read_split(data, "test").texts[:1000])
        for title, most in (("The first rows", 999), ("All 1,000 rows", 0)):
            bench.wait(lambda state: state["counts"]["unanswered"] <= most, 0.5)  # noqa: B023
            print(f"{title}: {time.perf_counter() - began:.1f} s, {bench.cpu_seconds() - spent:.1f} CPU-seconds")


def time_requests(bench: Bench, words: list[str], branches: list[str], only_in: str) -> None:
    """Rounds count only while the learner's activity is `only_in`. Otherwise labels are added to start a training."""
    chance = random.Random(0)
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)
    while len(times["Next row"]) < ROUNDS:
        if bench.call("state")["activity"] != only_in:
            for _ in range(10):
                row = bench.call("next")
                bench.call("label", text=row["id"], action=row["action"], labels=[chance.choice(branches)])
            bench.wait(lambda state: state["activity"] == only_in, 1)
        one, two = chance.sample(words, 2)
        requests: dict[str, tuple[str, dict[str, Any]]] = {
            "Next row": ("next", {}),
            "Search": (f"taxonomy?limit=8&q={one[:4]}", {}),
            "Search, two typos": (f"taxonomy?limit=8&q={' '.join(with_typos([one, two]))}", {}),
            "Filter by word": ("rows", {"filter": {"words": one}, "start": 0}),
            "Filter by branch": ("rows", {"filter": {"branch": chance.choice(branches)}, "start": 0}),
            "Least sure first": ("rows", {"filter": {"status": "open", "order": "unsure"}, "start": 0}),
        }
        for name, (path, body) in requests.items():
            began, spent = time.perf_counter(), sum(bench.process.cpu_times()[:2])
            bench.call(path, **body)
            times[name].append((time.perf_counter() - began, sum(bench.process.cpu_times()[:2]) - spent))
    print(f"\n{only_in or 'idle':<20}  median    95%   server's CPU (ms), at a load of {os.getloadavg()[0]:.1f}")
    for name, own in times.items():
        walls, cpus = 1000 * np.array(own).T
        print(f"{name:<20} {np.median(walls):7.0f} {np.quantile(walls, 0.95):6.0f} {cpus.mean():6.0f}", flush=True)


def large_project(data: Path) -> None:
    chance = random.Random(0)
    words = sorted(set(re.findall(r"[a-z]{5,}", " ".join(read_split(data, "train").texts).lower())))

    def phrases(count: int, length: int) -> list[str]:
        return [" ".join(chance.sample(words, length)) for _ in range(count)]

    tops = phrases(20, 2)
    groups = [f"{top} > {name}" for top in tops for name in phrases(20, 3)]
    leaves = [f"{group} > {name}" for group in groups for name in phrases(24, 3)]
    with tempfile.TemporaryDirectory() as encoder:
        AutoTokenizer.from_pretrained(DEFAULT_ENCODER).save_pretrained(encoder)
        config = BertConfig(hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
        BertModel(config).save_pretrained(encoder)
        with workbench("--encoder", encoder) as bench:
            began, spent = time.perf_counter(), bench.cpu_seconds()
            bench.start("\n".join(leaves), phrases(100_000, 8))
            print(f"Reading: {time.perf_counter() - began:.1f} s, {bench.cpu_seconds() - spent:.1f} CPU-seconds")
            bench.wait(lambda state: not state["activity"], 5)
            time_requests(bench, words, tops, "")
            time_requests(bench, words, tops, "training")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="SET")
    parser.add_argument("--only", choices=["first-answers", "requests"])
    arguments = parser.parse_args()
    if arguments.only != "requests":
        first_answers(arguments.data)
    if arguments.only != "first-answers":
        large_project(arguments.data)
