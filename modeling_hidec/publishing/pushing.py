"""Pushes a folder, or a model in memory, to the Hub."""

import filecmp
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.options import documents_options, take
from hub_cards.authorship import is_edited
from hub_cards.uploading import CARD, Destination, UploadError
from modeling_hidec.manifest.own_files import RECORD_FILE
from modeling_hidec.progress import Progress
from modeling_hidec.publishing.contents import contents_of
from modeling_hidec.publishing.options import HubOptions
from modeling_hidec.storage.card_options import CardOptions

WEIGHTS_FILE = "model.safetensors"
COMMIT_OPTIONS = ("commit_message", "commit_description", "create_pr")


@documents_options(HubOptions, CardOptions)
def push(folder: str | os.PathLike[str], repo_id: str, *, token: str | None = None, **options: Any) -> str:
    """Publish a checkpoint, or a folder from `hidec dataset` or `hidec metric`, in one commit. Returns its URL.

    A new repository is private unless `private=False` is given. One that exists stays as it is.

    Args:
        token: A Hugging Face token that may write. By default the one that you are logged in with.
    """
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
    if edited_card is not None:
        if given != CardOptions():
            warnings.warn(f"{folder / CARD} is edited, so add the licence and language to it yourself.", stacklevel=3)
        contents = contents._replace(make_card=lambda _: edited_card)

    destination = Destination(repo_id, contents.repo_type, hub.private, hub.revision, token)
    with _as_hidec_error():
        full_id = destination.prepare(bool(commit.get("create_pr")))
        _say_who_can_read(destination, full_id, contents.revealed, progress)
        return destination.upload(full_id, contents.files, contents.make_card, hub.replace_card, **commit)


def check_access(repo_id: str, hub: HubOptions, progress: Progress) -> None:
    """Fail unless a model may be pushed. This creates the repository, which is the only sure check."""
    destination = Destination(repo_id, "model", hub.private, hub.revision)
    with _as_hidec_error():
        _say_who_can_read(destination, destination.prepare(), "", progress)


def _say_who_can_read(destination: Destination, repo_id: str, revealed: str, progress: Progress) -> None:
    if destination.is_private(repo_id):
        progress.say(f"{repo_id} is private. To let anyone read it, make it public in its settings on the Hub.")
    else:
        warnings.warn(f"{repo_id} is public, so anyone can read it. {revealed}".strip(), stacklevel=4)


def push_model(model: Any, repo_id: str, token: str | bool | None = None, **options: Any) -> str:
    """Implements `model.push_to_hub`."""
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


@contextmanager
def _as_hidec_error() -> Iterator[None]:
    try:
        yield
    except UploadError as error:
        raise HidecError(str(error)) from error
