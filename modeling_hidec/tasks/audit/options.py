"""The options of `audit`. The command line reads them without importing anything heavy."""

import os
from dataclasses import dataclass

from constrained_generation.options import check_values, option
from modeling_hidec.storage.options import DEVICE_HELP


@dataclass(frozen=True)
class AuditOptions:
    rows: int = option(100, "how many of the worst rows to list", least=1)
    encoder: str | os.PathLike[str] | None = option(None, "the encoder that compares the texts (default: training's)")
    device: str | None = option(None, DEVICE_HELP)

    def __post_init__(self) -> None:
        check_values(self)
