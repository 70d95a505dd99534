"""Pushes a folder, or a model in memory, to the Hub."""

import filecmp
import os
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from constrained_generation.options import documents_options, take
from hub_cards.authorship import CARD, is_edited
from modeling_hidec.core.predictor import Predictor
from modeling_hidec.manifest.parts import RECORD_FILE, WEIGHTS_FILE
from modeling_hidec.progress import Progress
from modeling_hidec.publishing.contents import contents_of
from modeling_hidec.publishing.options import HubOptions
from modeling_hidec.publishing.uploading import Destination
from modeling_hidec.storage.card_options import CardOptions

COMMIT_OPTIONS = ("commit_message", "commit_description", "create_pr")


@documents_options(HubOptions, CardOptions)
def push(folder: str | os.PathLike[str] | Predictor, repo_id: str, *, token: str | None = None, **options: Any) -> str:
    """Publish a checkpoint, or a folder from `hidec dataset` or `hidec metric`, in one commit. Returns its URL.

    A new repository is private unless `private=False` is given. One that exists stays as it is.

    Args:
        folder: Or a loaded model, as for its `push_to_hub`.
        token: A Hugging Face token that may write. By default the one that you are logged in with.
    """
    if not isinstance(folder, str | os.PathLike):
        return push_model(folder, repo_id, token, **options)
    card_options = take(CardOptions, options)
    hub = take(HubOptions, options, last=True)
    return push_folder(Path(folder), repo_id, hub, card_options, Progress(), token)


def push_folder(
    folder: Path,
    repo_id: str,
    hub: HubOptions,
    given: CardOptions,
    progress: Progress,
    token: str | bool | None = None,
    **commit: Any,
) -> str:
    """Returns the commit's URL. A card that the user has edited is pushed as it is, and any other is made anew."""
    contents = contents_of(folder, repo_id, given, hub.revision)
    edited_card = _edited_card(folder)
    if edited_card is not None and given != CardOptions():
        warnings.warn(f"{folder / CARD} is edited, so add the licence and language to it yourself.", stacklevel=3)
    destination = Destination(repo_id, contents.repo_type, hub, token)
    destination.prepare(progress, contents.revealed, bool(commit.get("create_pr")))
    card = contents.make_card(destination.repo_id) if edited_card is None else edited_card
    return destination.upload(contents.files, card, **commit)


def push_model(model: Any, repo_id: str, token: str | bool | None = None, **options: Any) -> str:
    """Implements `model.push_to_hub`. The code in checkpoints up to version 4 imports it from here."""
    commit = {name: options.pop(name) for name in COMMIT_OPTIONS if name in options}
    card_options = take(CardOptions, options)
    hub = take(HubOptions, options, last=True)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model.save_pretrained(scratch)
        if model.name_or_path:
            _copy_card_and_record(Path(model.name_or_path), folder)
        return push_folder(folder, repo_id, hub, card_options, Progress(), token, **commit)


def _copy_card_and_record(original: Path, saved: Path) -> None:
    """The record of the training holds scores, so it is copied only if the weights are still those that earned them."""
    record = original / RECORD_FILE
    weights = original / WEIGHTS_FILE
    if record.is_file() and weights.is_file() and filecmp.cmp(weights, saved / WEIGHTS_FILE, shallow=False):
        shutil.copy(record, saved)
    if (original / CARD).is_file():
        shutil.copy(original / CARD, saved)


def _edited_card(folder: Path) -> str | None:
    """The text of the folder's card, if the user wrote or changed it."""
    if not (folder / CARD).exists():
        return None
    text = (folder / CARD).read_text("utf-8", "replace")
    return text if is_edited(text) else None
