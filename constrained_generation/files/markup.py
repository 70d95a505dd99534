"""Tells URIs, HTML and JSON from plain text."""

import re

_URI = r"(?:[A-Za-z][A-Za-z+.-]*://|urn:)[^\s<>]+"
_ONE_URI = re.compile(rf"<({_URI})>|({_URI})")
_BETWEEN_URIS = re.compile(r"[,;|]?\s+|(?<=>)[,;|]?(?=<)|[,;|](?=https?://|urn:)")
_TAG_OR_JSON = re.compile(r"""</\w+>|<\w[^<>]*(?:=\s*["']|/>)|\{\s*["'][^"']*["']\s*:""")


def is_uri(text: str) -> bool:
    """Whether the text is one URI, bare or in angle brackets."""
    return ":" in text and bool(_ONE_URI.fullmatch(text))


def without_brackets(text: str) -> str:
    """`<http://a>` gives `http://a`. Any other text stays."""
    if text.startswith("<") and is_uri(text):
        return text[1:-1]
    return text


def uris_in(text: str) -> list[str]:
    """The URIs that make up the whole text, without brackets. Empty if it holds anything else."""
    if "://" not in text and "urn:" not in text:
        return []
    pieces = [piece for piece in _BETWEEN_URIS.split(text) if piece]
    if not all(map(is_uri, pieces)):
        return []
    return [without_brackets(piece) for piece in pieces]


def is_markup(text: str) -> bool:
    """Whether the text holds a piece of XML, HTML or JSON."""
    return bool(_TAG_OR_JSON.search(text))
