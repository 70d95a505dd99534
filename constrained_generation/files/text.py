"""Opens users' files: gzipped or not, in any encoding, from a disk or a pipe."""

import codecs
import gzip
import io
import json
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
"""Bytes that are read at once."""
HEAD = 2**20
"""A file's format and encoding are told from this many bytes."""

GZIP_SIGNATURE = b"\x1f\x8b"
_ASCII = bytes(range(128))
_FEW_ACCENTS = 3
_ENOUGH_ACCENTS = 20
_OTHER_SCRIPT = re.compile(rb"[\xc0-\xff]{4}")
_WESTERN_SIGNS = "£€¥°©®™–—‘’“”…½é\xa0".encode("cp1252")
_WINDOWS_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
"""The detector uses the web's names, which stand for larger character sets than they do in Python."""
_SPECIAL_SPACES = {
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{ZERO WIDTH NO-BREAK SPACE}": "",
    "\N{ZERO WIDTH SPACE}": "",
}


def is_table_name(file_name: str) -> bool:
    return file_name.lower().removesuffix(".gz").endswith((".csv", ".tsv"))


def normalise(text: str) -> str:
    """The text with composed accents and ordinary spaces. A lone surrogate becomes `?`."""
    if text.isascii():
        return text
    for special, plain in _SPECIAL_SPACES.items():
        text = text.replace(special, plain)
    composed = unicodedata.normalize("NFC", text)
    return composed.encode("utf-8", "replace").decode()


def clean(text: str) -> str:
    """The normalised text without padding."""
    if not text.isascii():  # Most cells are spared the call.
        text = normalise(text)
    return text.strip("\0").strip()


@dataclass(frozen=True)
class File:
    """An open file, to be read from its start. If it is gzipped, its bytes come unpacked."""

    name: str
    head: bytes
    """The first bytes, which tell the format."""
    stream: BinaryIO
    can_seek: bool
    exit_stack: ExitStack
    """Releases what is opened on top of the stream."""

    def seekable(self) -> BinaryIO:
        """The bytes with random access. For that, a pipe or a gzipped file is read into memory."""
        return self.stream if self.can_seek else io.BytesIO(_read_whole(self.stream))

    def text(self, encoding: str | None = None) -> TextIO:
        """The decoded text. Line ends are kept, as the `csv` module needs."""
        if not encoding:
            encoding, *_ = self.encodings()
            if not encoding.startswith("utf"):
                remedy = "If its letters look wrong, give --encoding."
                warn(f"{self.name} is not UTF-8, and was read as {encoding}. {remedy}")
        try:
            if codecs.lookup(encoding).name == "utf-8" and self.head.startswith(codecs.BOM_UTF8):
                encoding = "utf-8-sig"
            text = io.TextIOWrapper(self.stream, encoding, newline="")
        except LookupError as error:
            raise HidecError(f"there is no encoding {encoding!r}. Give --encoding one such as cp1252.") from error
        self.exit_stack.callback(text.detach)
        return text

    def encodings(self) -> list[str]:
        """The likeliest encoding, and a second if the file has too few accents to tell the two apart."""
        from chardetng_py import EncodingDetector

        found: str = json.detect_encoding(self.head)  # It knows the byte-order marks, whatever the format.
        if found == "utf-8":
            detector = EncodingDetector()
            detector.feed(self.head, last=False)
            found = detector.guess(tld=None, allow_utf8=True)
            found = _WINDOWS_CODECS.get(found, found.lower())
        start = self.head[:CHUNK].decode(found, "replace")
        if start.count("\0") * 10 > len(start):
            raise HidecError("this is not text, or not in a known encoding. If it is text, give --encoding.")
        special = self.head.translate(None, _ASCII)
        western = special.decode("cp1252", "replace")
        if found.startswith("utf") or "\ufffd" in western or _OTHER_SCRIPT.search(self.head):
            return [found]
        # A few accents or signs fit many encodings, of which Western Europe's is the commonest.
        accents = special.translate(None, _WESTERN_SIGNS).decode("cp1252")
        if len(special) <= _FEW_ACCENTS or not accents or western == special.decode(found, "replace"):
            return ["cp1252"]
        is_rare = len(special) < max(_ENOUGH_ACCENTS, len(self.head) / 500)
        return [found, "cp1252"] if is_rare and accents.isalpha() else [found]


@contextmanager
def open_file(path: str | os.PathLike[str]) -> Iterator[File]:
    """A file, or standard input for `-`. Every failure to read it becomes an error that names it."""
    name = "standard input" if path == STANDARD_INPUT else os.fspath(path)
    with naming(name), ExitStack() as stack:
        try:
            source = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(open(path, "rb"))
            head, stream = _peek(source, stack)
            can_seek = source.seekable() and not head.startswith(GZIP_SIGNATURE)
            if head.startswith(GZIP_SIGNATURE):
                head, stream = _peek(stack.enter_context(gzip.GzipFile(fileobj=stream)), stack)
            yield File(name, head, stream, can_seek, stack)
        except UnicodeError as error:
            raise HidecError(
                f"its text is cut short or in another encoding ({error}). "
                "Save it as UTF-8, or give --encoding, such as cp1252 for a Western European file from Windows."
            ) from error
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise HidecError(f"the gzip file is cut short or damaged ({error}). Copy it again.") from error
        except OSError as error:
            raise HidecError(f"cannot read it: {error.strerror or error}. Check its path.") from error


@contextmanager
def open_text(path: str | os.PathLike[str], encoding: str | None = None) -> Iterator[TextIO]:
    with open_file(path) as file:
        yield file.text(encoding)


def read_to_filled_line(text: TextIO, head: list[str]) -> str:
    """The next line that is not blank, or nothing at the end. Each line read is added to `head`."""
    while line := text.readline(MAX_CELL + 1):
        head.append(line)
        if line.strip():
            break
    return line


def lines_of(text: TextIO, head: Iterable[str] = ()) -> Iterator[str]:
    """The lines in `head`, which were already read, and then the others. LF, CRLF and CR end a line."""
    rest = iter(lambda: text.readline(MAX_CELL + 1), "")
    for number, line in enumerate(chain(head, rest), 1):
        if len(line) > MAX_CELL:
            check_limit(len(line), MAX_CELL, f"line {number}: its length")
        yield line


def join_at_carriage_returns(lines: Iterable[str]) -> Iterator[str]:
    """The lines of a file in which only LF ends a line, so that a lone CR is part of the text."""
    number, line = 1, ""
    for piece in lines:
        line += piece
        if len(line) > MAX_CELL:
            check_limit(len(line), MAX_CELL, f"line {number}: its length")
        if piece.endswith("\n"):
            yield line
            number, line = number + 1, ""
    if line:
        yield line


def whole_text(text: TextIO) -> str:
    """All the remaining text, with LF for every line end."""
    return _read_whole(text).replace("\r\n", "\n").replace("\r", "\n")


def _read_whole(stream: Any) -> Any:
    """The rest of a text stream or a byte stream. Reading stops soon after the limit."""
    chunks = [stream.read(0)]  # "" or b""
    while chunk := stream.read(16 * CHUNK):
        chunks.append(chunk)
        check_limit(sum(map(len, chunks)), MAX_BYTES, "its size in bytes")
    return chunks[0].join(chunks)


def _peek(stream: Any, stack: ExitStack) -> tuple[bytes, BinaryIO]:
    """(The first bytes, a stream that gives all bytes from the start). That works for a pipe too."""
    buffered = io.BufferedReader(stream, HEAD)
    stack.callback(buffered.detach)  # Standard input stays open.
    return buffered.peek(HEAD), buffered
