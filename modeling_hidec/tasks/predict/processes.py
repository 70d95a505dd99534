"""This process's place among those that `accelerate launch` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple


class Processes(NamedTuple):
    rank: int = 0
    """The number of this process. Process 0 is the main one."""
    total: int = 1
    device: str | None = None
    wait: Callable[[], None] = lambda: None
    """Blocks until every process has called it."""


@contextmanager
def launched() -> Iterator[Processes]:
    """Joins the group of processes. One that runs alone imports neither accelerate nor torch."""
    if os.environ.get("WORLD_SIZE", "1") == "1":
        yield Processes()
        return
    from accelerate import PartialState

    from modeling_hidec.hardware import BARRIER_TIMEOUT, launched_device

    state = PartialState(cpu=launched_device().type == "cpu", timeout=BARRIER_TIMEOUT)
    yield Processes(
        rank=state.process_index, total=state.num_processes, device=str(state.device), wait=state.wait_for_everyone
    )
    state.destroy_process_group()
