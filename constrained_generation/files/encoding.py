"""Detects the encoding of a text file."""

import codecs
import re
from collections.abc import Iterable
from typing import BinaryIO

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import warn

CHUNK = 2**16
"""Bytes that are read at once. A file's first chunk is its head."""

# UTF-32 comes before UTF-16, because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_XML_DECLARATION = re.compile(rb"""<\?xml[^>]*encoding=["'](?P<encoding>[\w.-]+)""")
_NON_ASCII_LINE = re.compile(rb"[^\n\r\x80-\xff]{0,200}[\x80-\xff][^\n\r]*")
_NON_ASCII_BYTE = re.compile(rb"[\x80-\xff]")
_NON_ASCII_RUN = re.compile(rb"[\x80-\xff]{3,}")
_NOT_WINDOWS_1252 = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[a-z][\xa3\xb3\xb9\xbf][a-z]")
"""A byte that Windows-1252 lacks, or one that it would show as £, ³, ¹ or ¿ inside a word."""


def detect_encoding(head: bytes, stream: BinaryIO, file_name: str) -> str:
    """`stream` holds the whole file, and is left at its start."""
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    if declaration := _XML_DECLARATION.match(head):
        return declaration["encoding"].decode()
    if utf16 := _utf16_without_mark(head):
        return utf16
    sample = _sample_if_not_utf8(head, stream)
    if not sample:
        return "utf-8"
    encoding = _legacy_encoding(sample)
    warn(f"{file_name} is not UTF-8, and was read as {encoding}. If its letters look wrong, give --encoding.")
    return encoding


def _utf16_without_mark(head: bytes) -> str | None:
    """In UTF-16, every other byte of ASCII text is zero. Zeros in both places mean binary data."""
    even_zeros = head[::2].count(0)
    odd_zeros = head[1::2].count(0)
    if even_zeros + odd_zeros <= max(2, len(head) // 20):
        return None
    if min(even_zeros, odd_zeros) * 10 > max(even_zeros, odd_zeros):
        raise HidecError("this is not text, or not in a known encoding. If it is text, give --encoding.")
    return "utf-16-le" if odd_zeros > even_zeros else "utf-16-be"


def _sample_if_not_utf8(head: bytes, stream: BinaryIO) -> bytes:
    """The part of the file where it first fails to be UTF-8, or nothing if it never does.

    A file is searched to its end. A pipe can be read only once, so only its head is searched.
    """
    if not stream.seekable():
        return _first_legacy_chunk([head])
    try:
        chunk = _first_legacy_chunk(iter(lambda: stream.read(CHUNK), b""))
        if not chunk:
            return b""
        following_lines, _, _ = stream.read(CHUNK).rpartition(b"\n")
        return chunk + following_lines
    finally:
        stream.seek(0)


def _first_legacy_chunk(chunks: Iterable[bytes]) -> bytes:
    """The first chunk that is not UTF-8, if any. A file that mixes encodings is refused."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    is_ascii_so_far = True
    line = 1
    for chunk in chunks:
        try:
            decoder.decode(chunk, final=len(chunk) < CHUNK)
        except UnicodeDecodeError as error:
            if is_ascii_so_far and _is_mostly_invalid_utf8(chunk):
                return chunk
            line += chunk.count(b"\n", 0, error.start)
            raise HidecError(
                f"line {line}: the file is UTF-8 in other places, but not here. Retype the line, or give --encoding."
            ) from error
        is_ascii_so_far = is_ascii_so_far and chunk.isascii()
        line += chunk.count(b"\n")
    return b""


def _is_mostly_invalid_utf8(chunk: bytes) -> bool:
    """Whether most of the characters outside ASCII fail to decode."""
    text = chunk.decode("utf-8", "replace")
    non_ascii = sum(not character.isascii() for character in text)
    invalid = text.count("\ufffd")
    return invalid * 2 > non_ascii


def _legacy_encoding(sample: bytes) -> str:
    """Windows-1252 where single accents stand among plain letters, and else the detector's choice.

    The detector cannot tell the Latin code pages apart from so few accents.
    """
    from charset_normalizer import from_bytes

    bytes_in_runs = sum(map(len, _NON_ASCII_RUN.findall(sample)))
    is_latin = bytes_in_runs * 4 < len(_NON_ASCII_BYTE.findall(sample))
    if is_latin and not _NOT_WINDOWS_1252.search(sample):
        return "cp1252"
    best = from_bytes(b"\n".join(_NON_ASCII_LINE.findall(sample))).best()
    if best is None:
        raise HidecError("cannot tell its encoding. Save it as UTF-8, or give --encoding.")
    return best.encoding
