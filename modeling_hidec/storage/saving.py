"""Writes a model with its record and its card, whole or not at all."""

import json
from pathlib import Path
from typing import Any

from hub_cards.authorship import is_edited
from hub_cards.uploading import CARD
from modeling_hidec.manifest.code import ENDPOINT_FILES
from modeling_hidec.manifest.own_files import RECORD_FILE
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.storage.example import example_answer
from modeling_hidec.storage.folders import OutputFolder
from modeling_hidec.storage.records import checkpoint_card, read_record


def save_checkpoint(model: HierarchicalClassifier, record: dict[str, Any], workspace: OutputFolder) -> None:
    """An edited card stays as it is, and so do the endpoint's files."""
    card = workspace.output / CARD
    with workspace.writing() as draft:
        model.save_pretrained(draft)
        if record:
            record = record | {"example": example_answer(model)}
            (draft / RECORD_FILE).write_text(json.dumps(record, indent=2) + "\n", "utf-8")
        if not (card.exists() and is_edited(card.read_text("utf-8", "replace"))):
            (draft / CARD).write_text(checkpoint_card(draft), "utf-8", "replace")
        for name in ENDPOINT_FILES:
            if (workspace.output / name).exists():
                (draft / name).unlink()
    model.name_or_path = str(workspace.output)
    model.folder = workspace.output


def record_of(model: HierarchicalClassifier) -> dict[str, Any]:
    """What training recorded in the checkpoint that the model came from, if anything."""
    return read_record(model.folder) if model.folder else {}


def public_name(source: str) -> str:
    """A record may be published, so it names a local folder by its last part alone."""
    return Path(source).resolve().name if Path(source).exists() else source
