"""What the name of a column or a key suggests, and the cells that stand for nothing or for several items."""

import re
from functools import lru_cache

from constrained_generation.files.headers import level_of, words_of
from constrained_generation.files.markup import is_uri
from constrained_generation.readers.rdf import is_built_in

# A name that fits several roles has the first.
_WORDS_BY_ROLE = {
    "parent": "parent parents parentid parentcode pid broader superclass supercategory oberbegriff oberkategorie padre",
    "children": "children subcategories subclasses subtopics narrower",
    "path": "path paths breadcrumb breadcrumbs fullname hierarchy pfad",
    "synonyms": "synonym synonyms synonyme alias aliases altlabel altlabels",
    "description": "description descriptions desc definition definitions scopenote "
    "beschreibung descripción descrizione",
    "id": "id pk uid uuid gid uri iri ui key identifier",
    "code": "code codes notation number nr nummer código codigo codice schlüssel",
    "name": "name title label preflabel term text category bezeichnung titel nom libellé intitulé nombre nome naam",
    "child": "child",
}
_ROLES = {role: frozenset(words.split()) for role, words in _WORDS_BY_ROLE.items()}
_DEPTH_WORDS = frozenset({"level", "depth", "indent"})
_ROLE_WORDS = _DEPTH_WORDS.union(*_ROLES.values())
_NO_PARENT = frozenset({"", "0", "-1", "-", "#", "null", "none", "nil", "nan", "na", "n/a", "\\n", "root"})
_NOTE = re.compile(r"(?=.{15})(.*(\w:| =) \S.*|.*©.*|[*(].*|(\S+ ){3}.*(?<!\.\w)(?<!etc)\.)|\(\w.*\)", re.DOTALL)


@lru_cache(4096)
def role_of(name: str) -> str | None:
    """A key of `_ROLES`, "depth" or None. `parent_id` is a parent, and `category_id` an id."""
    words = words_of(name)
    if not words or len(words) > 4:
        return None
    if words[-1] in _DEPTH_WORDS:
        return "depth"
    is_code = words[-1].endswith("code") and len(words[-1]) < 10  # Such as `hscode`.
    spellings = {*words, "".join(words), "code" if is_code else ""}
    return next((role for role, role_words in _ROLES.items() if spellings & role_words), None)


@lru_cache(4096)
def is_column_name(cell: str) -> bool:
    """Whether the cell is a column's name and hardly a node's, unlike `Number theory` or `Child care`."""
    if role_of(cell) is None:
        return level_of(cell) is not None
    words = words_of(cell)
    return "_" in cell or level_of(cell) is not None or words[-1] in ("id", "code") or _ROLE_WORDS.issuperset(words)


def means_no_parent(text: str) -> bool:
    """Whether the text is a placeholder for the parent of a top-level node. Callers look for such an id first."""
    return text.casefold() in _NO_PARENT or is_built_in(text)


def is_note(text: str) -> bool:
    """`Source: the office`, `* Provisional figures`, a sentence, or `(continued)`."""
    return bool(_NOTE.fullmatch(text))


def split_items(cell: str) -> list[str]:
    """The codes or synonyms in a cell, which has bars, semicolons or line breaks between them."""
    if "|" in cell or "\n" in cell or (";" in cell and not is_uri(cell)):
        return list(filter(None, re.split(r"\s*[|;\n]\s*", cell)))
    return [cell] if cell else []
