"""`from_pretrained`, `save_pretrained` and `push_to_hub` for a model that carries its taxonomy and its tokenizer."""

import importlib
import os
import sys
import warnings
from pathlib import Path
from typing import Any, Self

from huggingface_hub import HfApi
from transformers import PreTrainedModel

from constrained_generation.errors import HidecError
from modeling_hidec.models.saved_checkpoint import SavedCheckpoint, add_digests, usual_modes

PUSH_OPTIONS = ("push_to_hub", "repo_id", "token", "private", "commit_message", "create_pr")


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
            saved.digests.check_taxonomy(config.load_taxonomy(source, **saved.hub_options))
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
        add_digests(folder, self.taxonomy, self.tokenizer)
        if pushing.pop("push_to_hub", False):  # The stock upload would miss the tokenizer.
            repo_id = pushing.pop("repo_id", os.path.basename(os.path.abspath(folder)))
            self.push_to_hub(repo_id, **pushing)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish the weights, the tokenizer, the code and a card, in a private repository unless `private=False`.

        One that exists stays as it is. Without the package, the card is the stock one.
        """
        try:  # By name, because a checkpoint holds this file but not the whole package.
            pushing = importlib.import_module("modeling_hidec.publishing.pushing")
        except ModuleNotFoundError:
            full_id = _create_repository(repo_id, options.get("private"), options.get("token"))
            return super().push_to_hub(full_id, **options)
        return pushing.push_model(self, repo_id, **options)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Nothing to do: the config's `save_pretrained` writes the code."""


def _create_repository(repo_id: str, private: bool | None, token: str | bool | None) -> str:
    """Returns its full id. The stock upload would create a public one."""
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
    if api.repo_info(repo_id).private:
        print(f"{repo_id} is private.", file=sys.stderr)
    elif private:
        raise HidecError(f"{repo_id} exists and is public. Make it private on the Hub, or choose a new name.")
    else:
        warnings.warn(f"{repo_id} is public. Names in training texts can be read back from the weights.", stacklevel=3)
    return repo_id
