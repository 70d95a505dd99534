"""What a column or a key of a taxonomy file holds, judged by its name."""

from functools import lru_cache

from constrained_generation.files.headers import level_of, words_of

# A name that fits several roles has the first.
_WORDS_BY_ROLE = {
    "parent": "parent parents parentid parentcode pid broader superclass supercategory oberbegriff oberkategorie padre",
    "children": "children subcategories subclasses subtopics narrower",
    "path": "path paths breadcrumb breadcrumbs fullname hierarchy pfad",
    "synonyms": "synonym synonyms synonyme alias aliases altlabel altlabels",
    "description": "description descriptions desc definition definitions scopenote "
    "beschreibung descripción descrizione",
    "id": "id uid uuid gid uri iri ui key identifier",
    "code": "code codes notation number nr nummer código codigo codice schlüssel",
    "name": "name title label preflabel term text category bezeichnung titel nom libellé intitulé nombre nome naam",
    "child": "child",
}
_ROLES = {role: frozenset(words.split()) for role, words in _WORDS_BY_ROLE.items()}
_DEPTH_WORDS = frozenset({"level", "depth", "indent"})
_ROLE_WORDS = _DEPTH_WORDS.union(*_ROLES.values())


@lru_cache(4096)
def role_of(name: str) -> str | None:
    """A key of `_ROLES`, "depth" or None. `parent_id` is a parent, and `category_id` an id."""
    words = words_of(name)
    if not words or len(words) > 4:
        return None
    joined = "".join(words)
    last_word = words[-1]
    if joined in _DEPTH_WORDS or last_word in _DEPTH_WORDS:
        return "depth"
    spellings = {*words, joined}
    if last_word.endswith("code") and len(last_word) < 10:  # Such as `hscode`.
        spellings.add("code")
    for role, role_words in _ROLES.items():
        if spellings & role_words:
            return role
    return None


def is_column_name(cell: str) -> bool:
    return role_of(cell) is not None or level_of(cell) is not None


def is_plain_column_name(cell: str) -> bool:
    """Whether the cell is a column's name and hardly a node's, unlike `Number theory` or `Child care`."""
    if not is_column_name(cell):
        return False
    if "_" in cell or level_of(cell) is not None:
        return True
    words = words_of(cell)
    return words[-1] in ("id", "code") or _ROLE_WORDS.issuperset(words)
