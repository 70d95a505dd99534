"""Where a server listens, and how much it takes on."""

from dataclasses import dataclass

from constrained_generation.errors import HidecError
from constrained_generation.options import check_values, option

TOKEN_VARIABLE = "HIDEC_TOKEN"
MAX_PORT = 65535


@dataclass(frozen=True)
class ServeOptions:
    host: str = option("127.0.0.1", "the address to listen on; 0.0.0.0 lets other machines in")
    allow_anyone: bool = option(False, f"let other machines in without {TOKEN_VARIABLE}, where a platform has its own")
    port: int = option(8000, "the port to listen on; 0 takes a free one", least=0)
    index: str | None = option(
        None, "texts with their labels, whose words the search of labels finds too", value="FILE"
    )
    max_bytes: int = option(2**26, "the largest body of a request", least=1)
    max_rows: int = option(1024, "the most texts in a request, except from Label Studio", least=1)
    max_queue: int = option(4096, "the most texts that may wait for the model", least=1)
    rules: str | None = option(None, "a table that fixes or narrows labels by the other keys of each row", value="FILE")

    def __post_init__(self) -> None:
        check_values(self)
        if not self.host:
            raise HidecError("--host is empty. Give 127.0.0.1, or 0.0.0.0 to let other machines in.")
        if self.port > MAX_PORT:
            raise HidecError(f"--port must be {MAX_PORT} or less, not {self.port}.")

    @property
    def most_rows(self) -> int:
        """A request that is larger than the whole queue could never be taken."""
        return min(self.max_rows, self.max_queue)
