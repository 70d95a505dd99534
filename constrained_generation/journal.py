"""Keeps a language model's replies on disk as they arrive, so that none is paid for twice."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from constrained_generation.errors import HidecError

HEADER = b'{"hidec": "replies", "format_version": 1}\n'


class ReplyJournal:
    """A line of JSON per reply, under the digest of its question. It holds no question."""

    def __init__(self, file: BinaryIO) -> None:
        self.replies: dict[str, str] = {}
        self._file = file
        self._lock = threading.Lock()
        for line in file:
            with suppress(ValueError):  # A kill may have cut this line short.
                digest, reply = json.loads(line)
                self.replies[digest] = reply

    def add(self, digest: str, reply: str) -> None:
        """The line break comes first, which ends a line that was cut short."""
        with self._lock:
            self.replies[digest] = reply
            self._file.write(b"\n" + json.dumps([digest, reply]).encode())
            self._file.flush()
            os.fsync(self._file.fileno())


@contextmanager
def open_journal(path: str | os.PathLike[str]) -> Iterator[ReplyJournal]:
    """Any other file at `path` is an error, and stays as it is."""
    with open(path, "a+b") as file:
        file.seek(0)
        header = file.read(len(HEADER))
        if not header:
            file.write(HEADER)
            file.flush()
        elif header != HEADER:
            raise HidecError(f"{path} is no journal of replies that this release can read. Move it away.")
        yield ReplyJournal(file)
