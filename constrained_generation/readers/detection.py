"""Tells a taxonomy file's form from its first lines."""

import re
from collections.abc import Sequence

from constrained_generation.files.markup import is_uri
from constrained_generation.files.xml_documents import is_xml
from constrained_generation.readers.lines import is_comment
from constrained_generation.readers.rdf import RDF_NAMESPACE
from constrained_generation.readers.roles import is_plain_column_name

_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*([\[{"\]]|$))')
_TURTLE_START = re.compile(
    r"\s*(@prefix\s|@base\s|(PREFIX|BASE)\s.*<|<\w+:[^\s>]*>(\s+(a\s|<|\w*:)|\s*$))",
    re.IGNORECASE,
)
_YAML_KEY = re.compile(r"\s*(?:- +)?(?P<key>[^\t]+?):(?P<after>\s*$|\s+#|\s+[\[{&*|]|\s)")
"""`after` is a single space only if plain text follows the colon, as in `Note: misc`."""
_YAML_STARTS = ("- ", "---", "%YAML", "{", "[")
_YAML_FILE_NAME = re.compile(r"\.ya?ml(\.gz)?$", re.IGNORECASE)


def detect_syntax(head: str, file_name: str) -> str | None:
    """One of "json", "skos" (any RDF), "xml", "obo" and "yaml", or None for plain text. `head` is the file's start."""
    lines = [line for line in head.split("\n") if line.strip() and not is_comment(line.lstrip())]
    if not lines:
        return None
    if _is_json(lines):
        return "json"
    if all(map(_is_uri_and_name, lines)):
        return None
    if _TURTLE_START.match(lines[0]):
        return "skos"
    if is_xml(head):
        is_owl_xml = "<Ontology" in head and "<rdf:RDF" not in head
        return "skos" if RDF_NAMESPACE in head and not is_owl_xml else "xml"
    if lines[0].startswith("format-version:") or any(line.strip() == "[Term]" for line in lines):
        return "obo"
    if _is_yaml(lines, head, file_name):
        return "yaml"
    return None


def _is_uri_and_name(line: str) -> bool:
    """A row of a vocabulary for Annif starts like Turtle. But it has no second URI, and ends no statement."""
    uri, _, rest = line.rstrip().partition("\t")
    return is_uri(uri) and bool(rest) and not is_uri(rest.split("\t")[0]) and not rest.endswith((" .", " ;"))


def _is_json(lines: Sequence[str]) -> bool:
    """JSON below a comment counts too, so that its error speaks of JSON."""
    if lines[0].startswith(("//", "/*")):
        return any(map(_JSON_START.match, lines[1:5]))
    return bool(_JSON_START.match(lines[0]))


def _is_yaml(lines: Sequence[str], head: str, file_name: str) -> bool:
    """Many outlines are valid YAML too. The file's name settles only what its content leaves open."""
    if lines[0].strip() == "---":
        return True
    if not lines[0].startswith(_YAML_STARTS) and not _YAML_KEY.match(lines[0]):
        return False
    keys = [match for line in lines if (match := _YAML_KEY.match(line))]
    has_indents = any(line.startswith(" ") for line in lines)
    if _YAML_FILE_NAME.search(file_name) and (keys or not has_indents):
        return True

    has_sure_key = any(match["after"] != " " or is_plain_column_name(match["key"]) for match in keys)
    all_lines_fit = all(line.startswith((" ", "- ")) or _YAML_KEY.match(line) for line in lines)
    is_outline_with_colons = has_indents and len(keys) < len(lines) and "- " not in head
    return has_sure_key and all_lines_fit and not is_outline_with_colons
