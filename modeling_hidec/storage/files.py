"""Writes a file whole or not at all, and never over an input or a model."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from constrained_generation.errors import HidecError
from modeling_hidec.manifest.parts import model_files

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_plain_file(path: str | os.PathLike[str]) -> bool:
    """Whether writing to `path` gives a file. A device or a pipe must not be replaced, and a folder is an error."""
    if os.path.isdir(path):
        raise HidecError(f"Cannot write {path}: it is a folder. Give a file's name.")
    return os.path.isfile(path) or not os.path.exists(path)


def check_output(output: str | os.PathLike[str], *inputs: object) -> None:
    """Refuse to write a file that is one of the `inputs` or a part of any model, also through a link.

    An input is a file, a data set's folder, or `-` for standard input. Any other object is passed over.
    """
    if not os.path.isfile(output):
        return
    for source in inputs:
        if is_read_from(output, source):
            name = "standard input" if source == "-" else source
            raise HidecError(f"Writing {output} would destroy the input {name}. Choose another output.")
    for path in (Path(output), Path(output).resolve()):
        if path in model_files(path.parent):
            raise HidecError(f"Writing {output} would break the model in {path.parent}. Choose another output.")


def is_read_from(file: str | os.PathLike[str], source: object) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(file):
        return False
    if source == "-":
        try:
            return os.path.samestat(os.stat(file), os.fstat(sys.stdin.fileno()))
        except OSError:  # A program has replaced standard input with an object in memory.
            return False
    files = Path(source).rglob("*") if os.path.isdir(source) else [Path(source)]
    return any(own.is_file() and own.samefile(file) for own in files)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty file beside `path` to fill. It takes that name only if the block succeeds."""
    if not is_plain_file(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        draft.touch(0o600 if target.exists() else 0o666)  # The old file may be private.
    except OSError as error:
        raise HidecError(f"Cannot write {path}: {error.strerror}.") from error
    try:
        with explaining_full_disk(path):
            yield draft
            move_into_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def move_into_place(draft: Path, target: Path) -> None:
    """Rename a finished file. A file that it replaces hands on its mode."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, draft)
    draft.replace(target)


@contextmanager
def explaining_full_disk(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a lack of room into one message. torch, safetensors and tokenizers each wrap it in an error of their own."""
    try:
        yield
    except HidecError:
        raise
    except Exception as error:
        link: BaseException | None = error
        while link is not None:
            for cause in map(os.strerror, NO_ROOM):
                if cause in str(link):
                    raise HidecError(
                        f"Cannot write {path}: {cause}. Make room on the disk, and repeat the command. "
                        "A training or a prediction then resumes."
                    ) from error
            link = link.__context__
        raise
