"""Gives a model its `Spelling`, or adds to it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
from spellchecker import SpellChecker
from transformers import PreTrainedTokenizerBase

from modeling_hidec.core.batching import CHARACTERS_PER_TOKEN
from modeling_hidec.core.spelling import SPELLING, WORD, Spelling, checksums
from modeling_hidec.core.text import readable, text_digests
from modeling_hidec.models.classifier import HierarchicalClassifier
from modeling_hidec.training.language import looks_foreign

LEAST_TEXTS = 2
"""A word or a character that fewer training texts have is private, or a typo itself."""

_WORD_STARTS = ("\N{LOWER ONE EIGHTH BLOCK}", "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}")
"""How the vocabularies of SentencePiece and of byte pairs write a space."""
_SCRIPT = re.compile(r".*(?:LETTER |SYLLABLE |CHARACTER |IDEOGRAPH-)")
"""The part of a letter's name that it shares with its whole script."""


def start_spelling(model: HierarchicalClassifier, lent: Spelling | None = None) -> None:
    """For a new model, which then needs `extend_spelling`. `lent` is that of a model with the same tokenizer."""
    model.store(SPELLING, (lent or Spelling(common_words=_whole_words(model.tokenizer))).stored())


def extend_spelling(
    model: HierarchicalClassifier, texts: Sequence[str] = (), abbreviations: Mapping[str, str] | None = None
) -> None:
    """Add the words and the characters of the model's taxonomy and of these training texts.

    A model that was trained without a list of words gets only the abbreviations. It would lose the words that its
    weights know.
    """
    spelling = model.spelling or Spelling()
    if abbreviations:
        spelling = replace(spelling, abbreviations=spelling.abbreviations | _by_case(model, abbreviations))
    if spelling.words or spelling.common_words:
        spelling = _with_words(spelling, model, texts)
    if spelling != Spelling():
        model.store(SPELLING, spelling.stored())
    model.config.has_abbreviations = bool(spelling.abbreviations)


def _by_case(model: HierarchicalClassifier, abbreviations: Mapping[str, str]) -> dict[str, str]:
    """Capitals stay only where they tell an abbreviation from a word, as in IT or US."""
    tokens = {token.lstrip("".join(_WORD_STARTS)) for token in model.tokenizer.get_vocab()}
    return {
        short if short.isupper() and short.lower() in tokens else short.lower(): full
        for short, full in abbreviations.items()
    }


def _with_words(spelling: Spelling, model: HierarchicalClassifier, texts: Sequence[str]) -> Spelling:
    taxonomy = model.taxonomy
    public = [*taxonomy.names, *chain(*taxonomy.synonyms), *taxonomy.descriptions, *spelling.abbreviations.values()]
    distinct = dict(zip(text_digests(texts).tolist(), texts, strict=True)).values()
    most = 2 * CHARACTERS_PER_TOKEN * model.config.read_tokens
    named = _count_parts(map(readable, dict.fromkeys(public)))
    used = _count_parts(readable(text)[:most] for text in distinct)
    parts = [part for part, _ in (named + used).most_common() if part in named or used[part] >= LEAST_TEXTS]

    words = dict.fromkeys(spelling.words + [part for part in parts if len(part) > 1])
    characters = _names_of_lacking(model, [part for part in parts if len(part) == 1])
    common_words = [word for word in spelling.common_words if word not in words]
    return replace(
        spelling,
        words=list(words),
        common_words=common_words,
        characters=spelling.characters | characters,
        dictionary=spelling.dictionary or _dictionary(words, texts, taxonomy.names),
    )


def _dictionary(words: Iterable[str], texts: Sequence[str], names: Sequence[str]) -> bytes:
    """English, unless the texts or the names look foreign: then that of the language with the most of the words."""
    languages = SpellChecker.languages() if looks_foreign(texts) or looks_foreign(names) else ["en"]
    used = checksums(words)
    return max(map(_words_of, languages), key=lambda own: np.isin(used, own).sum()).tobytes()


@cache
def _words_of(language: str) -> np.ndarray:
    return checksums(SpellChecker(language))


def _count_parts(texts: Iterable[str]) -> Counter[str]:
    """How many of the texts have each word, and each character beyond ASCII."""
    counts: Counter[str] = Counter()
    for text in texts:
        parts = set(WORD.findall(text.lower())) - {""}
        if not text.isascii():
            parts.update(character for character in set(text) if not character.isascii())
        counts.update(sorted(parts))
    return counts


def _names_of_lacking(model: HierarchicalClassifier, characters: list[str]) -> dict[str, str]:
    """The Unicode names of the letters and symbols of which the model can read nothing, if it can read the name."""
    names = {
        character: _SCRIPT.sub("", unicodedata.name(character, "")).lower()
        for character in characters
        if unicodedata.category(character)[0] in "LNS"
    }
    if not names:
        return {}
    is_read, is_name_read = (model.has_text(model.token_ids(list(own), 32)) for own in (names, names.values()))
    return dict(pair for pair, is_needed in zip(names.items(), ~is_read & is_name_read, strict=True) if is_needed)


def _whole_words(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """A vocabulary has its more frequent words first."""
    vocabulary = tokenizer.get_vocab()
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    marked = [token[1:] for token in tokens if token.startswith(_WORD_STARTS)]
    words = (token.lower() for token in (marked if len(marked) > len(tokens) // 10 else tokens))
    return list(dict.fromkeys(word for word in words if (match := WORD.fullmatch(word)) and match["letters"]))
