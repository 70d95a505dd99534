"""What a user may say wherever a model is opened."""

from dataclasses import dataclass

from constrained_generation.options import option

DEVICE_HELP = "such as cpu, cuda, cuda:1 or mps (default: an accelerator, if there is one)"
REVISION_HELP = "the branch, tag or commit of a model on the Hub"


@dataclass(frozen=True)
class OpenOptions:
    """The fields are the keywords of `load`."""

    device: str | None = option(None, DEVICE_HELP)
    revision: str | None = option(None, REVISION_HELP)
