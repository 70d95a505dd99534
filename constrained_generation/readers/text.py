"""Opens users' text files."""

import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from ..errors import HidecError


@contextmanager
def open_text(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """A UTF-8 file, gzipped if its name says so. A failure to read it names the file."""
    opener = gzip.open if os.fspath(path).lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        raise HidecError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise HidecError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
