"""Turns what people type into words that the model knows: abbreviations, typos, cut-off words and emoji.

Only the standard library and numpy are needed.
"""

import json
import re
import string
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Self

import numpy as np

from modeling_hidec.core.text import Rewrite

SPELLING = "spelling"
"""The stored group."""
LEAST_LETTERS = 4
"""A shorter word is left alone. One in capitals may be an acronym, and needs a letter more."""
MOST_LETTERS = 30
CHECKSUM = np.dtype("<u4")
MOST_CACHED = 200_000
"""A cache with more pieces of text starts again, which bounds its memory."""

_LETTER = r"[^\W\d_\u0800-\u1dff\u2000-\U0010ffff]"
"""Of the alphabets that put spaces between words: Latin, Greek, Cyrillic, Armenian, Hebrew and Arabic."""
_CODE = r"(?<!\S)(?=\S*?(?:[\d_@\\]|://|www\.))\S++"
WORD = re.compile(rf"{_CODE}|(?<!\w)(?P<letters>{_LETTER}{{{LEAST_LETTERS},{MOST_LETTERS}}})(?!\w)")
"""A match without `letters` is a code, a model number or an address."""
_PART_OF_WORD = rf"{_LETTER}|\d"
_SEPARATORS = string.whitespace + string.punctuation


@dataclass(frozen=True)
class Spelling:
    """The words and signs that a model knows, by which it mends a text before it reads it.

    Args:
        words: Those of the taxonomy and the training texts, in lower case, the most frequent first.
        common_words: The tokenizer's other whole words, in its order.
        abbreviations: What each stands for. One in lower case matches in any case, and one in capitals only so.
        characters: A name for each character that the tokenizer lacks.
        dictionary: The `checksums` of the words of the texts' language. These are never mended, however rare.
    """

    words: list[str] = field(default_factory=list)
    common_words: list[str] = field(default_factory=list)
    abbreviations: dict[str, str] = field(default_factory=dict)
    characters: dict[str, str] = field(default_factory=dict)
    dictionary: bytes = field(default=b"", repr=False)

    @classmethod
    def from_stored(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """A model that is built from a config alone has zeros."""
        if not arrays["json"].any():
            return cls()
        dictionary = arrays["dictionary"].tobytes() if "dictionary" in arrays else b""
        return cls(**json.loads(arrays["json"].tobytes()), dictionary=dictionary)

    def stored(self) -> dict[str, np.ndarray]:
        fields = asdict(self)
        parts = {"dictionary": fields.pop("dictionary"), "json": json.dumps(fields, ensure_ascii=False).encode()}
        return {name: np.frombuffer(bytearray(part), np.uint8) for name, part in parts.items() if part}

    def apply(self, text: str) -> str:
        """What `steps` make of a `readable` text. No word has a space, so the pieces between spaces are cached."""
        if self.abbreviations:
            text = self._abbreviation.sub(self._expanded, text)
        text = " ".join(map(self._pieces.__getitem__, text.split(" ")))
        return self._character.sub(self._named, text) if self.characters else text

    def steps(self) -> Iterator[Rewrite]:
        if self.abbreviations:
            yield Rewrite(self._abbreviation, self._expanded)
        yield Rewrite(WORD, self.corrected)
        if self.characters:
            yield Rewrite(self._character, self._named)

    def corrected(self, match: re.Match[str]) -> str:
        """An unknown word becomes the first listed one that it is a typo of, or a beginning of."""
        word = match["letters"]
        if not word or word.lower() in self._ranks:
            return match[0]
        case = next((case for case in (str.lower, str.capitalize, str.upper) if case(word) == word), None)
        if case is None or len(word) < LEAST_LETTERS + word.isupper():
            return word
        if self._is_in_dictionary(word.lower()):
            return word
        meant = min(self._candidates(word.lower()), key=self._ranks.__getitem__, default=None)
        return case(meant) if meant and not self._seems_right(word, meant) else word

    def _is_in_dictionary(self, word: str) -> bool:
        listed = np.frombuffer(self.dictionary, CHECKSUM)
        own = CHECKSUM.type(_checksum(word))
        return own in listed[listed.searchsorted(own) :][:1]

    def _seems_right(self, word: str, guess: str) -> bool:
        """A known word with an ending is no other word (dented, denoted), and a name is no common word (Lidl, lids)."""
        stems = (word[:-ending].lower() for ending in (1, 2))
        is_inflected = any(stem in self._ranks and not guess.startswith(stem) for stem in stems)
        return is_inflected or (word.istitle() and self._ranks[guess] >= len(self.words))

    def _candidates(self, word: str) -> Iterator[str]:
        forms = _with_one_less(word)
        for length in range(len(word) - 1, len(word) + 2):
            index = self._by_shorter_form(word[0], length)
            for form in index.keys() & forms:
                alike = index[form].split()
                yield from (other for other in alike if _is_one_typo(word, other) and self._may_mean(word, other))
        in_order = self._in_order
        yield from in_order[bisect_left(in_order, word) : bisect_left(in_order, word + "\U0010ffff")]

    def _may_mean(self, word: str, other: str) -> bool:
        """With a letter that a common word lacks, it is likelier a rare word than a typo: a wafer is no water."""
        return self._ranks[other] < len(self.words) or set(word) <= set(other)

    def _by_shorter_form(self, initial: str, length: int) -> dict[str, str]:
        """The listed words with this first letter and length. It is built when needed, so that a model opens fast."""
        if (initial, length) not in self._indexes:
            index: dict[str, str] = defaultdict(str)  # Lists would keep the garbage collector busy.
            for word in self._by_shape.get((initial, length), ()):
                for shorter in _with_one_less(word):
                    index[shorter] += f" {word}"
            self._indexes[initial, length] = index
        return self._indexes[initial, length]

    def _expanded(self, match: re.Match[str]) -> str:
        meaning = self.abbreviations.get(match[0]) or self.abbreviations.get(match[0].lower())
        return _spaced(match, meaning) if meaning else match[0]

    def _named(self, match: re.Match[str]) -> str:
        return _spaced(match, self.characters[match[0]])

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {word: rank for rank, word in enumerate(self.words + self.common_words)}

    @cached_property
    def _in_order(self) -> list[str]:
        return sorted(self.words)

    @cached_property
    def _by_shape(self) -> dict[tuple[str, int], list[str]]:
        groups = defaultdict(list)
        for word in self._ranks:
            groups[word[0], len(word)].append(word)
        return groups

    @cached_property
    def _indexes(self) -> dict[tuple[str, int], dict[str, str]]:
        return {}

    @cached_property
    def _pieces(self) -> "_Pieces":
        return _Pieces(self)

    @cached_property
    def _abbreviation(self) -> re.Pattern[str]:
        """It matches the longest one that is no part of a word or a number, and any code that is not itself one."""
        endings = defaultdict(list)
        for short in sorted(self.abbreviations, key=len, reverse=True):
            endings[short[0]].append(re.escape(short[1:]))
        choices = "|".join(f"{re.escape(first)}(?:{'|'.join(rest)})" for first, rest in endings.items())
        edge = rf"(?:(?<!{_PART_OF_WORD})|(?!{_PART_OF_WORD}))"
        return re.compile(
            rf"(?<!\S)(?!\W{{0,3}}(?:{choices})\W{{0,3}}(?!\S)){_CODE}|{edge}(?:{choices}){edge}", re.IGNORECASE
        )

    @cached_property
    def _character(self) -> re.Pattern[str]:
        return re.compile(f"[{re.escape(''.join(self.characters))}]")


class _Pieces(dict[str, str]):
    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling

    def __missing__(self, piece: str) -> str:
        if len(self) > MOST_CACHED:
            self.clear()
        spelled = WORD.sub(self.spelling.corrected, piece)
        if len(piece) <= 2 * MOST_LETTERS:
            self[piece] = spelled
        return spelled


def checksums(words: Iterable[str]) -> np.ndarray:
    """Distinct and sorted. They take less room than the words, and need no index."""
    return np.unique(np.fromiter(map(_checksum, words), CHECKSUM))


def _checksum(word: str) -> int:
    """Checkpoints store these, so it never changes."""
    return zlib.crc32(word.encode())


def _with_one_less(word: str) -> list[str]:
    """The word, and the word without each letter but its first."""
    return [word, *[word[:at] + word[at + 1 :] for at in range(1, len(word))]]


def _is_one_typo(word: str, other: str) -> bool:
    """Whether two unequal words differ in one letter that is dropped, added or replaced, or in a swap."""
    same = next(at for at, (own, others) in enumerate(zip_longest(word, other)) if own != others)
    one, two = word[same:], other[same:]
    return one[1:] in (two, two[1:]) or one == two[1:] or (one[1::-1], one[2:]) == (two[:2], two[2:])


def _spaced(match: re.Match[str], replacement: str) -> str:
    """With a space on each side at which it would run into something other than punctuation."""
    before = match.string[match.start() - 1 : match.start()].strip(_SEPARATORS)
    after = match.string[match.end() : match.end() + 1].strip(_SEPARATORS)
    return f"{' ' * len(before)}{replacement}{' ' * len(after)}"
