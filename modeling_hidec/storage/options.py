"""What a user may say wherever a model is opened."""

import os
from dataclasses import dataclass

from constrained_generation.errors import HidecError
from constrained_generation.options import option

DEVICE_HELP = "such as cpu, cuda, cuda:1 or mps (default: an accelerator, if there is one)"
REVISION_HELP = "the branch, tag or commit of a model on the Hub"


@dataclass(frozen=True)
class OpenOptions:
    """The fields are the keywords of `load`."""

    device: str | None = option(None, DEVICE_HELP)
    revision: str | None = option(None, REVISION_HELP)


def may_be_hub_id(source: str) -> bool:
    return "/" in source and not source.startswith((".", "/")) and not os.path.exists(source)


def split_revision(source: str, revision: str | None) -> tuple[str, str | None]:
    """The model's name and its revision, which a Hub id may also give as `owner/name@revision`."""
    if os.path.exists(source):
        if revision:
            raise HidecError(f"--revision is for a model on the Hub, but {source} is on this machine. Leave it out.")
        return source, None
    name, _, named_revision = source.partition("@")
    if named_revision and revision and named_revision != revision:
        raise HidecError(f"{source} names one revision and --revision another. Give only one.")
    return name, named_revision or revision
