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

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def keep_allocator_warm() -> None:
    """Have glibc reuse freed memory, as in a long-running process. Otherwise page faults are most of what is timed."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each contender returns its own time. They take turns, after one round that is not counted."""
    times = [[run() for run in contenders.values()] for _ in range(rounds + 1)][1:]
    return {name: statistics.median(own) for name, own in zip(contenders, zip(*times, strict=True), strict=True)}


def measure(command: Sequence[object], **variables: str) -> tuple[float, float]:
    """The minutes and the peak GiB of a process. A small one starts it, as a child inherits its parent's peak."""
    with tempfile.NamedTemporaryFile("r") as report:
        starter = [sys.executable, __file__, report.name, *map(str, command)]
        subprocess.run(starter, env=os.environ | variables, check=True)
        took, peak = map(float, report.read().split())
    return took / 60, peak / (2**30 if sys.platform == "darwin" else 2**20)


if __name__ == "__main__":
    elapsed = seconds(lambda: subprocess.run(sys.argv[2:], check=True))
    Path(sys.argv[1]).write_text(f"{elapsed} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}")
