"""Gives each text one typo."""

import random
import re
import string

_WORD = re.compile(r"\b[^\W\d_]{5,}\b")


def with_typos(texts: list[str], seed: int = 0) -> list[str]:
    """One word of five letters or more has a letter dropped, swapped, doubled or replaced, other than its first.

    A text without such a word stays as it is.
    """
    chance = random.Random(seed)
    return [_with_typo(text, chance) for text in texts]


def _with_typo(text: str, chance: random.Random) -> str:
    words = list(_WORD.finditer(text))
    if not words:
        return text
    word = chance.choice(words)
    while True:
        at = chance.randrange(word.start() + 1, word.end())
        before, letter, after = text[:at], text[at], text[at + 1 :]
        other = chance.choice(string.ascii_uppercase if letter.isupper() else string.ascii_lowercase)
        typos = [before + after, before + letter * 2 + after, before + other + after]
        if at + 1 < word.end():
            typos.append(before + after[0] + letter + after[1:])
        if (typo := chance.choice(typos)) != text:
            return typo
