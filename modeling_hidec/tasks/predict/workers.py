"""Gives the other cores to a model whose time goes to many small steps. Threads would wait for each other.

A worker is a plain process that ends with its input. A pool of `multiprocessing` would run the user's script again,
could not start inside another pool, and would outlive a killed run.
"""

import os
import pickle
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from queue import SimpleQueue

from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.input_rows import TextRow

MOST_WORKERS = 3
"""More would wait for the main process, which reads and writes every row."""
SECONDS_ALONE = 1.0
"""A run that is over sooner starts no process."""
WINDOWS_PER_WORKER = 2
"""One to work on, and the next."""

Assess = Callable[[list[TextRow]], list[Verdict]]


class Workers(ExitStack):
    """Processes that each have a copy of `assess`. What none of them is free for, or fails at, is done in this one."""

    def __init__(self, assess: Assess, cores: int) -> None:
        super().__init__()
        self.count = min(cores - 1, MOST_WORKERS)
        self._assess = assess
        self._start = time.monotonic()
        self._busy: list[Future[list[bytes]]] = []
        self._idle: SimpleQueue[tuple[subprocess.Popen[bytes], bytes]] = SimpleQueue()
        """Each with what it must be sent before its next rows."""

    def submit(self, rows: list[TextRow]) -> Future[list[bytes]]:
        """Each row's verdict, pickled."""
        self._busy = [future for future in self._busy if not future.done()]
        has_room = len(self._busy) < WINDOWS_PER_WORKER * self.count
        if rows and has_room and time.monotonic() - self._start >= SECONDS_ALONE:
            self._busy.append(self._threads.submit(self._ask, rows))
            return self._busy[-1]
        future: Future[list[bytes]] = Future()
        future.set_result(_pickled(self._assess, rows))
        return future

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        """One to talk to each worker."""
        from threadpoolctl import threadpool_limits  # An export runs without it.

        self.enter_context(threadpool_limits(1))
        threads = ThreadPoolExecutor(self.count)
        self.callback(threads.shutdown, cancel_futures=True)
        one_core = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
        environment = os.environ | one_core | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-m", __name__]
        copy = pickle.dumps(self._assess)
        for _ in range(self.count):
            pipe = subprocess.PIPE
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
            self.callback(_end, worker)
            self._idle.put((worker, copy))
        return threads

    def _ask(self, rows: list[TextRow]) -> list[bytes]:
        worker, opening = self._idle.get()
        assert worker.stdin and worker.stdout
        try:
            worker.stdin.writelines([opening, pickle.dumps(rows)])
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        except Exception:  # If the rows are at fault, the user hears of it from here.
            worker.kill()
            return _pickled(self._assess, rows)
        finally:
            self._idle.put((worker, b""))


def _pickled(assess: Assess, rows: list[TextRow]) -> list[bytes]:
    return list(map(pickle.dumps, assess(rows)))


def _end(worker: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), worker:
        worker.kill()


def _work() -> None:
    assess = pickle.load(sys.stdin.buffer)
    warnings.simplefilter("error", UserWarning)  # The main process then takes over, and shows it.
    while True:
        pickle.dump(_pickled(assess, pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _work()
