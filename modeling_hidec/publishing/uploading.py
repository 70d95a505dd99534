"""Uploads files to the Hub in one commit, and explains what goes wrong."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import RemoteEntryNotFoundError
from huggingface_hub.utils import validate_repo_id

from constrained_generation.errors import HidecError
from hub_cards.authorship import CARD, is_edited
from modeling_hidec.manifest.hub import create_repository, outdated_code
from modeling_hidec.progress import Progress
from modeling_hidec.publishing.options import HubOptions

LOG_IN = "Run `hf auth login`, or set HF_TOKEN, with a token that may write."
CAUSE_OF_STATUS = {
    401: f"the Hub does not accept the token (401). {LOG_IN}",
    403: "the token may not write there (403). Check the owner's name and the token's permissions.",
    404: "the Hub has no such owner or revision (404). Check the name.",
    429: "the Hub is limiting requests (429). Wait a few minutes, and push again.",
}


class Destination:
    """A repository on the Hub, and how to reach it. Call `prepare`, and then `upload`."""

    def __init__(self, repo_id: str, repo_type: str, options: HubOptions, token: str | bool | None = None) -> None:
        self.repo_id = repo_id
        self._options = options
        self._token = get_token() if token in (None, True) else token
        self._api = HfApi(token=self._token)
        self._type = repo_type
        self._branch: dict[str, Any] = {"repo_type": repo_type, "revision": options.revision}

    def prepare(self, progress: Progress, revealed: str = "", create_pr: bool = False) -> None:
        """Check that the token may write, and say who can read. `repo_id` then has its owner.

        This creates the repository and the branch if need be, which is the only sure check.

        Args:
            revealed: What its readers can learn of the user's texts.
        """
        if not self._token:
            raise HidecError(f"Cannot push to {self.repo_id}: there is no Hugging Face token. {LOG_IN}")
        revision = self._options.revision
        with self._explaining_errors():
            validate_repo_id(self.repo_id)
            self.repo_id, is_private = create_repository(self._api, self.repo_id, self._options.private, self._type)
            if revision and not revision.startswith("refs/"):
                self._api.create_branch(self.repo_id, branch=revision, repo_type=self._type, exist_ok=True)
            probe = CommitOperationAdd(CARD, b"The Hub says how it would be uploaded only to those who may write.")
            self._api.preupload_lfs_files(self.repo_id, [probe], create_pr=create_pr, **self._branch)
        if is_private:
            progress.say(
                f"{self.repo_id} is private. To let anyone read it, make it public in its settings on the Hub."
            )
        else:
            warnings.warn(f"{self.repo_id} is public, so anyone can read it. {revealed}".strip(), stacklevel=4)

    def upload(self, files: Mapping[str, Path], card: str, **commit: Any) -> str:
        """Commit the files, by their names in the repository, and the card. Returns the commit's URL.

        Args:
            commit: Further arguments of `HfApi.create_commit`.
        """
        with self._explaining_errors():
            operations: list[Any] = [CommitOperationAdd(name, file) for name, file in files.items()]
            if self._type == "model":
                outdated = outdated_code(self._api, self.repo_id, self._options.revision)
                operations += [CommitOperationDelete(name) for name in outdated if name not in files]
            published_card = self._published_card()
            if self._options.replace_card or not is_edited(published_card):
                operations.append(CommitOperationAdd(CARD, card.encode("utf-8", "replace")))
            elif published_card != card:
                message = f"{self.repo_id} has an edited card, which is kept. --replace-card replaces it."
                warnings.warn(message, stacklevel=2)
            commit["commit_message"] = commit.get("commit_message") or "Upload with hidec"
            return self._api.create_commit(self.repo_id, operations, **self._branch, **commit).commit_url

    def _published_card(self) -> str | None:
        with TemporaryDirectory() as cache:
            try:
                file = self._api.hf_hub_download(self.repo_id, CARD, cache_dir=cache, **self._branch)
            except RemoteEntryNotFoundError:
                return None
            return Path(file).read_text("utf-8", "replace")

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """The Hub's client raises its HTTP library's own errors, and wraps some in `RuntimeError`."""
        try:
            yield
        except HidecError:
            raise
        except Exception as error:
            raise HidecError(f"Cannot push to {self.repo_id}: {_explain(error)} Nothing local has changed.") from error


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
