"""OBO ontologies: `[Term]` stanzas linked by `is_a`."""

import re
from collections import defaultdict

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import naming
from constrained_generation.readers.draft import Draft
from constrained_generation.readers.lines import filled_lines

_QUOTED = re.compile(r'"(?P<text>(?:[^"\\]|\\.)*)"')
_TRAILER = re.compile(r"\s(?:!.*|\{\w[^\s=]*=.*\}(?:\s+!.*)?)$")
"""What may follow a value: `! a comment`, `{key=value}`, or both."""
_ESCAPED_SPACES = {"n": "\n", "t": "\t", "W": " "}


def read_obo(text: str) -> Draft:
    terms: dict[int, dict[str, list[str]]] = {}  # By the number of its line, the values of each tag.
    term = None
    for number, line in filled_lines(text):
        line = line.strip()
        if line.startswith("[") and line.endswith("]"):
            term = terms.setdefault(number, defaultdict(list)) if line == "[Term]" else None
        elif term is not None and not line.startswith("!"):
            tag, value = _parse_line(number, line)
            term[tag] += [value] if value else []

    draft = Draft("This is an OBO ontology, whose terms are linked by is_a.")
    links, obsolete = [], []
    for number, term in terms.items():
        id_, name, definition = (next(iter(term[tag]), "") for tag in ("id", "name", "def"))
        if not id_:
            raise HidecError(f"line {number}: the term has no id. Add one, or check that the file is whole.")
        if "true" in term["is_obsolete"]:
            obsolete.append(id_)
            continue
        with naming(f"line {number}"):
            draft.describe(draft.add(id_, name), definition, term["alt_id"], term["synonym"])
        links += [(parent, id_) for parent in term["is_a"]]
    draft.note("Obsolete terms are left out of the taxonomy", obsolete)
    draft.link_ids(links)
    return draft


def _parse_line(number: int, line: str) -> tuple[str, str]:
    """(tag, value), the value without quotes, escapes and comments."""
    tag, colon, value = map(str.strip, line.partition(":"))
    tag = "synonym" if tag.endswith("synonym") else tag  # Older files have `exact_synonym` and the like.
    needs_quotes = tag in ("def", "synonym")
    in_quotes = _QUOTED.match(value) if needs_quotes else None
    if not colon or (needs_quotes and not in_quotes):
        raise HidecError(f"line {number}: {line!r:.60} is not a whole `tag: value`. Is the file cut short?")
    value = in_quotes["text"] if in_quotes else _TRAILER.sub("", value)
    return tag, re.sub(r"\\(.)", lambda escape: _ESCAPED_SPACES.get(escape[1], escape[1]), value).strip()
