"""Runs the learner in a process of low priority, so that the server stays quick and never imports torch."""

import os
import queue
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from constrained_generation.errors import HidecError
from modeling_hidec.tasks.workbench.project import Project

NICENESS = 5
IDLE_SECONDS = 0.5


class Worker:
    """The server's end. The two share the database, and a pipe on which the server names the texts that are open."""

    def __init__(self, project: Project, encoder: str | None) -> None:
        self._project = project
        self._command = [sys.executable, "-P", "-m", __name__, str(project.folder), encoder or ""]
        self.start()

    def start(self) -> None:
        self._project.set(failure=None, activity="starting")
        priority = getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)  # On Windows.
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, bufsize=0, creationflags=priority, process_group=0
        )

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def ask_about(self, text: int) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # `failure` tells of a process that has ended.
            self._process.stdin.write(b"%d\n" % text)

    @property
    def failure(self) -> str | None:
        if self._process.poll() is None:
            return None
        return self._project.get("failure") or "It ended unexpectedly, perhaps for lack of memory."


def _listen(pipe: int, wanted: queue.SimpleQueue[int]) -> None:
    """The pipe closes however the server ends, and this process must not outlive it."""
    with open(pipe, "rb", buffering=0) as lines:
        for line in lines:
            wanted.put(int(line))
    os._exit(0)


def _work(project: Project, encoder: str | None) -> None:
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    wanted: queue.SimpleQueue[int] = queue.SimpleQueue()
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # On Windows, a read of standard input can block loading a library.
    threading.Thread(target=_listen, args=[pipe, wanted], daemon=True).start()
    from transformers.utils import logging

    from modeling_hidec.tasks.workbench.learner import Learner

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    learner = Learner(project, encoder)
    is_busy = True
    while True:
        texts = []
        with suppress(queue.Empty):
            texts.append(wanted.get(block=not is_busy, timeout=IDLE_SECONDS))
            while True:
                texts.append(wanted.get_nowait())
        try:
            is_busy = learner.step(texts)
        except (HidecError, OSError) as error:
            project.set(failure=str(error))
            return


if __name__ == "__main__":
    _work(Project(Path(sys.argv[1])), sys.argv[2] or None)
