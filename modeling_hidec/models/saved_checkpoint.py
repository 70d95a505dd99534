"""What opening and saving a checkpoint add to transformers' own: one revision, checked parts and usable file modes."""

import json
import os
import re
import stat
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.utils import cached_file

from constrained_generation.errors import HidecError
from constrained_generation.labels.taxonomy import Taxonomy
from modeling_hidec.manifest.hub import fetch
from modeling_hidec.manifest.parts import SavedDigests, digests_of

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
_SNAPSHOT = re.compile(r"[/\\]snapshots[/\\]([0-9a-f]{40})[/\\]")
_NO_VOCABULARY = "it lacks tokenizer.json"
_WEIGHTS = re.compile(r"model(-\d{5}-of-\d{5})?\.safetensors")


class SavedCheckpoint:
    """A folder, or a Hub repository held to the commit that its config came from."""

    def __init__(self, source: str, options: Mapping[str, Any]) -> None:
        self.source = source
        self.hub_options = {name: options[name] for name in HUB_OPTIONS if options.get(name) is not None}
        self.is_local = os.path.isdir(source)
        config_file = (
            self.fetch("config.json") if self.is_local else Path(cached_file(source, "config.json", **self.hub_options))
        )
        self.folder = config_file.parent if config_file else None
        self.settings = _read_settings(config_file) if config_file else {}
        if not self.is_local and (snapshot := _SNAPSHOT.search(str(config_file))):
            self.hub_options["revision"] = snapshot[1]
        self.digests = SavedDigests(source, self.settings)

    def fetch(self, name: str) -> Path | None:
        """None if the checkpoint has no such file."""
        return fetch(self.source, name, **{key: value for key, value in self.hub_options.items() if key != "proxies"})

    def check_weights(self) -> None:
        for name in self.digests.files:
            self.fetch(name)
        if self.folder:
            self.digests.check_files(self.folder)

    def check_loading(self, config: PreTrainedConfig, report: Mapping[str, Any]) -> None:
        """The weights must be those that the config describes, unless the caller changed the config."""
        asked = config.to_dict()
        saved = {name: value for name, value in self.settings.items() if name in ("lexical_size", "decoder_layers")}
        saved |= {name: value for name, value in self.settings.items() if isinstance(value, bool)}
        if any(asked.get(name, value) != value for name, value in saved.items()):
            return
        if report["missing_keys"]:
            self.digests.refuse(f"it lacks {min(report['missing_keys'])}")
        if unused := [name for name in report["unexpected_keys"] if not name.startswith("encoder.")]:
            self.digests.refuse(f"its config.json has no use for the weights {min(unused)}")

    def load_tokenizer(self, config: PreTrainedConfig) -> PreTrainedTokenizerBase | None:
        """None if the model was saved without one."""
        has_settings = self.fetch("tokenizer_config.json") is not None
        has_vocabulary = self.fetch("tokenizer.json") is not None
        if not has_settings:
            if has_vocabulary or self.digests.vocabulary:
                self.digests.refuse("it lacks tokenizer_config.json")
            return None
        try:
            tokenizer = AutoTokenizer.from_pretrained(
                self.source, config=config, trust_remote_code=False, **self.hub_options
            )
        except Exception as error:  # The tokenizers library raises a bare Exception.
            self.digests.refuse(f"tokenizer.json cannot be read ({error!s:.100})" if has_vocabulary else _NO_VOCABULARY)
        other_files = tokenizer.vocab_files_names.values()
        if not has_vocabulary and other_files and not any(map(self.fetch, other_files)):
            self.digests.refuse(_NO_VOCABULARY)  # transformers makes up a vocabulary of special tokens.
        self.digests.check_vocabulary(tokenizer.get_vocab())
        return tokenizer


def _read_settings(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise HidecError(f"Cannot read {file}: {error}. Restore it from a copy.") from error


def add_digests(folder: Path, taxonomy: Taxonomy, tokenizer: PreTrainedTokenizerBase | None) -> None:
    """To a checkpoint's `config.json`, once all else is saved."""
    weights = [file for file in folder.iterdir() if _WEIGHTS.fullmatch(file.name)]
    file = folder / "config.json"
    settings = json.loads(file.read_bytes())
    settings["digests"] = digests_of(weights, taxonomy, None if tokenizer is None else tokenizer.get_vocab())
    file.write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n", "utf-8")


@contextmanager
def usual_modes(folder: Path) -> Iterator[None]:
    """safetensors makes every file private. Instead, new weights follow the umask and replaced ones keep their mode."""
    modes = {file.name: _mode(file) for file in folder.glob("*.safetensors")}
    yield
    probe = folder / f".{uuid.uuid4().hex}"  # Reading the umask would change it for other threads.
    probe.touch()
    new_mode = _mode(probe)
    probe.unlink()
    for file in folder.glob("*.safetensors"):
        if _mode(file) != modes.get(file.name, new_mode):
            file.chmod(modes.get(file.name, new_mode))


def _mode(file: Path) -> int:
    return stat.S_IMODE(file.stat().st_mode)
