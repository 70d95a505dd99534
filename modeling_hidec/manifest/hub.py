"""A model's files in a folder or on the Hub, which may be out of reach."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import (
    HfApi,
    constants,
    get_cached_repo_tree,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    CachedRepoTreeNotFoundError,
    HfHubHTTPError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
)
from huggingface_hub.utils import disable_progress_bars, validate_repo_id

from constrained_generation.errors import HidecError
from modeling_hidec.manifest.code import OLDER_CODE, OLDER_ENTRY, own_code

PATIENCE_SECONDS = 5
"""With a copy in the cache, this is how long the Hub may take to answer."""
_LISTS_OF_PARTS = ["config.json", "modules.json"]
"""A model has at least one of these."""


def fetch(source: str | os.PathLike[str], name: str, **hub_options: Any) -> Path | None:
    """None only if the model is known to have no such file. A failed download is an error."""
    subfolder = hub_options.pop("subfolder", "")
    name = Path(subfolder, name).as_posix()
    if os.path.isdir(source):
        return Path(source, name) if Path(source, name).is_file() else None
    repo_id = os.fspath(source)
    try:
        return Path(hf_hub_download(repo_id, name, **hub_options))
    except RemoteEntryNotFoundError:
        return None
    except LocalEntryNotFoundError as error:
        cause = error.__cause__
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code == 404:
            with disable_progress_bars():  # A mirror's 404 leaves no mark in the cache, but this leaves its list.
                snapshot_download(repo_id, allow_patterns=_LISTS_OF_PARTS, **hub_options)
        if _cache_knows_it_is_absent(repo_id, name, hub_options.get("revision"), hub_options.get("cache_dir")):
            return None
        raise HidecError(
            f"Cannot get {name} of {source}: the Hugging Face Hub is out of reach, and this machine has no copy of "
            "that file. Check your connection and try again, or give a folder that holds the model."
        ) from error


def create_repository(api: HfApi, repo_id: str, private: bool | None, kind: str = "model") -> tuple[str, bool]:
    """Its full id, and whether it is private. A new one is, unless `private` is False. An old one stays as it is."""
    sdk = "static" if kind == "space" else None
    repo_id = api.create_repo(
        repo_id, private=private is not False, repo_type=kind, space_sdk=sdk, exist_ok=True
    ).repo_id
    is_private = bool(api.repo_info(repo_id, repo_type=kind).private)
    if private and not is_private:
        raise HidecError(f"{repo_id} exists and is public. Make it private on the Hub, or choose a new name.")
    return repo_id, is_private


def outdated_code(api: HfApi, repo_id: str, revision: str | None) -> list[str]:
    """The Python files that an earlier release pushed to a model's repository."""
    if f"{OLDER_ENTRY}.py" not in api.list_repo_files(repo_id, revision=revision):
        return []
    with TemporaryDirectory() as cache, disable_progress_bars():
        return own_code(
            Path(api.snapshot_download(repo_id, revision=revision, allow_patterns=OLDER_CODE, cache_dir=cache))
        )


def _cache_knows_it_is_absent(repo_id: str, name: str, revision: str | None, cache_dir: Any) -> bool:
    """From the list of files that `snapshot_download` leaves, or from the mark of an earlier 404."""
    try:
        return name not in {file.path for file in get_cached_repo_tree(repo_id, revision=revision, cache_dir=cache_dir)}
    except CachedRepoTreeNotFoundError:
        return try_to_load_from_cache(repo_id, name, cache_dir, revision) is not None


@contextmanager
def hub_or_cache(source: str, revision: str | None = None) -> Iterator[None]:
    """Asks the Hub once. If it is silent, all inside runs offline, since some of the libraries' calls wait for ever."""
    if os.path.exists(source) or constants.HF_HUB_OFFLINE or not _is_repo_id(source):
        yield
        return
    copies = (try_to_load_from_cache(source, name, revision=revision) for name in _LISTS_OF_PARTS)
    is_cached = any(isinstance(copy, str) for copy in copies)
    if _hub_answers(source, revision, PATIENCE_SECONDS if is_cached else constants.HF_HUB_ETAG_TIMEOUT):
        yield
        return
    if not is_cached:
        raise HidecError(
            f"Cannot download {source}: the Hugging Face Hub does not answer, and this machine has no copy. "
            "Check your connection or firewall and try again, or give a folder that holds the model."
        )
    warnings.warn(f"The Hugging Face Hub does not answer, so this machine's copy of {source} is used.", stacklevel=3)
    constants.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = False


def _is_repo_id(source: str) -> bool:
    try:
        validate_repo_id(source)
    except ValueError:
        return False
    return True


def _hub_answers(repo_id: str, revision: str | None, seconds: float) -> bool:
    """A refusal is an answer too, and loading will explain it."""
    url = hf_hub_url(repo_id, "config.json", revision=revision)
    try:
        get_hf_file_metadata(url, timeout=seconds)
    except HfHubHTTPError as error:
        return error.response.status_code < 500
    except Exception:  # The client's versions use different HTTP libraries, each with its own exceptions.
        return False
    return True
