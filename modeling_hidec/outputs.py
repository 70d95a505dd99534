"""Writes files whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from constrained_generation.errors import HidecError


def is_plain_file(path: str | os.PathLike[str]) -> bool:
    """Whether writing to `path` gives a file. A device or a pipe must not be replaced, and a folder is an error."""
    if os.path.isdir(path):
        raise HidecError(f"Cannot write {path}: it is a folder. Give a file's name.")
    return os.path.isfile(path) or not os.path.exists(path)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file beside `path` to fill. It takes that name only if the block succeeds."""
    target = Path(path)
    if not is_plain_file(path):
        yield target
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        draft.touch()
    except OSError as error:
        raise HidecError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def new_folder(path: str | os.PathLike[str], replace: bool = False) -> Iterator[Path]:
    """An empty folder beside `path` to fill. It takes that name only if the block succeeds.

    The name must be free, unless its folder is to be replaced.
    """
    target = Path(path).resolve()
    if target.exists() and not replace:
        raise HidecError(f"{path} already exists. Remove it, or choose another output.")
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise HidecError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        yield draft
        if replace:
            replaced = target.rename(draft.with_suffix(".replaced"))
        draft.rename(target)
        if replace:
            shutil.rmtree(replaced)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
