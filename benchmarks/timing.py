"""What the speed benchmarks share."""

import ctypes
import os
import platform
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

# Parameters of glibc's `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4

RSS_UNITS_PER_GIB = 2**30 if sys.platform == "darwin" else 2**20
"""`ru_maxrss` counts bytes on macOS, and KiB on Linux."""


class Usage(NamedTuple):
    minutes: float
    cpu_seconds: float
    peak_gib: float


def keep_allocator_warm() -> None:
    """Have glibc reuse freed memory, as in a long-running process.

    Otherwise page faults are most of what is timed.
    """
    library, _ = platform.libc_ver()
    if library == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of the times that each contender returns. They take turns, after a warm-up."""
    for run in contenders.values():
        run()
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            times[name].append(run())
    return {name: statistics.median(values) for name, values in times.items()}


def measure(command: Sequence[object], **variables: str) -> Usage:
    """Run a command with further environment variables, and measure it.

    A child process inherits its parent's peak memory. So the command is started from a small
    process, which is this file run as a script.
    """
    with tempfile.NamedTemporaryFile("r") as report:
        launcher = [sys.executable, __file__, report.name, *map(str, command)]
        subprocess.run(launcher, env=os.environ | variables, check=True)
        elapsed, cpu, peak = map(float, report.read().split())
    return Usage(minutes=elapsed / 60, cpu_seconds=cpu, peak_gib=peak / RSS_UNITS_PER_GIB)


def launch(report: Path, command: list[str]) -> None:
    """Run the command, and write its seconds and its peak memory to `report`."""
    elapsed = seconds(lambda: subprocess.run(command, check=True))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    report.write_text(f"{elapsed} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}")


if __name__ == "__main__":
    launch(Path(sys.argv[1]), sys.argv[2:])
