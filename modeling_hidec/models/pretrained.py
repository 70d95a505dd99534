"""`from_pretrained`, `save_pretrained` and `push_to_hub` for a model that carries its taxonomy and its tokenizer."""

import importlib
import os
import re
import stat
import sys
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from huggingface_hub import HfApi
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import cached_file

from modeling_hidec.manifest.hub import create_repository, fetch, outdated_code
from modeling_hidec.manifest.parts import CONFIG_FILE, Manifest, digests_of, read_json, write_json

PUSH_OPTIONS = ("push_to_hub", "repo_id", "token", "private", "commit_message", "create_pr")
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "subfolder", "token")
_SNAPSHOT = re.compile(r"[/\\]snapshots[/\\]([0-9a-f]{40})[/\\]")
_NO_VOCABULARY = "it lacks tokenizer.json"
_WEIGHTS = re.compile(r"model(-\d{5}-of-\d{5})?\.safetensors")


class WholeCheckpointModel(PreTrainedModel):
    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Self:
        """Load the weights with the taxonomy and, if one was saved, the tokenizer. They must belong together."""
        source = os.fspath(pretrained_model_name_or_path)
        saved = SavedCheckpoint(source, kwargs)
        config = kwargs.pop("config", None)
        if config is None or isinstance(config, str | os.PathLike):
            settings = cls.config_class.__dataclass_fields__.keys() - {"dtype"}
            overrides = {name: kwargs.pop(name) for name in kwargs.keys() & settings}
            config = cls.config_class.from_pretrained(config or source, **saved.hub_options, **overrides)
        if not config.has_taxonomy:
            saved.check_taxonomy(config.load_taxonomy(source, **saved.hub_options))
        saved.check_weights()

        kwargs.setdefault("use_kernels", False)  # On CUDA they would be downloaded when training starts.
        wants_report = kwargs.get("output_loading_info", False)
        kwargs |= saved.hub_options | {"config": config, "output_loading_info": True}
        model, report = super().from_pretrained(source, *args, **kwargs)
        saved.check_loading(config, report)
        model.check_placement()
        model.tokenizer = saved.load_tokenizer(config)
        model.folder = saved.folder
        return (model, report) if wants_report else model  # type: ignore[return-value]

    def check_placement(self) -> None:
        """Refuse a `device_map` under which the model cannot run."""

    def save_pretrained(
        self, save_directory: str | os.PathLike[str], is_main_process: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        """Save a checkpoint that is whole: weights, config, taxonomy, tokenizer and code."""
        folder = Path(save_directory)
        pushing = {name: kwargs.pop(name) for name in PUSH_OPTIONS if name in kwargs}
        self.set_calibration(self.calibration)  # Training may have made it stale.
        if not is_main_process:
            super().save_pretrained(os.fspath(folder), is_main_process, *args, **kwargs)
            return
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(folder)
        with usual_modes(folder):
            super().save_pretrained(os.fspath(folder), is_main_process, *args, **kwargs)
        weights = [file for file in folder.iterdir() if _WEIGHTS.fullmatch(file.name)]
        digests = digests_of(weights, self.taxonomy, None if self.tokenizer is None else self.tokenizer.get_vocab())
        write_json(folder / CONFIG_FILE, read_json(folder / CONFIG_FILE) | {"digests": digests})
        if pushing.pop("push_to_hub", False):  # The stock upload would miss the tokenizer.
            repo_id = pushing.pop("repo_id", os.path.basename(os.path.abspath(folder)))
            self.push_to_hub(repo_id, **pushing)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish the weights, the tokenizer, the code and a card, in a private repository unless `private=False`.

        One that exists stays as it is. Without the package, the card is the stock one.
        """
        try:  # By name, because a checkpoint holds this code but not the whole package.
            push = importlib.import_module("modeling_hidec").push
        except ModuleNotFoundError:
            return self._push_without_package(repo_id, options)
        return push(self, repo_id, **options)

    def _push_without_package(self, repo_id: str, options: dict[str, Any]) -> str:
        """The stock upload alone would create a public repository, and leave an earlier release's code in it."""
        api = HfApi(token=options.get("token"))
        repo_id, is_private = create_repository(api, repo_id, options.get("private"))
        if is_private:
            print(f"{repo_id} is private.", file=sys.stderr)
        else:
            warnings.warn(
                f"{repo_id} is public. Names in training texts can be read back from the weights.", stacklevel=3
            )
        commit = super().push_to_hub(repo_id, **options)
        revision = commit.pr_revision or options.get("revision")
        if outdated := outdated_code(api, repo_id, revision):
            api.delete_files(repo_id, outdated, revision=revision)
        return commit

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Nothing to do: the config's `save_pretrained` writes the code."""


class SavedCheckpoint(Manifest):
    """A folder, or a Hub repository held to the commit that its config came from."""

    def __init__(self, source: str, options: Mapping[str, Any]) -> None:
        self.hub_options = {name: options[name] for name in HUB_OPTIONS if options.get(name) is not None}
        file = Path(source, self.hub_options.get("subfolder", ""), CONFIG_FILE)
        if not os.path.isdir(source):
            file = Path(cached_file(source, CONFIG_FILE, **self.hub_options))
            if snapshot := _SNAPSHOT.search(str(file)):
                self.hub_options["revision"] = snapshot[1]
        super().__init__(file, source)

    def fetch(self, name: str) -> Path | None:
        """None if the checkpoint has no such file."""
        return fetch(self.source, name, **{key: value for key, value in self.hub_options.items() if key != "proxies"})

    def check_weights(self) -> None:
        for name in self.files:
            self.fetch(name)
        self.check_files()

    def check_loading(self, config: PreTrainedConfig, report: Mapping[str, Any]) -> None:
        """The weights must be those that the config describes, unless the caller changed the config."""
        asked = config.to_dict()
        saved = {name: value for name, value in self.settings.items() if name in ("lexical_size", "decoder_layers")}
        saved |= {name: value for name, value in self.settings.items() if isinstance(value, bool)}
        if any(asked.get(name, value) != value for name, value in saved.items()):
            return
        if report["missing_keys"]:
            self.refuse(f"it lacks {min(report['missing_keys'])}")
        if unused := [name for name in report["unexpected_keys"] if not name.startswith("encoder.")]:
            self.refuse(f"its config.json has no use for the weights {min(unused)}")

    def load_tokenizer(self, config: PreTrainedConfig) -> PreTrainedTokenizerBase | None:
        """None if the model was saved without one."""
        has_settings = self.fetch("tokenizer_config.json") is not None
        has_vocabulary = self.fetch("tokenizer.json") is not None
        if not has_settings:
            if has_vocabulary or self.vocabulary:
                self.refuse("it lacks tokenizer_config.json")
            return None
        try:
            tokenizer = AutoTokenizer.from_pretrained(
                self.source, config=config, trust_remote_code=False, **self.hub_options
            )
        except Exception as error:  # The tokenizers library raises a bare Exception.
            self.refuse(f"tokenizer.json cannot be read ({error!s:.100})" if has_vocabulary else _NO_VOCABULARY)
        other_files = tokenizer.vocab_files_names.values()
        if not has_vocabulary and other_files and not any(map(self.fetch, other_files)):
            self.refuse(_NO_VOCABULARY)  # transformers makes up a vocabulary of special tokens.
        self.check_vocabulary(tokenizer.get_vocab())
        return tokenizer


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
