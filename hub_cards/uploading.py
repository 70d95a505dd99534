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
CAUSE_OF_STATUS = {
    401: f"the Hub does not accept the token (401). {LOG_IN}",
    403: "the token may not write there (403). Check the owner's name and the token's permissions.",
    404: "the Hub has no such owner or revision (404). Check the name.",
    429: "the Hub is limiting requests (429). Wait a few minutes, and push again.",
}


class UploadError(OSError):
    """A push that failed. The message names the cause and the remedy."""


@dataclass(frozen=True)
class Destination:
    """A repository on the Hub, and how to reach it. Call `prepare`, and then `upload`."""

    repo_id: str
    repo_type: str = "model"
    private: bool | None = None
    """A new repository is public only if this is `False`. One that exists stays as it is."""
    revision: str | None = None
    token: str | bool | None = None

    def prepare(self, create_pr: bool = False) -> str:
        """Create the repository and the branch if need be, and check that the token may write.

        Returns the repository's full id, with its owner.
        """
        token = get_token() if self.token in (None, True) else self.token
        if not token:
            raise UploadError(f"Cannot push to {self.repo_id}: there is no Hugging Face token. {LOG_IN}")
        with self._explain_errors():
            validate_repo_id(self.repo_id)
            api = HfApi(token=token)
            repo_id = self._create_repository(api)
            if self.revision and not self.revision.startswith("refs/"):
                api.create_branch(repo_id, branch=self.revision, repo_type=self.repo_type, exist_ok=True)
            self._check_write_access(api, repo_id, create_pr)
            return repo_id

    def is_private(self, repo_id: str) -> bool:
        with self._explain_errors():
            info = HfApi(token=self.token).repo_info(repo_id, repo_type=self.repo_type)
            return bool(info.private)

    def upload(
        self,
        repo_id: str,
        files: Mapping[str, Path],
        card: Callable[[str], str],
        replace_card: bool = False,
        **commit: Any,
    ) -> str:
        """Commit the files and a card. Returns the commit's URL.

        Args:
            repo_id: The full id that `prepare` returned.
            files: The local files, by their names in the repository.
            card: Gives the card's text, from `repo_id`.
            replace_card: Replace even a card that was edited on the Hub.
            commit: Further arguments of `HfApi.create_commit`.
        """
        api = HfApi(token=self.token)
        new_card = card(repo_id)
        with self._explain_errors():
            operations = [CommitOperationAdd(name, file) for name, file in files.items()]
            published_card = self._published_card(api, repo_id)
            if replace_card or not is_edited(published_card):
                operations.append(CommitOperationAdd(CARD, new_card.encode("utf-8", "replace")))
            elif published_card != new_card:
                message = f"{repo_id} has an edited card, which is kept. --replace-card replaces it."
                warnings.warn(message, stacklevel=2)
            commit["commit_message"] = commit.get("commit_message") or "Upload with hidec"
            info = api.create_commit(
                repo_id,
                operations,
                repo_type=self.repo_type,
                revision=self.revision,
                **commit,
            )
            return info.commit_url

    def _create_repository(self, api: HfApi) -> str:
        """Returns its full id. It may exist already, but not as a public one if `private`."""
        url = api.create_repo(
            self.repo_id,
            private=self.private is not False,
            repo_type=self.repo_type,
            space_sdk="static" if self.repo_type == "space" else None,
            exist_ok=True,
        )
        if self.private and not self.is_private(url.repo_id):
            raise UploadError(f"{url.repo_id} exists and is public. Make it private on the Hub, or choose a new name.")
        return url.repo_id

    def _check_write_access(self, api: HfApi, repo_id: str, create_pr: bool) -> None:
        """Ask the Hub how a small file would be uploaded, which it tells only those who may write."""
        probe = CommitOperationAdd(CARD, b"Asks how a file would be uploaded, and uploads nothing.")
        api.preupload_lfs_files(
            repo_id,
            [probe],
            repo_type=self.repo_type,
            revision=self.revision,
            create_pr=create_pr,
        )

    def _published_card(self, api: HfApi, repo_id: str) -> str | None:
        with TemporaryDirectory() as cache:
            try:
                file = api.hf_hub_download(
                    repo_id,
                    CARD,
                    cache_dir=cache,
                    repo_type=self.repo_type,
                    revision=self.revision,
                )
            except RemoteEntryNotFoundError:
                return None
            return Path(file).read_text("utf-8", "replace")

    @contextmanager
    def _explain_errors(self) -> Iterator[None]:
        """Turn any error into an `UploadError`.

        The Hub's client raises its HTTP library's own errors, and wraps some in `RuntimeError`.
        """
        try:
            yield
        except UploadError:
            raise
        except Exception as error:
            message = f"Cannot push to {self.repo_id}: {_explain(error)} Nothing local has changed."
            raise UploadError(message) from error


def _explain(error: BaseException) -> str:
    """The cause and the remedy, from the first known error in the chain of causes."""
    cause: BaseException | None = error
    while cause is not None:
        response = getattr(cause, "response", None)
        status = getattr(response, "status_code", 0)
        if status >= 500:
            return f"the Hub has a fault ({status}). Push again later."
        if status in CAUSE_OF_STATUS:
            return CAUSE_OF_STATUS[status]
        if _is_connection_error(cause):
            return f"the connection to the Hub failed ({cause}). Check the network, and push again."
        cause = cause.__cause__
    one_line = " ".join(str(error).split())
    return one_line.rstrip(".") + "."


def _is_connection_error(error: BaseException) -> bool:
    """`TransportError` is matched by name, so as not to depend on the client's HTTP library."""
    class_names = [base.__name__ for base in type(error).__mro__]
    return isinstance(error, ConnectionError) or "TransportError" in class_names
