"""Opens users' files: gzipped or not, in any encoding, from a disk or a pipe."""

import codecs
import gzip
import io
import os
import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO, TextIO

from constrained_generation.errors import HidecError
from constrained_generation.files.limits import MAX_BYTES, MAX_CELL, check_limit
from constrained_generation.files.messages import naming, warn

STANDARD_INPUT = "-"
CHUNK = 2**16

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_XML_ENCODING = re.compile(rb"""<\?xml[^>]*encoding=["']([\w.-]+)""")
_NON_ASCII_LINE = re.compile(rb"[^\n\r\x80-\xff]{0,200}[\x80-\xff][^\n\r]*")
_INVISIBLE = {"\u00a0": " ", "\u202f": " ", "\ufeff": "", "\u200b": ""}


def normalise(text: str) -> str:
    """The text with composed accents and ordinary spaces."""
    if text.isascii():
        return text
    for sign, plain in _INVISIBLE.items():
        text = text.replace(sign, plain)
    return unicodedata.normalize("NFC", text).encode("utf-8", "replace").decode()


def clean(text: str) -> str:
    """The normalised text without padding."""
    return (text if text.isascii() else normalise(text)).strip("\0").strip()


@dataclass(frozen=True)
class File:
    """Unpacked bytes, not yet read."""

    name: str
    head: bytes
    """The first bytes, which tell the format."""
    stream: BinaryIO
    closing: ExitStack

    def seekable(self) -> BinaryIO:
        return self.stream if self.stream.seekable() else io.BytesIO(_read_whole(self.stream))

    def text(self, encoding: str | None = None) -> TextIO:
        """Line ends are kept, as the `csv` module needs."""
        encoding = encoding or self._detect_encoding()
        try:
            is_utf8 = codecs.lookup(encoding).name == "utf-8" and self.head.startswith(codecs.BOM_UTF8)
            return self.closing.enter_context(
                io.TextIOWrapper(self.stream, "utf-8-sig" if is_utf8 else encoding, newline="")
            )
        except LookupError as error:
            raise HidecError(f"there is no encoding {encoding!r}. Give --encoding one such as cp1252.") from error

    def _detect_encoding(self) -> str:
        for mark, encoding in _MARKS.items():
            if self.head.startswith(mark):
                return encoding
        if declared := _XML_ENCODING.match(self.head):
            return declared[1].decode()
        even, odd = self.head[::2].count(0), self.head[1::2].count(0)
        if even + odd > max(2, len(self.head) // 20):
            if min(even, odd) * 10 > max(even, odd):
                raise HidecError("this is not text, or not in a known encoding. If it is text, give --encoding.")
            return "utf-16-le" if odd > even else "utf-16-be"
        sample = self._first_bytes_outside_utf8()
        if not sample:
            return "utf-8"
        encoding = _legacy_encoding(sample)
        warn(f"{self.name} is not UTF-8, and was read as {encoding}. If its letters look wrong, give --encoding.")
        return encoding

    def _first_bytes_outside_utf8(self) -> bytes:
        """A file is searched to its end. A pipe can be read only once, so its head must do."""
        decoder, is_ascii, line = codecs.getincrementaldecoder("utf-8")(), True, 1
        can_rewind = self.stream.seekable()
        try:
            for chunk in iter(lambda: self.stream.read(CHUNK), b"") if can_rewind else [self.head]:
                try:
                    decoder.decode(chunk, final=len(chunk) < CHUNK)
                except UnicodeDecodeError as error:
                    lenient = chunk.decode("utf-8", "replace")
                    wrong = lenient.count("\ufffd")
                    if is_ascii and sum(not letter.isascii() for letter in lenient) - wrong < wrong:
                        return chunk + (self.stream.read(CHUNK).rpartition(b"\n")[0] if can_rewind else b"")
                    line += chunk.count(b"\n", 0, error.start)
                    raise HidecError(
                        f"line {line}: the file is UTF-8 in other places, but not here. Retype the line, or give "
                        "--encoding."
                    ) from error
                is_ascii, line = is_ascii and chunk.isascii(), line + chunk.count(b"\n")
            return b""
        finally:
            if can_rewind:
                self.stream.seek(0)


def _legacy_encoding(sample: bytes) -> str:
    """Windows-1252 where accents stand among plain letters. The detector cannot tell Latin code pages apart there."""
    from charset_normalizer import from_bytes

    matches = from_bytes(b"\n".join(_NON_ASCII_LINE.findall(sample)))
    best = matches.best()
    in_runs = sum(map(len, re.findall(rb"[\x80-\xff]{3,}", sample)))
    is_latin = in_runs * 4 < len(re.findall(rb"[\x80-\xff]", sample))
    if is_latin and not re.search(rb"[\x81\x8d\x8f\x90\x9d]|[a-z][\xa3\xb3\xb9\xbf][a-z]", sample):
        return "cp1252"
    if best is None:
        raise HidecError("cannot tell its encoding. Save it as UTF-8, or give --encoding.")
    return best.encoding


@contextmanager
def open_file(path: str | os.PathLike[str]) -> Iterator[File]:
    """A file, or standard input for `-`. Every failure to read it becomes an error that names it."""
    name = "standard input" if path == STANDARD_INPUT else os.fspath(path)
    with naming(name), ExitStack() as stack:
        try:
            source = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(open(path, "rb"))
            can_rewind = path != STANDARD_INPUT and source.seekable()
            head, stream = _peek(source, can_rewind)
            if head.startswith(b"\x1f\x8b"):
                head, stream = _peek(stack.enter_context(gzip.GzipFile(fileobj=stream)), can_rewind)
            yield File(name, head, stream, stack)
        except UnicodeError as error:
            raise HidecError(f"its text is cut short or in another encoding ({error}). Give --encoding.") from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise HidecError(f"the gzip file is cut short or damaged ({error}). Copy it again.") from error
        except OSError as error:
            raise HidecError(f"cannot read it: {error.strerror or error}. Check its path.") from error


@contextmanager
def open_text(path: str | os.PathLike[str], encoding: str | None = None) -> Iterator[TextIO]:
    with open_file(path) as file:
        yield file.text(encoding)


def lines_of(text: TextIO, head: Iterable[str] = ()) -> Iterator[str]:
    """The lines in `head`, which were already read, and then the others. LF, CRLF and CR all end a line."""
    rest = iter(lambda: text.readline(MAX_CELL + 1), "")
    for number, line in enumerate(chain(head, rest), 1):
        if len(line) > MAX_CELL:
            check_limit(len(line), MAX_CELL, f"line {number}: its length")
        yield line


def join_at_carriage_returns(lines: Iterable[str]) -> Iterator[str]:
    """The lines of a file in which only LF ends a line, so that a lone CR is part of the text."""
    number = 1
    pieces: list[str] = []
    length = 0
    for piece in lines:
        pieces.append(piece)
        length += len(piece)
        if length > MAX_CELL:
            check_limit(length, MAX_CELL, f"line {number}: its length")
        if piece.endswith("\n"):
            yield "".join(pieces)
            number += 1
            pieces.clear()
            length = 0
    if pieces:
        yield "".join(pieces)


def whole_text(text: TextIO) -> str:
    """All the text, with one kind of line end."""
    whole = _read_whole(text)
    return whole.replace("\r\n", "\n").replace("\r", "\n") if "\r" in whole else whole


def _read_whole(stream: Any) -> Any:
    chunks, size = [stream.read(0)], 0
    while chunk := stream.read(16 * CHUNK):
        chunks.append(chunk)
        size += len(chunk)
        check_limit(size, MAX_BYTES, "its size in bytes")
    return chunks[0].join(chunks)


def _peek(stream: Any, can_rewind: bool) -> tuple[bytes, BinaryIO]:
    head = stream.read(CHUNK)
    if can_rewind:
        stream.seek(0)
        return head, stream
    return head, io.BufferedReader(_Replay(head, stream))


class _Replay(io.RawIOBase):
    """The bytes already taken from a pipe, and then the rest."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto1(buffer)
