"""The first step of every text, in training and in prediction: HTML is taken out, and Unicode is folded.

Checkpoints carry this file and run without an HTML library. A parser would also take `a<b` for a tag, and would lose
the positions that explanations need.
"""

import hashlib
import html
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from html.entities import html5
from typing import NamedTuple

import numpy as np

from constrained_generation.arrays import Ints

COMPARED_LETTERS = 8192
"""Texts that begin with the same letters, up to this many, count as copies."""
MOST_WRITTEN = 2**21
MOST_READ = 2**17
"""A text is cut to the first of these, and without its markup to the second. That bounds the time for any text."""

_INLINE = "a|abbr|b|big|cite|code|del|em|font|i|ins|mark|s|small|span|strong|sub|sup|u|wbr"
_BLOCKS = "article|blockquote|body|br|center|dd|div|h[1-6]|html|img|li|meta|ol|pre|section|style|table|td|th|tr|ul"
_ATTRIBUTES = r"""\s[^<>=]*+=(?:(?:"[^"<]*+"|'[^'<]*+'|[^<>"'])*+>|[^<>]*+>)"""
"""Up to the tag's end. One has a value, or `a<b and c>d` would hold a tag. No match passes a `<`, so time is linear."""
_SIGN_OF_HTML = re.compile(
    rf"</(?:p|{_INLINE}|{_BLOCKS})\s*>|<(?:p|li|br|hr)\s*/?>|<(?:p|{_INLINE}|{_BLOCKS}){_ATTRIBUTES}", re.I
)
_MARKUP = re.compile(
    r"<(head|title|script|style)\b(?:(?!</?\1\b).)*+</\1\s*>"
    r"|<(\w++)\s(?>[^<>]*?display:\s*none)(?:(?!</?\2\b).)*+</\2\s*>"
    r"|<!--(?:(?!<!--|-->).)*+-->"
    r"|<[!?][^<>]*+>"
    r"|</(?:span|a)>(?=<(?:span|a)\b)"  # Side by side, these mostly hold separate words.
    rf"|<(?:{_BLOCKS})\s[^<>]*+>"
    rf"|</?(?=[a-z])(?:(?P<inline>{_INLINE})(?![\w:.-])|[\w:.-]++)(?:{_ATTRIBUTES}|\s*+/?>)"
    r"""|<[a-z]\w*+\s[^<>=]*+=\\?["'][^<>]*+\Z""",  # A tag that was cut off.
    re.I | re.S,
)
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][\da-fA-F]{1,6}|(?P<name>\w{2,32}));")
_NOT_ASCII = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")
"""With the letter before, which an accent may belong to."""
_INVISIBLE = re.compile("[\xad\u200b\u200e\u200f\u2060\ufeff\ud800-\udfff]+")
_SPACES = re.compile(r"[\s\x00-\x1f\x7f-\x9f]{2,}|[^\S \n]|[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_MARGINS = re.compile(r"\A\s+|\s+\Z")
_UNREAD = re.compile(rf"(?<=\A.{{{MOST_READ}}}).+", re.S)


class Rewrite(NamedTuple):
    pattern: re.Pattern[str]
    replacement: Callable[[re.Match[str]], str]


def readable(text: str) -> str:
    """What a model reads of a text. Give it the text as the user has it: a second pass may take out more."""
    text = text[:MOST_WRITTEN]
    for pattern, replacement in _steps(text):
        text = pattern.sub(replacement, text)
    return text.strip()[:MOST_READ]


def traced(text: str, further: Iterable[Rewrite] = ()) -> tuple[str, list[tuple[int, int]]]:
    """`readable(text)` after any `further` steps, and for each of its characters the span in `text` that it is from."""
    text = text[:MOST_WRITTEN]
    spans = [(position, position + 1) for position in range(len(text))]
    for pattern, replacement in [*_steps(text), *(Rewrite(cut, lambda _: "") for cut in (_MARGINS, _UNREAD)), *further]:
        new_spans = []
        done = 0
        for match in pattern.finditer(text):
            new_spans += spans[done : match.start()]
            done = match.start()
            pieces = _folded_pieces(match[0]) if pattern is _NOT_ASCII else [(match[0], replacement(match))]
            for old, new in pieces:
                own = spans[done : done + len(old)]
                new_spans += own if old == new else [(own[0][0], own[-1][1])] * len(new)
                done += len(old)
        spans = new_spans + spans[done:]
        text = pattern.sub(replacement, text)
    return text, spans


def is_punctuation(text: str) -> bool:
    """Whether it has nothing else but spaces."""
    return not any(map(LETTERS_ONLY.__getitem__, map(ord, text)))


def text_digests(texts: Iterable[str]) -> Ints:
    """Equal for texts that differ only in markup, case, spacing or punctuation, on any machine."""
    letters = (readable(text)[: 4 * COMPARED_LETTERS].casefold().translate(LETTERS_ONLY) for text in texts)
    return np.array([digest_of(own[:COMPARED_LETTERS]) for own in letters], np.int64)


def digest_of(letters: str) -> int:
    """Checkpoints store these, so it never changes."""
    return int.from_bytes(hashlib.blake2b(letters.encode(), digest_size=8).digest(), "little", signed=True)


def _steps(text: str) -> Iterator[Rewrite]:
    """Those that the text may need."""
    is_html = "<" in text and bool(_SIGN_OF_HTML.search(text))
    if not is_html and "&lt;" in text and _SIGN_OF_HTML.search(_ENTITY.sub(_character, text)):  # As feeds escape it.
        yield Rewrite(_ENTITY, _character)
        is_html = True
    if is_html:
        yield Rewrite(_MARKUP, lambda tag: "" if tag["inline"] else "\n")
    if "&" in text:
        yield Rewrite(_ENTITY, _character)
    if "&" in text or not text.isascii():
        yield Rewrite(_INVISIBLE, lambda _: "")
        yield Rewrite(_NOT_ASCII, lambda run: _folded(run[0]))
    if is_html or "&" in text or "  " in text or not (text.isascii() and text.isprintable()):
        yield Rewrite(_SPACES, lambda spaces: "\n" if "\n" in spaces[0] or "\r" in spaces[0] else " ")


def _character(entity: re.Match[str]) -> str:
    """`html.unescape` alone would read `&notes;` as `¬es;`."""
    return html5.get(f"{entity['name']};", entity[0]) if entity["name"] else html.unescape(entity[0])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _folded_pieces(run: str) -> Iterator[tuple[str, str]]:
    """The run in the smallest pieces that fold alone as they do together, each with its folded form."""
    start = 0
    for end, character in enumerate(run[1:], 1):
        if unicodedata.combining(_folded(character)[0]):
            continue
        piece = run[start:end]
        if _folded(piece + character) == _folded(piece) + _folded(character):
            yield piece, _folded(piece)
            start = end
    yield run[start:], _folded(run[start:])


class Keeping(dict[int, int | None]):
    """A table for `str.translate` that drops each character which `is_kept` rejects."""

    def __init__(self, is_kept: Callable[[str], bool]) -> None:
        self._is_kept = is_kept

    def __missing__(self, code: int) -> int | None:
        self[code] = code if self._is_kept(chr(code)) else None
        return self[code]


LETTERS_ONLY = Keeping(lambda character: unicodedata.category(character)[0] not in "PZC")
"""Drops punctuation, spaces and control characters."""
