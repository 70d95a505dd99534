"""Keeps the finished parts of a long job on disk as they arrive, so that a killed run does not repeat them."""

import json
import os
import threading
from contextlib import suppress
from typing import Any

from constrained_generation.errors import HidecError


class Journal:
    """A line of JSON for each result, under a digest of all that it depends on. Only the digests are kept in memory.

    Any other file at `path`, also a journal of another `kind`, is an error, and stays as it is.
    """

    def __init__(self, path: str | os.PathLike[str], kind: str) -> None:
        self._file = open(path, "a+b")  # noqa: SIM115
        self._lock = threading.Lock()
        self._places: dict[str, int] = {}
        header = json.dumps({"hidec": kind, "format_version": 1}).encode() + b"\n"
        self._file.seek(0)
        found = self._file.read(len(header))
        if found and found != header:
            self.close()
            raise HidecError(f"{path} is no journal of {kind} that this release can read. Move it away.")
        place = len(header)
        for line in self._file:
            with suppress(ValueError):  # A kill may have cut this line short.
                digest, _ = json.loads(line)
                self._places[digest] = place
            place += len(line)
        if not found:
            self._file.write(header)
            self._file.flush()

    def __len__(self) -> int:
        return len(self._places)

    def __contains__(self, digest: str) -> bool:
        return digest in self._places

    def __getitem__(self, digest: str) -> Any:
        with self._lock:
            self._file.seek(self._places[digest])
            return json.loads(self._file.readline())[1]

    def add(self, digest: str, result: Any) -> None:
        """The line break comes first, which ends a line that was cut short."""
        with self._lock:
            place = self._file.seek(0, os.SEEK_END) + 1
            self._file.write(b"\n" + json.dumps([digest, result]).encode())
            self._file.flush()
            os.fsync(self._file.fileno())
            self._places[digest] = place

    def close(self) -> None:
        self._file.close()
