"""Pushes a folder, or a model in memory, to the Hub."""

import filecmp
import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.options import take
from hub_cards.authorship import is_edited
from hub_cards.metric_card import metric_card
from hub_cards.model_card import what_weights_reveal
from hub_cards.uploading import CARD, Destination, UploadError
from modeling_hidec.checkpoint.card_options import CardOptions
from modeling_hidec.checkpoint.records import DATA_FILE, checkpoint_card, data_set_card, read_json
from modeling_hidec.models.storage.digests import SavedDigests
from modeling_hidec.models.storage.remote_code import ENDPOINT_FILES, ENTRY_MODULE, saved_sources
from modeling_hidec.outputs.own_files import CONFIG_FILE, RECORD_FILE, checkpoint_files
from modeling_hidec.publishing.metric import metric_files
from modeling_hidec.publishing.options import HubOptions

WEIGHTS = "model.safetensors"
SLOW_TOKENIZER_FILES = ("special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model", "*.codes")


def push(folder: str | os.PathLike[str], repo_id: str, *, token: str | None = None, **options: Any) -> str:
    """Publish a checkpoint, or a folder from `hidec dataset` or `hidec metric`, in one commit. Returns its URL.

    `options` are the flags of `hidec push`, with underscores.
    """
    card, hub = take(CardOptions, options), take(HubOptions, options, last=True)
    return push_folder(Path(folder), repo_id, hub, card, token)


def push_folder(
    folder: Path, repo_id: str, hub: HubOptions, given: CardOptions, token: str | bool | None = None, **commit: Any
) -> str:
    kind, files, card = _contents(folder, repo_id, given)
    local = (folder / CARD).read_text("utf-8", "replace") if (folder / CARD).exists() else None
    if local is not None and is_edited(local):
        if given != CardOptions():
            warnings.warn(f"{folder / CARD} is edited, so add the licence and language to it yourself.", stacklevel=3)
        card = lambda _: local  # noqa: E731
    destination = Destination(repo_id, kind, hub.private or None, hub.revision, token)
    with _as_hidec_error():
        full_id = destination.prepare(bool(commit.get("create_pr")))
        revealed = what_weights_reveal(read_json(folder / CONFIG_FILE)) if kind == "model" else ""
        if revealed and not destination.is_private(full_id):
            warnings.warn(f"{full_id} is public. {revealed} For private texts, push with --private.", stacklevel=3)
        return destination.upload(full_id, files, card, hub.replace_card, **commit)


def check_access(repo_id: str, hub: HubOptions) -> None:
    """Creates the repository, which is the only sure check."""
    with _as_hidec_error():
        Destination(repo_id, "model", hub.private or None, hub.revision).prepare()


def push_model(model: Any, repo_id: str, token: str | bool | None = None, **options: Any) -> str:
    """`model.push_to_hub`. The scores in the model's folder go along only if the weights are unchanged."""

    def original(name: str) -> Path | None:
        file = Path(model.name_or_path, name)
        return file if model.name_or_path and file.is_file() else None

    commit = {
        name: options.pop(name) for name in ("commit_message", "commit_description", "create_pr") if name in options
    }
    card, hub = take(CardOptions, options), take(HubOptions, options, last=True)
    with TemporaryDirectory() as scratch:
        model.save_pretrained(scratch)
        weights, record, readme = map(original, (WEIGHTS, RECORD_FILE, CARD))
        if record and weights and filecmp.cmp(weights, Path(scratch, WEIGHTS), shallow=False):
            shutil.copy(record, scratch)
        if readme:
            shutil.copy(readme, scratch)
        return push_folder(Path(scratch), repo_id, hub, card, token, **commit)


def _contents(folder: Path, repo_id: str, given: CardOptions) -> tuple[str, dict[str, Path], Callable[[str], str]]:
    """The kind of repository, the files by name, and what makes the card. The card's facts are checked here."""

    def matching(*patterns: str) -> dict[str, Path]:
        return {file.name: file for pattern in patterns for file in sorted(folder.glob(pattern)) if file.is_file()}

    if files := metric_files(folder, repo_id):
        return "space", files, metric_card
    if (folder / DATA_FILE).exists():
        data_set_card(folder)
        splits = [f"{split}.parquet" for split in read_json(folder / DATA_FILE)["splits"]]
        return "dataset", matching(*splits, "taxonomy.json", DATA_FILE), partial(data_set_card, folder, given=given)
    code = [f"{name}.py" for name in saved_sources(folder, ENTRY_MODULE)]
    for needed in ("config.json", "taxonomy.json", "model*.safetensors", "tokenizer_config.json", *code):
        if not matching(needed):
            raise HidecError(f"{folder} is not a whole checkpoint: it lacks {needed}. Give the output of a training.")
    checkpoint_card(folder)
    digests = SavedDigests(os.fspath(folder), read_json(folder / CONFIG_FILE))
    digests.check_files(folder)
    digests.check_taxonomy(Taxonomy.from_dict(read_json(folder / "taxonomy.json")))
    names = [*sorted(checkpoint_files(folder)), *ENDPOINT_FILES, "LICENSE*"]  # No other file of the user's leaves.
    if "tokenizer.json" not in names:
        if not matching(*SLOW_TOKENIZER_FILES):
            digests.refuse("it lacks tokenizer.json")
        names += SLOW_TOKENIZER_FILES
    return "model", matching(*names), partial(checkpoint_card, folder, given=given)


@contextmanager
def _as_hidec_error() -> Iterator[None]:
    try:
        yield
    except UploadError as error:
        raise HidecError(str(error)) from error
