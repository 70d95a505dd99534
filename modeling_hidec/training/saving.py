"""Writes a model with its record and its card, whole or not at all."""

import json
import shutil
from pathlib import Path
from typing import Any

from hub_cards.authorship import is_edited
from hub_cards.uploading import CARD

from ..classifier import HierarchicalClassifier
from ..publishing.cards import RECORD_FILE, checkpoint_card, read_json
from .workspace import Workspace

FORMAT_VERSION = 1


def save_checkpoint(
    model: HierarchicalClassifier, record: dict[str, Any], workspace: Workspace, keep_files: bool = False
) -> None:
    """With `keep_files`, whatever else the output holds stays in it."""
    staged, old_card = workspace.stage(), workspace.output / CARD
    if keep_files:
        shutil.copytree(workspace.output, staged, symlinks=False, dirs_exist_ok=True)
    model.save_pretrained(staged)
    if record:
        (staged / RECORD_FILE).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
    kept = old_card.read_text("utf-8", "replace") if old_card.exists() else None
    (staged / CARD).write_text(kept if kept and is_edited(kept) else checkpoint_card(staged), "utf-8", "replace")
    workspace.deliver(staged)
    model.name_or_path = str(workspace.output)


def record_of(model: HierarchicalClassifier) -> dict[str, Any]:
    """What training recorded in the folder that the model came from, if anything."""
    file = Path(model.name_or_path, RECORD_FILE)
    return read_json(file) if model.name_or_path and file.is_file() else {}


def public_name(source: str) -> str:
    """A record may be published, so it names a local folder by its last part alone."""
    return Path(source).resolve().name if Path(source).exists() else source
