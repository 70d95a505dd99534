"""Gives the other cores to a model whose time goes to many small steps. Threads would wait for each other."""

import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from threadpoolctl import threadpool_limits

from modeling_hidec.core.automation import Verdict
from modeling_hidec.core.input_rows import TextRow

MOST_WORKERS = 3
"""More would wait for the main process, which reads and writes every row."""
SECONDS_ALONE = 1.0
"""A run that is over sooner starts no process."""
WINDOWS_PER_WORKER = 2
"""One to work on, and the next."""

Assess = Callable[[list[TextRow]], list[Verdict]]
Packed = tuple[list[bytes], list[Warning | str]]
"""Each row's verdict, and any warnings."""

_of_this_worker: list[Assess] = []


class Workers(ExitStack):
    """Processes that each have a copy of `assess`. What none of them is free for is done in this one."""

    def __init__(self, assess: Assess, cores: int) -> None:
        super().__init__()
        self.count = min(cores - 1, MOST_WORKERS)
        self._assess = assess
        self._start = time.monotonic()
        self._busy: list[Future[Packed]] = []

    def submit(self, rows: list[TextRow]) -> Future[Packed]:
        self._busy = [future for future in self._busy if not future.done()]
        has_room = len(self._busy) < WINDOWS_PER_WORKER * self.count
        if rows and has_room and time.monotonic() - self._start >= SECONDS_ALONE:
            self._busy.append(self._pool.submit(_in_worker, rows))
            return self._busy[-1]
        future: Future[Packed] = Future()
        future.set_result((list(map(pickle.dumps, self._assess(rows))), []))
        return future

    @cached_property
    def _pool(self) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor  # Unlike Python's own, it does not run a script again.

        self.enter_context(threadpool_limits(1))
        main, _ = map(self.enter_context, Pipe(duplex=False))
        pool = ProcessPoolExecutor(self.count, initializer=_begin, initargs=[self._assess, main])
        self.callback(pool.shutdown, kill_workers=True)
        return pool


def _begin(assess: Assess, main: Connection) -> None:
    threadpool_limits(1)
    _of_this_worker.append(assess)
    threading.Thread(target=_end_with, args=[main], daemon=True).start()


def _end_with(main: Connection) -> None:
    """The pipe closes however the main process ends."""
    wait([main])
    os._exit(1)


def _in_worker(rows: list[TextRow]) -> Packed:
    [assess] = _of_this_worker
    with warnings.catch_warnings(record=True) as caught:
        return list(map(pickle.dumps, assess(rows))), [own.message for own in caught]
