"""What the speed benchmarks share."""

import ctypes
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Mapping, Sequence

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
    """The minutes and the peak GiB of a process."""
    start, arguments = time.monotonic(), [str(part) for part in command]
    _, status, usage = os.wait4(os.posix_spawn(arguments[0], arguments, os.environ | variables), 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(arguments)}")
    return (time.monotonic() - start) / 60, usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
