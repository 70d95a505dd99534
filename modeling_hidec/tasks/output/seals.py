"""A blank sheet ends with a digest of its other bytes, which proves later that nobody has worked in it."""

import hashlib
import os
import re
from pathlib import Path
from typing import BinaryIO

from constrained_generation.files.text import CHUNK

BLANK_SEAL = 32 * "0"
"""Keeps the digest's place while the sheet is written. Only a few marks that close the file may follow it."""
_LAST_SEAL = re.compile(rb"[0-9a-f]{%d}(?=\W*\Z)" % len(BLANK_SEAL))


def seal(path: Path) -> None:
    with path.open("r+b") as file:
        file.write(_go_to_seal(file))


def is_sealed(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        digest = _go_to_seal(file)
        return bool(digest) and file.read(len(digest)) == digest


def _go_to_seal(file: BinaryIO) -> bytes:
    """Returns what the seal should be, or nothing if the file has none."""
    tail_start = file.seek(max(0, file.seek(0, os.SEEK_END) - 2 * len(BLANK_SEAL)))
    tail = file.read()
    found = _LAST_SEAL.search(tail)
    if not found:
        return b""
    digest = hashlib.sha256(tail[found.end() :])
    file.seek(0)
    while chunk := file.read(min(CHUNK, tail_start + found.start() - file.tell())):
        digest.update(chunk)
    return digest.hexdigest()[: len(BLANK_SEAL)].encode()
