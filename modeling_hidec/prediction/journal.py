"""The finished windows of one process's predictions, kept so that a killed run can resume."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Self

from filelock import FileLock, Timeout

from constrained_generation.errors import HidecError

LITTLE = 2**20
"""Bytes: some thousands of answers."""


class Journal:
    """A file of entries, each a line with a window's digest and size, and then its output."""

    def __init__(self, output: str | os.PathLike[str], process: int) -> None:
        self.output, self.folder = output, Path(f"{os.fspath(output)}.partial")
        self._path, self._lock_path = self.folder / f"{process}.windows", self.folder / f"{process}.lock"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(0o700, exist_ok=True)  # The output may be private.
            self._stack.enter_context(FileLock(self._lock_path, timeout=0))
            self._path.touch()
            self._file = self._stack.enter_context(self._path.open("r+b"))
        except Timeout as error:
            raise HidecError(f"Another run is writing {self.output}. Wait, or choose another output.") from error
        except OSError as error:
            raise HidecError(f"Cannot write {self.output}, which needs {self.folder}: {error.strerror}.") from error
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        """Without work to resume, nothing stays behind. After a user's mistake, a little work is not worth it."""
        self._stack.close()
        self._lock_path.unlink(missing_ok=True)
        with suppress(OSError):
            if self._path.exists() and self._path.stat().st_size <= LITTLE * isinstance(error, HidecError):
                self._path.unlink()
            self.folder.rmdir()

    def skip(self, digest: str) -> bool:
        """Pass over the next entry if it is whole and has this digest. Otherwise drop it and all that follow."""
        start = self._file.tell()
        if _read(self._file, digest) is not None:
            return True
        self._file.seek(start)
        self._file.truncate()
        return False

    def add(self, digest: str, output: bytes) -> None:
        self._file.write(f"{digest} {len(output)}\n".encode() + output)
        self._file.flush()
        os.fsync(self._file.fileno())

    def gather(self, digests: list[str], processes: int) -> Iterator[bytes]:
        """The outputs of all processes, which took the windows in turn."""
        with ExitStack() as stack:
            paths = [self.folder / f"{process}.windows" for process in range(processes)]
            files = [stack.enter_context(path.open("rb")) for path in paths if path.exists()]
            for number, digest in enumerate(digests):
                if len(files) < processes or (output := _read(files[number % processes], digest)) is None:
                    raise HidecError(f"The processes must all see the same model, rows and folder {self.folder}.")
                yield output

    def clear(self) -> None:
        self._file.close()
        for path in self.folder.glob("*.windows"):
            path.unlink()


def _read(file: BinaryIO, digest: str) -> bytes | None:
    found, _, size = file.readline(200).partition(b" ")
    if found != digest.encode() or not size.endswith(b"\n") or not size[:-1].isdigit():
        return None
    output = file.read(int(size))
    return output if len(output) == int(size) else None
