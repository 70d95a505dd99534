"""The finished windows of one process's predictions, kept so that a killed run can resume."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Self

from filelock import FileLock, Timeout

from constrained_generation.errors import HidecError

DISPOSABLE_BYTES = 2**20
"""After a user's mistake, a journal up to this size is deleted. It holds some thousands of answers."""
MAX_HEADER_BYTES = 200


class Journal:
    """A file of entries. Each is a header line with a window's digest and size, and then the window's output."""

    def __init__(self, output: str | os.PathLike[str], process: int) -> None:
        self.output = output
        self.folder = Path(f"{os.fspath(output)}.partial")
        self._path = self._path_of(process)
        self._lock_path = self.folder / f"{process}.lock"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)  # The output may be private.
            self._stack.enter_context(FileLock(self._lock_path, timeout=0))
            self._path.touch()
            self._file = self._stack.enter_context(self._path.open("r+b"))
        except Timeout as error:
            raise HidecError(f"Another run is writing {self.output}. Wait, or choose another output.") from error
        except OSError as error:
            raise HidecError(f"Cannot write {self.output}, which needs {self.folder}: {error.strerror}.") from error
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        """Leave the journal and its folder behind only if they hold work that is worth resuming."""
        self._stack.close()
        self._lock_path.unlink(missing_ok=True)
        disposable_bytes = DISPOSABLE_BYTES if isinstance(error, HidecError) else 0
        with suppress(OSError):
            if self._path.exists() and self._path.stat().st_size <= disposable_bytes:
                self._path.unlink()
            self.folder.rmdir()  # Fails, as it should, while any journal is left in it.

    def skip(self, digest: str) -> bool:
        """Pass over the next entry if it is whole and has this digest. Otherwise drop it and all that follow."""
        start = self._file.tell()
        if _read_entry(self._file, digest) is not None:
            return True
        self._file.seek(start)
        self._file.truncate()
        return False

    def add(self, digest: str, output: bytes) -> None:
        header = f"{digest} {len(output)}\n".encode()
        self._file.write(header + output)
        self._file.flush()
        os.fsync(self._file.fileno())

    def gather(self, digests: list[str], processes: int) -> Iterator[bytes]:
        """The windows' outputs in order, from the journals of all processes, which took the windows in turn."""
        mismatch = f"The processes must all see the same model, rows and folder {self.folder}."
        paths = [self._path_of(process) for process in range(processes)]
        if not all(path.exists() for path in paths):
            raise HidecError(mismatch)
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("rb")) for path in paths]
            for number, digest in enumerate(digests):
                output = _read_entry(files[number % processes], digest)
                if output is None:
                    raise HidecError(mismatch)
                yield output

    def clear(self) -> None:
        """Delete the journals of all processes."""
        self._file.close()
        for path in self.folder.glob("*.windows"):
            path.unlink()

    def _path_of(self, process: int) -> Path:
        return self.folder / f"{process}.windows"


def _read_entry(file: BinaryIO, digest: str) -> bytes | None:
    """The output in the next entry, or `None` if the entry is cut off or has another digest."""
    header = file.readline(MAX_HEADER_BYTES)
    if not header.endswith(b"\n"):
        return None
    saved_digest, _, size = header.removesuffix(b"\n").partition(b" ")
    if saved_digest != digest.encode() or not size.isdigit():
        return None
    output = file.read(int(size))
    return output if len(output) == int(size) else None
