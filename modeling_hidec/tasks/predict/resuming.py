"""The processes that `accelerate launch` started, and the journal of answered windows that each keeps."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, Self

from filelock import FileLock, Timeout

from constrained_generation.errors import HidecError
from constrained_generation.journal import Journal

DISPOSABLE_BYTES = 2**20
"""After a user's mistake, a journal up to this size is deleted. It holds some thousands of answers."""
KIND = "answers"


class Journals:
    """They lie in `OUTPUT.partial`, which is left behind only if it holds work that is worth resuming."""

    def __init__(self, output: str | os.PathLike[str], process: int) -> None:
        self.output = output
        self.folder = Path(f"{os.fspath(output)}.partial")
        self._path = self.folder / f"{process}.journal"
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.folder.mkdir(mode=0o700, exist_ok=True)  # The output may be private.
            self._stack.enter_context(FileLock(self._path.with_suffix(".lock"), timeout=0))
            self.own = self._stack.enter_context(closing(Journal(self._path, KIND)))
        except Timeout as error:
            raise HidecError(f"Another run is writing {self.output}. Wait, or choose another output.") from error
        except OSError as error:
            raise HidecError(f"Cannot write {self.output}, which needs {self.folder}: {error.strerror}.") from error
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with suppress(OSError):  # On a full disk, closing fails as the last write did.
            self._stack.close()
        self._path.with_suffix(".lock").unlink(missing_ok=True)
        with suppress(OSError):
            is_small = self._path.exists() and self._path.stat().st_size <= DISPOSABLE_BYTES
            if is_small and (isinstance(error, HidecError) or not self.own):
                self._path.unlink()
            self.folder.rmdir()  # Fails, as it should, while any journal is left in it.

    def gather(self, digests: list[str], processes: int) -> Iterator[Any]:
        """The windows' results in order, from the journals of all processes, which took the windows in turn."""
        with ExitStack() as stack:
            paths = (self.folder / f"{process}.journal" for process in range(1, processes))
            journals = [self.own, *(stack.enter_context(closing(Journal(path, KIND))) for path in paths)]
            for digest, journal in zip(digests, cycle(journals)):
                if digest not in journal:
                    raise HidecError(f"The processes must all see the same model, rows and folder {self.folder}.")
                yield journal[digest]

    def clear(self) -> None:
        self.own.close()
        for path in self.folder.glob("*.journal"):
            path.unlink()


class Processes(NamedTuple):
    rank: int = 0
    """The number of this process. Process 0 is the main one."""
    total: int = 1
    device: str | None = None
    wait: Callable[[], None] = lambda: None
    """Blocks until every process has called it."""


@contextmanager
def launched() -> Iterator[Processes]:
    """Joins the group of processes. One that runs alone imports neither accelerate nor torch."""
    if os.environ.get("WORLD_SIZE", "1") == "1":
        yield Processes()
        return
    from accelerate import PartialState

    from modeling_hidec.hardware import BARRIER_TIMEOUT, launched_device

    state = PartialState(cpu=launched_device().type == "cpu", timeout=BARRIER_TIMEOUT)
    yield Processes(
        rank=state.process_index, total=state.num_processes, device=str(state.device), wait=state.wait_for_everyone
    )
    state.destroy_process_group()
