"""A checkpoint's output folder, with the caches and the state that a killed training resumes from."""

import os
import zipfile
from dataclasses import dataclass
from typing import Any

import torch

from constrained_generation.errors import HidecError
from modeling_hidec.manifest.parts import RECORD_FILE, checkpoint_files
from modeling_hidec.storage.files import replacing
from modeling_hidec.storage.folders import CHECKPOINT, OutputFolder


class Workspace(OutputFolder):
    """Only the main process calls the methods that write."""

    def __init__(self, output: str | os.PathLike[str], overwrite: bool) -> None:
        super().__init__(output, CHECKPOINT, overwrite)
        self._state = self.folder / "state.pt"

    def claim(self) -> None:
        super().claim()
        record = self.output / RECORD_FILE
        if record.exists() and RECORD_FILE not in checkpoint_files(self.output):
            raise HidecError(f"{record} is not hidec's record of a training, which needs that name. Move it away.")

    def begin(self, fingerprint: str) -> None:
        """Keep what an earlier run left only if it is whole and had this `fingerprint`."""
        record = self.folder / "fingerprint"
        is_same_run = record.exists() and record.read_text("utf-8", "replace") == fingerprint
        if is_same_run and not self._is_state_damaged():
            return
        if is_same_run and not self.overwrite:
            raise HidecError(f"{self._state} is damaged, so the run cannot resume. Add --overwrite to start again.")
        if self._state.exists() and not self.overwrite:
            raise HidecError(
                f"{self.folder} holds an unfinished run with other data, settings or processes. Repeat its command to "
                "resume it, or add --overwrite to start again."
            )
        self.clear()
        record.write_text(fingerprint, "utf-8")

    def load_state(self) -> dict[str, Any] | None:
        return torch.load(self._state, "cpu", weights_only=True) if self._state.exists() else None

    def save_state(self, state: dict[str, Any]) -> None:
        with replacing(self._state) as draft, draft.open("wb") as file:
            torch.save(state, file)  # Given a name, torch would not say why a write failed.

    def has_work(self) -> bool:
        return super().has_work() or self._state.exists() or any(self.folder.glob("*.states"))

    def _is_state_damaged(self) -> bool:
        """torch saves a zip archive, and does not verify its checksums when it loads one."""
        if not self._state.exists():
            return False
        try:
            with zipfile.ZipFile(self._state) as archive:
                return archive.testzip() is not None
        except (zipfile.BadZipFile, OSError, ValueError):
            return True


@dataclass(frozen=True)
class Resumption:
    """Where a loop starts from and saves to. On small data a run has two loops, of which the first is a trial."""

    workspace: Workspace
    save_every: float
    state: dict[str, Any] | None
    trial: Any = None
    """The first loop's result, which is saved with the second's state."""

    def save_state(self, state: dict[str, Any]) -> None:
        self.workspace.save_state(state | {"trial": self.trial})
