"""Uploads files to the Hub in one commit, and explains what goes wrong."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import RemoteEntryNotFoundError
from huggingface_hub.utils import validate_repo_id

from hub_cards.authorship import is_edited

CARD = "README.md"
LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."
CAUSES = {
    401: f"the Hub does not accept the token (401). {LOG_IN}",
    403: "the token may not write there (403). Check the owner's name and the token's permissions.",
    404: "the Hub has no such owner or revision (404). Check the name.",
    429: "the Hub is limiting requests (429). Wait a few minutes, and push again.",
}


class UploadError(OSError):
    """The message names the cause and the remedy."""


@dataclass(frozen=True)
class Destination:
    repo_id: str
    repo_type: str = "model"
    private: bool | None = None
    revision: str | None = None
    token: str | bool | None = None

    def prepare(self, create_pr: bool = False) -> str:
        """Create the repository and the branch if need be, and check that we may write. Returns its full id."""
        token = get_token() if self.token in (None, True) else self.token
        if not token:
            raise UploadError(f"Cannot push to {self.repo_id}: there is no Hugging Face token. {LOG_IN}")
        with self._explained():
            validate_repo_id(self.repo_id)
            api, kind = HfApi(token=token), self.repo_type
            sdk = "static" if kind == "space" else None
            url = api.create_repo(self.repo_id, private=self.private, repo_type=kind, space_sdk=sdk, exist_ok=True)
            if self.private and not self.is_private(url.repo_id):
                raise UploadError(
                    f"{url.repo_id} exists and is public. Make it private on the Hub, or choose a new name."
                )
            if self.revision and not self.revision.startswith("refs/"):
                api.create_branch(url.repo_id, branch=self.revision, repo_type=kind, exist_ok=True)
            probe = [CommitOperationAdd(CARD, b"Asks how a file would be uploaded, and uploads nothing.")]
            api.preupload_lfs_files(url.repo_id, probe, repo_type=kind, revision=self.revision, create_pr=create_pr)
            return url.repo_id

    def is_private(self, repo_id: str) -> bool:
        with self._explained():
            return bool(HfApi(token=self.token).repo_info(repo_id, repo_type=self.repo_type).private)

    def upload(
        self,
        repo_id: str,
        files: Mapping[str, Path],
        card: Callable[[str], str],
        replace_card: bool = False,
        **commit: Any,
    ) -> str:
        """Commit `files` by their names, with the card that `card` gives. Returns the commit's URL.

        `repo_id` is the full id that `prepare` returned.
        A card that was edited on the Hub stays, unless `replace_card`. `commit` goes to `HfApi.create_commit`.
        """
        api = HfApi(token=self.token)
        text = card(repo_id)
        where: dict[str, Any] = {"repo_type": self.repo_type, "revision": self.revision}
        with self._explained():
            operations = [CommitOperationAdd(name, file) for name, file in files.items()]
            published = _published_card(api, repo_id, where)
            if replace_card or not is_edited(published):
                operations.append(CommitOperationAdd(CARD, text.encode("utf-8", "replace")))
            elif published != text:
                warnings.warn(f"{repo_id} has an edited card, which is kept. --replace-card replaces it.", stacklevel=2)
            commit["commit_message"] = commit.get("commit_message") or "Upload with hidec"
            return api.create_commit(repo_id, operations, **where, **commit).commit_url

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UploadError:
            raise
        except Exception as error:  # The client raises its HTTP library's errors, and wraps some in RuntimeError.
            raise UploadError(f"Cannot push to {self.repo_id}: {_cause(error)} Nothing local has changed.") from error


def _published_card(api: HfApi, repo_id: str, where: Mapping[str, Any]) -> str | None:
    with TemporaryDirectory() as cache:
        try:
            return Path(api.hf_hub_download(repo_id, CARD, cache_dir=cache, **where)).read_text("utf-8", "replace")
        except RemoteEntryNotFoundError:
            return None


def _cause(error: BaseException) -> str:
    link: BaseException | None = error
    while link is not None:
        status = getattr(getattr(link, "response", None), "status_code", 0)
        if status >= 500:
            return f"the Hub has a fault ({status}). Push again later."
        if status in CAUSES:
            return CAUSES[status]
        if isinstance(link, ConnectionError) or any(kind.__name__ == "TransportError" for kind in type(link).__mro__):
            return f"the connection to the Hub failed ({link}). Check the network, and push again."
        link = link.__cause__
    return " ".join(str(error).split()).rstrip(".") + "."
