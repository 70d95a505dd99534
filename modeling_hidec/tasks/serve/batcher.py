"""Lets concurrent requests share the model's batches."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

from modeling_hidec.core.decisions import Answer
from modeling_hidec.core.input_rows import Row

BATCH_ROWS = 256
"""Requests join a batch up to this size. A larger request is a batch of its own."""
SMALL_BATCH_ROWS = 32
"""From this size on, a batch gains little by growing."""
PATIENCE = 0.2
"""After a batch, the model waits for that batch's clients to come back, for at most this share of its duration."""
REQUEST_SECONDS = 0.001
"""The model waits this much longer for each client of a batch: the time to send an answer and read a request."""

Answers = list[list[Answer]]


class QueueFullError(Exception):
    pass


class Job(NamedTuple):
    rows: list[Row]
    options: dict[str, Any]
    result: asyncio.Future[Answers]


class Batcher:
    """The model runs on one thread. What arrives while it works becomes the next batch."""

    def __init__(self, predict: Callable[..., Answers], max_queue: int) -> None:
        self.waiting_rows = 0
        self._predict = predict
        self._max_queue = max_queue
        self._waiting: list[Job] = []
        self._arrival = asyncio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with ThreadPoolExecutor(1) as thread:
            worker = asyncio.create_task(self._work(thread))
            try:
                yield
            finally:
                worker.cancel()

    async def predict(self, rows: list[Row], options: dict[str, Any]) -> Answers:
        """The model's `predict`. The rows must be as `input_rows` gives them, so that none affects another."""
        self._check_room(len(rows))
        return await self._queued(rows, options)

    async def predict_in_parts(self, rows: list[Row], options: dict[str, Any]) -> Answers:
        """For any number of rows. Other requests get their turns between the parts, but cannot crowd one out."""
        size = min(BATCH_ROWS, self._max_queue)
        self._check_room(min(size, len(rows)))
        answers = []
        for first in range(0, len(rows), size):
            answers += await self._queued(rows[first : first + size], options)
        return answers

    def _check_room(self, rows: int) -> None:
        if self.waiting_rows + rows > self._max_queue:
            raise QueueFullError

    async def _queued(self, rows: list[Row], options: dict[str, Any]) -> Answers:
        job = Job(rows, options, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        self.waiting_rows += len(rows)
        self._arrival.set()
        return await job.result

    async def _work(self, thread: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._until_waiting(1)
            jobs = self._next_batch()
            start = loop.time()
            outcomes = await loop.run_in_executor(thread, self._outcomes, jobs)
            for job, outcome in zip(jobs, outcomes, strict=True):
                if job.result.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    job.result.set_exception(outcome)
                else:
                    job.result.set_result(outcome)

            # Otherwise the clients would take turns in two groups, and every batch would be half as large.
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE * (loop.time() - start) + REQUEST_SECONDS * len(jobs)):
                    await self._until_waiting(len(self._waiting) + len(jobs))

    async def _until_waiting(self, jobs: int) -> None:
        """Until this many jobs wait, or enough rows for a good batch."""
        while len(self._waiting) < jobs and self.waiting_rows < SMALL_BATCH_ROWS:
            self._arrival.clear()
            await self._arrival.wait()

    def _next_batch(self) -> list[Job]:
        """The oldest job, and those with the same options that fit beside it."""
        oldest, *others = self._waiting
        batch = [oldest]
        size = len(oldest.rows)
        self._waiting = []
        for job in others:
            if job.options == oldest.options and size + len(job.rows) <= BATCH_ROWS:
                batch.append(job)
                size += len(job.rows)
            else:
                self._waiting.append(job)
        self.waiting_rows -= size
        return batch

    def _outcomes(self, jobs: list[Job]) -> list[Answers | Exception]:
        """A batch that fails is halved until the jobs at fault stand alone."""
        rows = [row for job in jobs for row in job.rows]
        try:
            answers = iter(self._predict(rows, **jobs[0].options))
            return [list(islice(answers, len(job.rows))) for job in jobs]
        except Exception as error:
            if len(jobs) == 1:
                return [error]
        half = len(jobs) // 2
        return self._outcomes(jobs[:half]) + self._outcomes(jobs[half:])
