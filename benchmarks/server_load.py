"""`hidec serve` under load on loopback: `python benchmarks/server_load.py MODEL SET_FOLDER [--memory 100000]`.

16 clients each send one test text at a time. Their throughput is compared with that of `predict` on all the texts at
once, in alternating rounds, and so are the answers. The clients take some of the machine's time too.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from data_sets import read_split
from timing import medians, seconds

from modeling_hidec.core.predictor import Predictor
from modeling_hidec.storage.opening import open_model

HOST = "127.0.0.1"
CLIENTS = 16
MEMORY_READINGS = 10


class Reply(NamedTuple):
    answers: list[dict[str, Any]]
    seconds: float


@contextmanager
def running_server(model: str) -> Iterator[tuple[int, psutil.Process]]:
    """Its port and its process."""
    command = [sys.executable, "-m", "modeling_hidec.cli", "serve", model, "--host", HOST, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr or ():
                if line.startswith("Serving on"):
                    yield int(line.rpartition(":")[2]), psutil.Process(process.pid)
                    return
                print(line, end="", file=sys.stderr)
            raise SystemExit("The server did not start.")
        finally:
            process.terminate()


async def client(port: int, work: Iterator[tuple[int, str]], replies: dict[int, Reply]) -> None:
    """Speaks HTTP itself on one connection, since a library's client costs more than a quick model."""
    reader, writer = await asyncio.open_connection(HOST, port)
    for row, text in work:
        body = json.dumps({"inputs": text})
        headers = f"Host: {HOST}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
        start = time.perf_counter()
        writer.write(f"POST /predict HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode())
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        [length] = re.findall(r"content-length: (\d+)", head)
        content = await reader.readexactly(int(length))
        if not head.startswith("HTTP/1.1 200"):
            raise SystemExit(content.decode())
        replies[row] = Reply(json.loads(content), time.perf_counter() - start)
    writer.close()


def send_all(port: int, texts: list[str]) -> list[Reply]:
    replies: dict[int, Reply] = {}
    work = enumerate(texts)

    async def all_clients() -> None:
        await asyncio.gather(*(client(port, work, replies) for _ in range(CLIENTS)))

    asyncio.run(all_clients())
    return [replies[row] for row in range(len(texts))]


def print_speed(model: Predictor, port: int, texts: list[str], rounds: int) -> None:
    contenders = {
        "predict": lambda: seconds(lambda: model.predict(texts)),
        "server": lambda: seconds(lambda: send_all(port, texts)),
    }
    times = medians(contenders, rounds)
    for name, elapsed in times.items():
        print(f"{name}: {len(texts) / elapsed:,.1f} texts/s, {times['predict'] / elapsed:.0%}")

    replies = send_all(port, texts)
    p50, p99 = np.percentile([1000 * reply.seconds for reply in replies], [50, 99])
    print(f"Latency: p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    differences = []
    for reply, expected in zip(replies, model.predict(texts), strict=True):
        if [answer["id"] for answer in reply.answers] == [answer["id"] for answer in expected]:
            pairs = zip(reply.answers, expected, strict=True)
            differences.append(max((abs(ours["score"] - theirs["score"]) for ours, theirs in pairs), default=0.0))
    print(f"{len(differences)} of {len(texts)} answers are equal, with scores within {max(differences):.0e}")


def print_memory(server: psutil.Process, port: int, texts: list[str], requests: int) -> None:
    """Each text gets a number, so that a cache of texts would show."""
    numbered = (f"{text} {number}" for number, text in enumerate(cycle(texts)))
    step = requests // MEMORY_READINGS
    for reading in range(1, MEMORY_READINGS + 1):
        send_all(port, list(islice(numbered, step)))
        print(f"After {reading * step:,} requests: {server.memory_info().rss / 2**20:.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory", type=int, metavar="REQUESTS", help="instead, watch the server's memory")
    arguments = parser.parse_args()
    texts = read_split(arguments.data, "test").texts
    texts = [texts[row] for row in np.random.default_rng(0).permutation(len(texts))[: arguments.rows]]
    with running_server(arguments.model) as (port, server):
        if arguments.memory:
            print_memory(server, port, texts, arguments.memory)
        else:
            print_speed(open_model(arguments.model), port, texts, arguments.rounds)


if __name__ == "__main__":
    main()
