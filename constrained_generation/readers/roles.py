"""What a column or a key of a taxonomy file holds, judged by its name."""

from functools import lru_cache

from constrained_generation.files.headers import level_of, words_of

_WORDS = {
    "parent": "parent parents parentid parentcode pid broader superclass supercategory oberbegriff oberkategorie padre",
    "children": "children subcategories subclasses subtopics narrower",
    "path": "path paths breadcrumb breadcrumbs fullname hierarchy pfad",
    "synonyms": "synonym synonyms synonyme alias aliases altlabel altlabels",
    "description": "description descriptions desc definition scopenote beschreibung descripción descrizione",
    "id": "id uid uuid gid uri iri ui key identifier",
    "code": "code codes notation number nr nummer código codigo codice schlüssel",
    "name": "name title label preflabel term text category bezeichnung titel nom libellé intitulé nombre nome naam",
    "child": "child",
    "depth": "level depth",
}
_ROLES = {role: frozenset(words.split()) for role, words in _WORDS.items()}


@lru_cache(4096)
def role_of(name: str) -> str | None:
    """The first role that fits, so that `parent_id` is a parent, and `category_id` an id."""
    words = words_of(name)
    if not words or len(words) > 4:
        return None
    if "".join(words) in _ROLES["depth"] or words[-1] in _ROLES["depth"]:
        return "depth"
    spellings = {*words, "".join(words), "code" if words[-1].endswith("code") and len(words[-1]) < 10 else ""}
    return next((role for role, known in _ROLES.items() if role != "depth" and spellings & known), None)


def is_column_name(cell: str) -> bool:
    return role_of(cell) is not None or level_of(cell) is not None


def is_plain_column_name(cell: str) -> bool:
    """Unlike `Number theory` or `Child care`, it would hardly be a node's name."""
    words = words_of(cell)
    has_role = [any(word in known for known in _ROLES.values()) for word in words]
    return is_column_name(cell) and (
        all(has_role) or "_" in cell or level_of(cell) is not None or words[-1] in ("id", "code")
    )
