"""This process's place among those that `accelerate launch` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Processes(NamedTuple):
    own: int = 0
    total: int = 1
    device: str | None = None
    wait: Callable[[], None] = lambda: None


@contextmanager
def launched() -> Iterator[Processes]:
    """A process that is alone imports nothing."""
    if os.environ.get("WORLD_SIZE", "1") == "1":
        yield Processes()
        return
    from accelerate import PartialState

    from modeling_hidec.hardware import launched_device

    state = PartialState(cpu=launched_device().type == "cpu")
    yield Processes(state.process_index, state.num_processes, str(state.device), state.wait_for_everyone)
    state.destroy_process_group()
