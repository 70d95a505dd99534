"""The options of `workbench`. The command line reads them without importing anything heavy."""

from dataclasses import dataclass

from constrained_generation.options import check_values, option


@dataclass(frozen=True)
class WorkbenchOptions:
    port: int = option(0, "the port to listen on; 0 takes a free one", least=0)
    encoder: str | None = option(None, "a new project's encoder: a Hub name or a folder (default: by the language)")
    browser: bool = option(True, "open the address in the browser")

    def __post_init__(self) -> None:
        check_values(self)
