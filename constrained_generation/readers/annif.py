"""Annif's vocabularies as TSV: a URI, a label and perhaps a notation on each line, with no header."""

from collections.abc import Sequence

from constrained_generation.files.markup import is_uri

HEADER = ("uri", "label", "notation")


def is_vocabulary(rows: Sequence[Sequence[str]]) -> bool:
    """A second URI in a row would make it an edge, or a statement in RDF."""
    for cells in rows:
        if not 2 <= len(cells) <= len(HEADER) or not is_uri(cells[0].strip()):
            return False
        if is_uri(cells[1].strip()) or cells[-1].endswith((" .", " ;")):
            return False
    return bool(rows)
