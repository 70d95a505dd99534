"""OBO ontologies: `[Term]` stanzas linked by `is_a`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from constrained_generation.errors import HidecError
from constrained_generation.files.messages import naming, some, warn
from constrained_generation.labels.taxonomy import Taxonomy
from constrained_generation.readers.nodes import Nodes
from constrained_generation.readers.path_lines import Line

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
_TRAILER = re.compile(r"\s(?:!.*|\{\w[^\s=]*=.*\}(?:\s+!.*)?)$")
_ESCAPES = {"n": "\n", "t": "\t", "W": " "}


def read_obo(lines: Sequence[Line]) -> Taxonomy:
    nodes, links, obsolete = Nodes(), list[tuple[str, str]](), []
    for number, tags in _terms(lines):
        if not tags["id"]:
            raise HidecError(f"line {number}: the term has no id. Add one, or check that the file is whole.")
        id_ = tags["id"][0]
        if "true" in tags["is_obsolete"]:
            obsolete.append(id_)
            continue
        with naming(f"line {number}"):
            node = nodes.add(id_, next(iter(tags["name"]), ""))
        synonyms = [text for tag, texts in tags.items() if tag.endswith("synonym") for text in texts]
        nodes.describe(node, next(iter(tags["def"]), ""), tags["alt_id"], synonyms)
        links += [(parent, id_) for parent in tags["is_a"]]
    if obsolete:
        warn(f"Obsolete terms are left out of the taxonomy: {some(obsolete)}.")
    nodes.link_ids(links)
    return nodes.build()


def _terms(lines: Sequence[Line]) -> Iterator[tuple[int, dict[str, list[str]]]]:
    start, tags = 0, None
    for number, line in lines:
        line = line.strip()
        if line.startswith("[") and line.endswith("]"):
            if tags is not None:
                yield start, tags
            start, tags = number, defaultdict[str, list[str]](list) if line == "[Term]" else None
        elif tags is not None and not line.startswith("!"):
            tag, colon, value = (part.strip() for part in line.partition(":"))
            is_quoted = tag == "def" or tag.endswith("synonym")
            inner = _QUOTED.match(value)
            if not colon or (is_quoted and not inner):
                raise HidecError(f"line {number}: {line!r:.60} is not a whole `tag: value`. Is the file cut short?")
            value = inner[1] if is_quoted and inner else _TRAILER.sub("", value)
            if value := re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value).strip():
                tags[tag].append(value)
    if tags is not None:
        yield start, tags
