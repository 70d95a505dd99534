"""Which files of a folder are published. No other file of the user's leaves the machine."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from constrained_generation.errors import HidecError
from hub_cards.metric_card import metric_card
from hub_cards.model_card import what_weights_reveal
from modeling_hidec.manifest.code import ENDPOINT_FILES, ENTRY_MODULE, OLDER_ENTRY, code_files
from modeling_hidec.manifest.parts import CONFIG_FILE, DATA_FILE, Manifest, checkpoint_files, read_json
from modeling_hidec.publishing.metric import metric_files
from modeling_hidec.storage.card_options import CardOptions
from modeling_hidec.storage.records import checkpoint_card, data_set_card, read_record

REQUIRED_FILES = ("config.json", "taxonomy.json", "model*.safetensors", "tokenizer_config.json")
SLOW_TOKENIZER_FILES = ("special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt", "*.model", "*.codes")


class Contents(NamedTuple):
    repo_type: str
    files: dict[str, Path]
    """By their names in the repository."""
    make_card: Callable[[str], str]
    """Takes the repository's full id."""
    revealed: str = ""
    """What its readers can learn of the user's texts."""


def contents_of(folder: Path, repo_id: str, card_options: CardOptions, revision: str | None) -> Contents:
    """What to publish of a metric, a data set or a checkpoint. A damaged one is refused."""
    if files := metric_files(folder, repo_id):
        return Contents("space", files, metric_card)
    if (folder / DATA_FILE).exists():
        return _data_set_contents(folder, card_options)
    return _checkpoint_contents(folder, card_options, revision)


def _data_set_contents(folder: Path, card_options: CardOptions) -> Contents:
    data_set_card(folder)  # A card that cannot be made should fail before the repository is created.
    splits = [f"{split}.parquet" for split in read_json(folder / DATA_FILE)["splits"]]
    files = _matching(folder, *splits, "taxonomy.json", DATA_FILE)
    return Contents("dataset", files, partial(data_set_card, folder, given=card_options), "It holds every text.")


def _checkpoint_contents(folder: Path, card_options: CardOptions, revision: str | None) -> Contents:
    entry = OLDER_ENTRY if (folder / f"{OLDER_ENTRY}.py").exists() else ENTRY_MODULE
    for required in (*REQUIRED_FILES, *code_files(folder, entry)):
        if not _matching(folder, required):
            raise HidecError(f"{folder} is not a whole checkpoint: it lacks {required}. Give the output of a training.")
    checkpoint_card(folder)  # A card that cannot be made should fail before the repository is created.
    manifest = Manifest(folder / CONFIG_FILE, os.fspath(folder))
    manifest.check_files()
    manifest.checked_taxonomy()

    patterns = [*sorted(checkpoint_files(folder)), *ENDPOINT_FILES, "LICENSE*"]
    if "tokenizer.json" not in patterns:
        if not _matching(folder, *SLOW_TOKENIZER_FILES):
            manifest.refuse("it lacks tokenizer.json")
        patterns += SLOW_TOKENIZER_FILES
    files = _matching(folder, *patterns)
    make_card = partial(checkpoint_card, folder, given=card_options, revision=revision)
    return Contents("model", files, make_card, what_weights_reveal(manifest.settings, read_record(folder)))


def _matching(folder: Path, *patterns: str) -> dict[str, Path]:
    files = {}
    for pattern in patterns:
        for file in sorted(folder.glob(pattern)):
            if file.is_file():
                files[file.name] = file
    return files
