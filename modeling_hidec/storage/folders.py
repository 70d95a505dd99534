"""Writes a folder whole or not at all, and leaves the user's own files in it alone."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from constrained_generation.errors import HidecError
from modeling_hidec.manifest.parts import CONFIG_FILE, EXPORT_FILE, checkpoint_files, export_files
from modeling_hidec.storage.files import explaining_full_disk, move_into_place

LOCK_FILE = "hidec.lock"
MARK_FILE = "hidec.partial"
"""Shows that a working folder is hidec's. The lock cannot, because on Windows its file goes when it is released."""
OWN_MARKS = (LOCK_FILE, MARK_FILE)
WEIGHT_SUFFIXES = (".safetensors", ".onnx")


@dataclass(frozen=True)
class FolderKind:
    """What `--overwrite` may replace."""

    title: str
    digests_file: str
    """It is replaced first, so a folder that is half old and half new never opens."""
    own_files: Callable[[Path], set[str]]


CHECKPOINT = FolderKind("a model", CONFIG_FILE, checkpoint_files)
EXPORT = FolderKind("an export", EXPORT_FILE, export_files)


class OutputFolder:
    """The work is done in `OUTPUT.partial`, under a lock. Without a `kind`, the output must be new or empty."""

    def __init__(self, output: str | os.PathLike[str], kind: FolderKind | None = None, overwrite: bool = False) -> None:
        self.output = Path(output).resolve()
        self.folder = Path(f"{self.output}.partial")
        self.kind = kind
        self.overwrite = overwrite
        self._finished = self.folder / "finished"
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
        """Fail now if the result could not be delivered later."""
        if not _is_free(self.folder) and not any((self.folder / name).exists() for name in OWN_MARKS):
            raise HidecError(f"hidec needs {self.folder} for its own files. Move it, or choose another output.")
        if os.path.ismount(self.output) or Path.cwd().is_relative_to(self.output):
            raise HidecError(f"{self.output} is a mount point or the working folder. Name a new folder inside it.")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            (self.folder / MARK_FILE).touch()
        except Timeout as error:
            raise HidecError(f"Another run is writing {self.output}. Wait, or choose another output.") from error
        except OSError as error:
            raise HidecError(f"Cannot write {self.folder}: {error.strerror}. Choose another output.") from error
        if self._finished.exists() and self.kind and self.kind.own_files(self.output):
            self._replace_files(self.kind)  # An earlier run was killed in the middle of this.
        self._check_output()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """An empty folder to fill. Its files reach the output only if the block succeeds."""
        draft = self.folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            with explaining_full_disk(self.output):
                draft.mkdir()
                yield draft
                self.deliver(draft)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def deliver(self, draft: Path) -> None:
        self._check_output()
        if not self.output.exists():
            draft.rename(self.output)
        elif self.kind and self.kind.own_files(self.output):
            draft.rename(self._finished)
            self._replace_files(self.kind)
        else:
            shutil.copymode(self.output, draft)
            self.output.rmdir()
            draft.rename(self.output)
        self.clear()

    def has_work(self) -> bool:
        """Whether a later run could carry on from what is in the working folder."""
        return self._finished.exists()

    def release(self) -> None:
        """Unlock the working folder, and remove it unless it has work to carry on from."""
        if not self._lock.is_locked:
            return
        is_needed = self.has_work()
        if not is_needed:
            self.clear()
        self._lock.release()
        if not is_needed:
            shutil.rmtree(self.folder, ignore_errors=True)

    def clear(self) -> None:
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in OWN_MARKS:
                path.unlink()

    def _replace_files(self, kind: FolderKind) -> None:
        """Each step can be repeated, so a later run can finish the job."""
        names = {file.name for file in self._finished.iterdir()}
        if kind.digests_file in names:
            outdated = kind.own_files(self.output) - names
            for name in outdated:
                (self.output / name).unlink()
        # The weights come last, since their digest is what keeps a half-replaced folder from opening.
        for name in sorted(names, key=lambda name: (name != kind.digests_file, name.endswith(WEIGHT_SUFFIXES), name)):
            move_into_place(self._finished / name, self.output / name)
        self._finished.rmdir()

    def _check_output(self) -> None:
        if _is_free(self.output):
            return
        if self.kind is None:
            raise HidecError(f"{self.output} already exists. Remove it, or choose another output.")
        if not self.kind.own_files(self.output):
            raise HidecError(
                f"{self.output} already exists and is not {self.kind.title} of hidec's, so it is never replaced. "
                "Choose another output."
            )
        if not self.overwrite:
            raise HidecError(
                f"{self.output} already holds {self.kind.title}. Choose another output, or add --overwrite to "
                "replace it."
            )


def _is_free(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))
