"""Writes a model with its record and its card, whole or not at all."""

import warnings
from typing import Any

from hub_cards.authorship import CARD, is_edited
from modeling_hidec.core.automation import SUGGESTIONS
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.manifest.code import ENDPOINT_FILES
from modeling_hidec.manifest.parts import RECORD_FILE, VERSIONS, write_json
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.storage.folders import OutputFolder
from modeling_hidec.storage.records import checkpoint_card

TEXT_CHARACTERS = 200
TRIED_LEAVES = 100
"""The first of these whose name the model can read is shown."""


def save_checkpoint(model: HierarchicalClassifier, record: dict[str, Any], workspace: OutputFolder) -> None:
    """An edited card stays as it is, and so do the endpoint's files."""
    card = workspace.output / CARD
    with workspace.writing() as draft:
        model.save_pretrained(draft)
        if record:
            version = {"format_version": VERSIONS[RECORD_FILE]}
            write_json(draft / RECORD_FILE, version | record | {"example": _example_answer(model)})
        if not (card.exists() and is_edited(card.read_text("utf-8", "replace"))):
            (draft / CARD).write_text(checkpoint_card(draft), "utf-8", "replace")
        for name in ENDPOINT_FILES:
            if (workspace.output / name).exists():
                (draft / name).unlink()
    model.name_or_path = str(workspace.output)
    model.folder = workspace.output


def _example_answer(model: Predictor) -> dict[str, Any]:
    """The model's answers to the name of a leaf. A card is published, so it quotes no training text."""
    taxonomy = model.taxonomy
    leaves = taxonomy.is_leaf.nonzero()[0][:TRIED_LEAVES]
    names = [" ".join(taxonomy.names[leaf].split())[:TEXT_CHARACTERS] for leaf in leaves]
    text = names[model.has_text(model.tokenize(names)).argmax()]
    with warnings.catch_warnings(action="ignore"):  # The user did not ask for this prediction.
        [answers] = model.predict([text], top_k=SUGGESTIONS)
    return {"text": text, "answers": [{"label": own["label"], "score": round(own["score"], 3)} for own in answers]}
