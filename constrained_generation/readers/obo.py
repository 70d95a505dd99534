"""OBO ontologies: `[Term]` stanzas linked by `is_a`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import naming, some, warn
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.lines import Line
from constrained_generation.readers.nodes import Nodes

_QUOTED = re.compile(r'"(?P<text>(?:[^"\\]|\\.)*)"')
_TRAILER = re.compile(r"\s(?:!.*|\{\w[^\s=]*=.*\}(?:\s+!.*)?)$")
"""What may follow a value: `! a comment`, `{key=value}`, or both."""
_ESCAPE = re.compile(r"\\(?P<character>.)")
_ESCAPED_SPACES = {"n": "\n", "t": "\t", "W": " "}


class _Term(NamedTuple):
    line: int
    values: defaultdict[str, list[str]]
    """The values of each tag."""

    def first(self, tag: str) -> str:
        values = self.values[tag]
        return values[0] if values else ""

    def synonyms(self) -> list[str]:
        """Older files have tags such as `exact_synonym` beside `synonym`."""
        synonyms = []
        for tag, values in self.values.items():
            if tag.endswith("synonym"):
                synonyms += values
        return synonyms


def read_obo(lines: Sequence[Line]) -> Taxonomy:
    nodes = Nodes()
    links = []
    obsolete = []
    for term in _terms(lines):
        id_ = term.first("id")
        if not id_:
            raise HidecError(f"line {term.line}: the term has no id. Add one, or check that the file is whole.")
        if "true" in term.values["is_obsolete"]:
            obsolete.append(id_)
            continue
        with naming(f"line {term.line}"):
            node = nodes.add(id_, term.first("name"))
        nodes.describe(node, term.first("def"), term.values["alt_id"], term.synonyms())
        links += [(parent, id_) for parent in term.values["is_a"]]
    if obsolete:
        warn(f"Obsolete terms are left out of the taxonomy: {some(obsolete)}.")
    nodes.link_ids(links)
    return nodes.build()


def _terms(lines: Sequence[Line]) -> Iterator[_Term]:
    """The `[Term]` stanzas. The file's header and other stanzas are passed over."""
    term = None
    for number, line in lines:
        line = line.strip()
        starts_stanza = line.startswith("[") and line.endswith("]")
        if starts_stanza:
            if term is not None:
                yield term
            term = _Term(number, defaultdict(list)) if line == "[Term]" else None
        elif term is not None and not line.startswith("!"):
            tag, value = _parse_line(number, line)
            if value:
                term.values[tag].append(value)
    if term is not None:
        yield term


def _parse_line(number: int, line: str) -> tuple[str, str]:
    """(tag, value), the value without quotes, escapes and comments."""
    tag, colon, value = line.partition(":")
    tag = tag.strip()
    value = value.strip()
    needs_quotes = tag == "def" or tag.endswith("synonym")
    in_quotes = _QUOTED.match(value) if needs_quotes else None
    if not colon or (needs_quotes and not in_quotes):
        raise HidecError(f"line {number}: {line!r:.60} is not a whole `tag: value`. Is the file cut short?")
    value = in_quotes["text"] if in_quotes else _TRAILER.sub("", value)
    return tag, _ESCAPE.sub(_unescape, value).strip()


def _unescape(escape: re.Match[str]) -> str:
    character = escape["character"]
    return _ESCAPED_SPACES.get(character, character)
