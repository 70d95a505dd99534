"""The folder in which a run keeps its caches and state, and from which the finished checkpoint moves into place."""

import os
import shutil
from pathlib import Path
from typing import Any, Self

import torch
from filelock import FileLock, Timeout

from constrained_generation.errors import HidecError

from ..configuration_base import TAXONOMY_FILE
from ..outputs import replacing

LOCK_FILE = "hidec.lock"


class Workspace:
    """`OUTPUT.partial`, beside the output. Only the main process calls the methods that write."""

    def __init__(self, output: str | os.PathLike[str], overwrite: bool) -> None:
        self.output = Path(output).resolve()
        self.folder = Path(f"{self.output}.partial")
        self.overwrite = overwrite
        self._state = self.folder / "state.pt"
        self._lock = FileLock(self.folder / LOCK_FILE, timeout=0)

    def __enter__(self) -> Self:
        try:
            self.claim()
        except BaseException:
            self.release()
            raise
        return self

    def __exit__(self, *details: object) -> None:
        self.release()

    def claim(self) -> None:
        """Fail now if the checkpoint could not be delivered later."""
        self._check_output()
        if self.folder.exists() and not _is_empty(self.folder) and not (self.folder / LOCK_FILE).exists():
            raise HidecError(f"Training needs {self.folder} for its own files. Move it, or choose another output.")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout as error:
            raise HidecError(f"Another run is training into {self.output}. Wait, or choose another output.") from error
        except OSError as error:
            raise HidecError(f"Cannot write {self.folder}: {error.strerror}. Choose another output.") from error

    def begin(self, fingerprint: str) -> None:
        """Keep what an earlier run left only if it had this `fingerprint`."""
        record = self.folder / "fingerprint"
        if record.exists() and record.read_text() == fingerprint:
            return
        if self._state.exists() and not self.overwrite:
            raise HidecError(
                f"{self.folder} holds an unfinished run with other data, settings or processes. Repeat its command to "
                "resume it, or add --overwrite to start again."
            )
        self._clear()
        record.write_text(fingerprint)

    def load_state(self) -> dict[str, Any] | None:
        return torch.load(self._state, "cpu", weights_only=True) if self._state.exists() else None

    def save_state(self, state: dict[str, Any]) -> None:
        with replacing(self._state) as draft:
            torch.save(state, draft)

    def stage(self) -> Path:
        """An empty folder in which to write the checkpoint."""
        staged = self.folder / "checkpoint"
        shutil.rmtree(staged, ignore_errors=True)
        staged.mkdir()
        return staged

    def deliver(self, staged: Path) -> None:
        """Move the checkpoint into place. The output is whole or absent at every moment."""
        self._check_output()
        if self.output.exists():
            shutil.rmtree(self.folder / "replaced", ignore_errors=True)
            self.output.rename(self.folder / "replaced")
        staged.rename(self.output)
        self._clear()

    def release(self) -> None:
        """Unlock the folder, and remove it unless it holds work to resume."""
        if self._lock.is_locked:
            has_work = self._state.exists() or any(self.folder.glob("*.states"))
            if not has_work:
                self._clear()
            self._lock.release()
            if not has_work:
                shutil.rmtree(self.folder, ignore_errors=True)

    def _clear(self) -> None:
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name != LOCK_FILE:
                path.unlink()

    def _check_output(self) -> None:
        output = self.output
        if os.path.ismount(output) or Path.cwd().is_relative_to(output):
            raise HidecError(f"{output} is a mount point or the working folder. Name a new folder inside it.")
        if not output.exists() or _is_empty(output):
            return
        if not ((output / "config.json").exists() and (output / TAXONOMY_FILE).exists()):
            raise HidecError(
                f"{output} exists and is not a checkpoint, so it is never replaced. Choose another output."
            )
        if not self.overwrite:
            raise HidecError(
                f"{output} already holds a model. Choose another output, or add --overwrite to replace it."
            )


def _is_empty(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())
